//! A job that a rank of another job has spawned. That rank gives the orders, and hears the verdict.

use crate::options::{Options, Program};
use crate::streams::{Reader, Streams};
use crate::{Error, system};
use mca_params::Export;
use rustix::process::{self, Signal};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use tutti_launch_protocol::spawn::{self, Order, Report};
use tutti_launch_protocol::{Link, MAX_PACKET};

pub use spawn::FLAG;

static PARENT: OnceLock<Link> = OnceLock::new();

pub fn take_order() -> Result<Options, Error> {
    system::unblock_signals();
    let link = std::io::stdin().as_fd().try_clone_to_owned().and_then(Link::with_same_user);
    let link = link.map_err(|_| format!("{FLAG} is for MPI_Comm_spawn's own use"))?;
    let parent = process::getppid();
    let (order, memory) = PARENT.get_or_init(|| link).receive::<Order>()?;
    if !order.outlives_parent {
        process::set_parent_process_death_signal(Some(Signal::TERM))?;
        if process::getppid() != parent {
            return Err("the rank that spawned this job has ended".into());
        }
    }
    let program = |spawn::Program { ranks, words, folder, variables }| {
        let exports = variables.iter().map(|each| Export::parse(each)).collect::<Result<_, _>>()?;
        Ok(Program { ranks: Some(ranks), words, folder, exports, ..Program::default() })
    };
    Ok(Options {
        programs: order.programs.into_iter().map(program).collect::<Result<_, String>>()?,
        hosts: order.hosts,
        host_files: order.host_files,
        streams: Streams { reader: Reader::Nobody, ..Streams::default() },
        quiet: true,
        memory,
        ..Options::default()
    })
}

pub fn is_so() -> bool {
    PARENT.get().is_some()
}

/// Gives the parent the cause of a failure. Returns whether there is one, and it has taken it.
pub fn tell(cause: &str) -> bool {
    let cause = Report::Cause(cause.chars().take(MAX_PACKET / 5).collect());
    PARENT.get().is_some_and(|parent| parent.send(&cause, None).is_ok())
}

pub fn end(status: u8) {
    PARENT.get().map(|parent| parent.send(&Report::Status(status), None));
}
