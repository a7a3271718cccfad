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

/// At most `most` of a host's `ports`, in their order, with those that are near the rank preferred.
/// A choice of several keeps the first port, so that any two ranks have a network in common.
pub fn nearest<T>(ports: Vec<T>, most: usize, is_near: impl Fn(&T) -> bool) -> Vec<T> {
    let mut ports: Vec<_> = ports.into_iter().enumerate().collect();
    if ports.len() > most {
        ports.sort_by_cached_key(|(place, port)| (*place > 0 || most == 1, !is_near(port)));
        ports.truncate(most);
        ports.sort_by_key(|(place, _)| *place);
    }
    ports.into_iter().map(|(_, port)| port).collect()
}

#[test]
fn the_ports_of_the_ranks_own_socket_are_preferred() {
    let on_socket = |socket, most| nearest((0..8).collect(), most, |port| port / 4 == socket);
    assert_eq!((on_socket(0, 4), on_socket(1, 4)), (vec![0, 1, 2, 3], vec![0, 4, 5, 6]));
    assert_eq!((on_socket(0, 1), on_socket(1, 1), on_socket(2, 1)), (vec![0], vec![4], vec![0]));
    assert_eq!((on_socket(1, 8).len(), on_socket(1, 0).len()), (8, 0));
}
