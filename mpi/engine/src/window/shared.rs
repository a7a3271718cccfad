//! The path of loads and stores: a host's segment has its ranks' locks, and then their memory.

use super::Window;
use super::place::{Run, gather};
use super::update::Update;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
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
    /// Held during an update of elements that the CPU has no atomics for.
    is_updating: AtomicBool,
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

    /// No holder waits for anything, so this needs no progress.
    fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        while self.is_updating.swap(true, Acquire) {
            std::thread::yield_now();
        }
        let result = work();
        self.is_updating.store(false, Release);
        result
    }
}

impl Update {
    /// Updates runs, and returns what they were if `fetches`. If other processes may do so at the
    /// same time, `rivals` has the locks of the memory, and each element is updated atomically.
    ///
    /// # Safety
    /// As for [`Self::apply_to_runs`].
    pub unsafe fn apply_among(
        self,
        rivals: Option<&Locks>,
        (base, runs): (*mut u8, &[Run]),
        mut operand: *const u8,
        fetches: bool,
    ) -> Vec<u8> {
        let plainly = |runs: &[Run], operand| {
            // SAFETY: the caller's promise.
            unsafe {
                let old = if fetches { gather(base, runs) } else { Vec::new() };
                self.apply_to_runs(base, runs, operand);
                old
            }
        };
        let Some(locks) = rivals else { return plainly(runs, operand) };
        if !self.basic.is_contiguous() {
            return locks.alone(|| plainly(runs, operand));
        }
        let (mut old, mut was, size) = (Vec::new(), [0; 8], self.basic.size());
        for &run in runs {
            let first = base.wrapping_add(run.at);
            if self.suits_cpu(first) {
                for at in (0..run.len).step_by(size) {
                    let (element, operand) = (first.wrapping_add(at), operand.wrapping_add(at));
                    // SAFETY: as above, and every element of the run is aligned like the first.
                    unsafe { self.apply_atomically(element, operand, was.as_mut_ptr()) };
                    if fetches {
                        old.extend_from_slice(&was[..size]);
                    }
                }
            } else {
                old.append(&mut locks.alone(|| plainly(&[run], operand)));
            }
            operand = operand.wrapping_add(run.len);
        }
        old
    }
}
