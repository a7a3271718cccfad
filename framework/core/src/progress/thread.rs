//! The progress thread, which polls in the program's stead while the program is away computing. It is
//! started on demand, and sleeps for good when there is no demand.
//!
//! | demand | what the thread does |
//! |---|---|
//! | [`poll_soon`]: a component has put work off | polls once, within two ticks |
//! | [`attend`]: there are background tasks | polls, and then sleeps on the doorbell as a wait does |
//! | [`keep_polling`]: a component is busy | the same |
//! | [`poll_now_and_then`]: peers may call at any time | polls once a second |
//!
//! Invariants: it polls only with all channels held, runs none of the program's code, and gives the
//! locks up as soon as another thread wants one. [`Demands`] says why no demand is lost.

use super::Progress;
use super::wait::{FIRST_SLEEP, LONGEST_SLEEP, duration_of};
use crate::error::Result;
use crate::report::{locked, spawn_thread};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use tutti_sync::lock::{self, Held, Locked};
use tutti_sync::{Demands, MOST_CHANNELS, Tick};

const TICK: Duration = Duration::from_micros(400);
/// How long the program must have been away before the thread polls for background tasks.
const ABSENCE: Duration = Duration::from_millis(2);
const LONG_ABSENCE: Duration = Duration::from_secs(1);
/// The thread stays alert for so many pauses, which saves waking it for each of many demands.
const IDLE_PAUSES: u32 = 25;

pub(super) static DEMANDS: Demands = Demands::new();
static POLLS_NOW_AND_THEN: AtomicBool = AtomicBool::new(false);
/// The instances that have asked to be kept polled.
static BUSY: AtomicUsize = AtomicUsize::new(0);
static THREAD: Mutex<Option<Thread>> = Mutex::new(None);
static SERVED: Locked<Cell<Option<&'static Progress>>> = Locked::new(Cell::new(None));

thread_local!(static IS_THIS_THREAD: Cell<bool> = const { Cell::new(false) });

/// Says what the thread polls from now on.
pub(super) fn serve(progress: Option<&'static Progress>, held: &Held) {
    SERVED.get(held).set(progress);
}

/// The progress of a process that is in its job, for a thread of the core's.
pub fn served(held: &Held) -> Option<&Progress> {
    SERVED.get(held).get()
}

pub fn poll_soon(channel: usize) -> Result<()> {
    if DEMANDS.owe_poll(channel) { unpark() } else { Ok(()) }
}

pub(super) fn attend() -> Result<()> {
    if DEMANDS.attend() { unpark() } else { Ok(()) }
}

/// An instance has become busy, or has ceased to be.
pub fn keep_polling(is_busy: bool) -> Result<()> {
    // One that was busy when the demands were withdrawn is no longer counted.
    let count = |busy: usize| if is_busy { Some(busy + 1) } else { busy.checked_sub(1) };
    let _ = BUSY.fetch_update(SeqCst, SeqCst, count);
    if is_busy { attend() } else { Ok(()) }
}

/// For a caller that holds all channels and has no background tasks.
pub(super) fn dismiss_unless_busy() {
    if BUSY.load(SeqCst) == 0 {
        DEMANDS.dismiss();
    }
}

pub fn poll_now_and_then() -> Result<()> {
    POLLS_NOW_AND_THEN.store(true, SeqCst);
    unpark()
}

pub fn is_this_thread() -> bool {
    IS_THIS_THREAD.get()
}

/// Withdraws every demand, once the components are closed.
pub fn withdraw_demands() {
    (0..MOST_CHANNELS).for_each(|channel| DEMANDS.debt(channel).note_poll());
    DEMANDS.dismiss();
    BUSY.store(0, SeqCst);
    POLLS_NOW_AND_THEN.store(false, SeqCst);
}

fn unpark() -> Result<()> {
    start().map(|thread| thread.unpark())
}

pub(super) fn start() -> Result<Thread> {
    let mut thread = locked(&THREAD);
    match &*thread {
        Some(thread) => Ok(thread.clone()),
        None => Ok(thread.insert(spawn_thread(run)?.thread().clone()).clone()),
    }
}

fn run() {
    IS_THIS_THREAD.set(true);
    let mut idle_pauses = IDLE_PAUSES;
    loop {
        if DEMANDS.watch() {
            tick();
            continue;
        }
        let is_attending = DEMANDS.set_alert(idle_pauses < IDLE_PAUSES);
        idle_pauses = if is_attending { 0 } else { idle_pauses.saturating_add(1) };
        let (pause, polls) = match idle_pauses {
            ..=IDLE_PAUSES => (ABSENCE, is_attending),
            _ if POLLS_NOW_AND_THEN.load(SeqCst) => (LONG_ABSENCE, true),
            _ => (Duration::MAX, false),
        };
        let start = Instant::now();
        thread::park_timeout(pause);
        if polls
            && start.elapsed() >= pause
            && !DEMANDS.has_been_polled()
            && !lock::is_anyone_asleep()
        {
            stand_in();
        }
    }
}

/// Serves [`poll_soon`] until it has not been called for a while.
fn tick() {
    DEMANDS.set_ticking(true);
    let mut idle_ticks = 0;
    while idle_ticks < if DEMANDS.is_attending() { 2 } else { IDLE_PAUSES } {
        thread::sleep(TICK);
        let found = DEMANDS.tick();
        if found == Tick::Overdue {
            stand_in();
        }
        idle_ticks = if found == Tick::Idle { idle_ticks + 1 } else { 0 };
    }
    DEMANDS.set_ticking(false);
}

/// Polls, and goes on while it is attending and the program stays away.
fn stand_in() {
    let (held, mut sleep, mut was_woken) = (lock::enter(), None, false);
    while let Some(progress) = served(&held) {
        let (sleeper, is_active) = (progress.sleeper, progress.poll_in_background(&held));
        // Any call of the program's wakes a sleeper, and should not have to do so again.
        if !DEMANDS.is_attending() || lock::is_any_wanted() || (was_woken && !is_active) {
            return;
        }
        was_woken = false;
        if is_active {
            lock::wake_sleepers();
        } else if let Some(planned) = sleep.filter(|_| sleeper.is_set()) {
            let allowed = duration_of(progress.arm(&held)).min(planned);
            let (start, limit) =
                (Instant::now(), if DEMANDS.watch() { allowed.min(TICK) } else { allowed });
            sleeper.sleep(&held, limit);
            if DEMANDS.has_been_polled() {
                return;
            }
            (sleep, was_woken) = (Some(LONGEST_SLEEP.min(planned * 4)), start.elapsed() < limit);
        } else {
            // As in a wait, there is one more poll between setting the bell and sleeping.
            sleeper.set();
            sleep = Some(FIRST_SLEEP);
        }
    }
}
