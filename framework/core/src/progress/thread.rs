//! The progress thread, which polls in the program's stead while the program is away computing. It is
//! started on demand, and sleeps for good when there is no demand.
//!
//! | demand | what the thread does |
//! |---|---|
//! | [`poll_soon`]: a component has put work off | polls once, within two ticks |
//! | [`keep_polling`]: a component is busy, or there are background tasks | polls, and then sleeps on the doorbell as a wait does |
//! | [`poll_now_and_then`]: peers may call at any time | polls once a second |
//!
//! Invariants: it polls only with all channels held, runs none of the program's code, and gives the
//! locks up as soon as another thread wants one. [`Demands`] says why no demand is lost.

use super::Progress;
use super::wait::{FIRST_SLEEP, LONGEST_SLEEP, duration_of};
use crate::error::Result;
use crate::report::{locked, spawn_thread, warn};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use tutti_sync::lock::{self, Held, Locked};
use tutti_sync::{Demands, MOST_CHANNELS, Tick};

const TICK: Duration = Duration::from_micros(400);
/// How long the program must have been away before the thread polls for background tasks.
const ABSENCE: Duration = Duration::from_millis(2);
/// Each look that finds the program polling costs it a little, so the next comes later, up to this.
const SELDOM: Duration = Duration::from_millis(16);
const LONG_ABSENCE: Duration = Duration::from_secs(1);
/// The thread stays alert for so many pauses, which saves waking it for each of many demands.
const IDLE_PAUSES: u32 = 25;

pub(super) static DEMANDS: Demands = Demands::new();
static POLLS_NOW_AND_THEN: AtomicBool = AtomicBool::new(false);
/// Whether other ranks may call on this one at any time, so that the looks must stay frequent.
static IS_ON_CALL: AtomicBool = AtomicBool::new(false);
static CANNOT_START: AtomicBool = AtomicBool::new(false);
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

/// An instance has become busy or has ceased to be.
pub fn keep_polling(is_busy: bool) {
    if !is_busy {
        DEMANDS.dismiss();
    } else if DEMANDS.attend() {
        unpark_or_warn();
    }
}

/// The same for the set of background tasks.
#[inline]
pub(super) fn keep_polling_tasks(are_any: bool) {
    if DEMANDS.set_has_tasks(are_any) {
        unpark_or_warn();
    }
}

/// Whoever cannot do without the thread has started it beforehand.
#[cold]
fn unpark_or_warn() {
    if !CANNOT_START.load(SeqCst)
        && let Err(why) = unpark()
    {
        CANNOT_START.store(true, SeqCst);
        warn(&format!("{why}. Messages will move only during the program's calls"));
    }
}

pub(super) fn set_on_call(is_on_call: bool) {
    IS_ON_CALL.store(is_on_call, SeqCst);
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
    DEMANDS.dismiss_all();
    POLLS_NOW_AND_THEN.store(false, SeqCst);
    set_on_call(false);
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
    let (mut idle_pauses, mut absence) = (IDLE_PAUSES, ABSENCE);
    loop {
        if DEMANDS.watch() {
            tick();
            continue;
        }
        let is_attending = DEMANDS.set_alert(idle_pauses < IDLE_PAUSES);
        idle_pauses = if is_attending { 0 } else { idle_pauses.saturating_add(1) };
        let (pause, polls) = match idle_pauses {
            ..=IDLE_PAUSES if IS_ON_CALL.load(SeqCst) => (ABSENCE, is_attending),
            ..=IDLE_PAUSES => (absence, is_attending),
            _ if POLLS_NOW_AND_THEN.load(SeqCst) => (LONG_ABSENCE, true),
            _ => (Duration::MAX, false),
        };
        let start = Instant::now();
        thread::park_timeout(pause);
        absence = SELDOM.min(2 * absence);
        if polls
            && start.elapsed() >= pause
            && !DEMANDS.has_been_polled()
            && !lock::is_anyone_asleep()
        {
            stand_in();
            absence = ABSENCE;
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
