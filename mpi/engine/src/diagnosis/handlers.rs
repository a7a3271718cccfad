//! The program's signal handlers, which can run while all its threads are blocked.

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};
use libc::{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXCPU, c_int};

/// A thread raises these by what it does, so none comes while all are blocked.
const FAULTS: [c_int; 9] =
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS, SIGXFSZ, SIGPIPE];
/// These ask the job to end. The runtimes of Python and Fortran catch some in every program.
const REQUESTS_TO_END: [c_int; 5] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU];

/// A signal whose handler could get the rank going again. With `has_sleepers`, threads that may call
/// MPI are asleep outside it, and any handler could wake one.
pub fn that_could_end_a_wait(has_sleepers: bool) -> Option<c_int> {
    let matters = |signal: &c_int| {
        !FAULTS.contains(signal) && (has_sleepers || !REQUESTS_TO_END.contains(signal))
    };
    (1..=libc::SIGRTMAX()).filter(matters).find(|&signal| is_caught(signal))
}

fn is_caught(signal: c_int) -> bool {
    // SAFETY: zeros are a valid action, and with no new one the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
    }
}
