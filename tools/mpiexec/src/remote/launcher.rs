//! Finds the other launcher, has it start an agent on each host, and sees it out.

use super::{AGENT_FLAG, INVITATION_VARIABLE, Invitation, Plan, SPARE_INVITATION_VARIABLE};
use crate::job::GRACE;
use crate::poller::{Poller, Ready};
use crate::{Error, hosts, search, system};
use rustix::fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, process};

/// The variable in which `srun` gives an agent its number.
pub const SLURM_RANK: &str = "SLURM_PROCID";

/// How the variables begin that are about the job's ranks, and would place, bind, time or mislead the
/// agents. The ranks get them all the same.
const NOT_FOR_AGENTS: &[&str] = &[
    "HWLOC_SYNTHETIC",
    "HYDRA_BINDING",
    "HYDRA_HOST_FILE",
    "HYDRA_MAPPING",
    "HYDRA_MEMBIND",
    "MPIEXEC_PREFIX",
    "MPIEXEC_TIMEOUT",
    "OMPI_",
    "PMI_",
    "PMIX_NAMESPACE",
    "PMIX_SECURITY_MODE",
    "PRTE_MCA_hwloc_",
    "PRTE_MCA_prte_default_",
    "PRTE_MCA_rmaps_",
    "SLURM_CPUS_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_JOB_NUM_NODES",
    "SLURM_LABELIO",
    "SLURM_NNODES",
    "SLURM_NTASKS_PER_",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "TUTTI_MCA_",
    "TUTTI_SETTINGS",
];

/// Runs the agent from the first of two trees if Tutti is there, and else from the second.
const EITHER_TREE: &str =
    r#"[ -d "$0/lib/tutti" ] && tree=$0 || tree=$1; shift; exec "$tree/bin/mpiexec" "$@""#;

/// PRRTE can miss the end of processes that are short-lived, and any launcher waits for a lost host.
/// So once the agents are done, it is ended after this long.
const LINGERING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Srun,
    Prterun,
    Hydra,
}

pub struct Launcher {
    program: PathBuf,
    kind: Kind,
    /// Hydra's word for how it reaches the hosts.
    means: Option<String>,
}

pub fn find(plan: &Plan) -> Result<Launcher, String> {
    let locate = |name: &str| match search::is_bare(name.as_ref()) {
        true => search::on_path(name.as_ref()),
        false => Some(PathBuf::from(name)).filter(|path| path.is_file()),
    };
    let params = &plan.network.params;
    let means =
        plan.route.bootstrap.clone().or(Some(params.plm.clone()).filter(|it| !it.is_empty()));
    let is_slurm = means.as_ref().map_or(hosts::is_in_allocation(), |means| means == "slurm");
    let suits_prterun = means.as_deref().is_none_or(|it| ["ssh", "rsh", "slurm"].contains(&it));
    let program = match &*params.plm_launcher {
        "" if is_slurm => locate("srun")
            .ok_or("Slurm is to start the job, but srun is not on the PATH (Debian's slurm-client)")?,
        "" => locate("prterun").filter(|_| suits_prterun).or_else(|| locate("mpiexec.hydra")).ok_or_else(|| {
            let or_prterun = " or prterun (prrte, or conda-forge's openmpi)";
            format!(
                "starting ranks on {}{} needs mpiexec.hydra (the package mpich){} on the PATH. Install it \
                 on every host, or give its path as plm_launcher",
                plan.hosts.iter().find(|name| **name != hosts::own_name()).map_or("", |name| name),
                means.as_ref().map_or(String::new(), |means| format!(" by -launcher {means}")),
                if suits_prterun { or_prterun } else { "" },
            )
        })?,
        named => locate(named).ok_or_else(|| format!("plm_launcher: cannot find {named}"))?,
    };
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let (kind, is_able) = match &*name {
        "srun" => (Kind::Srun, means.is_none() || is_slurm),
        "prterun" => (Kind::Prterun, suits_prterun),
        name if name.contains("hydra") => (Kind::Hydra, true),
        _ => return Err(format!("plm_launcher: {name} is not srun, prterun or Hydra")),
    };
    if !is_able {
        let means = means.unwrap_or_default();
        return Err(format!(
            "-launcher {means}: plm_launcher names {name}, which cannot use it; leave one out"
        ));
    }
    Ok(Launcher { program, kind, means })
}

