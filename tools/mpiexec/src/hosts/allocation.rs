//! The hosts and slots that a batch system has given this job.

use super::ranges;
use super::syntax::{Entry, Name, lines, words};
use crate::options::count;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::env;
use std::process::Command;

/// A batch system that gives a job its hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
    Flux,
}

impl Scheduler {
    /// As Hydra's `-rmk` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Slurm => "slurm",
            Self::Pbs => "pbs",
            Self::Lsf => "lsf",
            Self::GridEngine => "sge",
            Self::Flux => "flux",
        }
    }
}

const SLURM_HOSTS: &str = "SLURM_JOB_NODELIST";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The one in whose allocation this process runs. Flux is often started within another's, and Slurm
/// may set PBS's variables for old scripts.
pub fn scheduler() -> Option<Scheduler> {
    let any = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
    let in_slurm = any(&["SLURM_JOB_ID"]) && any(&[SLURM_HOSTS, "SLURM_HET_SIZE"]);
    let signs = [
        (Scheduler::Flux, any(&["FLUX_URI"])),
        (Scheduler::Slurm, in_slurm),
        (Scheduler::Pbs, any(&["PBS_NODEFILE"])),
        (Scheduler::Lsf, any(&["LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"])),
        (Scheduler::GridEngine, any(&["PE_HOSTFILE"])),
    ];
    signs.into_iter().find(|&(_, is_seen)| is_seen).map(|(found, _)| found)
}

/// Whether it is Slurm's.
pub fn is_in_allocation() -> bool {
    scheduler() == Some(Scheduler::Slurm)
}

/// Empty outside an allocation. `by_srun` says whether `srun` will start the job.
pub fn read(by_srun: bool, notices: &mut Vec<String>) -> Result<Vec<Entry>, String> {
    let Some(scheduler) = scheduler() else {
        for name in ["COBALT_NODEFILE", "LOADL_HOSTFILE", "OAR_NODEFILE"] {
            if variable(name).is_some() {
                return of_file(name, |line| Ok((line[0].clone(), 1, None)));
            }
        }
        return Ok(Vec::new());
    };
    let entries = match scheduler {
        Scheduler::Slurm => slurm(by_srun, notices),
        Scheduler::Pbs => of_file("PBS_NODEFILE", |line| Ok((line[0].clone(), 1, None))),
        Scheduler::Lsf => lsf(),
        // The queue and a range of processors follow.
        Scheduler::GridEngine => of_file("PE_HOSTFILE", |line| {
            Ok((line[0].clone(), count(line.get(1).map_or("", |slots| slots))?, None))
        }),
        Scheduler::Flux => flux(),
    }?;
    match entries.is_empty() {
        true => Err(format!("the allocation of {} lists no host", scheduler.name())),
        false => Ok(entries),
    }
}

fn entry(name: &str, slots: Option<usize>, place: &str) -> Result<Entry, String> {
    match Entry::parse(name, place) {
        Ok(entry @ Entry { name: Name::Host(_), .. }) => Ok(Entry { slots, ..entry }),
        _ => Err(format!("{place}: \"{name}\" is not a host name")),
    }
}

/// `read` turns the words of a line into a host, its slots and its binding.
fn of_file(
    name: &str,
    read: impl Fn(&[String]) -> Result<(String, usize, Option<String>), String>,
) -> Result<Vec<Entry>, String> {
    let of_line = |(place, line): (String, String)| {
        let (host, slots, binding) =
            read(&words(&line)).map_err(|why| format!("{place}: {why}"))?;
        Ok(Entry { binding, ..entry(&host, Some(slots), &place)? })
    };
    let lines = lines(&variable(name).unwrap_or_default());
    let entries = lines.and_then(|lines| lines.into_iter().map(of_line).collect());
    entries.map_err(|why: String| format!("{name}={why}"))
}

fn slurm(by_srun: bool, notices: &mut Vec<String>) -> Result<Vec<Entry>, String> {
    let parts = variable("SLURM_HET_SIZE").and_then(|size| count(&size).ok());
    let mut suffixes: Vec<_> =
        (0..parts.unwrap_or(0)).map(|it| format!("_HET_GROUP_{it}")).collect();
    suffixes.retain(|suffix| variable(&format!("{SLURM_HOSTS}{suffix}")).is_some());
    if suffixes.is_empty() {
        suffixes.push(String::new());
    } else if by_srun && suffixes.len() > 1 {
        suffixes.truncate(1);
        notices.push(
            "SLURM_HET_SIZE: only the first component of a heterogeneous job is used. For all, \
             start the job with `srun --mpi=pmi2 ... : ...`, or set plm_launcher"
                .into(),
        );
    }
    let mut entries = Vec::new();
    for suffix in suffixes {
        let place = format!("{SLURM_HOSTS}{suffix}");
        let names = ranges::expand_all(&variable(&place).unwrap_or_default());
        let tasks = variable(&format!("SLURM_TASKS_PER_NODE{suffix}")).unwrap_or_default();
        let mut slots = expand_counts(&tasks);
        for name in names.map_err(|why| format!("{place}: {why}"))? {
            entries.push(entry(&name, slots.next(), &place)?);
        }
    }
    Ok(entries)
}

