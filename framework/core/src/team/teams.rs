//! What all teams of a process share.

use super::{Bcols, Enquiries};
use crate::progress::{Housekeeper, Progress};
use std::ops::Deref;
use std::time::{Duration, Instant};

pub struct Teams {
    pub(crate) progress: &'static Progress,
    /// For each channel.
    pub(crate) bcols: Vec<Bcols>,
    pub(crate) enquiries: Enquiries,
}

impl Deref for Teams {
    type Target = Progress;

    #[inline(always)]
    fn deref(&self) -> &Progress {
        self.progress
    }
}

impl Teams {
    pub(crate) fn start(progress: &'static Progress, bcols: Vec<Bcols>) -> &'static Self {
        let teams =
            &*Box::leak(Box::new(Self { progress, bcols, enquiries: Enquiries::default() }));
        progress.housekeeper.set(Some(teams));
        teams
    }

    /// A figure that changes while a collective is under way with no sign of it in the PML or in shared
    /// memory, and whether it covers all the BCOLs that could do that.
    pub fn offloaded_activity(&self) -> (u64, bool) {
        let add = |(sum, is_whole): (u64, bool), it: Option<u64>| {
            (sum.wrapping_add(it.unwrap_or(0)), is_whole && it.is_some())
        };
        self.bcols.iter().flat_map(Bcols::activities).fold((0, true), add)
    }

    /// Whether every BCOL allows other threads in while a reduction combines.
    pub fn may_release_in_reductions(&self) -> bool {
        self.bcols[0].selection.allows_channels()
    }

    /// For a collective that ended with [`tutti_abi::Outcome::DECLINED`].
    pub fn why_declined(&self) -> String {
        let losers =
            self.bcols[0].selection.losers().map(|(name, why)| format!("\n  bcol {name}: {why}"));
        format!(
            "no bcol that is allowed offers the collective it needs{}",
            String::from_iter(losers)
        )
    }
}

impl Housekeeper for Teams {
    fn tick(&self, now: Instant) -> bool {
        self.enquiries.tick(self, now)
    }

    fn before_sleep(&self) -> Option<Duration> {
        (!self.enquiries.read_mail(self)).then(|| self.enquiries.longest_sleep())
    }

    fn in_background(&self) -> bool {
        self.enquiries.has_seen_failure() && self.enquiries.read_mail(self)
    }
}
