//! Ending the job.

use crate::launcher::Launcher;
use crate::lock::{self, Locked};
use std::cell::Cell;
use std::time::Duration;

/// How long what the program has printed may wait for its reader.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);
/// The process ends after this long, even if the lock, stderr or the launcher holds the report up.
const REPORT_LIMIT: Duration = Duration::from_secs(3);

static LAUNCHER: Locked<Cell<Option<&'static Launcher>>> = Locked::new(Cell::new(None));

/// Has fatal errors go through `launcher`, which shows them once for the job; or no longer.
pub fn report_through(launcher: Option<&'static Launcher>) {
    if let Some(launcher) = launcher {
        super::RANK.get_or_init(|| launcher.job().rank);
    }
    LAUNCHER.get(&lock::enter()).set(launcher);
}

/// Shows `message` and ends the whole job, with a status that is never zero.
pub fn abort(status: i32, message: &str) -> ! {
    let status = if status & 0xff == 0 { 1 } else { status & 0xff };
    let message = format!("{}: {message}", super::heading());
    tutti_stdio::flush_within(FLUSH_LIMIT);
    let _ = tutti_quiet_thread::spawn_unlisted("tutti-abort", move || {
        std::thread::sleep(REPORT_LIMIT);
        exit_now(status)
    });
    let held = lock::enter();
    // It is taken, so that a client that fails in turn is not asked again.
    match LAUNCHER.get(&held).take() {
        Some(launcher) => launcher.abort(status, &message),
        None => super::print(&(message + "\n")),
    }
    exit_now(status)
}

/// Ends this process alone, with its output flushed as far as it can be.
pub fn exit(status: i32) -> ! {
    tutti_stdio::flush_within(FLUSH_LIMIT);
    exit_now(status)
}

fn exit_now(status: i32) -> ! {
    // SAFETY: it has no preconditions. Exit handlers are skipped because they may call MPI.
    unsafe { libc::_exit(status) }
}
