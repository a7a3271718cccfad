//! The part of a host that a job may use.

use super::Policy;
use std::collections::HashSet;
use tutti_topology::{Cpus, Level, Topology, cpus};

pub struct Machine {
    /// Only the CPUs that the policy leaves are allowed.
    pub topology: Topology,
    /// How many CPUs a rank has if it is not bound.
    pub unbound: usize,
    /// The CPUs of each core in the policy's list, in the list's order.
    pub listed: Vec<Cpus>,
}

impl Machine {
    pub fn new(policy: &Policy) -> Result<Self, String> {
        let mut topology = Topology::of_host(policy.stand_in.as_ref())?;
        let (unbound, mut listed) = (topology.allowed().len(), Vec::new());
        if !policy.cpu_list.is_empty() {
            let cores = topology.numbered(policy.unit());
            listed = pick(&cores, &policy.cpu_list, "core").map_err(|why| policy.blame(why))?;
            let kept: HashSet<_> = listed.iter().flatten().copied().collect();
            topology.retain(|cpu| kept.contains(&cpu));
        }
        topology.retain(|cpu| !policy.excluded.contains(&cpu));
        if topology.allowed().is_empty() {
            return Err("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST leaves no CPU; shorten it".into());
        }
        Ok(Self { topology, unbound, listed })
    }

    pub fn count(&self, level: Level) -> usize {
        self.topology.groups(level).len()
    }

    /// Checks that CPUs that the user has given by the kernel's numbers can be used.
    pub fn check(&self, given: &[usize]) -> Result<(), String> {
        let allowed = self.topology.allowed();
        match given.iter().find(|cpu| allowed.binary_search(cpu).is_err()) {
            Some(cpu) => Err(format!(
                "there is no CPU {cpu} on {}, where the job may use CPUs {}",
                crate::hosts::own_name(),
                cpus::spell(allowed)
            )),
            None => Ok(()),
        }
    }
}

/// The objects that have these logical numbers.
pub fn pick(objects: &[Cpus], numbers: &[usize], kind: &str) -> Result<Vec<Cpus>, String> {
    let lacking = |number| {
        let (host, last) = (crate::hosts::own_name(), objects.len() - 1);
        format!("there is no {kind} {number} on {host}; the last that the job may use is {last}")
    };
    numbers.iter().map(|&it| objects.get(it).cloned().ok_or_else(|| lacking(it))).collect()
}

impl Policy {
    /// Names the settings that have led to a failure.
    pub(super) fn blame(&self, why: String) -> String {
        if self.origin.is_empty() { why } else { format!("{}: {why}", self.origin) }
    }
}
