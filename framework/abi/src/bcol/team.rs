//! A team, as a BCOL sees it.

use crate::raw::{Envelope, Neighbor, Neighborhood, RawTeam, Shape, TeamKind};
use crate::{Host, Peer};
use std::cell::Cell;
use std::ops::Range;

/// Ranks that make collectives together.
pub struct Team {
    pub(super) raw: RawTeam,
    pub(super) host: Host,
    /// Absent under a core that is older than that service, and for a team with only one tag.
    pub(super) stall_clock: Option<&'static Cell<u32>>,
}

impl Team {
    pub(super) fn new(raw: RawTeam, host: Host) -> Self {
        let stall_clock = host.stall_clock().filter(|_| raw.shape.kind() != TeamKind::GROUP);
        Self { raw, host, stall_clock }
    }

    /// This process.
    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.raw.rank as usize
    }

    /// Ranks in the team.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.raw.shape.size as usize
    }

    /// What all ranks agree on.
    #[inline(always)]
    pub fn shape(&self) -> Shape {
        self.raw.shape
    }

    /// The process that has `rank`.
    pub fn peer(&self, rank: usize) -> Peer {
        self.address(rank).peer
    }

    /// The other group of a [`TeamKind::INTER`] team, whose blocks are numbered from its first rank.
    pub fn remote_group(&self) -> Range<usize> {
        let split = self.raw.shape.first_group_size() as usize;
        if self.rank() < split { split..self.size() } else { 0..split }
    }

    /// Whom this rank receives from, if the team's kind has a [`Neighborhood`].
    pub fn sources(&self) -> &[Neighbor] {
        self.edges(|edges| (edges.sources, edges.indegree))
    }

    /// Whom this rank sends to, if the team's kind has a [`Neighborhood`].
    pub fn destinations(&self) -> &[Neighbor] {
        self.edges(|edges| (edges.destinations, edges.outdegree))
    }

    fn edges(&self, side: fn(&Neighborhood) -> (*const Neighbor, usize)) -> &[Neighbor] {
        // SAFETY: the neighbourhood and its lists outlive the team.
        unsafe {
            match self.raw.neighborhood().as_ref().map(side) {
                Some((first, count @ 1..)) => std::slice::from_raw_parts(first, count),
                _ => &[],
            }
        }
    }

    #[inline(always)]
    pub(super) fn address(&self, rank: usize) -> Envelope {
        assert!(rank < self.size(), "no rank {rank} in the team");
        // SAFETY: the members outlive the team, and `rank` is one of them.
        unsafe { (self.raw.address)(self.raw.members, rank as u32) }
    }
}
