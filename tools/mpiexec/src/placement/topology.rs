//! How the CPUs that this process may use are grouped, read from sysfs only as far as needed.

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use std::fs;

/// Numbers of CPUs, that is, of hardware threads.
pub type Cpus = Vec<usize>;

/// A kind of group of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    Numa,
    Package,
    Machine,
}

pub trait Topology {
    /// The allowed CPUs, in groups that are not empty, with neighbours next to each other.
    fn groups(&self, level: Level) -> Vec<Cpus>;
}

pub struct ThisMachine {
    allowed: Cpus,
}

impl ThisMachine {
    pub fn new() -> Self {
        let allowed = sched_getaffinity(None)
            .map(|set| (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
            .unwrap_or_else(|_| {
                (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
            });
        Self { allowed }
    }
}

impl Topology for ThisMachine {
    fn groups(&self, level: Level) -> Vec<Cpus> {
        const CPU: &str = "/sys/devices/system/cpu";
        let siblings = |cpu, file| read_list(&format!("{CPU}/cpu{cpu}/topology/{file}"));
        match level {
            Level::Machine => vec![self.allowed.clone()],
            Level::Package => split(&self.allowed, |cpu| {
                siblings(cpu, "core_siblings_list").unwrap_or_else(|| self.allowed.clone())
            }),
            Level::Numa => {
                const NODE: &str = "/sys/devices/system/node";
                let nodes = read_list(&format!("{NODE}/online")).unwrap_or_default();
                let nodes: Vec<_> = nodes
                    .iter()
                    .filter_map(|n| read_list(&format!("{NODE}/node{n}/cpulist")))
                    .collect();
                split(&self.allowed, |cpu| {
                    nodes.iter().find(|node| node.contains(&cpu)).unwrap_or(&self.allowed).clone()
                })
            }
            Level::Core => {
                // One read here saves one for each core.
                let has_threads = read_list(&format!("{CPU}/smt/active")) != Some(vec![0]);
                split(&self.groups(Level::Package).concat(), |cpu| {
                    has_threads
                        .then(|| siblings(cpu, "thread_siblings_list"))
                        .flatten()
                        .unwrap_or_default()
                })
            }
            Level::Thread => {
                self.groups(Level::Core).concat().into_iter().map(|cpu| vec![cpu]).collect()
            }
        }
    }
}

/// Groups `cpus`, asking for the fellows of the first CPU of each group.
fn split(cpus: &[usize], fellows_of: impl Fn(usize) -> Cpus) -> Vec<Cpus> {
    let (mut groups, mut rest) = (Vec::new(), cpus.to_vec());
    while let Some(&first) = rest.first() {
        let fellows = fellows_of(first);
        groups.push(rest.extract_if(.., |cpu| *cpu == first || fellows.contains(cpu)).collect());
    }
    groups
}

/// Reads a list such as `0-3,8`.
fn read_list(path: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in fs::read_to_string(path).ok()?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        numbers.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}

/// Writes a list such as `0-3,8`.
pub fn spell(cpus: &[usize]) -> String {
    let mut cpus = cpus.to_vec();
    cpus.sort_unstable();
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}
