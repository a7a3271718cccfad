//! Jobs that need other hosts.
//!
//! Another launcher starts a copy of this program, a *keeper*, for each rank. A keeper runs its rank
//! just as a job on one machine is run, so flags mean the same everywhere. The ranks find each other
//! through the other launcher's own protocol.

mod launcher;
mod watch;

use crate::diagnosis::Doctor;
use crate::job::{self, News, Verdict};
use crate::orders::{Orders, Part};
use crate::{Error, hosts, system};
use std::env;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tutti_catalog::LaunchParams;

/// The first argument of a keeper.
pub const KEEPER_FLAG: &str = "--keep-rank";
/// Holds a keeper's [`Orders`].
pub const ORDERS_VARIABLE: &str = "TUTTI_ORDERS";

pub struct Plan {
    pub orders: Orders,
    /// The names of the layout's hosts.
    pub hosts: Vec<String>,
    pub timeout: Option<Duration>,
    pub params: LaunchParams,
    pub route: Route,
}

/// How other hosts are reached, as far as flags say.
#[derive(Debug, Default)]
pub struct Route {
    /// Where Tutti is installed on them.
    pub prefix: Option<PathBuf>,
    /// Hydra's word for the means, such as `ssh`, `slurm` or `fork`.
    pub bootstrap: Option<String>,
}

/// Returns the job's exit status.
pub fn run(plan: &Plan) -> Result<u8, Error> {
    let launch = launcher::prepare(plan)?;
    // Keepers add to a file that they share.
    for path in plan.orders.streams.files.iter().flatten().filter(|path| !path.contains("%r")) {
        job::create(Path::new(path), false)?;
    }
    let size = plan.orders.layout.size();
    let doctor = Doctor::new(size, rustix::process::getpid(), &plan.orders.programs[0].words[0]);
    watch::run(launch, doctor, size, plan.timeout)
}

/// Runs the rank that this process was started for. The next argument names the variable in which
/// the launcher gives its number.
pub fn keep_rank() -> Result<u8, Error> {
    let rank = env::args().nth(2).and_then(|name| env::var(name).ok()?.parse::<usize>().ok());
    let (Some(rank), Ok(orders)) = (rank, env::var(ORDERS_VARIABLE)) else {
        return Err(format!("{KEEPER_FLAG} is for mpiexec's own use").into());
    };
    run_part(&orders, rank).or_else(|why| {
        let message = format!("rank {rank} on {}: {why}", hosts::own_name());
        News::Died(Verdict::new(1, &message)).send();
        Ok(1)
    })
}

/// Hydra ends a job whose rank has exited without saying `finalize`. The rank leaves that to its
/// keeper, since it may always begin another session.
pub fn take_leave_of_hydra() {
    let is_hydra = env::args().nth(2).is_some_and(|name| name == launcher::HYDRA_RANK);
    let number = env::var("PMI_FD").ok().and_then(|text| text.parse().ok()).filter(|_| is_hydra);
    if let Some(mut socket) = number.and_then(system::inherited).map(UnixStream::from) {
        let _ = socket.write_all(b"cmd=finalize\n").and_then(|()| socket.read(&mut [0; 64]));
    }
}

fn run_part(orders: &str, rank: usize) -> Result<u8, Error> {
    let orders: Orders = serde_json::from_str(orders)
        .map_err(|why| format!("this host has another version of Tutti ({why}); use one tree"))?;
    let (local_rank, local_size) = orders.layout.seat(rank).ok_or("the job has no such rank")?;
    let part = Part { rank, size: orders.layout.size(), local_rank, local_size };
    job::run(&orders.into_plan(Some(part))?)
}
