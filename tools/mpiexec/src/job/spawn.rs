//! Starts ranks.

use super::verdict::Verdict;
use crate::options::Inherited;
use crate::orders::Plan;
use crate::{search, system};
use rustix::process::{self, Pid, Resource, Rlimit};
use rustix::thread::CpuSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};
use tutti_interfaces::{Auditing, Glibc};
use tutti_launch_protocol::{KEEPER_VARIABLE, MAPPING_VARIABLE, RANK_VARIABLE, SOCKET_VARIABLE};

/// The names under which scripts written for Open MPI and for Hydra look.
const RANK_VARIABLES: [&str; 3] = [RANK_VARIABLE, "OMPI_COMM_WORLD_RANK", "PMI_RANK"];
const SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];
const LOCAL_RANK_VARIABLES: [&str; 3] =
    ["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"];
const LOCAL_SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"];

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// How the variables begin by which a rank finds another launcher, whatever else it inherits.
const OF_LAUNCHERS: [&str; 4] = ["PMI_", "PMIX_", "SLURM_PMI", MAPPING_VARIABLE];

pub struct Spawner<'a> {
    plan: &'a Plan,
    socket_name: String,
    /// The user's own, which ranks get back.
    file_limit: Rlimit,
}

impl<'a> Spawner<'a> {
    /// Raises this process's limit on files, since it holds three for each rank.
    pub fn new(plan: &'a Plan, socket_name: &str) -> Self {
        let file_limit = process::getrlimit(Resource::Nofile);
        let _ = process::setrlimit(
            Resource::Nofile,
            Rlimit { current: file_limit.maximum, ..file_limit },
        );
        Self { plan, socket_name: socket_name.into(), file_limit }
    }

    pub fn spawn(&self, rank: usize, [stdout, stderr]: [OwnedFd; 2]) -> Result<Pid, Verdict> {
        let (seat, in_job) = (&self.plan.ranks[rank], self.plan.part(rank).rank);
        let program = &self.plan.programs[seat.program];
        let name = &program.words[0];
        let folder = program.folder.as_deref().unwrap_or(Path::new("."));

        let mut command = Command::new(locate(name, folder));
        if let (Some(Inherited::Only(_)), Some(path)) = (&program.inherited, search::on_path(name))
        {
            // The rank's own environment may have no PATH.
            command = Command::new(path);
            command.arg0(name);
        }
        command.args(&program.words[1..]).stdout(stdout).stderr(stderr);
        if !self.plan.streams.reader.includes(in_job) {
            command.stdin(Stdio::null());
        }
        if program.folder.is_some() {
            command.current_dir(folder).envs(folder.canonicalize().map(|path| ("PWD", path)));
        }
        self.set_environment(&mut command, rank);
        let cpus = seat.cpus.as_ref().map(|cpus| {
            let mut set = CpuSet::new();
            cpus.iter().for_each(|&cpu| set.set(cpu));
            set
        });
        system::prepare_rank(&mut command, cpus, self.file_limit);
        command
            .spawn()
            .map(|child| Pid::from_child(&child))
            .map_err(|why| cannot_start(in_job, name, &why))
    }

    fn set_environment(&self, command: &mut Command, rank: usize) {
        let plan = self.plan;
        let program = &plan.programs[plan.ranks[rank].program];
        let is_inherited = |name: &OsStr| match &program.inherited {
            Some(Inherited::Only(names)) => {
                let begins = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
                names.iter().any(|it| **it == *name)
                    || plan.part.is_some() && OF_LAUNCHERS.iter().any(begins)
            }
            _ => true,
        };
        let inherited = |name: &str| env::var_os(name).filter(|_| is_inherited(name.as_ref()));
        for (name, _) in env::vars_os().filter(|(name, _)| !is_inherited(name)) {
            command.env_remove(name);
        }
        command.env_remove(tutti_launch_protocol::spawn::PARENT_VARIABLE);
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
        command.envs(settings);
        let separator = if library_path.is_empty() { "" } else { ":" };
        let library_path = [plan.libraries.as_os_str(), separator.as_ref(), &library_path];
        let part = plan.part(rank);
        let socket_variable = if plan.part.is_some() { KEEPER_VARIABLE } else { SOCKET_VARIABLE };
        command
            .env_remove(SOCKET_VARIABLE)
            .env_remove(crate::remote::ORDERS_VARIABLE)
            .env(LIBRARY_PATH, OsString::from_iter(library_path))
            .env(socket_variable, &self.socket_name)
            .env(&plan.handover.0, &plan.handover.1)
            .env("OMPI_UNIVERSE_SIZE", plan.universe.to_string())
            .envs(RANK_VARIABLES.map(|name| (name, part.rank.to_string())))
            .envs(SIZE_VARIABLES.map(|name| (name, part.size.to_string())))
            .envs(LOCAL_RANK_VARIABLES.map(|name| (name, part.local_rank.to_string())))
            .envs(LOCAL_SIZE_VARIABLES.map(|name| (name, part.local_size.to_string())));
    }
}

/// Like other launchers, looks in the working folder for a bare name that is not on the `PATH`.
fn locate(name: &OsStr, folder: &Path) -> OsString {
    if search::is_bare(name) && folder.join(name).is_file() && search::on_path(name).is_none() {
        return Path::new(".").join(name).into();
    }
    name.into()
}

fn cannot_start(rank: usize, name: &OsStr, why: &io::Error) -> Verdict {
    let (status, cure) = match why.raw_os_error() {
        Some(libc::ENOENT) => (127, "check the name, and that it is built"),
        Some(libc::EACCES | libc::ENOEXEC) => (126, "check that it is a program that you may run"),
        _ => (1, "ask for fewer ranks, or raise the limits that `ulimit -a` shows"),
    };
    Verdict::new(status, &format!("cannot start {} as rank {rank}: {why}; {cure}", name.display()))
}
