//! Ending the job.

use super::locked;
use std::cell::Cell;
use std::sync::Mutex;
use std::time::Duration;

/// How long what the program has printed may wait for its reader.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);
/// The process ends after this long, even if stderr or the launcher holds the report up.
const REPORT_LIMIT: Duration = Duration::from_secs(3);

/// What shows a fatal error once for the whole job, and ends that.
pub trait Reporter: Sync {
    fn rank(&self) -> u32;
    /// Returns whether it has taken the message.
    fn abort(&self, status: i32, message: &str) -> bool;
}

static REPORTER: Mutex<Option<&'static dyn Reporter>> = Mutex::new(None);

/// Has fatal errors go through `reporter`, or no longer.
pub fn report_through(reporter: Option<&'static dyn Reporter>) {
    if let Some(reporter) = reporter {
        super::RANK.get_or_init(|| reporter.rank());
    }
    *locked(&REPORTER) = reporter;
}

/// Shows `message` and ends the whole job, with a status that is never zero.
pub fn abort(status: i32, message: &str) -> ! {
    let status = if status & 0xff == 0 { 1 } else { status & 0xff };
    tutti_stdio::flush_within(FLUSH_LIMIT);
    super::hold_for_debugger(format_args!("is ending the job: {message}"));
    let message = format!("{}: {message}", super::heading());
    let _ = tutti_quiet_thread::spawn_unlisted("tutti-abort", move || {
        std::thread::sleep(REPORT_LIMIT);
        exit_now(status)
    });
    thread_local!(static IS_ABORTING: Cell<bool> = const { Cell::new(false) });
    // A reporter that fails in turn is not asked again. Other threads wait here for the process's end.
    let reporter = (!IS_ABORTING.replace(true)).then(|| locked(&REPORTER));
    if !reporter.as_deref().copied().flatten().is_some_and(|it| it.abort(status, &message)) {
        super::print(&(message + "\n"));
    }
    exit_now(status)
}

/// Ends this process alone, with its output flushed as far as it can be.
pub fn exit(status: i32) -> ! {
    tutti_stdio::flush_within(FLUSH_LIMIT);
    exit_now(status)
}

fn exit_now(status: i32) -> ! {
    // SAFETY: it has no preconditions. Exit handlers are skipped because they may call the library.
    unsafe { libc::_exit(status) }
}
