//! A thread that polls in the program's stead while the program is away computing. It is started on
//! demand, and sleeps for good when there is no demand.
//!
//! | demand | what the deputy does |
//! |---|---|
//! | [`ask`]: a component has put work off | polls once, within two ticks |
//! | [`attend`]: there are background tasks | stands in, and then sleeps on the doorbell as a wait does |
//! | [`look_in`]: peers may call at any time | polls once a second |

use super::sleeper::{is_anyone_asleep, wake_sleeping_threads};
use super::{FIRST_SLEEP, LONGEST_SLEEP};
use crate::{Runtime, lock, spawn_thread};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_micros(400);
/// How long the program must have been away before the deputy stands in for background tasks.
const ABSENCE: Duration = Duration::from_millis(2);
const LONG_ABSENCE: Duration = Duration::from_secs(1);
/// The deputy stays alert for so many pauses, which saves waking it for each of many demands.
const IDLE_PAUSES: u32 = 25;

const NOTHING: u8 = 0;
/// Nothing, and there has been no poll since the deputy last looked.
const WATCHED: u8 = 1;
const ASKED: u8 = 2;
/// Asked, and a tick has passed since with no poll.
const OVERDUE: u8 = 3;

static OWED: AtomicU8 = AtomicU8::new(NOTHING);
static ATTENDING: AtomicBool = AtomicBool::new(false);
static LOOKING_IN: AtomicBool = AtomicBool::new(false);
static TICKING: AtomicBool = AtomicBool::new(false);
/// Whether the deputy will look at `ATTENDING` within [`ABSENCE`].
static ALERT: AtomicBool = AtomicBool::new(false);
static THREAD: OnceLock<Thread> = OnceLock::new();

thread_local! {
    static IS_DEPUTY: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub fn note_poll() {
    OWED.store(NOTHING, Relaxed);
}

pub fn ask() -> Result<(), String> {
    if OWED.load(Relaxed) < ASKED {
        OWED.store(ASKED, SeqCst);
        if !TICKING.load(SeqCst) {
            return rouse();
        }
    }
    Ok(())
}

pub(super) fn attend() -> Result<(), String> {
    ATTENDING.store(true, SeqCst);
    if ALERT.load(SeqCst) { Ok(()) } else { rouse() }
}

pub(super) fn dismiss() {
    ATTENDING.store(false, Relaxed);
}

pub fn look_in() -> Result<(), String> {
    LOOKING_IN.store(true, SeqCst);
    rouse()
}

pub fn is_this_thread() -> bool {
    IS_DEPUTY.get()
}

/// Withdraws every demand, once the components are closed.
pub fn stand_down() {
    note_poll();
    dismiss();
    LOOKING_IN.store(false, Relaxed);
}

fn rouse() -> Result<(), String> {
    start().map(Thread::unpark)
}

/// Called under the lock.
pub fn start() -> Result<&'static Thread, String> {
    if let Some(thread) = THREAD.get() {
        return Ok(thread);
    }
    let handle = spawn_thread(serve)?;
    Ok(THREAD.get_or_init(|| handle.thread().clone()))
}

fn serve() {
    IS_DEPUTY.set(true);
    let mut idle_pauses = IDLE_PAUSES;
    loop {
        // Each flag is cleared before its demand is read, so a demand is either seen or unparks.
        if OWED.compare_exchange(NOTHING, WATCHED, SeqCst, SeqCst).is_err_and(|it| it >= ASKED) {
            tick();
            continue;
        }
        ALERT.store(idle_pauses < IDLE_PAUSES, SeqCst);
        let is_attending = ATTENDING.load(SeqCst);
        idle_pauses = if is_attending { 0 } else { idle_pauses.saturating_add(1) };
        let (pause, polls) = match idle_pauses {
            ..=IDLE_PAUSES => (ABSENCE, is_attending),
            _ if LOOKING_IN.load(SeqCst) => (LONG_ABSENCE, true),
            _ => (Duration::MAX, false),
        };
        let start = Instant::now();
        thread::park_timeout(pause);
        let is_away = start.elapsed() >= pause && OWED.load(Relaxed) == WATCHED;
        if polls && is_away && !is_anyone_asleep() {
            stand_in();
        }
    }
}

/// Serves [`ask`] until it has not been called for a while.
fn tick() {
    TICKING.store(true, SeqCst);
    let mut idle_ticks = 0;
    while idle_ticks < if ATTENDING.load(Relaxed) { 2 } else { IDLE_PAUSES } {
        thread::sleep(TICK);
        idle_ticks = match OWED.compare_exchange(ASKED, OVERDUE, Relaxed, Relaxed) {
            Ok(_) => 0,
            Err(OVERDUE) => {
                stand_in();
                0
            }
            Err(_) => idle_ticks + 1,
        };
    }
    TICKING.store(false, SeqCst);
}

/// Polls, and goes on while there are background tasks and the program stays away.
fn stand_in() {
    let _held = lock::enter();
    let Some(runtime) = Runtime::get() else { return };
    let (sleeper, mut sleep, mut was_woken) = (runtime.patience.sleeper, None, false);
    while !runtime.has_finished() {
        let active = runtime.progress_in_background();
        // Any call of the program's wakes a sleeper, and should not have to do so again.
        if !ATTENDING.load(Relaxed) || lock::is_wanted() || (was_woken && !active) {
            return;
        }
        was_woken = false;
        if active {
            wake_sleeping_threads();
        } else if let Some(planned) = sleep.filter(|_| sleeper.is_set()) {
            let allowed = Duration::from_micros(runtime.arm().0.into()).min(planned);
            let is_owed = OWED.compare_exchange(NOTHING, WATCHED, Relaxed, Relaxed).is_err();
            let (start, limit) =
                (Instant::now(), if is_owed { allowed.min(TICK) } else { allowed });
            sleeper.sleep(limit);
            if OWED.load(Relaxed) == NOTHING {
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
