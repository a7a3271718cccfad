//! The variables that a rank starts with.

use crate::options::Inherited;
use crate::orders::Plan;
use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use tutti_interfaces::{Auditing, Glibc};
use tutti_launch_protocol::{LINE_BUFFERED_VARIABLE, RANK_VARIABLE, SOCKET_VARIABLE};

/// The names under which scripts written for Open MPI and for Hydra look.
const RANK_VARIABLES: [&str; 3] = [RANK_VARIABLE, "OMPI_COMM_WORLD_RANK", "PMI_RANK"];
const SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];
const LOCAL_RANK_VARIABLES: [&str; 3] =
    ["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"];
const LOCAL_SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"];

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// A container's own Open MPI needs a PMIx server, and without one runs each rank as a job of one, with
/// status 0. Given a security mode that does not exist, it stops instead, and prints this.
const PMIX_STOPPER: (&str, &str) =
    ("PMIX_SECURITY_MODE", "Tutti's_mpiexec_cannot_start_this_MPI--use_its_own_launcher_or_srun");

/// What an outer launcher has said would mislead a rank's start-up client.
const OF_OUTER_JOBS: [&str; 8] = [
    tutti_launch_protocol::spawn::PARENT_VARIABLE,
    LINE_BUFFERED_VARIABLE,
    "PMI_ID",
    "PMI_JOBID",
    "PMI_PORT",
    "PMI_SPAWNED",
    "PMI_VERSION",
    "PMIX_NAMESPACE",
];

pub fn set(command: &mut Command, plan: &Plan, local_rank: usize, socket_name: &str) {
    let (rank, program) =
        (plan.ranks[local_rank].rank, &plan.programs[plan.ranks[local_rank].program]);
    let is_inherited = |name: &OsStr| match &program.inherited {
        Some(Inherited::Only(names)) => names.iter().any(|it| **it == *name),
        _ => true,
    };
    let inherited = |name: &str| env::var_os(name).filter(|_| is_inherited(name.as_ref()));
    let left_out = env::vars_os().map(|(name, _)| name).filter(|name| !is_inherited(name));
    for name in left_out.chain(OF_OUTER_JOBS.map(OsString::from)) {
        command.env_remove(name);
    }
    if plan.is_line_buffered {
        // Python does not write through C's `stdout`.
        let python = inherited("PYTHONUNBUFFERED").unwrap_or("1".into());
        command.env(LINE_BUFFERED_VARIABLE, "1").env("PYTHONUNBUFFERED", python);
    }
    if plan.size > 1 {
        command.env(PMIX_STOPPER.0, PMIX_STOPPER.1);
    }
    let mut library_path = inherited(LIBRARY_PATH).unwrap_or_default();
    for export in &program.exports {
        let Some(value) =
            export.value.as_ref().map(OsString::from).or_else(|| env::var_os(&export.name))
        else {
            continue;
        };
        match export.name.as_str() {
            LIBRARY_PATH => library_path = value,
            name => _ = command.env(name, value),
        }
    }
    let present = |name: &str| {
        let exported = command.get_envs().find(|it| it.0 == name).and_then(|it| it.1);
        exported.map(OsString::from).or_else(|| inherited(name))
    };
    let auditing = Auditing::choose(Glibc::of_this_process(), program.is_native);
    let settings = auditing.settings(plan.libraries.as_ref(), present);
    let separator = if library_path.is_empty() { "" } else { ":" };
    let library_path = [plan.libraries.as_os_str(), separator.as_ref(), &library_path];
    command
        .envs(settings)
        .env(LIBRARY_PATH, OsString::from_iter(library_path))
        .env(SOCKET_VARIABLE, socket_name)
        .env(&plan.handover.0, &plan.handover.1)
        .env("OMPI_UNIVERSE_SIZE", plan.universe.to_string())
        .envs(RANK_VARIABLES.map(|name| (name, rank.to_string())))
        .envs(SIZE_VARIABLES.map(|name| (name, plan.size.to_string())))
        .envs(LOCAL_RANK_VARIABLES.map(|name| (name, local_rank.to_string())))
        .envs(LOCAL_SIZE_VARIABLES.map(|name| (name, plan.ranks.len().to_string())));
    // Slurm has numbered the agents, and scripts pick a GPU by these.
    if plan.is_remote && inherited("SLURM_LOCALID").is_some() {
        let counts =
            ["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"].map(|it| (it, plan.size));
        let numbers =
            [("SLURM_PROCID", rank), ("SLURM_LOCALID", local_rank)].into_iter().chain(counts);
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
    }
}
