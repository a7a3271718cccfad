//! Why a job failed, in one message.

use crate::{hosts, system};
use rustix::process::{Resource, WaitStatus, getrlimit};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// As Open MPI's launcher gives it: `ETIMEDOUT`.
const TIMED_OUT: u8 = 110;
/// `EDEADLK`.
const DEADLOCKED: u8 = 35;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// Never 0.
    pub status: u8,
    /// Whole, as it is to be printed.
    pub message: String,
}

impl Verdict {
    pub fn new(status: u8, message: &str) -> Self {
        Self { status: status.max(1), message: format!("mpiexec: {message}") }
    }

    /// The rank has worded it.
    pub fn aborted(status: u8, message: String) -> Self {
        Self { status: status.max(1), message }
    }

    /// `None` if the rank ended well. `in_mpi` is between `MPI_Init` and `MPI_Finalize`.
    pub fn of_exit(rank: usize, ending: WaitStatus, in_mpi: bool) -> Option<Self> {
        let (status, what) = match (ending.terminating_signal(), ending.exit_status().unwrap_or(1))
        {
            (Some(signal), _) => (status_of_signal(signal), format!("was {}", killed_by(signal))),
            (None, code) if in_mpi => {
                (code as u8, format!("exited with status {code} without calling MPI_Finalize"))
            }
            (None, 0) => return None,
            (None, code) => (code as u8, format!("exited with status {code}")),
        };
        Some(Self::blaming(rank, status, &what))
    }

    /// The rank has joined the job `rounds` times, and others once more.
    pub fn never_joined(rank: usize, host: &str, rounds: usize) -> Self {
        let call = if rounds == 0 { "MPI_Init" } else { "MPI_Init or MPI_Session_init again" };
        let what = format!("exited without calling {call}, where other ranks wait for it");
        Self::new(1, &format!("rank {rank} on {host} {what}"))
    }

    pub fn cannot_serve(why: &std::io::Error) -> Self {
        let cure = "ask for fewer ranks, or raise the limits that `ulimit -a` shows";
        Self::new(1, &format!("cannot serve the ranks on {}: {why}; {cure}", hosts::own_name()))
    }

    /// The MPI program is gone, but the wrapper that started it lives on.
    pub fn vanished(rank: usize) -> Self {
        Self::blaming(rank, 1, "crashed or exited without calling MPI_Finalize")
    }

    pub fn interrupted(signal: i32) -> Self {
        Self::new(
            status_of_signal(signal),
            &format!("the job was ended by {}", signal_words(signal)),
        )
    }

    pub fn deadlocked(report: &str) -> Self {
        Self::new(DEADLOCKED, report)
    }

    /// For `main`, which adds the program's name itself.
    pub fn into_error(self) -> crate::Error {
        self.message.trim_start_matches("mpiexec: ").into()
    }

    /// With lines that say more.
    pub fn followed_by(self, details: &str) -> Self {
        Self { message: format!("{}\n{details}", self.message).trim_end().into(), ..self }
    }

    pub fn timed_out(limit: Duration) -> Self {
        Self::new(
            TIMED_OUT,
            &format!("the job was ended at its time limit of {limit:?} (--timeout)"),
        )
    }

    fn blaming(rank: usize, status: u8, what: &str) -> Self {
        Self::new(status, &format!("rank {rank} on {} {what}", hosts::own_name()))
    }
}

/// As shells report it.
pub fn status_of(ending: WaitStatus) -> u8 {
    ending.terminating_signal().map_or(ending.exit_status().unwrap_or(1) as u8, status_of_signal)
}

pub fn status_of_signal(number: i32) -> u8 {
    (128 + number) as u8
}

pub fn killed_by(signal: i32) -> String {
    // These are how a program ends when an allocation fails, and ranks inherit the limit.
    let limit = getrlimit(Resource::As)
        .current
        .filter(|_| [libc::SIGABRT, libc::SIGSEGV].contains(&signal));
    let hint =
        limit.map(|bytes| format!(", perhaps because `ulimit -v` allows {} MiB", bytes >> 20));
    format!("killed by {}{}", signal_words(signal), hint.unwrap_or_default())
}

fn signal_words(number: i32) -> String {
    format!("signal {number} ({})", system::describe_signal(number))
}