/// Reads Slurm's `2(x3),1`.
fn expand_counts(text: &str) -> impl Iterator<Item = usize> {
    let run = |word: &str| {
        let (each, times) = word.trim_end_matches(')').split_once("(x").unwrap_or((word, "1"));
        Some(std::iter::repeat_n(each.parse().ok()?, count(times).ok()?))
    };
    text.split(',').map_while(run).flatten()
}

fn lsf() -> Result<Vec<Entry>, String> {
    const AFFINITY: &str = "LSB_AFFINITY_HOSTFILE";
    const COUNTS: &str = "LSB_MCPU_HOSTS";
    // It has a line for each task with that task's CPUs, or is empty if the job asked for none.
    if variable(AFFINITY)
        .and_then(|path| std::fs::metadata(path).ok())
        .is_some_and(|it| it.len() > 0)
    {
        let binding = |cpus: &String| format!("user:{}", cpus.replace(',', "+"));
        return of_file(AFFINITY, |line| Ok((line[0].clone(), 1, line.get(1).map(binding))));
    }
    if let Some(list) = variable(COUNTS) {
        let of_pair = |pair: &[String]| {
            let slots = count(pair.get(1).map_or("", |slots| slots));
            entry(&pair[0], Some(slots.map_err(|why| format!("{COUNTS}: {why}"))?), COUNTS)
        };
        return words(&list).chunks(2).map(of_pair).collect();
    }
    match variable("LSB_HOSTS") {
        Some(list) => {
            list.split_whitespace().map(|name| entry(name, Some(1), "LSB_HOSTS")).collect()
        }
        None => of_file("LSB_DJOB_HOSTFILE", |line| Ok((line[0].clone(), 1, None))),
    }
}

/// A set of resources, as in Flux's RFC 20.
#[derive(Deserialize)]
struct Resources {
    execution: Execution,
}

#[derive(Deserialize)]
struct Execution {
    #[serde(rename = "R_lite")]
    brokers: Vec<Brokers>,
    /// In the order of the brokers' ranks.
    nodelist: Vec<String>,
}

#[derive(Deserialize)]
struct Brokers {
    rank: String,
    children: Children,
}

#[derive(Deserialize)]
struct Children {
    core: String,
}

fn flux() -> Result<Vec<Entry>, String> {
    // A batch script has an instance of its own, and a task of `flux run` a part of one. Only an
    // instance's owner can read its key, so nobody is given the whole of a site's.
    let job = variable("FLUX_JOB_ID");
    let arguments =
        job.as_ref().map_or(vec!["kvs", "get", "resource.R"], |id| vec!["job", "info", id, "R"]);
    let place = format!("`flux {}`", arguments.join(" "));
    let failed = |why: String| format!("FLUX_URI is set, but {place} cannot list the hosts: {why}");
    let output = Command::new("flux").args(&arguments).output();
    let output = output.map_err(|why| failed(why.to_string()))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim().into()));
    }
    let Resources { execution } =
        serde_json::from_slice(&output.stdout).map_err(|why| failed(why.to_string()))?;
    let numbers = |set: &str| ranges::expand(&format!("[{}]", set.trim_matches(['[', ']'])));
    let mut cores = BTreeMap::new();
    for brokers in &execution.brokers {
        let each = numbers(&brokers.children.core).map_err(failed)?.len();
        let ranks = numbers(&brokers.rank).map_err(failed)?;
        cores.extend(ranks.iter().map(|rank| (rank.parse::<u32>().ok(), each)));
    }
    let names = ranges::expand_all(&execution.nodelist.join(",")).map_err(failed)?;
    let mut cores = cores.into_values();
    names.iter().map(|name| entry(name, cores.next(), &place)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn slurm_counts_are_expanded() {
        assert!(super::expand_counts("2(x3),1").eq([2, 2, 2, 1]));
    }
}
