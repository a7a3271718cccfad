//! Starts ranks.

use super::environment;
use crate::options::{Inherited, Program};
use crate::orders::Plan;
use crate::verdict::Verdict;
use crate::{search, system};
use rustix::process::{Pid, Rlimit};
use rustix::thread::CpuSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tutti_launch_protocol::marker::Marker;
use tutti_topology::{CPUS_VARIABLE, cpus};

pub struct Spawner<'a> {
    plan: &'a Plan,
    /// The user's own, which ranks get back.
    file_limit: Rlimit,
}

/// A rank's ends of its pipes and sockets.
pub struct Ends {
    /// `None` leaves it the launcher's own, if it is the reader.
    pub input: Option<OwnedFd>,
    pub outputs: [OwnedFd; 2],
    pub pmi1: OwnedFd,
}

impl<'a> Spawner<'a> {
    /// Raises this process's limit on files, since it holds several for each rank.
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, file_limit: system::raise_file_limit() }
    }

    pub fn spawn(&self, local_rank: usize, ends: Ends, socket_name: &str) -> Result<Pid, Verdict> {
        let (rank, cpus) = (self.plan.ranks[local_rank].rank, &self.plan.ranks[local_rank].cpus);
        let program = &self.plan.programs[self.plan.ranks[local_rank].program];
        let (name, folder) =
            (&program.words[0], program.folder.as_deref().unwrap_or(Path::new(".")));
        let failed = |why: io::Error| cannot_start(rank, name, &why);

        let mut command = Command::new(locate(program, folder));
        let [stdout, stderr] = ends.outputs;
        command.arg0(name).args(&program.words[1..]).stdout(stdout).stderr(stderr);
        match ends.input {
            Some(input) => _ = command.stdin(input),
            None if self.plan.streams.reader.includes(rank) => {}
            None => _ = command.stdin(Stdio::null()),
        }
        if program.folder.is_some() {
            command.current_dir(folder).envs(folder.canonicalize().map(|path| ("PWD", path)));
        }
        environment::set(&mut command, self.plan, local_rank, socket_name);
        command.env("PMI_FD", ends.pmi1.as_raw_fd().to_string());
        let marker = Marker { socket: socket_name.into(), rank: rank as u32 };
        let inherited = [ends.pmi1, marker.to_file().map_err(failed)?];
        match cpus.as_ref().filter(|_| self.plan.is_made_up) {
            Some(cpus) => command.env(CPUS_VARIABLE, cpus::spell(cpus)),
            None => command.env_remove(CPUS_VARIABLE),
        };
        let cpus = cpus.as_ref().filter(|_| !self.plan.is_made_up).map(|cpus| {
            let mut set = CpuSet::new();
            cpus.iter().for_each(|&cpu| set.set(cpu));
            set
        });
        system::prepare_rank(&mut command, cpus, self.file_limit, inherited);
        command.spawn().map(|child| Pid::from_child(&child)).map_err(failed)
    }
}

/// A bare name is looked for in `--path`, on the `PATH` and, as other launchers do, in the working
/// folder.
fn locate(program: &Program, folder: &Path) -> PathBuf {
    let name = &program.words[0];
    if !search::is_bare(name) {
        return name.into();
    }
    let mut listed = program.path.iter().filter_map(|it| std::path::absolute(it.join(name)).ok());
    match (listed.find(|file| file.is_file()), search::on_path(name)) {
        (Some(file), _) => file,
        // The rank's own environment may have no PATH.
        (None, Some(file)) if matches!(program.inherited, Some(Inherited::Only(_))) => file,
        (None, None) if folder.join(name).is_file() => Path::new(".").join(name),
        _ => name.into(),
    }
}

fn cannot_start(rank: usize, name: &OsStr, why: &io::Error) -> Verdict {
    let (status, cure) = match why.raw_os_error() {
        Some(libc::ENOENT) => (127, "check the name, and that it is built"),
        Some(libc::EACCES | libc::ENOEXEC) => (126, "check that it is a program that you may run"),
        Some(libc::E2BIG) => {
            (1, "shorten its arguments, its variables or the lists in its settings")
        }
        _ => (1, "ask for fewer ranks, or raise the limits that `ulimit -a` shows"),
    };
    let (name, host) = (name.display(), crate::hosts::own_name());
    Verdict::new(status, &format!("cannot start {name} as rank {rank} on {host}: {why}; {cure}"))
}
