//! A channel: one instance of the PML and of each BTL, under a lock of its own. It talks only to the
//! channel of the same number in other processes.

use super::balance::Balance;
use super::rivalry::{Offers, Rivalry};
use super::test_loop::TestLoop;
use super::{Progress, poll_each, thread};
use crate::messaging::Transports;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tutti_abi::raw::Messenger;
use tutti_abi::{Peer, Sleep};
use tutti_sync::{Debt, lock};

/// A thread that holds all channels polls the others once in so many rounds.
const ROUNDS_PER_GLANCE: u32 = 8;
/// One that holds a single channel asks once in so many whether a tour is due.
const ROUNDS_PER_LOOK: u32 = 512;
/// Between two tours, each of which stops all other threads. It is short while tasks are under way.
const TOUR_INTERVAL: Duration = Duration::from_micros(500);
const BUSY_TOUR_INTERVAL: Duration = Duration::from_micros(20);

/// Whoever has a reference holds its lock.
#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
pub struct Channel {
    messenger: Messenger,
    debt: &'static Debt,
    /// The threads that want its lock.
    queue: &'static AtomicU32,
    /// Whether there are tasks, failures to act on, or other channels in use.
    pub(super) has_company: Cell<bool>,
    pub(super) progress: &'static Progress,
    pub(crate) transports: &'static Transports,
    number: usize,
    rounds: Cell<u32>,
    pub(super) test_loop: TestLoop,
    pub(super) rivalry: Rivalry,
    pub(super) offers: Offers,
    /// Only the first channel has one, so that a rank counts once.
    pub(super) balance: Option<Balance>,
}

impl Channel {
    pub(super) fn new(
        progress: &'static Progress,
        number: usize,
        messenger: Messenger,
        transports: &'static Transports,
    ) -> Self {
        Self {
            messenger,
            debt: thread::DEMANDS.debt(number),
            queue: lock::queue_of(number),
            has_company: Cell::new(false),
            progress,
            transports,
            number,
            rounds: Cell::new(0),
            test_loop: TestLoop::default(),
            rivalry: Rivalry::new(progress.params.mpi_awake_time / 8),
            offers: Offers::new(progress.board),
            balance: (number == 0 && progress.params.mpi_balance_cores)
                .then(|| Balance::new(progress.board)),
        }
    }

    #[inline(always)]
    pub fn number(&self) -> usize {
        self.number
    }

    #[inline(always)]
    pub fn messenger(&self) -> &Messenger {
        &self.messenger
    }

    /// One round of progress, for a call that does not wait. Returns whether anything happened.
    #[inline]
    pub fn poll(&self) -> bool {
        let is_active = self.round();
        self.after_poll(is_active);
        is_active
    }

    /// Tells that the program has started a send, and so is not merely waiting.
    #[inline(always)]
    pub fn note_send(&self) {
        self.test_loop.note_send();
    }

    /// Progresses until `condition` holds. Other threads may come in meanwhile.
    #[inline]
    pub fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        if !condition() {
            self.wait(condition, || self.round());
        }
    }

    /// It may be called from within a component: the consequences wait for the next round.
    pub(crate) fn note_failure(&self, peer: Peer, reason: String) {
        let process = self.progress.process;
        if peer != process.me() {
            process.failures.note(peer, reason);
            self.has_company.set(true);
            process.wake(process.me());
        }
    }

    #[inline(always)]
    pub(super) fn is_wanted(&self) -> bool {
        self.queue.load(Relaxed) != 0
    }

    #[inline(always)]
    pub(super) fn round(&self) -> bool {
        self.poll_messages() | (self.has_company.get() && self.serve_company())
    }

    #[inline(always)]
    pub(super) fn poll_messages(&self) -> bool {
        self.debt.note_poll();
        // SAFETY: the PML is open, and the channel is held.
        unsafe { self.messenger.table.progress()(self.messenger.instance) }
    }

    pub(crate) fn arm(&self) -> Sleep {
        // SAFETY: the PML is open, and the channel is held.
        unsafe { self.messenger.table.arm()(self.messenger.instance) }
    }

    /// A wait on one channel must not starve the others, or the tasks: a peer may be waiting for them.
    #[inline(never)]
    fn serve_company(&self) -> bool {
        let progress = self.progress;
        if lock::channels_in_use() == 1 {
            return progress.poll_shared();
        }
        let rounds = self.rounds.replace(self.rounds.get().wrapping_add(1));
        let is_glance = rounds.is_multiple_of(ROUNDS_PER_GLANCE);
        if !is_glance && progress.tasks.is_empty() {
            return false;
        }
        if !lock::holds_all() {
            return rounds.is_multiple_of(ROUNDS_PER_LOOK) && self.tour_if_due(Instant::now());
        }
        if lock::is_any_wanted() {
            lock::wake_sleepers();
            lock::give_way();
        }
        let is_other_active = is_glance && poll_each(progress.channels_in_use());
        if is_other_active {
            self.rounds.set(rounds);
        }
        progress.poll_shared() | is_other_active
    }

    /// Takes all channels for a moment, and polls them and the tasks. Returns whether anything happened.
    pub(super) fn tour_if_due(&self, now: Instant) -> bool {
        let progress = self.progress;
        let interval = if progress.tasks.any_awake() { BUSY_TOUR_INTERVAL } else { TOUR_INTERVAL };
        now > progress.last_tour.get() + interval
            && lock::with_all(|_| {
                let is_active = poll_each(progress.channels_in_use()) | progress.poll_shared();
                // Something is under way that no other thread sees to, so the next tour comes soon.
                let early = if is_active { interval - BUSY_TOUR_INTERVAL } else { Duration::ZERO };
                progress.last_tour.set(Instant::now().checked_sub(early).unwrap_or(now));
                is_active
            })
    }
}
