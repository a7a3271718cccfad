//! Which ranks of a team share a host. The usual placements take no memory.

use std::collections::HashMap;
use tutti_abi::bcol::Shape;

/// Hosts are numbered in the order of their lowest ranks, and the ranks of each in their order.
pub struct Placement {
    pub size: usize,
    pattern: Pattern,
}

enum Pattern {
    /// So many ranks in a row on each host.
    Blocks(usize),
    /// Round-robin over so many hosts.
    RoundRobin(usize),
    Listed {
        hosts: Vec<Vec<usize>>,
        locations: Vec<(usize, usize)>,
    },
}

impl Placement {
    /// By the shape's own rule, if that is one of the usual two.
    pub fn by_rule(shape: Shape) -> Option<Self> {
        let (size, hosts) = (shape.size as usize, shape.hosts as usize);
        let pattern = match shape.ranks_in_a_row()? as usize {
            each if size <= each * hosts => Pattern::Blocks(each),
            1 => Pattern::RoundRobin(hosts),
            _ => return None,
        };
        Some(Self { size, pattern })
    }

    /// `host_of` gives equal numbers for the ranks of one host.
    pub fn of(size: usize, host_of: impl Fn(usize) -> u32) -> Self {
        let each = (1..size).find(|&rank| host_of(rank) != host_of(0)).unwrap_or(size);
        let in_blocks = |rank: usize| match rank % each {
            0 => host_of(rank) > host_of(rank - 1),
            _ => host_of(rank) == host_of(rank - 1),
        };
        let hosts = (1..size).find(|&rank| host_of(rank) <= host_of(rank - 1)).unwrap_or(size);
        let pattern = if (1..size).all(in_blocks) {
            Pattern::Blocks(each)
        } else if (hosts..size).all(|rank| host_of(rank) == host_of(rank - hosts)) {
            Pattern::RoundRobin(hosts)
        } else {
            let (mut numbers, mut hosts) = (HashMap::new(), Vec::<Vec<usize>>::new());
            let mut locate = |rank| {
                let host = *numbers.entry(host_of(rank)).or_insert(hosts.len());
                hosts.resize(numbers.len(), Vec::new());
                hosts[host].push(rank);
                (host, hosts[host].len() - 1)
            };
            let locations = (0..size).map(&mut locate).collect();
            Pattern::Listed { hosts, locations }
        };
        Self { size, pattern }
    }

    pub fn hosts(&self) -> usize {
        match &self.pattern {
            Pattern::Blocks(each) => self.size.div_ceil(*each),
            Pattern::RoundRobin(hosts) => *hosts,
            Pattern::Listed { hosts, .. } => hosts.len(),
        }
    }

    /// Whether host after host is also rank order.
    pub fn is_in_rank_order(&self) -> bool {
        matches!(self.pattern, Pattern::Blocks(_)) || self.groups().flatten().is_sorted()
    }

    /// The host of `rank`, and its local rank there.
    pub fn locate(&self, rank: usize) -> (usize, usize) {
        match &self.pattern {
            Pattern::Blocks(each) => (rank / each, rank % each),
            Pattern::RoundRobin(hosts) => (rank % hosts, rank / hosts),
            Pattern::Listed { locations, .. } => locations[rank],
        }
    }

    pub fn ranks_on(&self, host: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let count = match &self.pattern {
            Pattern::Blocks(each) => (self.size - host * each).min(*each),
            Pattern::RoundRobin(hosts) => (self.size - host).div_ceil(*hosts),
            Pattern::Listed { hosts, .. } => hosts[host].len(),
        };
        (0..count).map(move |local| self.rank_at(host, local))
    }

    pub fn rank_at(&self, host: usize, local: usize) -> usize {
        match &self.pattern {
            Pattern::Blocks(each) => host * each + local,
            Pattern::RoundRobin(hosts) => local * hosts + host,
            Pattern::Listed { hosts, .. } => hosts[host][local],
        }
    }

    /// Lanes are spread over a host's ranks, and so over its sockets and their adapters.
    pub fn local_rank_of_lane(&self, host: usize, lane: usize, lanes: usize) -> usize {
        lane * self.ranks_on(host).len() / lanes
    }

    /// The ranks of each host in turn.
    pub fn groups(&self) -> impl Iterator<Item = impl ExactSizeIterator<Item = usize>> + Clone {
        (0..self.hosts()).map(|host| self.ranks_on(host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placement_of_a_few_ranks_is_told_rightly() {
        for (size, code) in (1..=7).flat_map(|size| (0..3u32.pow(size)).map(move |it| (size, it))) {
            let host_of = |rank: usize| code / 3u32.pow(rank as u32) % 3;
            let placement = Placement::of(size as usize, host_of);
            let groups: Vec<Vec<_>> = placement.groups().map(Iterator::collect).collect();
            assert!(groups.is_sorted() && groups.concat().len() == size as usize);
            for (host, ranks) in groups.iter().enumerate() {
                let expected = (0..size as usize).filter(|&it| host_of(it) == host_of(ranks[0]));
                assert!(expected.eq(ranks.iter().copied()));
                assert!(
                    ranks
                        .iter()
                        .enumerate()
                        .all(|(local, &it)| placement.locate(it) == (host, local))
                );
            }
        }
    }

    #[test]
    fn a_million_ranks_in_blocks_or_in_turn_need_no_list() {
        let size = 1_000_000;
        assert!(matches!(
            Placement::of(size, |rank| rank as u32 / 128).pattern,
            Pattern::Blocks(128)
        ));
        assert!(matches!(
            Placement::of(size, |rank| rank as u32 % 8192).pattern,
            Pattern::RoundRobin(8192)
        ));
    }
}
