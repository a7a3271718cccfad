//! Which algorithm a call gets: that of the first of the admin's rules that fits it, or else the one
//! that the switch points give. Only what all ranks share goes into the choice.

use crate::Basic;
use std::ops::RangeInclusive;
use tutti_abi::bcol::{Call, Collective as C};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    Bruck,
    Chain,
    Direct,
    Dissemination,
    Doubling,
    Halving,
    Linear,
    Pairwise,
    Ring,
    Scatter,
    Tree,
}

use Algorithm::*;

const NAMES: [(&str, Algorithm); 11] = [
    ("bruck", Bruck),
    ("chain", Chain),
    ("direct", Direct),
    ("dissemination", Dissemination),
    ("doubling", Doubling),
    ("halving", Halving),
    ("linear", Linear),
    ("pairwise", Pairwise),
    ("ring", Ring),
    ("scatter", Scatter),
    ("tree", Tree),
];

/// Segments per rank at which filling a broadcast's chain costs a quarter of the transfer.
const SEGMENTS_PER_RANK: usize = 4;

pub struct Rule {
    collective: C,
    algorithm: Algorithm,
    /// Of ranks, hosts and bytes.
    bounds: [RangeInclusive<usize>; 3],
}

impl Rule {
    /// From the canonical form of an item of the parameter `rules`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let (collective, algorithm) = (words.next()?, words.next()?);
        let collective = C(C::NAMES.iter().position(|&name| name == collective)? as u32);
        let algorithm = NAMES.iter().find(|(name, _)| *name == algorithm)?.1;
        let mut bounds = [(); 3].map(|()| 0..=usize::MAX);
        for word in words {
            let (name, range) = word.split_once('=')?;
            let (least, most) = range.split_once('-')?;
            let most = if most.is_empty() { usize::MAX } else { most.parse().ok()? };
            bounds[["ranks", "hosts", "bytes"].iter().position(|&it| it == name)?] =
                least.parse().ok()?..=most;
        }
        Some(Self { collective, algorithm, bounds })
    }
}

impl Basic {
    /// `bytes` is the length that the manual gives for that collective.
    #[inline(always)]
    pub fn choose(&self, call: &Call<'_>, bytes: usize) -> Algorithm {
        let (shape, collective) = (call.team().shape(), call.collective());
        let collective = if collective == C::ALLGATHERV { C::ALLGATHER } else { collective };
        let facts = [shape.size as usize, shape.hosts as usize, bytes];
        let fits = |rule: &&Rule| {
            rule.collective == collective
                && rule.bounds.iter().zip(facts).all(|(bounds, fact)| bounds.contains(&fact))
        };
        let ruled = self.rules.iter().find(fits).map(|rule| rule.algorithm);
        match ruled.unwrap_or_else(|| self.by_switch_points(collective, facts)) {
            // These two do not keep to the brackets, and the ring not to rank order either.
            Ring if collective == C::ALLREDUCE
                && (call.is_bracketed() || !call.reducer().facts().commutative) =>
            {
                Halving
            }
            Pairwise
                if collective == C::REDUCE_SCATTER && call.is_bracketed() && shape.size > 2 =>
            {
                Halving
            }
            algorithm => algorithm,
        }
    }

    #[inline(always)]
    fn by_switch_points(&self, collective: C, [ranks, hosts, bytes]: [usize; 3]) -> Algorithm {
        let params = &self.params;
        let is_small = hosts == 1 && ranks <= params.direct_ranks;
        let suits_direct = is_small && bytes <= params.direct_limit;
        match collective {
            C::BARRIER if suits_direct => Direct,
            C::BARRIER => Dissemination,
            C::BCAST if bytes <= params.bcast_tree_limit || ranks == 2 => Tree,
            C::BCAST if bytes / params.bcast_segment < SEGMENTS_PER_RANK * ranks => Scatter,
            C::BCAST => Chain,
            C::GATHER | C::SCATTER
                if ranks > params.gather_linear_ranks && bytes <= params.gather_tree_limit =>
            {
                Tree
            }
            C::ALLGATHER if bytes > params.allgather_doubling_limit || ranks == 2 => Ring,
            C::ALLGATHER if suits_direct => Direct,
            C::ALLGATHER => Doubling,
            C::ALLTOALL
                if ranks >= params.alltoall_bruck_ranks && bytes <= params.alltoall_bruck_limit =>
            {
                Bruck
            }
            C::ALLTOALL | C::ALLTOALLV => Pairwise,
            C::REDUCE if bytes <= params.reduce_tree_limit || ranks == 2 => Tree,
            C::REDUCE => Halving,
            C::ALLREDUCE if bytes <= params.allreduce_doubling_limit && suits_direct => Direct,
            C::ALLREDUCE if bytes <= params.allreduce_doubling_limit => Doubling,
            C::ALLREDUCE
                if ranks.is_power_of_two() || bytes / ranks < params.allreduce_ring_slice =>
            {
                Halving
            }
            C::ALLREDUCE => Ring,
            C::REDUCE_SCATTER if bytes > params.reduce_scatter_doubling_limit || ranks == 2 => {
                Pairwise
            }
            C::REDUCE_SCATTER => Doubling,
            _ => Linear,
        }
    }
}
