//! Runs a plan on this machine.
//!
//! `mpiexec` is two processes, so that either can clean up when the other is killed outright. The
//! one that the user started only passes signals on. Its child, the supervisor, is the parent of
//! the ranks and adopts their orphans. All stay in the user's process group, so a terminal's
//! Ctrl-C and Ctrl-Z reach them, and rank 0 reads standard input itself.

mod family;
mod lines;
mod news;
mod obituaries;
mod output;
mod server;
mod spawn;
mod supervisor;
mod verdict;

pub use news::{News, Sieve};
pub use output::create;
pub use verdict::Verdict;

use crate::orders::Plan;
use crate::system::{self, Signals};
use crate::{Error, say};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};
use supervisor::Supervisor;

/// Each of these ends the job.
pub const INTERRUPTS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];
/// These are for the ranks to make of what they will.
pub const PASSED_ON: [Signal; 2] = [Signal::USR1, Signal::USR2];

/// Returns the job's exit status, once none of its processes is left.
pub fn run(plan: &Plan) -> Result<u8, Error> {
    let signals = Signals::catch(&[&INTERRUPTS[..], &PASSED_ON, &[Signal::CHILD]].concat())?;
    if plan.part.is_some() {
        // The other launcher's daemon stands in front of a keeper.
        process::set_child_subreaper(Some(process::getpid()))?;
        process::set_parent_process_death_signal(Some(Signal::CHILD))?;
        return Supervisor::new(plan, signals, process::getppid().unwrap_or(Pid::INIT))?.run();
    }
    let front = process::getpid();
    // Children that were inherited through `exec` are not the job's to end.
    let may_sweep = !family::has_children();
    if may_sweep {
        process::set_child_subreaper(Some(front))?;
    }
    let Some(supervisor) =
        system::fork().map_err(|why| format!("cannot start a process: {why}"))?
    else {
        // Under a name of its own it outlives `pkill -9 mpiexec` long enough to clean up.
        rustix::thread::set_name(c"tutti-job")?;
        process::set_child_subreaper(Some(process::getpid()))?;
        process::set_parent_process_death_signal(Some(Signal::CHILD))?;
        return Supervisor::new(plan, signals, front)?.run();
    };
    let ending = stand_by(supervisor, &signals)?;
    let Some(signal) = ending.terminating_signal() else {
        return Ok(ending.exit_status().unwrap_or(1) as u8);
    };
    if may_sweep {
        family::sweep();
    }
    say(&format!("the job's supervisor was {}", verdict::killed_by(signal)));
    Ok(verdict::status_of_signal(signal))
}

/// Passes signals on to the supervisor until it ends.
fn stand_by(supervisor: Pid, signals: &Signals) -> Result<process::WaitStatus, Error> {
    loop {
        retry_on_intr(|| poll(&mut [PollFd::new(signals, PollFlags::IN)], None))?;
        while let Some((signal, _)) = signals.take() {
            if signal != Signal::CHILD {
                let _ = process::kill_process(supervisor, signal);
            }
        }
        if let Some((_, status)) = process::waitpid(Some(supervisor), WaitOptions::NOHANG)? {
            return Ok(status);
        }
    }
}
