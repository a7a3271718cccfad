//! Ports, their addresses, and paths between them.

use crate::{Device, Result};
use rdma_core_sys::*;
use std::io;
use std::net::Ipv6Addr;
use std::rc::Rc;

const PARTITION_MASK: u16 = 0x7fff;

/// An active port, and the address and partition that it uses.
#[derive(Clone)]
pub struct Port {
    pub device: Rc<Device>,
    pub number: u8,
    pub address: Address,
    pub attributes: ibv_port_attr,
    pub(crate) pkey_index: u16,
    gid_index: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub gid: Ipv6Addr,
    /// Zero on Ethernet.
    pub lid: u16,
}

impl Port {
    /// `None` if the port is not active. With no `gid_index` the best address is chosen, and with
    /// `pkey` zero, the first partition.
    pub fn open(
        device: &Rc<Device>,
        number: u8,
        gid_index: Option<u8>,
        pkey: u16,
    ) -> Result<Option<Self>> {
        let (calls, context) = (device.calls, device.context);
        let mut attributes = ibv_port_attr::default();
        // SAFETY: the context is open.
        let status = unsafe { (calls.ibv_query_port)(context, number, &mut attributes) };
        device.check("query a port", status)?;
        if attributes.state != IBV_PORT_ACTIVE {
            return Ok(None);
        }
        let ethernet = u32::from(attributes.link_layer) == IBV_LINK_LAYER_ETHERNET;
        let missing = |action| device.failure(action, io::Error::other("the port has none such"));

        let entry_at = |index| {
            let (mut entry, size) = (ibv_gid_entry::default(), size_of::<ibv_gid_entry>());
            // SAFETY: the context is open, and the size is the entry's.
            let status = unsafe {
                (calls._ibv_query_gid_ex)(context, number.into(), index, &mut entry, 0, size)
            };
            (status == 0).then_some(entry)
        };
        let entry = match gid_index {
            None if ethernet => (0..attributes.gid_tbl_len.min(256))
                .filter_map(entry_at)
                .min_by_key(|entry| demerit(gid_of(entry), entry.gid_type)),
            _ => entry_at(gid_index.unwrap_or(0).into()),
        };
        let entry = entry.ok_or_else(|| missing("find the GID"))?;

        let is_wanted = |&index: &u16| {
            let mut found = 0;
            // SAFETY: the context is open.
            let status =
                unsafe { (calls.ibv_query_pkey)(context, number, index.into(), &mut found) };
            status == 0 && (u16::from_be(found) ^ pkey) & PARTITION_MASK == 0
        };
        let pkey_index =
            if pkey == 0 { Some(0) } else { (0..attributes.pkey_tbl_len).find(is_wanted) };
        Ok(Some(Self {
            device: device.clone(),
            number,
            address: Address {
                gid: gid_of(&entry),
                lid: if ethernet { 0 } else { attributes.lid },
            },
            attributes,
            pkey_index: pkey_index.ok_or_else(|| missing("find the partition key"))?,
            gid_index: entry.gid_index as u8,
        }))
    }

    /// The link's rate, in megabits a second.
    pub fn megabits(&self) -> u32 {
        let code = |bits: u8| bits.trailing_zeros() as usize;
        let lanes = [1, 4, 8, 12, 2].get(code(self.attributes.active_width));
        let rates = [2_500, 5_000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000];
        lanes.unwrap_or(&1) * rates.get(code(self.attributes.active_speed)).unwrap_or(&2_500)
    }

    pub fn path_to(&self, remote: Address, service_level: u8) -> Result<Path> {
        let mut route = ibv_ah_attr {
            dlid: remote.lid,
            sl: service_level,
            port_num: self.number,
            ..Default::default()
        };
        if remote.lid == 0 {
            let gid = u128::from(remote.gid);
            route.is_global = 1;
            route.grh.dgid = [(gid >> 64) as u64, gid as u64].map(u64::to_be);
            (route.grh.sgid_index, route.grh.hop_limit) = (self.gid_index, 64);
        }
        let device = self.device.clone();
        // SAFETY: the domain is open.
        let handle = unsafe { (device.calls.ibv_create_ah)(device.domain, &mut route) };
        Ok(Path { handle: device.made("find a path to the peer", handle)?, route, device })
    }
}

impl std::fmt::Display for Port {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.device.name, self.number)
    }
}

fn gid_of(entry: &ibv_gid_entry) -> Ipv6Addr {
    let [high, low] = entry.gid.map(|half| u128::from(u64::from_be(half)));
    (high << 64 | low).into()
}

/// The least is best: RoCE v2 can be routed, and so can an address that is not link-local.
fn demerit(gid: Ipv6Addr, kind: u32) -> impl Ord {
    (kind != IBV_GID_TYPE_ROCE_V2, gid.is_unicast_link_local(), gid.to_ipv4_mapped().is_none())
}

/// The way from a port to another.
pub struct Path {
    pub(crate) handle: *mut ibv_ah,
    pub(crate) route: ibv_ah_attr,
    device: Rc<Device>,
}

impl Drop for Path {
    fn drop(&mut self) {
        // SAFETY: it is live, and not used again.
        unsafe { (self.device.calls.ibv_destroy_ah)(self.handle) };
    }
}

#[test]
fn routable_roce_v2_addresses_come_first() {
    let best_first =
        [("::ffff:192.0.2.1", 2), ("2001:db8::1", 2), ("fe80::1", 2), ("::ffff:192.0.2.1", 1)];
    let demerits = best_first.map(|(gid, kind)| demerit(gid.parse().unwrap(), kind));
    assert!(demerits.is_sorted_by(|better, worse| better < worse));
}
