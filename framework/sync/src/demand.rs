//! What the progress thread is asked to do, and how it learns of that without a lock.
//!
//! Invariant: a demand is never lost. The thread clears its flag (`is_ticking` or `is_alert`), fences,
//! and then reads the demand. The caller stores the demand, fences, and then reads that flag. So either
//! the thread sees the demand before it parks, or the caller is told to unpark it.

use crate::MOST_CHANNELS;
use crate::atomic::{AtomicBool, AtomicU8, AtomicUsize, array_of, constructor, fence};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

const POLLED: u8 = 0;
/// There has been no poll since the thread last looked.
const WATCHED: u8 = 1;
const OWED: u8 = 2;
/// Owed, and a tick has passed since with no poll.
const OVERDUE: u8 = 3;

/// Whether one channel is owed a poll. It has its own cache line, since every poll writes it.
#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
pub struct Debt(AtomicU8);

impl Debt {
    #[inline(always)]
    pub fn note_poll(&self) {
        self.0.store(POLLED, Relaxed);
    }
}

pub struct Demands {
    debts: [Debt; MOST_CHANNELS],
    /// Whether the thread will look at the debts within a tick.
    is_ticking: AtomicBool,
    /// How many have asked the thread to attend, and have not dismissed it.
    attended: AtomicUsize,
    /// Whether there are background tasks. Apart, since short collectives set and clear it all the time.
    has_tasks: AtomicBool,
    /// Whether the thread will soon look at those two.
    is_alert: AtomicBool,
}

/// What the thread finds at a tick.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tick {
    Idle,
    Owed,
    Overdue,
}

impl Demands {
    constructor! {
        #[allow(clippy::new_without_default, reason = "it is for a static")]
        pub fn new() -> Self {
            Self {
                debts: array_of!(Debt(AtomicU8::new(POLLED))),
                is_ticking: AtomicBool::new(false),
                attended: AtomicUsize::new(0),
                has_tasks: AtomicBool::new(false),
                is_alert: AtomicBool::new(false),
            }
        }
    }

    pub fn debt(&self, channel: usize) -> &Debt {
        &self.debts[channel]
    }

    /// Asks for one poll of a channel, which the caller holds. Returns whether to unpark the thread.
    pub fn owe_poll(&self, channel: usize) -> bool {
        let debt = &self.debts[channel].0;
        debt.load(Relaxed) < OWED && {
            debt.swap(OWED, Relaxed);
            fence(SeqCst);
            !self.is_ticking.load(Relaxed)
        }
    }

    /// Asks for polls whenever the program is away. Returns whether to unpark the thread.
    pub fn attend(&self) -> bool {
        self.attended.fetch_add(1, Relaxed);
        self.may_miss_demand()
    }

    /// [`Self::attend`] or [`Self::dismiss`] for the tasks, by a caller that holds all channels.
    pub fn set_has_tasks(&self, has_tasks: bool) -> bool {
        self.has_tasks.store(has_tasks, Relaxed);
        has_tasks && self.may_miss_demand()
    }

    fn may_miss_demand(&self) -> bool {
        fence(SeqCst);
        !self.is_alert.load(Relaxed)
    }

    /// Takes back one [`Self::attend`], unless [`Self::dismiss_all`] has.
    pub fn dismiss(&self) {
        let _ = self.attended.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    pub fn dismiss_all(&self) {
        self.attended.store(0, Relaxed);
        self.has_tasks.store(false, Relaxed);
    }

    pub fn is_attending(&self) -> bool {
        self.attended.load(Relaxed) > 0 || self.has_tasks.load(Relaxed)
    }

    // The rest is for the thread.

    /// Begins to watch for polls. Returns whether one is owed.
    pub fn watch(&self) -> bool {
        let states =
            self.debts.iter().map(|it| it.0.compare_exchange(POLLED, WATCHED, Relaxed, Relaxed));
        states.filter(|state| state.is_err_and(|state| state >= OWED)).count() > 0
    }

    /// Whether any channel has been polled since [`Self::watch`].
    pub fn has_been_polled(&self) -> bool {
        self.debts.iter().any(|debt| debt.0.load(Relaxed) == POLLED)
    }

    pub fn tick(&self) -> Tick {
        let age = |debt: &Debt| match debt.0.compare_exchange(OWED, OVERDUE, Relaxed, Relaxed) {
            Ok(_) => Tick::Owed,
            Err(OVERDUE) => Tick::Overdue,
            Err(_) => Tick::Idle,
        };
        self.debts.iter().map(age).max().unwrap_or(Tick::Idle)
    }

    /// [`Self::watch`] must follow before the thread parks.
    pub fn set_ticking(&self, is_ticking: bool) {
        self.is_ticking.store(is_ticking, Relaxed);
        fence(SeqCst);
    }

    /// Says whether the thread will look again soon, and returns [`Self::is_attending`].
    pub fn set_alert(&self, is_alert: bool) -> bool {
        self.is_alert.store(is_alert, Relaxed);
        fence(SeqCst);
        self.is_attending()
    }
}
