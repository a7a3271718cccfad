//! Puts: long messages that go from the program's memory to the socket, and from the socket to the
//! peer's, shared among connections by their speed.

use slab::Slab;
use std::io;
use std::ops::Range;
use tutti_abi::btl::Region;
use tutti_abi::{Outcome, Peer};

#[derive(Default)]
pub struct Puts {
    /// Memory that a peer may put into.
    regions: Slab<(Peer, Region)>,
    pending: Slab<Put>,
    /// Tokens to report.
    pub ended: Vec<(u64, Outcome)>,
}

struct Put {
    to: Peer,
    token: u64,
    /// How many have yet to end.
    parts: usize,
}

impl Puts {
    pub fn register(&mut self, peer: Peer, region: &mut Region) {
        region.key[0] = self.regions.insert((peer, *region)) as u64;
    }

    pub fn deregister(&mut self, region: &Region) {
        self.regions.remove(region.key[0] as usize);
    }

    /// Where bytes from `peer` go.
    pub fn place(&self, peer: Peer, region: u32, offset: u64, len: usize) -> io::Result<*mut u8> {
        match self.regions.get(region as usize) {
            Some((owner, region))
                if *owner == peer && offset.saturating_add(len as u64) <= region.len =>
            {
                Ok((region.address + offset) as *mut u8)
            }
            _ => Err(io::Error::other("it put bytes outside the memory that was opened to it")),
        }
    }

    /// The put's number, which is used again only after it has ended.
    pub fn begin(&mut self, to: Peer, token: u64, parts: usize) -> usize {
        self.pending.insert(Put { to, token, parts })
    }

    pub fn end_part(&mut self, peer: Peer, number: usize) {
        let Some(put) = self.pending.get_mut(number).filter(|put| put.to == peer) else { return };
        put.parts -= 1;
        if put.parts == 0 {
            self.ended.push((self.pending.remove(number).token, Outcome::DONE));
        }
    }

    pub fn any_to(&self, peer: Peer) -> bool {
        self.pending.iter().any(|(_, put)| put.to == peer)
    }

    /// Ends the puts to a peer that has no connection left, which could still read their memory.
    pub fn end_all(&mut self, peer: Peer, outcome: Outcome) {
        self.pending.retain(|_, put| {
            self.ended.extend((put.to == peer).then_some((put.token, outcome)));
            put.to != peer
        });
    }
}

/// Cuts `0..len` in proportion to `speeds`, into parts of at most `longest`. Each part comes with
/// the index of its speed.
pub fn stripe(len: usize, speeds: &[u32], longest: usize) -> Vec<(usize, Range<usize>)> {
    let total: u128 = speeds.iter().map(|&speed| u128::from(speed)).sum();
    let (mut parts, mut start, mut so_far) = (Vec::new(), 0, 0);
    for (index, &speed) in speeds.iter().enumerate() {
        so_far += u128::from(speed);
        let end = (len as u128 * so_far / total) as usize;
        parts.extend(
            (start..end).step_by(longest).map(|from| (index, from..end.min(from + longest))),
        );
        start = end;
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_peers_puts_end_once_and_its_receipts_end_no_put_that_has_their_number_again() {
        let (mut puts, lost, other) = (Puts::default(), Peer(1), Peer(2));
        let number = puts.begin(lost, 10, 2);
        puts.end_part(lost, number);
        puts.end_all(lost, Outcome::PEER_FAILED);
        assert_eq!(puts.begin(other, 11, 1), number);
        puts.end_part(lost, number);
        assert_eq!(puts.ended, [(10, Outcome::PEER_FAILED)]);
        puts.end_part(other, number);
        assert_eq!(puts.ended[1..], [(11, Outcome::DONE)]);
    }

    #[test]
    fn a_regions_number_that_is_used_again_opens_nothing_to_its_former_peer() {
        let (mut puts, mut region) = (Puts::default(), Region { len: 8, ..Region::default() });
        puts.register(Peer(1), &mut region);
        puts.deregister(&region);
        let number = region.key[0];
        puts.register(Peer(2), &mut region);
        assert_eq!(region.key[0], number);
        assert!(puts.place(Peer(1), number as u32, 0, 8).is_err());
        assert!(puts.place(Peer(2), number as u32, 0, 8).is_ok());
    }

    #[test]
    fn shares_follow_the_speeds_and_cover_every_byte() {
        assert_eq!(
            super::stripe(1101, &[10_000, 1000], 600),
            [(0, 0..600), (0, 600..1000), (1, 1000..1101)]
        );
        assert_eq!(super::stripe(1, &[1, 1, 1], 600), [(2, 0..1)]);
    }
}
