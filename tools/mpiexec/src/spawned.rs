//! A job that a rank of another job has spawned. That rank gives the orders, and hears the verdict.

use crate::options::{Form, Naming, Options, Program};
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
    let streams = Streams { reader: Reader::Nobody, ..Streams::default() };
    let mut options = Options { streams, quiet: true, memory, ..Options::default() };
    for spawn::Program { ranks, words, folder, variables, hosts, host_file } in order.programs {
        let exports = variables.iter().map(|each| Export::parse(each)).collect::<Result<_, _>>()?;
        let hosts = hosts.or_else(|| host_file.is_none().then(|| "localhost".into()));
        let namings = [(host_file, Form::File), (hosts, Form::List)].into_iter();
        let naming =
            |(text, form): (Option<_>, _)| Some(Naming { text: text?, form, is_added: false });
        options.own_hosts.push(namings.filter_map(naming).collect());
        options.programs.push(Program {
            ranks: Some(ranks),
            words,
            folder,
            exports,
            ..Program::default()
        });
    }
    options.take_inherited_limits()?;
    Ok(options)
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
