//! How a host's CPUs share cores, caches, memory nodes, sockets and adapters.
//!
//! The launcher asks for all the [`groups`](Topology::groups) of a level, and a rank for the one
//! that is [`enclosing`](Topology::enclosing) it. Answers come from sysfs, which is read only as far
//! as the question needs, or from a [`StandIn`]: an hwloc XML file or synthetic description.
#![forbid(unsafe_code)]

pub mod cpus;
mod description;
mod stand_in;
mod synthetic;
mod sysfs;
#[cfg(test)]
mod tests;
mod xml;

pub use cpus::Cpus;
pub use stand_in::{CPUS_VARIABLE, StandIn};

use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// A kind of group of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    L1Cache,
    L2Cache,
    L3Cache,
    /// A memory node.
    Numa,
    /// A socket.
    Package,
    Machine,
}

/// Where the facts come from. Every list of CPUs is in rising order, and `None` means unknown.
trait Source: Send {
    /// The CPUs that share an object of `level` with `cpu`, itself included.
    fn sharing(&self, level: Level, cpu: usize) -> Option<Cpus>;
    /// The kernel's number for the memory node of `cpu`.
    fn memory_node(&self, cpu: usize) -> Option<usize>;
    /// The CPUs that a device is attached to.
    fn near(&self, device: &str) -> Option<Cpus>;
    /// The names of the RDMA adapters.
    fn adapters(&self) -> Vec<String>;
}

/// A host, and those of its CPUs that this process may use.
pub struct Topology {
    source: Box<dyn Source>,
    allowed: Cpus,
    is_real: bool,
}

impl Topology {
    pub fn this_machine() -> Self {
        Self { source: Box::new(sysfs::Sysfs::at("/sys")), allowed: cpus::allowed(), is_real: true }
    }

    /// The machine as a launcher sees it.
    pub fn of_host(stand_in: Option<&StandIn>) -> Result<Self, String> {
        stand_in.map_or_else(|| Ok(Self::this_machine()), StandIn::load)
    }

    /// The machine as a rank sees it: only the CPUs that it is bound to are allowed.
    pub fn of_rank(stand_in: Option<&StandIn>) -> Result<Self, String> {
        let mut machine = Self::of_host(stand_in)?;
        if let Some(list) = std::env::var(CPUS_VARIABLE).ok().filter(|_| !machine.is_real) {
            let own = cpus::parse(&list).map_err(|why| format!("{CPUS_VARIABLE}: {why}"))?;
            machine.retain(|cpu| own.contains(&cpu));
        }
        Ok(machine)
    }

    /// Whether the CPUs are this machine's, so that a process can be bound to them.
    pub fn is_real(&self) -> bool {
        self.is_real
    }

    /// In rising order.
    pub fn allowed(&self) -> &[usize] {
        &self.allowed
    }

    /// Takes the view of a process that is bound to `cpus`.
    pub fn set_allowed(&mut self, mut cpus: Cpus) {
        cpus.sort_unstable();
        self.allowed = cpus;
    }

    /// Allows only some of the CPUs.
    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        self.allowed.retain(|&cpu| is_kept(cpu));
    }

    /// The allowed CPUs, in groups that are not empty, with neighbours next to each other. Where the
    /// machine lacks a level, the core stands in for L1 and L2, and the socket for L3.
    pub fn groups(&self, level: Level) -> Vec<Cpus> {
        self.nested(level, &[Level::Package, Level::Numa, Level::Core])
    }

    /// The same groups in hwloc's logical order, which also costs a read for each L3 cache.
    pub fn numbered(&self, level: Level) -> Vec<Cpus> {
        self.nested(level, &[Level::Package, Level::Numa, Level::L3Cache, Level::Core])
    }

    /// The object of `level` that holds all the allowed CPUs, named by its lowest CPU. Processes of
    /// one host that get the same answer share that object.
    pub fn enclosing(&self, level: Level) -> Option<usize> {
        let &first = self.allowed.first()?;
        let fellows = match level {
            Level::Machine => return Some(0),
            Level::Thread => vec![first],
            _ => self.source.sharing(level, first)?,
        };
        self.allowed.iter().all(|cpu| fellows.binary_search(cpu).is_ok()).then(|| fellows[0])
    }

    /// `cpu` and the allowed CPUs that share its L3 cache, or its memory node if it has no such cache.
    pub fn sharing_cache_with(&self, cpu: usize) -> Cpus {
        let sharing = |level| self.source.sharing(level, cpu);
        let mut cpus =
            sharing(Level::L3Cache).or_else(|| sharing(Level::Numa)).unwrap_or(vec![cpu]);
        cpus.retain(|other| *other == cpu || self.allowed.binary_search(other).is_ok());
        cpus
    }

    /// The kernel's number for the memory node that holds all the allowed CPUs.
    pub fn memory_node(&self) -> Option<usize> {
        self.source.memory_node(self.enclosing(Level::Numa)?)
    }

    /// The names of the RDMA adapters, such as `mlx5_0`.
    pub fn adapters(&self) -> Vec<String> {
        self.source.adapters()
    }

    /// The CPUs that an adapter or a network interface is attached to, allowed or not.
    pub fn near(&self, device: &str) -> Option<Cpus> {
        self.source.near(device)
    }

    /// The groups of `level`, with the CPUs sorted by each of `order` in turn.
    fn nested(&self, level: Level, order: &[Level]) -> Vec<Cpus> {
        let mut parts = vec![self.allowed.clone()];
        for &outer in order {
            parts = parts.iter().flat_map(|part| self.split(part, outer)).collect();
        }
        if order.last() == Some(&level) { parts } else { self.split(&parts.concat(), level) }
    }

    /// Groups `cpus` and keeps their order, with one question for each group.
    fn split(&self, cpus: &[usize], level: Level) -> Vec<Cpus> {
        let (mut groups, mut group_of) = (Vec::<Cpus>::new(), HashMap::new());
        for &cpu in cpus {
            let group = group_of.get(&cpu).copied().unwrap_or_else(|| {
                group_of.extend(self.fellows(level, cpu).into_iter().map(|it| (it, groups.len())));
                groups.push(Cpus::new());
                groups.len() - 1
            });
            groups[group].push(cpu);
        }
        groups
    }

    fn fellows(&self, level: Level, cpu: usize) -> Cpus {
        let instead = match level {
            Level::Thread => return vec![cpu],
            Level::Machine => return self.allowed.clone(),
            Level::Core => Level::Thread,
            Level::L1Cache | Level::L2Cache => Level::Core,
            Level::L3Cache => Level::Package,
            Level::Numa | Level::Package => Level::Machine,
        };
        self.source.sharing(level, cpu).unwrap_or_else(|| self.fellows(instead, cpu))
    }
}
