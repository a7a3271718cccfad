//! Waiting: spin while that is quickest, yield when others need the core, and at last sleep.

use super::{Channel, Progress};
use std::time::{Duration, Instant};
use tutti_abi::Sleep;
use tutti_sync::lock::{self, Held};

/// Polls between two looks at the clock, which costs as much as several of them.
const POLLS_PER_LOOK: u32 = 256;
/// The same for the program's own polls, between which it may work or sleep.
const TESTS_PER_LOOK: u32 = 16;
/// Polls that outlast a round trip to a near core. After them each is followed by a pause, which
/// leaves a far core the line while it writes it, and the core's other hardware thread its share.
const POLLS_WITHOUT_PAUSE: u32 = 32;
/// A sender rings without a fence, and so may miss a doorbell that is set in the same instant. The
/// first sleep is short for that reason; by its end the sender's message is visible.
pub(super) const FIRST_SLEEP: Duration = Duration::from_micros(200);
pub(super) const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const LONG_WAIT: Duration = Duration::from_millis(500);

/// How long one wait has gone without anything happening.
#[derive(Default)]
struct Idle {
    polls: u32,
    since: Option<Instant>,
    is_yielding: bool,
    /// The length of the next sleep, once the doorbell is set.
    sleep: Option<Duration>,
    /// When the wait first slept. Activity resets the other fields, but not this one.
    first_sleep: Option<Instant>,
}

impl Idle {
    #[inline(always)]
    fn end(&mut self) {
        *self = Self { first_sleep: self.first_sleep, ..Self::default() };
    }
}

impl Channel {
    /// Calls `round` until `condition` holds, which is not asked again once it has.
    #[inline(always)]
    pub(super) fn wait(
        &self,
        mut condition: impl FnMut() -> bool,
        mut round: impl FnMut() -> bool,
    ) {
        let mut idle = Idle::default();
        loop {
            let is_active = round();
            if condition() {
                return;
            }
            if is_active {
                idle.end();
                lock::wake_sleepers();
            } else {
                idle.polls += 1;
            }
            let is_due =
                idle.polls >= POLLS_PER_LOOK || (!is_active && self.progress.yields_at_once.get());
            if is_due || self.is_wanted() {
                if self.rest(&mut idle, &mut condition) {
                    return;
                }
            } else if idle.polls > POLLS_WITHOUT_PAUSE {
                std::hint::spin_loop();
            }
        }
    }

    /// For a program that polls in a loop of its own, and must not keep the core from the others.
    #[inline]
    pub(super) fn after_poll(&self, is_active: bool) {
        let polls = self.test_loop.note_poll(is_active);
        let is_crowded = self.progress.yields_at_once.get();
        if is_crowded && self.test_loop.should_yield()
            || polls.wrapping_add(1).is_multiple_of(16 * POLLS_PER_LOOK)
        {
            self.give_way();
        }
        if polls % TESTS_PER_LOOK == TESTS_PER_LOOK - 1 {
            self.look_around(Instant::now());
        }
    }

    /// Returns whether something has happened that a poll should follow.
    fn look_around(&self, now: Instant) -> bool {
        self.progress.housekeeper.get().is_some_and(|housekeeper| housekeeper.tick(now))
            || lock::channels_in_use() > 1 && !lock::holds_all() && self.tour_if_due(now)
    }

    /// Returns whether `condition` has held.
    #[inline(never)]
    fn rest(&self, idle: &mut Idle, condition: &mut dyn FnMut() -> bool) -> bool {
        let (yields_at_once, params) = (self.progress.yields_at_once.get(), &self.progress.params);
        // Most waits in a crowd end within a few yields, and should not pay for the clock.
        if (yields_at_once || self.is_wanted()) && self.rivalry.excuses_yield() {
            self.give_way();
            return false;
        }
        let now = Instant::now();
        if self.look_around(now) {
            return false;
        }
        let waited = now - *idle.since.get_or_insert(now);
        idle.is_yielding |= yields_at_once || waited >= params.mpi_spin_time;
        idle.polls = if idle.is_yielding { POLLS_PER_LOOK } else { 0 };
        if waited >= params.mpi_awake_time || (idle.is_yielding && self.rivalry.is_on(now)) {
            self.offers.note(now);
            return lock::with_all(|held| self.sleep(idle, condition, held));
        }
        if idle.is_yielding || self.is_wanted() {
            self.offers.note(now);
            self.give_way();
            let end = Instant::now();
            self.rivalry.note_yield(now, end, || self.offers.time_since_last(end));
        }
        false
    }

    /// A sleeper answers for all channels. Returns whether `condition` has held.
    #[cold]
    fn sleep(&self, idle: &mut Idle, condition: &mut dyn FnMut() -> bool, held: &Held) -> bool {
        let (progress, sleeper) = (self.progress, self.progress.sleeper);
        idle.polls = POLLS_PER_LOOK;
        let planned = idle.sleep.filter(|_| sleeper.is_set()).unwrap_or_else(|| {
            sleeper.set();
            FIRST_SLEEP
        });
        // What came before the bell was set, or before all channels were held, has rung nobody.
        let is_active = progress.poll_everything(held);
        if condition() {
            return true;
        }
        if is_active {
            idle.end();
            lock::wake_sleepers();
            return false;
        }
        let since = *idle.first_sleep.get_or_insert_with(Instant::now);
        if let Some(observer) =
            progress.wait_observer.get().filter(|_| since.elapsed() >= LONG_WAIT)
        {
            observer(since, self.number());
        }
        let allowed = progress.housekeeper.get().map_or(Some(planned), |it| it.before_sleep());
        if let Some(allowed) = allowed.filter(|_| sleeper.is_set()) {
            progress.leave_core(held);
            sleeper.sleep(held, planned.min(allowed).min(duration_of(progress.arm(held))));
            idle.sleep = Some(LONGEST_SLEEP.min(planned * 4));
        }
        false
    }

    /// Yields the core, and lets in a thread that wants the channel.
    #[inline]
    fn give_way(&self) {
        if self.is_wanted() {
            return lock::give_way();
        }
        if let Some(balance) = self.balance.as_ref().filter(|_| self.progress.shares_cores()) {
            balance.note_yield();
        }
        rustix::thread::sched_yield()
    }
}

impl Progress {
    /// Repeats a step towards closing components until it returns `None`. Until then it says how long
    /// the process may sleep.
    pub(crate) fn wait_to_close(&self, held: &Held, mut step: impl FnMut() -> Option<Sleep>) {
        let (start, mut planned) = (Instant::now(), FIRST_SLEEP);
        while let Some(allowed) = step() {
            if start.elapsed() < self.params.mpi_awake_time {
                rustix::thread::sched_yield();
            } else if self.sleeper.is_set() {
                self.sleeper.sleep(held, planned.min(duration_of(allowed)));
                planned = LONGEST_SLEEP.min(planned * 4);
            } else {
                self.sleeper.set();
                planned = FIRST_SLEEP;
            }
        }
    }
}

pub(super) fn duration_of(sleep: Sleep) -> Duration {
    Duration::from_micros(sleep.0.into())
}
