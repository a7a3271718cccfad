//! What a rank publishes, and which ports of two ranks make rails.

use crate::wire::{MOST_PORTS, MOST_QUEUES};
use bytemuck::{Pod, Zeroable};
use std::cmp::Reverse;
use tutti_verbs::Address;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Card {
    pub secret: u64,
    /// Each queue's size, doubled, and one more if it is shared.
    pub queues: [u32; MOST_QUEUES],
    pub port_count: u32,
    /// 1 if its links are to use the [fewest](crate::lanes::fewest) queues.
    pub is_frugal: u32,
    pub ports: [PortCard; MOST_PORTS],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PortCard {
    pub gid: [u8; 16],
    /// The queue pair that takes datagrams.
    pub connector: u32,
    pub megabits: u32,
    pub longest_message: u32,
    pub lid: u16,
    pub mtu: u16,
    pub reads_in: u16,
    pub needs_grh: u16,
    /// 1 if it has atomics, and 2 if they are atomic with the CPU's.
    pub atomics: u32,
}

impl Card {
    pub fn ports(&self) -> &[PortCard] {
        &self.ports[..self.port_count as usize]
    }

    /// The rails, as a port of `self` and a port of `other`. Ports whose addresses start alike are
    /// likeliest to share a network. The two ends get one list if they agree on which is `self`.
    pub fn pair_with(&self, other: &Self) -> Vec<(usize, usize)> {
        let mut pairs = Vec::new();
        for (here, mine) in self.ports().iter().enumerate() {
            for (there, theirs) in other.ports().iter().enumerate() {
                pairs.extend(mine.likeness(theirs).map(|bits| (Reverse(bits), here, there)));
            }
        }
        pairs.sort();
        let mut rails: Vec<(usize, usize)> = Vec::new();
        for (_, here, there) in pairs {
            if rails.iter().all(|rail| rail.0 != here && rail.1 != there) {
                rails.push((here, there));
            }
        }
        rails.sort();
        rails
    }
}

impl PortCard {
    pub fn address(&self) -> Address {
        Address { gid: self.gid.into(), lid: self.lid, needs_grh: self.needs_grh != 0 }
    }

    /// `None` if the two cannot be connected.
    fn likeness(&self, other: &Self) -> Option<u32> {
        let alike =
            (u128::from_be_bytes(self.gid) ^ u128::from_be_bytes(other.gid)).leading_zeros();
        let is_ipv4 = |port: &Self| port.address().gid.to_ipv4_mapped().is_some();
        match (self.lid, other.lid) {
            (0, 0) => (is_ipv4(self) == is_ipv4(other)).then_some(alike),
            // InfiniBand needs one subnet, and the rest of a GID says nothing of the cabling.
            (1.., 1..) => (alike >= 64).then_some(64),
            _ => None,
        }
    }
}

#[test]
fn ports_are_paired_by_network_whatever_their_order() {
    let card = |ports: &[(&str, u16)]| {
        let mut card = Card { port_count: ports.len() as u32, ..Card::zeroed() };
        for (port, &(gid, lid)) in card.ports.iter_mut().zip(ports) {
            (port.gid, port.lid) = (gid.parse::<std::net::Ipv6Addr>().unwrap().octets(), lid);
        }
        card
    };
    let first = card(&[("::ffff:10.1.0.1", 0), ("::ffff:10.2.0.1", 0), ("fe80::1", 5)]);
    let second =
        card(&[("fec0::2", 7), ("::ffff:10.2.0.2", 0), ("::ffff:10.1.0.2", 0), ("fe80::9", 6)]);
    assert_eq!(first.pair_with(&second), [(0, 2), (1, 1), (2, 3)]);
}
