//! A job of one rank, for a program that was started with no launcher.

use rustix::fs::{MemfdFlags, memfd_create};
use std::collections::HashMap;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::{env, io};
use tutti_abi::pmi::{Job, Pmi};
use tutti_abi::{Error, Host};
use tutti_launch_protocol::marker::Marker;
use tutti_launch_protocol::{Link, Reply, Request};

tutti_abi::params! {
    pub struct Params {
        /// Run as a job of one rank even where a launcher says that it started more. Set it to run
        /// separate copies of a program on purpose.
        ignore_launcher: Flag = "false", level "3";
    }
}

tutti_abi::export! {
    pmi "single": Single, params Params,
    about "One rank, with no launcher",
    priority "0",
}

struct Single {
    values: HashMap<String, Vec<u8>>,
}

impl Pmi for Single {
    fn open(host: Host) -> Result<Self, Error> {
        if !Params::read(&host).ignore_launcher {
            refuse_more_ranks()?;
        }
        Ok(Self { values: HashMap::new() })
    }

    fn job(&self) -> Job {
        Job { size: 1, hosts: 1, universe: 1, ..Job::default() }
    }

    fn host_of(&mut self, _: u32) -> u32 {
        0
    }

    fn local_ranks(&mut self) -> Vec<u32> {
        vec![0]
    }

    fn host_memory(&mut self) -> Option<OwnedFd> {
        memfd_create("tutti", MemfdFlags::CLOEXEC).ok()
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.values.insert(key.into(), value.into());
        Ok(())
    }

    fn fence(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        let value = self.values.get(key).filter(|_| rank == 0).cloned();
        value.ok_or_else(|| format!("rank {rank} has put nothing under {key}").into())
    }

    fn abort(&mut self, _: i32, message: &str) {
        let _ = writeln!(io::stderr(), "{message}");
    }

    fn close(self) -> Result<(), Error> {
        Ok(())
    }
}

fn refuse_more_ranks() -> Result<(), String> {
    const SEPARATE: &str = "To run separate copies, set pmi_single_ignore_launcher";
    if let Some((variable, value)) = sign_of_more_ranks() {
        return Err(format!(
            "{variable}={value} says that a launcher started several ranks, but no start-up client \
             can talk to it, and each would run alone. Use Tutti's mpiexec, or give srun \
             --mpi=pmi2 or --mpi=pmix. {SEPARATE}"
        ));
    }
    match Marker::find().filter(|marker| !may_run_alone(marker)) {
        Some(Marker { rank, .. }) => Err(format!(
            "mpiexec started this process as rank {rank}, but its environment has been cleaned, \
             and each rank would run alone. Leave out `env -i` or the container's --cleanenv, or \
             pass on the TUTTI_ variables. {SEPARATE}"
        )),
        None => Ok(()),
    }
}

/// Whether the job has but one rank, or the marker is that of a rank which has started this program.
fn may_run_alone(Marker { socket, rank }: &Marker) -> bool {
    let reply = Link::connect(socket).and_then(|link| {
        link.send(&Request::MayRunAlone { rank: *rank }, None)?;
        link.receive()
    });
    matches!(reply, Ok((Reply::Alone, _)))
}

/// A launcher's variable, and its value, that shows this process to be one of several.
fn sign_of_more_ranks() -> Option<(&'static str, u64)> {
    /// Slurm numbers its batch script and its interactive shell, which are no launches, above this.
    const LAST_SLURM_STEP: u64 = 0xffff_fff0;
    let number = |variable| env::var(variable).ok()?.parse::<u64>().ok();
    let step = number("SLURM_STEP_ID").or_else(|| number("SLURM_STEPID"));
    let in_launch = step.is_none_or(|step| step <= LAST_SLURM_STEP);
    // SLURM_NTASKS alone is the size of the allocation, which a batch script sees too.
    let allocation_counts = in_launch && step.is_some() && number("SLURM_STEP_NUM_TASKS").is_none();
    [
        ("OMPI_COMM_WORLD_SIZE", 2, true),
        ("PMI_SIZE", 2, true),
        ("PMIX_RANK", 1, true),
        ("ALPS_APP_PE", 1, true),
        ("PALS_RANKID", 1, true),
        ("MV2_COMM_WORLD_SIZE", 2, true),
        ("SLURM_STEP_NUM_TASKS", 2, in_launch),
        ("SLURM_NTASKS", 2, allocation_counts),
    ]
    .into_iter()
    .find_map(|(variable, least, counts)| {
        number(variable).filter(|&value| counts && value >= least).map(|value| (variable, value))
    })
}
