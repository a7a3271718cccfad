//! The path of loads and stores: a segment with each rank's locks, and then each rank's memory.

use super::place::{Place, Run, gather};
use super::update::Update;
use super::{Grip, Window};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use tutti_abi::raw::Mapping;

const EXCLUSIVE: u32 = u32::MAX;

pub(super) struct Segment(pub Mapping);

/// All zeros is the right state to begin with.
#[repr(C, align(128))]
pub(super) struct Locks {
    /// The number of shared holders, or [`EXCLUSIVE`].
    holders: AtomicU32,
    waiters: AtomicU32,
    /// Held during an update of elements that the CPU has no atomics for.
    is_updating: AtomicBool,
}

impl Segment {
    fn locks(&self, rank: i32) -> &Locks {
        assert!((rank as usize) < self.0.len / size_of::<Locks>());
        // SAFETY: they lie aligned within the mapping, and are atomics.
        unsafe { &*self.0.base.cast::<Locks>().add(rank as usize) }
    }

    pub fn lock(&self, window: &Window, rank: i32, exclusive: bool) {
        let Locks { holders, waiters, .. } = self.locks(rank);
        let joined = |holders| match exclusive {
            true => (holders == 0).then_some(EXCLUSIVE),
            false => (holders != EXCLUSIVE).then(|| holders + 1),
        };
        let try_lock = || holders.fetch_update(SeqCst, SeqCst, joined).is_ok();
        if !try_lock() {
            waiters.fetch_add(1, SeqCst);
            window.comm.runtime.wait_until(try_lock);
            waiters.fetch_sub(1, SeqCst);
        }
    }

    pub fn unlock(&self, window: &Window, rank: i32, exclusive: bool) {
        let Locks { holders, waiters, .. } = self.locks(rank);
        let share = if exclusive { EXCLUSIVE } else { 1 };
        if holders.fetch_sub(share, SeqCst) == share && waiters.load(SeqCst) > 0 {
            window.comm.members().iter().for_each(|peer| window.comm.runtime.wake(peer));
        }
    }

    /// Updates the first `len` bytes of `place`, each element atomically. Returns what they were,
    /// if `fetches`.
    ///
    /// # Safety
    /// `operand` is as long as `len` calls for.
    pub unsafe fn update(
        &self,
        (place, len): (&Place, usize),
        update: Update,
        mut operand: *const u8,
        fetches: bool,
    ) -> Vec<u8> {
        let (base, runs, size) = (place.target.mapped, place.runs(len), update.basic.size());
        let plainly = |runs: &[Run], operand| {
            // SAFETY: the place was checked, and the caller promises the operand.
            unsafe {
                let old = if fetches { gather(base, runs) } else { Vec::new() };
                update.apply_to_runs(base, runs, operand);
                old
            }
        };
        if matches!(place.target.grip.get(), Grip::Locked { exclusive: true, taken: true }) {
            return plainly(&runs, operand);
        }
        let locks = self.locks(place.rank);
        if !update.basic.is_contiguous() {
            return locks.alone(|| plainly(&runs, operand));
        }
        let (mut old, mut was) = (Vec::new(), [0; 8]);
        for run in runs {
            let first = base.wrapping_add(run.at);
            if update.suits_cpu(first) {
                for at in (0..run.len).step_by(size) {
                    let (element, operand) = (first.wrapping_add(at), operand.wrapping_add(at));
                    // SAFETY: as above, and every element of the run is aligned like the first.
                    unsafe { update.apply_atomically(element, operand, was.as_mut_ptr()) };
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

impl Locks {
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
