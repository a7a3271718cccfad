//! Ending the job.

use crate::launcher::Launcher;
use crate::lock::{self, Locked};
use std::cell::Cell;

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
    // SAFETY: a null stream means all of them. What the program has printed should not be lost.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let held = lock::enter();
    // It is taken, so that a client that fails in turn is not asked again.
    match LAUNCHER.get(&held).take() {
        Some(launcher) => launcher.abort(status, &message),
        None => super::print(&(message + "\n")),
    }
    // SAFETY: it has no preconditions. Exit handlers are skipped because they may call MPI.
    unsafe { libc::_exit(status) }
}
