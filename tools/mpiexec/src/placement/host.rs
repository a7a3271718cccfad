//! Binds the ranks of the host that this process runs on.

use super::{Claim, Cpus, Layout, Placement, Policy, ThisMachine, spell};
use crate::{hosts, say};

pub struct Bound {
    /// For each of the host's ranks, in rank order. `None` leaves it unbound.
    pub cpus: Vec<Option<Cpus>>,
    /// Shows other jobs, for as long as it lives, which CPUs those are.
    pub claim: Option<Claim>,
}

/// This machine is `host` of the layout.
pub fn bind_host(
    policy: &Policy,
    layout: &Layout,
    host: usize,
    reports: bool,
) -> Result<Bound, String> {
    let placement = Placement::new(policy.clone(), &ThisMachine::new());
    let mut cpus = placement.bind(layout.counts[host])?;
    let all: Cpus = cpus.iter().flatten().flatten().copied().collect();
    let mut claim = (!all.is_empty()).then(|| Claim::new(&all)).flatten();
    let gives_way = placement.gives_way(cpus.len());
    if claim.take_if(|claim| gives_way && claim.is_contested(&all)).is_some() {
        cpus.fill(None);
    }
    let ranks = layout.hosts().enumerate().filter(|&(_, at)| at == host && reports);
    for ((rank, _), cpus) in ranks.zip(&cpus) {
        let name = hosts::own_name();
        say(&match cpus {
            Some(cpus) => format!("rank {rank} on {name} is bound to CPUs {}", spell(cpus)),
            None => format!("rank {rank} on {name} is not bound"),
        });
    }
    Ok(Bound { cpus, claim })
}
