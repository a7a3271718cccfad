//! Host lists and host files, in Open MPI's syntax and in MPICH's, and Slurm's allocations.

use crate::options::{Options, count};
use std::collections::HashMap;
use std::env;
use std::path::Path;
use std::process::Command;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub slots: Option<usize>,
}

impl Host {
    /// Reads `NAME` or `NAME:SLOTS`.
    fn parse(word: &str) -> Result<Self, String> {
        let is_ipv6 = word.parse::<std::net::Ipv6Addr>().is_ok();
        let (name, slots) = match word.rsplit_once(':').filter(|_| !is_ipv6) {
            Some((name, slots)) => (name, Some(count(slots)?)),
            None => (word, None),
        };
        // It will be a word of an ssh command line.
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.:@%".contains(letter);
        if name.is_empty() || name.starts_with('-') || !name.chars().all(is_allowed) {
            return Err(format!("\"{name}\" is not a host name"));
        }
        Ok(Self { name: name.into(), slots })
    }

    pub fn is_this_machine(&self) -> bool {
        let (name, own) = (self.name.to_ascii_lowercase(), own_name().to_ascii_lowercase());
        let is_short_for = |short: &str, full: &str| full.split('.').next() == Some(short);
        name == "localhost"
            || name.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
            || name == own
            || is_short_for(&name, &own)
            || is_short_for(&own, &name)
    }
}

/// The hosts that the job may use, each once. Empty if nothing names any.
pub fn offered(options: &Options, default_file: &str) -> Result<Vec<Host>, String> {
    let listed = options.hosts.iter().map(|list| parse_list(list));
    let filed = options.host_files.iter().map(|path| read_file(path));
    let mut named = listed.chain(filed).collect::<Result<Vec<_>, _>>()?.concat();
    if named.is_empty() {
        named = allocation()?;
    }
    if named.is_empty() && !default_file.is_empty() {
        named = read_file(Path::new(default_file))?;
    }
    let (mut hosts, mut places) = (Vec::<Host>::new(), HashMap::new());
    for mut host in named {
        if host.is_this_machine() {
            host.name = own_name();
        }
        match *places.entry(host.name.clone()).or_insert(hosts.len()) {
            place if place == hosts.len() => hosts.push(host),
            // A file that names a host on several lines gives it a slot for each.
            place => {
                let known = &mut hosts[place].slots;
                *known = Some(known.unwrap_or(1).saturating_add(host.slots.unwrap_or(1)));
            }
        }
    }
    Ok(hosts)
}

/// A batch system that gives a job its hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
    Flux,
}

/// The one in whose allocation this process runs.
pub fn scheduler() -> Option<Scheduler> {
    let signs = [
        (Scheduler::Flux, ["FLUX_URI"; 2]),
        (Scheduler::Slurm, ["SLURM_JOB_ID", "SLURM_JOB_NODELIST"]),
        (Scheduler::Pbs, ["PBS_NODEFILE"; 2]),
        (Scheduler::Lsf, ["LSB_JOBID"; 2]),
        (Scheduler::GridEngine, ["PE_HOSTFILE"; 2]),
    ];
    let is_set = |name: &&str| env::var_os(name).is_some();
    signs.into_iter().find(|(_, names)| names.iter().all(is_set)).map(|(found, _)| found)
}

pub fn is_in_allocation() -> bool {
    scheduler() == Some(Scheduler::Slurm)
}

fn allocation() -> Result<Vec<Host>, String> {
    if !is_in_allocation() {
        return Ok(Vec::new());
    }
    let failed = |why: String| {
        format!(
            "`scontrol show hostnames` cannot list the allocation: {why}. Name hosts with --host"
        )
    };
    let listing = Command::new("scontrol").args(["show", "hostnames"]).output();
    let listing = listing.map_err(|why| failed(why.to_string()))?;
    if !listing.status.success() {
        return Err(failed(String::from_utf8_lossy(&listing.stderr).trim().into()));
    }
    let tasks = env::var("SLURM_TASKS_PER_NODE").unwrap_or_default();
    let mut slots = expand_counts(&tasks);
    let host = |name: &str| Host { name: name.into(), slots: slots.next() };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().map(host).collect())
}

/// Reads Slurm's `2(x3),1`.
fn expand_counts(text: &str) -> impl Iterator<Item = usize> {
    let run = |word: &str| {
        let (each, times) = word.trim_end_matches(')').split_once("(x").unwrap_or((word, "1"));
        Some(std::iter::repeat_n(count(each).ok()?, count(times).ok()?))
    };
    text.split(',').map_while(run).flatten()
}

pub fn own_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Reads `a:4,b`. A host with no number has one slot each time that it is named.
fn parse_list(list: &str) -> Result<Vec<Host>, String> {
    let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
    words
        .map(|word| Host::parse(word).map(|host| Host { slots: host.slots.or(Some(1)), ..host }))
        .collect::<Result<_, _>>()
        .map_err(|why| format!("--host {list}: {why}"))
}

fn read_file(path: &Path) -> Result<Vec<Host>, String> {
    let name = path.display();
    let text = mca_params::file::read_text(path).map_err(|why| format!("{name}: {why}"))?;
    parse_file(&text).map_err(|(line, why)| format!("{name}:{line}: {why}"))
}

fn parse_file(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let hosts = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let line = line.split('#').next().unwrap_or("").replace('=', " ");
        let words: Vec<_> = line.split_whitespace().collect();
        let (first, rest) = words.split_first()?;
        Some(parse_line(first, rest).map_err(|why| (number, why)))
    });
    hosts.collect()
}

fn parse_line(first: &str, rest: &[&str]) -> Result<Host, String> {
    let mut host = Host::parse(first)?;
    for pair in rest.chunks(2) {
        match pair {
            ["slots" | "cpu" | "count", slots] => host.slots = Some(count(slots)?),
            ["max_slots" | "max-slots", slots] => host.slots = host.slots.or(Some(count(slots)?)),
            _ => return Err(format!("expected HOST, HOST:N or HOST slots=N, not \"{}\"", pair[0])),
        }
    }
    Ok(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_give_the_same_hosts() {
        let hosts = parse_file("# rack 1\na slots=4 max_slots=8\n\nb:2 # spare\n::1\n").unwrap();
        let found: Vec<_> = hosts.iter().map(|host| (&*host.name, host.slots)).collect();
        assert_eq!(found, [("a", Some(4)), ("b", Some(2)), ("::1", None)]);
    }

    #[test]
    fn a_bad_line_is_named() {
        assert_eq!(parse_file("a\nb slots=many\n").unwrap_err().0, 2);
        assert_eq!(parse_file("a slot=2\n").unwrap_err().0, 1);
        assert_eq!(parse_file("a\nb\n-oProxy\n").unwrap_err().0, 3);
    }

    #[test]
    fn slurm_counts_are_expanded() {
        assert!(expand_counts("2(x3),1").eq([2, 2, 2, 1]));
    }
}