impl Launcher {
    /// Whether it may rightly wait for hours before it starts anything.
    pub fn may_queue(&self) -> bool {
        self.kind == Kind::Srun
    }

    /// Whether it ends every agent when it loses one. Slurm can be told not to, and would kill an agent
    /// that left it.
    pub fn ends_all_with_one_host(&self) -> bool {
        self.kind != Kind::Srun
    }

    pub(super) fn start(&self, plan: &Plan, invitation: &Invitation) -> Result<Running, Error> {
        // A host may be `USER@HOST`, which only a login can use.
        let slots = if self.kind == Kind::Hydra { ":1" } else { "" };
        let (logins, logins_path) =
            host_file(plan.hosts.iter().map(|name| format!("{name}{slots}")))?;
        let bare = plan.hosts.iter().map(|name| name.rsplit('@').next().unwrap_or(name).into());
        let (names, names_path) = host_file(bare)?;
        let mut command = Command::new(&self.program);
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if NOT_FOR_AGENTS.iter().any(|beginning| name.starts_with(beginning)) {
                command.env_remove(name);
            }
        }
        // Unlike a command line, a variable cannot be read by other users.
        let invitation = format!("{} {}", super::version(), serde_json::to_string(invitation)?);
        command.env(INVITATION_VARIABLE, &invitation).env(SPARE_INVITATION_VARIABLE, &invitation);
        let numbered_by = match self.kind {
            Kind::Srun => srun(&mut command, &names_path, plan.is_tolerant),
            Kind::Prterun => self.prterun(&mut command, plan, &logins_path, &names_path),
            Kind::Hydra => self.hydra(&mut command, plan, &logins_path),
        };
        command.args(["-n", &plan.hosts.len().to_string()]);
        match &plan.route.prefix {
            Some(prefix) => command
                .args(["/bin/sh", "-c", EITHER_TREE])
                .arg(prefix)
                .arg(tutti_catalog::prefix_of_tool()?),
            None => command.arg(env::current_exe()?),
        };
        let (output, writer) = io::pipe()?;
        fcntl_setfl(&output, OFlags::NONBLOCK)?;
        command
            .args([AGENT_FLAG, numbered_by])
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        system::prepare_launcher(&mut command);
        let name = self.program.display().to_string();
        let child = command.spawn().map_err(|why| format!("cannot start {name}: {why}"))?;
        Ok(Running {
            name,
            child: Some(child),
            output: Some(output),
            unfinished: Vec::new(),
            next_signal: None,
            _host_files: [logins, names],
        })
    }

    // Each of these adds its flags, and returns the variable that gives an agent its number.

    fn prterun(
        &self,
        command: &mut Command,
        plan: &Plan,
        host_file: &str,
        order: &str,
    ) -> &'static str {
        let mapping = format!("seq:oversubscribe:file={order}");
        command.args(["--allow-run-as-root", "--map-by", &mapping, "--bind-to", "none"]).args([
            "--hostfile",
            host_file,
            "--stdin",
            "none",
            "--wdir",
            "/",
            "-x",
            INVITATION_VARIABLE,
        ]);
        let (params, means) = (&plan.network.params, self.means.as_deref());
        let agent = Some(&*params.plm_rsh_agent)
            .filter(|it| !it.is_empty())
            .or(means.filter(|&it| it == "rsh"));
        let arguments = Some(&*params.plm_rsh_args).filter(|it| !it.is_empty());
        let component = means.map(|means| if means == "slurm" { "slurm" } else { "ssh" });
        for (name, value) in
            [("plm_ssh_agent", agent), ("plm_ssh_args", arguments), ("plm", component)]
        {
            command.envs(value.map(|value| (format!("PRTE_MCA_{name}"), value)));
        }
        "PMIX_RANK"
    }

    fn hydra(&self, command: &mut Command, plan: &Plan, host_file: &str) -> &'static str {
        let variables = format!("{INVITATION_VARIABLE},{SPARE_INVITATION_VARIABLE}");
        command.args(["-f", host_file, "-genvlist", &variables]);
        let params = &plan.network.params;
        let mut login = params.plm_rsh_agent.split_whitespace();
        let agent = login.next();
        let style =
            agent.map(|agent| if Path::new(agent).ends_with("rsh") { "rsh" } else { "ssh" });
        command.args(self.means.as_deref().or(style).into_iter().flat_map(|it| ["-launcher", it]));
        command.args(agent.into_iter().flat_map(|agent| ["-launcher-exec", agent]));
        let arguments: Vec<_> = login.chain(params.plm_rsh_args.split_whitespace()).collect();
        if !arguments.is_empty() {
            command.env("HYDRA_LAUNCHER_EXTRA_ARGS", arguments.join(" "));
        }
        command.args(["-wdir", "/"]);
        "PMI_RANK"
    }
}

