//! How origins that update one rank's memory at the same time keep each element whole.
//!
//! The CPU's atomics need no lock, but one costs as much as a plain loop over dozens of elements. So
//! origins begin with atomics, and are counted. The first long update asks them all to take a lock
//! from then on, and once the last has agreed, the lock's holder updates plainly.

use super::place::Run;
use super::update::Update;
use super::{Target, Window};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

const WANTS_LOCK: u32 = 1 << 31;
/// So many elements make an update long.
const LONG: usize = 8;
/// The same, where each element costs a loop of compare-and-swap.
const LONG_WITHOUT_INSTRUCTION: usize = 3;
const SPINS_BEFORE_YIELD: u32 = 200;

/// What the origins share. All zeros is the right state to begin with.
#[repr(C)]
#[derive(Default)]
pub(super) struct Updaters {
    /// How many use atomics without the lock, and [`WANTS_LOCK`], after which none joins them.
    lockless: AtomicU32,
    is_locked: AtomicBool,
}

impl Updaters {
    #[inline(always)]
    fn wants_lock(&self) -> bool {
        self.lockless.load(Relaxed) & WANTS_LOCK != 0
    }

    /// No holder waits for anything, so this needs no progress.
    #[inline(always)]
    fn locked(&self, work: impl FnOnce()) {
        let mut spins = 0;
        while self.is_locked.swap(true, Acquire) {
            while self.is_locked.load(Relaxed) {
                spins = SPINS_BEFORE_YIELD.min(spins + 1);
                match spins {
                    SPINS_BEFORE_YIELD => std::thread::yield_now(),
                    _ => std::hint::spin_loop(),
                }
            }
        }
        work();
        self.is_locked.store(false, Release);
    }
}

impl Target {
    /// Whether this rank may use an atomic on the segment with no more ado.
    #[inline(always)]
    pub(super) fn is_lockless(&self) -> bool {
        self.locks().is_some_and(|locks| {
            (self.is_counted.get() && !locks.updaters.wants_lock()) || self.is_held_alone()
        })
    }

    /// Agrees to the lock, if another origin has asked for it.
    #[inline(always)]
    pub(super) fn heed_rivals(&self) {
        if self.is_counted.get()
            && let Some(locks) = self.locks().filter(|locks| locks.updaters.wants_lock())
        {
            self.is_counted.set(false);
            locks.updaters.lockless.fetch_sub(1, Release);
        }
    }

    /// Returns whether this rank is counted among the lockless.
    #[inline(always)]
    fn choose_way(&self, updaters: &Updaters, wants_lock: bool) -> bool {
        if wants_lock && !updaters.wants_lock() {
            updaters.lockless.fetch_or(WANTS_LOCK, Relaxed);
        }
        self.heed_rivals();
        if !self.is_counted.get() {
            let joined = |count| (count & WANTS_LOCK == 0).then(|| count + 1);
            self.is_counted.set(updaters.lockless.fetch_update(Relaxed, Relaxed, joined).is_ok());
        }
        self.is_counted.get()
    }
}

impl Window {
    /// [`Self::update`], which returns what the runs were if `fetches`.
    ///
    /// # Safety
    /// As for that.
    pub(super) unsafe fn update_fetching(
        &self,
        update: Update,
        shared: Option<&Target>,
        (base, runs): (*mut u8, &[Run]),
        operand: *const u8,
        fetches: bool,
    ) -> Option<Vec<u8>> {
        let mut old = fetches.then(|| vec![0; runs.iter().map(|run| run.len).sum()]);
        let room = old.as_mut().map_or(std::ptr::null_mut(), Vec::as_mut_ptr);
        // SAFETY: the caller's promise.
        unsafe { self.update(update, shared, (base, runs), (operand, room)) };
        old
    }

    /// Updates runs, and stores what they were at `old` unless that is null. If other processes may
    /// update them at the same time, `shared` is the target that they belong to.
    ///
    /// # Safety
    /// As for [`Update::apply_to_runs`].
    #[inline(always)]
    pub(super) unsafe fn update(
        &self,
        update: Update,
        shared: Option<&Target>,
        (base, runs): (*mut u8, &[Run]),
        (operand, old): (*const u8, *mut u8),
    ) {
        // SAFETY: the caller's promise.
        let plainly = |runs: &[Run], bytes| unsafe { update.apply_to_runs(base, runs, bytes) };
        let Some((target, locks)) = shared.and_then(|it| Some((it, it.locks()?))) else {
            return plainly(runs, (operand, old));
        };
        let (updaters, size) = (&locks.updaters, update.basic.size());
        if !update.basic.is_contiguous() {
            return updaters.locked(|| plainly(runs, (operand, old)));
        }
        // A rank that died with the lock would stop the others, where they are meant to go on.
        let least = if update.has_instruction() { LONG } else { LONG_WITHOUT_INSTRUCTION };
        let is_long = runs.iter().map(|run| run.len).sum::<usize>() >= least * size;
        let is_lockless = target.choose_way(updaters, is_long && self.comm.health.is_none());
        let each_element = || {
            let mut done = 0;
            let bytes_at = |at| {
                (operand.wrapping_add(at), if old.is_null() { old } else { old.wrapping_add(at) })
            };
            for &run in runs {
                let first = base.wrapping_add(run.at);
                if update.suits_cpu(first) {
                    for at in (0..run.len).step_by(size) {
                        let (operand, old) = bytes_at(done + at);
                        // SAFETY: as above, and every element of the run is aligned like the first.
                        unsafe { update.apply_atomically(first.wrapping_add(at), operand, old) };
                    }
                } else if is_lockless {
                    updaters.locked(|| plainly(&[run], bytes_at(done)));
                } else {
                    plainly(&[run], bytes_at(done));
                }
                done += run.len;
            }
        };
        if is_lockless {
            return each_element();
        }
        updaters.locked(|| match updaters.lockless.load(Acquire) {
            WANTS_LOCK => plainly(runs, (operand, old)),
            _ => each_element(),
        })
    }
}
