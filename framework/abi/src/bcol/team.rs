//! A team, as a BCOL sees it.

use crate::raw::{Envelope, RawTeam, Shape};
use crate::{Host, Peer};
use std::cell::Cell;

/// Ranks that make collectives together.
pub struct Team {
    pub(super) raw: RawTeam,
    pub(super) host: Host,
    /// Absent under a core that is older than that service.
    pub(super) stall_clock: Option<&'static Cell<u32>>,
}

impl Team {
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

    #[inline(always)]
    pub(super) fn address(&self, rank: usize) -> Envelope {
        assert!(rank < self.size(), "no rank {rank} in the team");
        // SAFETY: the members outlive the team, and `rank` is one of them.
        unsafe { (self.raw.address)(self.raw.members, rank as u32) }
    }
}
