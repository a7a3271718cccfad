//! Who is in a group, and in which context each of them receives.

use std::sync::{Arc, OnceLock};
use tutti_abi::Peer;
use tutti_abi::raw::Job;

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

    /// `len` of these, `step` apart from rank `first` on, and in falling order if that is negative.
    pub fn every(&self, first: usize, step: isize, len: usize) -> Self {
        match (&self.list, u32::try_from(step)) {
            (None, Ok(step)) if len > 1 => Self {
                first: self.peer(first).0,
                step: self.step * step,
                len: len as u32,
                list: None,
            },
            _ => (0..len as isize)
                .map(|it| self.peer(first.wrapping_add_signed(it * step)))
                .collect(),
        }
    }

    /// On how many hosts they are, and how many in a row share one, if that follows from the job's
    /// having `each` in a row on its `hosts`.
    pub(super) fn placement(&self, Job { size, hosts, .. }: Job, each: u32) -> Option<(u32, u32)> {
        let Self { first, step, len, list: None } = *self else { return None };
        let last = Some(first + len.checked_sub(1)? * step).filter(|&last| last < size)?;
        let rows = last / each - first / each + 1;
        if rows == 1 {
            Some((1, len))
        } else if each.is_multiple_of(step) && first % each < step {
            Some((rows.min(hosts), each / step))
        } else if step.is_multiple_of(each) {
            let period = (1..=len.min(hosts))
                .find(|&it| u64::from(it) * u64::from(step / each) % u64::from(hosts) == 0);
            Some((period.unwrap_or(len), 1))
        } else {
            None
        }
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
    fn a_placement_that_follows_from_the_rule_is_that_of_every_member() {
        let (size, mut found) = (24, 0);
        for (each, hosts) in [(1, 1), (1, 4), (1, 6), (2, 3), (4, 6), (5, 5), (6, 2)] {
            for (first, step) in (0..8).flat_map(|first| (1..13).map(move |step| (first, step))) {
                let members =
                    Members::range(size).every(first, step, (size - first).div_ceil(step as usize));
                let job = Job { size: size as u32, hosts, ..Job::default() };
                let Some((count, row)) = members.placement(job, each) else { continue };
                let pairs = members
                    .iter()
                    .zip(0..)
                    .map(|(it, rank)| (it.0 / each % hosts, rank / row % count));
                let pairs = std::collections::BTreeSet::from_iter(pairs);
                let real = std::collections::BTreeSet::from_iter(pairs.iter().map(|it| it.0));
                assert_eq!(
                    [pairs.len(), real.len()],
                    [count as usize; 2],
                    "{members:?} {each} {hosts}"
                );
                found += 1;
            }
        }
        assert!(found > 300);
    }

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
