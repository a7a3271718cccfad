//! What `--display` and `--do-not-launch` show.

use super::host::{choose, report};
use super::{Machine, Map, Request};
use crate::options::Options;
use crate::{hosts, say};
use tutti_topology::Level;
use tutti_topology::cpus::spell;

/// Shows what was asked for, except bindings, which each host reports.
pub fn show(options: &Options, request: &Request, machine: &Machine, map: &Map) {
    if options.shows_topology {
        let (name, topology) = (hosts::own_name(), &machine.topology);
        let cores = machine.count(Level::Core);
        say(&format!("{name} has {cores} cores, with CPUs {}", spell(topology.allowed())));
        for (level, kind) in
            [(Level::Package, "socket"), (Level::Numa, "numa"), (Level::L3Cache, "l3cache")]
        {
            for (number, cpus) in topology.numbered(level).iter().enumerate() {
                say(&format!("{kind} {number} has CPUs {}", spell(cpus)));
            }
        }
    }
    for (name, slots) in map.offered.iter().filter(|_| request.shows_allocation) {
        say(&format!("host {name} has {slots} slot(s)"));
    }
    if request.shows_map {
        let mut hosts = map.layout.hosts().enumerate();
        for program in &options.programs {
            let mut ranks = vec![Vec::new(); map.hosts.len()];
            let own = hosts.by_ref().take(program.ranks.unwrap_or(0));
            own.for_each(|(rank, host)| ranks[host].push(rank));
            for (host, ranks) in map.hosts.iter().zip(ranks).filter(|(_, ranks)| !ranks.is_empty())
            {
                say(&format!(
                    "host {host} runs {} as rank(s) {}",
                    program.words[0].display(),
                    spell(&ranks)
                ));
            }
        }
    }
}

/// Binds, without any effect, the ranks of every host whose machine is known here: this one, or all
/// if the machine is made up.
pub fn preview(request: &Request, machine: &Machine, map: &Map) -> Result<(), String> {
    for (host, name) in map.hosts.iter().enumerate() {
        if map.are_here[host] || !machine.topology.is_real() {
            let (cpus, _) = choose(&request.policy, &map.layout, host, machine)?;
            if request.shows_bindings {
                report(&map.layout, host, name, &cpus);
            }
        }
    }
    Ok(())
}
