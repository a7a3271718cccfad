//! Finds a launcher, and words the request to it.

use super::{KEEPER_FLAG, ORDERS_VARIABLE, Plan};
use crate::{Error, hosts, search};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, process};
use tutti_launch_protocol::MAPPING_VARIABLE;

/// The variable in which Hydra gives a keeper its rank.
pub const HYDRA_RANK: &str = "PMI_RANK";

pub struct Launch {
    pub command: Command,
    /// The launcher reads it through `/proc`, so no file is left behind.
    _host_file: File,
}

pub fn prepare(plan: &Plan) -> Result<Launch, Error> {
    let program = find(plan)?;
    let mut host_file = File::from(memfd_create("hosts", MemfdFlags::CLOEXEC)?);
    let path = format!("/proc/{}/fd/{}", process::id(), host_file.as_raw_fd());
    let mut command = Command::new(&program);
    // What an outer launcher has said would mislead the ranks' start-up clients.
    for name in ["PMI_FD", "PMI_JOBID", "PMI_PORT", "PMIX_NAMESPACE"] {
        command.env_remove(name);
    }
    command.env(ORDERS_VARIABLE, serde_json::to_string(&plan.orders)?);
    command.env(MAPPING_VARIABLE, plan.orders.layout.process_mapping());
    if plan.orders.streams.reader.rank().is_none() {
        command.stdin(Stdio::null());
    }
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let (lines, rank_variable) = match &*name {
        "srun" => (srun(&mut command, plan, &path), "SLURM_PROCID"),
        "prterun" => (prterun(&mut command, plan, &path), "PMIX_RANK"),
        name if name.contains("hydra") => (hydra(&mut command, plan, &path)?, HYDRA_RANK),
        _ => return Err(format!("plm_launcher: {name} is not srun, prterun or Hydra").into()),
    };
    host_file.write_all(lines.as_bytes())?;
    command.args(["-n", &plan.orders.layout.size().to_string()]);
    let installed = plan.route.prefix.as_ref().map(|prefix| prefix.join("bin/mpiexec"));
    command.arg(installed.map_or_else(env::current_exe, Ok)?).args([KEEPER_FLAG, rank_variable]);
    Ok(Launch { command, _host_file: host_file })
}

fn find(plan: &Plan) -> Result<PathBuf, String> {
    let locate = |name: &str| match search::is_bare(name.as_ref()) {
        true => search::on_path(name.as_ref()),
        false => Some(PathBuf::from(name)).filter(|path| path.is_file()),
    };
    match &*plan.params.plm_launcher {
        "" if hosts::is_in_allocation() => locate("srun").ok_or_else(|| {
            "this is a Slurm allocation, but srun is not on the PATH (Debian's slurm-client)".into()
        }),
        "" => locate("prterun").or_else(|| locate("mpiexec.hydra")).ok_or_else(|| {
            format!(
                "starting ranks on {} needs mpiexec.hydra (the package mpich) or prterun (prrte, or \
                 conda-forge's openmpi), and neither is on the PATH. Install one on every host, or \
                 give its path as plm_launcher",
                plan.hosts.iter().find(|name| **name != hosts::own_name()).map_or("", |name| name)
            )
        }),
        named => locate(named).ok_or_else(|| format!("plm_launcher: cannot find {named}")),
    }
}

fn reader(plan: &Plan) -> String {
    plan.orders.streams.reader.rank().map_or("none".into(), |rank| rank.to_string())
}

fn line_for_each_rank(plan: &Plan) -> String {
    plan.orders.layout.hosts().map(|host| format!("{}\n", plan.hosts[host])).collect()
}

// Each of these adds its flags to `command`, and returns what the host file is to hold.

fn srun(command: &mut Command, plan: &Plan, host_file: &str) -> String {
    // The allocation's own shape would be taken for that of this step.
    for name in ["SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS_PER_NODE"] {
        command.env_remove(name);
    }
    let reader = reader(plan);
    // PMI-2 comes with every Slurm, and needs no library.
    command
        .env("SLURM_HOSTFILE", host_file)
        .args(["--mpi=pmi2", "--distribution=arbitrary", "--cpu-bind=none", "--export=ALL"])
        .args(["--overcommit", "--overlap", "--kill-on-bad-exit", "--quiet", "--input", &reader]);
    line_for_each_rank(plan)
}

fn prterun(command: &mut Command, plan: &Plan, host_file: &str) -> String {
    let reader = reader(plan);
    command
        .args(["--allow-run-as-root", "--map-by", "seq:oversubscribe", "--bind-to", "none"])
        .args(["--hostfile", host_file, "--stdin", &reader, "-x", ORDERS_VARIABLE]);
    let params = &plan.params;
    for (name, value) in [("agent", &params.plm_rsh_agent), ("args", &params.plm_rsh_args)] {
        if !value.is_empty() {
            command.env(format!("PRTE_MCA_plm_ssh_{name}"), value);
        }
    }
    // It passes on only the variables that it is told to.
    let is_passed = |name: &String| {
        name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            && !["PMI_", "PMIX_", "PRTE_", "HOSTNAME"].iter().any(|own| name.starts_with(own))
    };
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_passed) {
        command.args(["-x", &name]);
    }
    line_for_each_rank(plan)
}

fn hydra(command: &mut Command, plan: &Plan, host_file: &str) -> Result<String, String> {
    if let Some(reader @ 1..) = plan.orders.streams.reader.rank() {
        return Err(format!("--stdin {reader}: Hydra gives input only to rank 0; use prterun"));
    }
    command.args(["-f", host_file]);
    let params = &plan.params;
    let mut login = params.plm_rsh_agent.split_whitespace();
    if let Some(agent) = login.next() {
        let style = if Path::new(agent).ends_with("rsh") { "rsh" } else { "ssh" };
        command.args(["-launcher", style, "-launcher-exec", agent]);
    }
    command.args(plan.route.bootstrap.iter().flat_map(|means| ["-launcher", means]));
    let arguments: Vec<_> = login.chain(params.plm_rsh_args.split_whitespace()).collect();
    if !arguments.is_empty() {
        command.env("HYDRA_LAUNCHER_EXTRA_ARGS", arguments.join(" "));
    }
    // Hydra goes round its hosts, giving each as many ranks as its line says.
    let layout = &plan.orders.layout;
    if layout.in_turn && !layout.hosts().eq((0..plan.hosts.len()).cycle().take(layout.size())) {
        command.args(["-rankmap", &layout.process_mapping()]);
    }
    let line = |(host, &count)| format!("{host}:{}\n", if layout.in_turn { 1 } else { count });
    Ok(plan.hosts.iter().zip(&layout.counts).map(line).collect())
}
