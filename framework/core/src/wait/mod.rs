//! Waiting: spin while that is quickest, yield when others need the core, and at last sleep.

pub mod deputy;
pub mod helper;
mod rivalry;
mod sleeper;
mod tasks;

pub use sleeper::{Sleeper, wake_sleeping_threads};
pub use tasks::Tasks;

use crate::{Runtime, lock};
use rivalry::{Offers, Rivalry};
use std::cell::Cell;
use std::time::{Duration, Instant};
use tutti_abi::Sleep;
use tutti_abi::raw::Messenger;

/// Polls between two looks at the clock, which costs as much as several of them.
const POLLS_PER_LOOK: u32 = 256;
/// The same for the program's own polls, between which it may work or sleep.
const TESTS_PER_LOOK: u32 = 16;
/// Fruitless polls of the program's own that take about as long as a switch of processes. It may be
/// working between them, so it keeps a crowded core for that long.
const POLLS_PER_TURN: u32 = 64;
/// A sender rings without a fence, and so may miss a doorbell that is set in the same instant. The
/// first sleep is short for that reason; by its end the sender's message is visible.
const FIRST_SLEEP: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
const LONG_WAIT: Duration = Duration::from_millis(500);

/// How this process waits.
pub struct Patience {
    sleeper: &'static Sleeper,
    /// Whether the core is given up as soon as there is nothing to do.
    pub yields_at_once: Cell<bool>,
    spin_time: Duration,
    awake_time: Duration,
    rivalry: Rivalry,
    offers: Offers,
    /// Fruitless polls by the program itself, as in `MPI_Test`.
    idle_polls: Cell<u32>,
    /// Hears, before each sleep of a long wait, when that wait first slept.
    pub observer: Cell<Option<fn(Instant)>>,
    /// Threads that are at work for a wait.
    helpers: Cell<usize>,
    /// The PML while it is open, which may have errands for a thread that gives up the lock.
    pub pml: Cell<Option<Messenger>>,
}

/// How long one wait has gone without anything happening.
#[derive(Default)]
pub struct Idle {
    polls: u32,
    since: Option<Instant>,
    yielding: bool,
    /// The length of the next sleep, once the doorbell is set.
    sleep: Option<Duration>,
    /// This alone outlasts what happens.
    first_sleep: Option<Instant>,
}

impl Idle {
    #[inline(always)]
    fn end(&mut self) {
        *self = Self { first_sleep: self.first_sleep, ..Self::default() };
    }
}

impl Patience {
    pub fn new(
        sleeper: &'static Sleeper,
        pml: Messenger,
        yields_at_once: bool,
        spin_time: Duration,
        awake_time: Duration,
    ) -> Self {
        let yields_at_once = Cell::new(yields_at_once);
        let (idle_polls, observer, helpers) = Default::default();
        let rivalry = Rivalry::new(awake_time / 8);
        Self {
            sleeper,
            yields_at_once,
            spin_time,
            awake_time,
            rivalry,
            offers: Offers::new(sleeper.board),
            idle_polls,
            observer,
            helpers,
            pml: Cell::new(Some(pml)),
        }
    }

    /// Calls `progress` until `condition` holds. `arm` says how long the process may sleep.
    #[inline(always)]
    pub fn wait(
        &self,
        mut condition: impl FnMut() -> bool,
        mut progress: impl FnMut() -> bool,
        arm: impl Fn() -> Sleep,
    ) {
        let mut idle = Idle::default();
        loop {
            let active = progress();
            if condition() {
                return;
            }
            if active {
                idle.end();
                wake_sleeping_threads();
            } else {
                idle.polls += 1;
            }
            let due = idle.polls >= POLLS_PER_LOOK || (self.yields_at_once.get() && !active);
            if due || lock::is_wanted() {
                self.rest(&mut idle, &arm);
            }
        }
    }

    /// For a program that polls in a loop of its own, and must not keep the core from the others.
    /// Returns whether a look at the clock is due.
    #[inline]
    pub fn after_poll(&self, active: bool) -> bool {
        let polls = if active { 0 } else { self.idle_polls.get() + 1 };
        let most = if self.yields_at_once.get() { POLLS_PER_TURN } else { 16 * POLLS_PER_LOOK };
        self.idle_polls.set(if polls < most { polls } else { 0 });
        if polls >= most {
            self.give_way();
        }
        polls % TESTS_PER_LOOK == TESTS_PER_LOOK - 1
    }

    #[inline(never)]
    fn rest(&self, idle: &mut Idle, arm: &dyn Fn() -> Sleep) {
        // Most waits in a crowd end within a few yields, and should not pay for the clock.
        if (self.yields_at_once.get() || lock::is_wanted()) && self.rivalry.excuses_yield() {
            if self.give_way() {
                idle.end();
            }
            return;
        }
        let now = Instant::now();
        // Collectives that have stalled see the clock at the next poll.
        if self.runtime().is_some_and(|runtime| runtime.enquiries.tick(runtime, now)) {
            return;
        }
        let waited = now - *idle.since.get_or_insert(now);
        idle.yielding |= self.yields_at_once.get() || waited >= self.spin_time;
        idle.polls = if idle.yielding { POLLS_PER_LOOK } else { 0 };
        if waited >= self.awake_time || (idle.yielding && self.rivalry.is_on(now)) {
            self.offers.note(now);
            self.sleep(idle, arm);
        } else if idle.yielding || lock::is_wanted() {
            self.offers.note(now);
            if self.give_way() {
                return idle.end();
            }
            let end = Instant::now();
            self.rivalry.note_yield(now, end, || self.offers.time_since_last(end));
        }
    }

    #[cold]
    fn sleep(&self, idle: &mut Idle, arm: &dyn Fn() -> Sleep) {
        idle.polls = POLLS_PER_LOOK;
        // The caller polls and tests its condition once more between setting the bell and sleeping.
        let Some(planned) = idle.sleep.filter(|_| self.sleeper.is_set()) else {
            idle.sleep = Some(FIRST_SLEEP);
            return self.sleeper.set();
        };
        let since = *idle.first_sleep.get_or_insert_with(Instant::now);
        if let Some(observer) = self.observer.get().filter(|_| since.elapsed() >= LONG_WAIT) {
            observer(since);
        }
        let mut allowed = planned;
        if let Some(runtime) = self.runtime() {
            if runtime.enquiries.read_mail(runtime) {
                return;
            }
            allowed = allowed.min(runtime.enquiries.longest_sleep());
        }
        self.sleeper.sleep(allowed.min(Duration::from_micros(arm().0.into())));
        idle.sleep = Some(LONGEST_SLEEP.min(planned * 4));
    }

    /// While its PML is open.
    fn runtime(&self) -> Option<&'static Runtime> {
        self.pml.get().and_then(|_| Runtime::get())
    }

    /// Lets in a thread that wants the lock, and yields the core unless an errand has a use for it.
    /// Returns whether one had.
    #[inline]
    fn give_way(&self) -> bool {
        if !lock::is_wanted() {
            rustix::thread::sched_yield();
            return false;
        }
        // SAFETY: the PML is open, and the lock is held.
        let errand = self.pml.get().and_then(|pml| unsafe { pml.errand() });
        lock::released_quietly(|| {
            // SAFETY: it is run once, by the thread that asked for it.
            let was_of_use = errand.is_some_and(|errand| unsafe { (errand.run)(errand.state) });
            if !was_of_use {
                rustix::thread::sched_yield();
            }
            was_of_use
        })
    }
}
