//! Which of a machine's ports to use.

use crate::{Device, Port, Result};

/// The user's wishes. The lists name devices or ports, as in `mlx5_0` and `mlx5_1:2`.
pub struct PortChoice<'a> {
    /// Empty allows all.
    pub include: &'a [String],
    pub exclude: &'a [String],
    /// See [`Port::open`].
    pub gid_index: Option<u8>,
    pub pkey: u16,
}

impl PortChoice<'_> {
    /// Adds the ports of the device `name` that are active and allowed.
    pub fn add_ports_of(&self, name: &str, ports: &mut Vec<Port>) -> Result<()> {
        let is_allowed = |&number: &u8| {
            let lists = |list: &[String]| {
                list.iter().any(|it| it == name || *it == format!("{name}:{number}"))
            };
            (self.include.is_empty() || lists(self.include)) && !lists(self.exclude)
        };
        if !(1..=8).any(|number| is_allowed(&number)) {
            return Ok(());
        }
        let device = Device::open(name)?;
        for number in (1..=device.limits.phys_port_cnt).filter(is_allowed) {
            ports.extend(Port::open(&device, number, self.gid_index, self.pkey)?);
        }
        Ok(())
    }
}
