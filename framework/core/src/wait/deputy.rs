//! A thread that polls in the program's stead, when a component has put work off and the program
//! has gone away to compute. It is started on demand, and sleeps for good when there is no demand.

use crate::{Runtime, lock};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_micros(400);
const IDLE_TICKS_BEFORE_PARKING: u32 = 25;

const NOTHING: u8 = 0;
const ASKED: u8 = 1;
/// Asked, and a tick has passed since with no poll.
const OVERDUE: u8 = 2;

static OWED: AtomicU8 = AtomicU8::new(NOTHING);
static TICKING: AtomicBool = AtomicBool::new(false);
static THREAD: OnceLock<Result<Thread, String>> = OnceLock::new();

#[inline(always)]
pub fn note_poll() {
    OWED.store(NOTHING, Relaxed);
}

pub fn ask() -> Result<(), String> {
    if OWED.load(Relaxed) == NOTHING {
        OWED.store(ASKED, SeqCst);
        if !TICKING.load(SeqCst) {
            THREAD.get_or_init(spawn).as_ref()?.unpark();
        }
    }
    Ok(())
}

fn spawn() -> Result<Thread, String> {
    // The thread inherits a full mask, so that the program's signals go to the program's threads.
    // SAFETY: zeros are a valid signal set, and the caller's mask is put back.
    let spawned = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = thread::Builder::new().name("tutti".into()).spawn(serve);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    };
    spawned.map(|handle| handle.thread().clone()).map_err(|error| {
        format!("cannot start a thread: {error}. Check `ulimit -u` and `ulimit -v`")
    })
}

fn serve() {
    loop {
        TICKING.store(true, SeqCst);
        let mut idle_ticks = 0;
        while idle_ticks < IDLE_TICKS_BEFORE_PARKING {
            thread::sleep(TICK);
            idle_ticks = match OWED.compare_exchange(ASKED, OVERDUE, Relaxed, Relaxed) {
                Err(NOTHING) => idle_ticks + 1,
                Err(_) if !poll() => return,
                _ => 0,
            };
        }
        TICKING.store(false, SeqCst);
        if OWED.load(SeqCst) == NOTHING {
            thread::park();
        }
    }
}

/// Returns whether the job is still running.
fn poll() -> bool {
    let _held = lock::enter();
    let runtime = Runtime::get();
    if runtime.is_some_and(Runtime::has_finished) {
        return false;
    }
    runtime.map(Runtime::progress_messages);
    true
}