/// Comes with the path in `/proc` by which the launcher reads it, so that no file is left behind.
fn host_file(mut lines: impl Iterator<Item = String>) -> io::Result<(File, String)> {
    let mut file = File::from(memfd_create("hosts", MemfdFlags::CLOEXEC)?);
    lines.try_for_each(|line| writeln!(file, "{line}"))?;
    let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
    Ok((file, path))
}

fn srun(command: &mut Command, host_file: &str, is_tolerant: bool) -> &'static str {
    let losses: &[_] = match is_tolerant {
        true => &["--kill-on-bad-exit=0", "--no-kill", "--wait=0"],
        false => &["--kill-on-bad-exit"],
    };
    command
        .env("SLURM_HOSTFILE", host_file)
        .args([
            "--mpi=none",
            "--distribution=arbitrary",
            "--cpu-bind=none",
            "--export=ALL",
            "--chdir=/",
        ])
        .args(["--overcommit", "--overlap", "--quiet", "--input=none"])
        .args(losses);
    SLURM_RANK
}

/// The launcher's process.
pub struct Running {
    pub name: String,
    child: Option<Child>,
    output: Option<PipeReader>,
    unfinished: Vec<u8>,
    next_signal: Option<(Instant, Signal)>,
    _host_files: [File; 2],
}

impl Running {
    pub fn has_ended(&self) -> bool {
        self.child.is_none()
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        self.output.iter().for_each(|output| poller.read(output));
        poller.until(self.next_signal.filter(|_| self.child.is_some()).map(|(due, _)| due));
    }

    /// Returns the lines that it has printed, and its status if it has just ended.
    pub fn turn(
        &mut self,
        ready: &Ready,
        are_agents_done: bool,
    ) -> (Option<String>, Option<ExitStatus>) {
        let Some(child) = &mut self.child else {
            self.output = None;
            return (None, None);
        };
        let (now, group) = (Instant::now(), Pid::from_child(child));
        // What it says while it is being ended explains nothing.
        let is_heard = !matches!(self.next_signal, Some((_, Signal::KILL)));
        if let Some((_, signal)) = self.next_signal.take_if(|(due, _)| *due <= now) {
            let _ = kill_process_group(group, signal);
            self.next_signal = Some((now + GRACE, Signal::KILL));
        } else if are_agents_done {
            self.next_signal.get_or_insert((now + LINGERING, Signal::TERM));
        }
        let ending = child.try_wait().ok().flatten();
        self.child.take_if(|_| ending.is_some());
        if let Some(output) = self.output.as_mut().filter(|it| ending.is_some() || ready.has(it))
            && output.read_to_end(&mut self.unfinished).is_ok()
        {
            self.output = None;
        }
        let whole = memchr::memrchr(b'\n', &self.unfinished).map_or(0, |last| last + 1);
        let len = if ending.is_some() { self.unfinished.len() } else { whole };
        let lines = String::from_utf8_lossy(self.unfinished.drain(..len).as_slice()).into_owned();
        (Some(lines).filter(|lines| is_heard && !lines.is_empty()), ending)
    }
}
