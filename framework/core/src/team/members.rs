//! Who is in a group, and in which context each of them receives.

use std::sync::{Arc, OnceLock};
use tutti_abi::Peer;

/// Processes in rank order. Evenly spaced ones take no memory.
#[derive(Clone, Debug)]
pub struct Members {
    first: u32,
    step: u32,
    len: u32,
    list: Option<Arc<List>>,
}

#[derive(Debug)]
struct List {
    peers: Box<[Peer]>,
    /// Ranks in the order of their peers, made when first needed.
    by_peer: OnceLock<Box<[u32]>>,
}

impl Members {
    /// Peers `0..len`.
    pub fn range(len: usize) -> Self {
        Self { first: 0, step: 1, len: len as u32, list: None }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `rank` must be below [`Self::len`].
    #[inline(always)]
    pub fn peer(&self, rank: usize) -> Peer {
        debug_assert!(rank < self.len());
        match &self.list {
            None => Peer(self.first + rank as u32 * self.step),
            Some(list) => list.peers[rank],
        }
    }

    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        let Some(list) = &self.list else {
            let distance = peer.0.checked_sub(self.first)?;
            let rank = distance / self.step;
            return (distance % self.step == 0 && rank < self.len).then_some(rank as usize);
        };
        let by_peer = list.by_peer.get_or_init(|| {
            let mut ranks: Box<[u32]> = (0..self.len).collect();
            ranks.sort_unstable_by_key(|&rank| list.peers[rank as usize]);
            ranks
        });
        let found = by_peer.binary_search_by_key(&peer, |&rank| list.peers[rank as usize]);
        found.ok().map(|index| by_peer[index] as usize)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Peer> + Clone {
        (0..self.len()).map(|rank| self.peer(rank))
    }
}

impl FromIterator<Peer> for Members {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        let (mut even, mut peers) = (Self::range(0), peers.into_iter());
        while let Some(peer) = peers.next() {
            match even.len {
                0 => even.first = peer.0,
                1 if peer.0 > even.first => even.step = peer.0 - even.first,
                len if u64::from(even.first) + u64::from(len) * u64::from(even.step)
                    == u64::from(peer.0) => {}
                _ => {
                    let peers: Box<[Peer]> = even.iter().chain([peer]).chain(peers).collect();
                    let len = peers.len() as u32;
                    let list = Some(Arc::new(List { peers, by_peer: OnceLock::new() }));
                    return Self { len, list, ..even };
                }
            }
            even.len += 1;
        }
        even
    }
}

/// The context that each rank of a team chose for it.
#[derive(Clone, Debug)]
pub enum Contexts {
    Same(u32),
    ByRank(Arc<[u32]>),
}

impl Contexts {
    #[inline(always)]
    pub fn of(&self, rank: usize) -> u32 {
        match self {
            Self::Same(context) => *context,
            Self::ByRank(contexts) => contexts[rank],
        }
    }

    /// Those of some of the ranks.
    pub fn among(&self, ranks: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Same(_) => self.clone(),
            Self::ByRank(contexts) => ranks.map(|rank| contexts[rank]).collect(),
        }
    }
}

impl FromIterator<u32> for Contexts {
    fn from_iter<I: IntoIterator<Item = u32>>(contexts: I) -> Self {
        let contexts: Arc<[u32]> = contexts.into_iter().collect();
        match contexts.first() {
            Some(&first) if contexts.iter().all(|&each| each == first) => Self::Same(first),
            _ => Self::ByRank(contexts),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_and_peers_translate_both_ways() {
        for peers in [vec![], vec![4, 5, 6], vec![9, 2, 5], vec![1, 4, 7], vec![1, 4, 7, 8]] {
            let members: Members = peers.iter().copied().map(Peer).collect();
            assert!(members.iter().map(|peer| peer.0).eq(peers.iter().copied()));
            for peer in 0..12 {
                assert_eq!(members.rank_of(Peer(peer)), peers.iter().position(|&p| p == peer));
            }
        }
    }
}
