//! The path of loads and stores: a host's segment has its ranks' locks, and then their memory.

use super::Window;
use super::rivals::Updaters;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tutti_abi::raw::Mapping;

const EXCLUSIVE: u32 = u32::MAX;

pub(super) struct Segment {
    pub mapping: Mapping,
    /// Whether this rank made it.
    pub is_own: bool,
}

/// All zeros is the right state to begin with. A rank's server takes them for other hosts' origins.
#[repr(C, align(128))]
#[derive(Default)]
pub(super) struct Locks {
    /// The number of shared holders, or [`EXCLUSIVE`].
    holders: AtomicU32,
    waiters: AtomicU32,
    pub updaters: Updaters,
}

impl Locks {
    pub fn lock(&self, window: &Window, exclusive: bool) {
        if !self.try_lock(exclusive) {
            self.note_waiter(true);
            window.comm.runtime.wait_until(|| self.try_lock(exclusive));
            self.note_waiter(false);
        }
    }

    pub fn try_lock(&self, exclusive: bool) -> bool {
        let joined = |holders| match exclusive {
            true => (holders == 0).then_some(EXCLUSIVE),
            false => (holders != EXCLUSIVE).then(|| holders + 1),
        };
        self.holders.fetch_update(SeqCst, SeqCst, joined).is_ok()
    }

    /// Asks to be woken when the lock is free, or takes that back.
    pub fn note_waiter(&self, waits: bool) {
        if waits {
            self.waiters.fetch_add(1, SeqCst)
        } else {
            self.waiters.fetch_sub(1, SeqCst)
        };
    }

    pub fn unlock(&self, window: &Window, exclusive: bool) {
        let share = if exclusive { EXCLUSIVE } else { 1 };
        if self.holders.fetch_sub(share, SeqCst) == share && self.waiters.load(SeqCst) > 0 {
            let sharers =
                window.ranks().filter(|&rank| window.targets[rank as usize].shared.is_some());
            sharers.for_each(|rank| window.comm.runtime.wake(window.peer(rank)));
        }
    }
}
