//! Ports, their addresses, and paths between them.

use crate::{Device, Result};
use rdma_core_sys::*;
use std::io;
use std::net::Ipv6Addr;
use std::rc::Rc;

/// The rest of a partition key names the partition.
const FULL_MEMBER: u16 = 0x8000;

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
    /// Whether packets to and from it must have a global routing header.
    pub needs_grh: bool,
}

/// What the network's switches choose a packet's queue by.
#[derive(Clone, Copy)]
pub struct Service {
    pub level: u8,
    /// On RoCE v2, four times the DSCP.
    pub traffic_class: u8,
}

impl Port {
    /// `None` if the port is not active. With no `gid_index` the best address is chosen, and with
    /// `pkey` zero, the best partition.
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

        let key_at = |index: u16| {
            let mut found = 0;
            // SAFETY: the context is open.
            let status =
                unsafe { (calls.ibv_query_pkey)(context, number, index.into(), &mut found) };
            if status == 0 { u16::from_be(found) } else { 0 }
        };
        let pkey_index = partition((0..attributes.pkey_tbl_len).map(key_at), pkey);
        Ok(Some(Self {
            device: device.clone(),
            number,
            address: Address {
                gid: gid_of(&entry),
                lid: if ethernet { 0 } else { attributes.lid },
                needs_grh: ethernet || u32::from(attributes.flags) & IBV_QPF_GRH_REQUIRED != 0,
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

    pub fn path_to(&self, remote: Address, service: Service) -> Result<Path> {
        let mut route = route(self.address, remote, service);
        (route.port_num, route.grh.sgid_index) = (self.number, self.gid_index);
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

/// The place in a port's table of the key for the `wanted` partition, or for any if that is zero.
/// Two limited members cannot talk, so the first full membership is preferred.
fn partition(table: impl Iterator<Item = u16>, wanted: u16) -> Option<u16> {
    let (wanted, mut limited) = (wanted & !FULL_MEMBER, None);
    for (index, key) in (0..).zip(table) {
        let name = key & !FULL_MEMBER;
        if name != 0 && (wanted == 0 || name == wanted) {
            if key & FULL_MEMBER != 0 {
                return Some(index);
            }
            limited = limited.or(Some(index));
        }
    }
    limited
}

/// All of a route but the local port and the index of its address.
fn route(own: Address, remote: Address, service: Service) -> ibv_ah_attr {
    let mut route = ibv_ah_attr { dlid: remote.lid, sl: service.level, ..Default::default() };
    if own.needs_grh || remote.needs_grh {
        let gid = u128::from(remote.gid);
        route.is_global = 1;
        route.grh.dgid = [(gid >> 64) as u64, gid as u64].map(u64::to_be);
        (route.grh.traffic_class, route.grh.hop_limit) = (service.traffic_class, 64);
    }
    route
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

#[test]
fn a_full_membership_is_preferred_to_a_limited_one() {
    let table = [0x7fff, 0x8000, 0x0005, 0x8007, 0x8005, 0x0009, 0];
    let chosen = [0, 5, 0x8005, 9, 0xffff, 3].map(|wanted| partition(table.into_iter(), wanted));
    assert_eq!(chosen, [Some(3), Some(4), Some(4), Some(5), Some(0), None]);
    assert_eq!(partition([0, 0x7fff].into_iter(), 0), Some(1));
}

#[test]
fn a_route_has_a_global_header_if_either_end_needs_one() {
    let at = |needs_grh| Address { gid: "fe80::9".parse().unwrap(), lid: 4, needs_grh };
    let service = Service { level: 3, traffic_class: 106 };
    assert_eq!(route(at(false), at(false), service).is_global, 0);
    for (own, remote) in [(true, false), (false, true)] {
        let ibv_ah_attr { is_global, grh, dlid, sl, .. } = route(at(own), at(remote), service);
        assert_eq!((is_global, grh.traffic_class, dlid, sl), (1, 106, 4, 3));
        assert_eq!(grh.dgid.map(u64::from_be), [0xfe80 << 48, 9]);
    }
}
