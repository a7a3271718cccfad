//! The facts about this host, and this job, by which sections of files apply or not.

use crate::need::{self, RDMA_DEVICES};
use mca_params::{Condition, Fact, Section, matches};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::{env, fs};

/// Where Slurm, PBS and LSF name a job's partition or queue.
const PARTITION_VARIABLES: [&str; 3] = ["SLURM_JOB_PARTITION", "PBS_QUEUE", "LSB_QUEUE"];

pub(crate) fn applies(section: &Section) -> bool {
    section.conditions.iter().all(|Condition { fact, negated, patterns }| {
        patterns.iter().any(|pattern| has(*fact, pattern)) != *negated
    })
}

fn has(fact: Fact, pattern: &str) -> bool {
    let fits = |name: &String| matches(pattern, name);
    match fact {
        Fact::Host => names_host(pattern, &host_name()),
        Fact::Partition => partition().iter().any(fits),
        Fact::Arch => matches(pattern, &rustix::system::uname().machine().to_string_lossy()),
        Fact::Cpu => cpu_model().iter().any(fits),
        Fact::Adapter => [RDMA_DEVICES, "/sys/class/net"]
            .iter()
            .any(|devices| need::adapter_names(Path::new(devices)).any(|name| fits(&name))),
        Fact::Path => need::exists(pattern),
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Either may be written with a domain or without, but a domain alone names no short name.
fn names_host(pattern: &str, host: &str) -> bool {
    matches(pattern, host)
        || match (pattern.split_once('.'), host.split_once('.')) {
            (None, Some((short, _))) => matches(pattern, short),
            (Some((short, _)), None) => short != "*" && matches(short, host),
            _ => false,
        }
}

fn partition() -> Option<String> {
    // Grid Engine's name is too common to go by alone.
    let of_grid_engine = || env::var_os("SGE_O_HOST").and_then(|_| env::var("QUEUE").ok());
    PARTITION_VARIABLES.iter().find_map(|name| env::var(name).ok()).or_else(of_grid_engine)
}

/// Arm's kernels give no model name, and there it is the part number, such as `0xd4f`.
fn cpu_model() -> Option<String> {
    let lines = BufReader::new(fs::File::open("/proc/cpuinfo").ok()?).lines();
    lines.map_while(Result::ok).find_map(|line| {
        let (key, value) = line.split_once(':')?;
        ["model name", "CPU part", "cpu"].contains(&key.trim()).then(|| value.trim().into())
    })
}

#[cfg(test)]
mod tests {
    use super::names_host;

    #[test]
    fn a_host_is_named_with_its_domain_or_without() {
        for (pattern, host, expected) in [
            ("n[1-4]", "n3.example.org", true),
            ("n[1-4].example.org", "n3", true),
            ("*.example.org", "n3.example.org", true),
            ("*.example.org", "n3", false),
            ("n3.example.org", "n3.example.net", false),
            ("n3", "n30.example.org", false),
        ] {
            assert_eq!(names_host(pattern, host), expected, "{pattern} {host}");
        }
    }
}
