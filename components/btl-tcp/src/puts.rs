//! Puts: long messages that go from the program's memory to the socket, and from the socket to the
//! peer's, shared among connections by their speed.

use slab::Slab;
use std::io;
use std::ops::Range;
use tutti_abi::Peer;
use tutti_abi::btl::Region;

#[derive(Default)]
pub struct Puts {
    /// Memory that a peer may put into.
    regions: Slab<(Peer, Region)>,
    /// Each one's token, and how many of its parts have yet to end.
    pending: Slab<(u64, usize)>,
    /// Tokens to report.
    pub ended: Vec<u64>,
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

    pub fn begin(&mut self, token: u64, parts: usize) -> usize {
        self.pending.insert((token, parts))
    }

    pub fn end_part(&mut self, put: usize) {
        let Some((_, parts)) = self.pending.get_mut(put) else { return };
        *parts -= 1;
        if *parts == 0 {
            self.ended.push(self.pending.remove(put).0);
        }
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
    #[test]
    fn shares_follow_the_speeds_and_cover_every_byte() {
        assert_eq!(
            super::stripe(1101, &[10_000, 1000], 600),
            [(0, 0..600), (0, 600..1000), (1, 1000..1101)]
        );
        assert_eq!(super::stripe(1, &[1, 1, 1], 600), [(2, 0..1)]);
    }
}
