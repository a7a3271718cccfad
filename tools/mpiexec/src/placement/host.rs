//! Binds the ranks of the host that this process runs on.

use super::binding::Placement;
use super::policy::Binding;
use super::rank_file::Numbering;
use super::{Claim, Cpus, Layout, Machine, Policy};
use crate::{hosts, say};
use tutti_topology::cpus::spell;

pub struct Bound {
    /// For each of the host's ranks, in rank order. `None` leaves it unbound.
    pub cpus: Vec<Option<Cpus>>,
    /// Whether the machine is made up, so that a rank can only be told its CPUs.
    pub is_made_up: bool,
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
    let machine = Machine::new(policy)?;
    let (mut cpus, gives_way) = choose(policy, layout, host, &machine)?;
    let is_real = machine.topology.is_real();
    let mut all: Cpus = cpus.iter().flatten().flatten().copied().collect();
    all.sort_unstable();
    let mut claim = (is_real && !all.is_empty()).then(|| Claim::new(&all)).flatten();
    if claim.take_if(|claim| gives_way && claim.is_contested(&all)).is_some() {
        cpus.fill(None);
    }
    if reports {
        report(layout, host, &hosts::own_name(), &cpus);
    }
    Ok(Bound { cpus, is_made_up: !is_real, claim })
}

/// The CPUs of the ranks of `host`, and whether they are to give way to another job's.
pub(super) fn choose(
    policy: &Policy,
    layout: &Layout,
    host: usize,
    machine: &Machine,
) -> Result<(Vec<Option<Cpus>>, bool), String> {
    let mut policy = policy.clone();
    if let Some((binding, place)) = layout.bindings.get(&host) {
        policy.origin = format!("{place}: binding={binding}");
        policy.set_bind_to(binding).map_err(|why| policy.blame(why))?;
    }
    let (placement, ranks) = (Placement::new(&policy, machine), layout.counts[host]);
    let mut cpus = placement.bind(ranks).map_err(|why| policy.blame(why))?;
    let mut gives_way = placement.gives_way(ranks);
    if !layout.pins.is_empty() && policy.binding != Binding::NONE {
        let numbering = Numbering::new(machine, policy.unit());
        for (rank, cpus) in layout.ranks_on(host).zip(&mut cpus) {
            if let Some(pin) = &layout.pins[rank] {
                (*cpus, gives_way) = (numbering.cpus(pin)?, false);
            }
        }
    }
    let bound = |mut cpus: Cpus| {
        cpus.sort_unstable();
        cpus.dedup();
        (cpus.len() < machine.unbound).then_some(cpus)
    };
    Ok((cpus.into_iter().map(bound).collect(), gives_way))
}

pub(super) fn report(layout: &Layout, host: usize, name: &str, cpus: &[Option<Cpus>]) {
    let lines = layout.ranks_on(host).zip(cpus).map(|(rank, cpus)| match cpus {
        Some(cpus) => format!("rank {rank} on {name} is bound to CPUs {}\n", spell(cpus)),
        None => format!("rank {rank} on {name} is not bound\n"),
    });
    say(&lines.collect::<String>());
}
