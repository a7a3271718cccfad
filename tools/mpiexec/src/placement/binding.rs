//! Gives each rank of a host its CPUs.

use super::policy::Binding;
use super::{Machine, Policy};
use std::collections::HashMap;
use tutti_topology::{Cpus, Level};

/// A policy, applied to a machine.
pub struct Placement<'a> {
    policy: &'a Policy,
    machine: &'a Machine,
    /// For each group that ranks are dealt to, its cores.
    groups: Vec<Vec<Cpus>>,
    /// The groups that a rank's CPUs are rounded up to, if it is bound to more than cores.
    wider: Option<Vec<Cpus>>,
}

impl<'a> Placement<'a> {
    pub fn new(policy: &'a Policy, machine: &'a Machine) -> Self {
        let topology = &machine.topology;
        let wider = match policy.binding {
            Binding::To(level, objects) if level > policy.unit() => {
                Some(topology.groups(level).chunks(objects).map(<[_]>::concat).collect())
            }
            Binding::Share if policy.near.is_some() && policy.cores_per_rank.is_none() => {
                Some(topology.groups(Level::Numa))
            }
            _ => None,
        };
        let mut cores = topology.groups(policy.unit());
        let device = policy.near.as_ref().and_then(|name| match &**name {
            "" | "auto" => topology.adapters().into_iter().next(),
            name => Some(name.into()),
        });
        if let Some(near) = device.and_then(|name| topology.near(&name)) {
            cores.sort_by_key(|core| near.binary_search(&core[0]).is_err());
        }
        // Ranks that are bound to sockets, say, are spread over the sockets unless told otherwise.
        let outlines = match policy.map_by {
            Some(Level::Machine) => None,
            Some(level) => Some(topology.groups(level)),
            None => wider.clone().filter(|_| policy.cores_per_rank.is_none()),
        };
        let groups = match outlines {
            Some(outlines) => sorted_into(cores, &outlines),
            None => vec![cores],
        };
        Self { policy, machine, groups, wider }
    }

    pub fn cores(&self) -> usize {
        self.groups.iter().map(Vec::len).sum()
    }

    /// How many ranks to start if the user does not say.
    pub fn natural_size(&self) -> usize {
        match &self.policy.binding {
            Binding::Listed if self.policy.per_group.is_none() => self.machine.listed.len(),
            _ => (0..self.groups.len()).map(|group| self.room(group)).sum::<usize>().max(1),
        }
    }

    fn room(&self, group: usize) -> usize {
        let by_cores = self.groups[group].len() / self.policy.cores_per_rank.unwrap_or(1);
        self.policy.per_group.unwrap_or(by_cores)
    }

    /// Each rank's CPUs.
    pub fn bind(&self, ranks: usize) -> Result<Vec<Cpus>, String> {
        let (topology, overloads) = (&self.machine.topology, self.policy.overloads);
        let in_turn = |sets: &[Cpus]| sets.iter().cycle().take(ranks).cloned().collect();
        if let Some(name) =
            self.policy.near.as_ref().filter(|name| !["", "auto"].contains(&&***name))
        {
            let host = crate::hosts::own_name();
            topology.near(name).ok_or(format!("{host} has no device {name}; name another"))?;
        }
        match &self.policy.binding {
            Binding::Given(sets) => {
                self.machine.check(&sets[..ranks.min(sets.len())].concat())?;
                // As with Hydra, the ranks beyond the list are not bound.
                let mut sets = sets.clone();
                if !overloads {
                    sets.resize(ranks, topology.allowed().into());
                }
                Ok(in_turn(&sets))
            }
            Binding::Listed if ranks > self.machine.listed.len() && !overloads => Err(format!(
                "{ranks} ranks on one host need more than the {} cores listed; list more",
                self.machine.listed.len()
            )),
            Binding::Listed => Ok(in_turn(&self.machine.listed)),
            Binding::Numbered => {
                Ok(in_turn(&topology.allowed().iter().map(|&cpu| vec![cpu]).collect::<Vec<_>>()))
            }
            Binding::Share | Binding::To(..) => self.bind_by_group(ranks),
        }
    }

    fn bind_by_group(&self, ranks: usize) -> Result<Vec<Cpus>, String> {
        let mut bindings = Vec::with_capacity(ranks);
        for (cores, residents) in self.groups.iter().zip(self.deal(ranks)?) {
            let width = self.width(cores.len(), residents)?;
            let gaps =
                if self.policy.spreads { cores.len() / (residents * width).max(1) } else { 1 };
            bindings.extend((0..residents).map(|local_rank| {
                let first = local_rank * width * gaps.max(1);
                let cpus = match width {
                    0 => cores.concat(),
                    _ => (first..first + width)
                        .flat_map(|at| &cores[at % cores.len()])
                        .copied()
                        .collect(),
                };
                (local_rank, self.rounded(cpus, local_rank / cores.len()))
            }));
        }
        let is_dealt = self.policy.map_by.is_some() && self.policy.per_group.is_none();
        if self.policy.round_robin.unwrap_or(is_dealt) {
            bindings.sort_by_key(|(local_rank, _)| *local_rank);
        }
        Ok(bindings.into_iter().map(|(_, cpus)| cpus).collect())
    }

    /// Whether `ranks` are better left unbound than bound to cores that another job has: the user
    /// has asked for no placement, and the kernel may find them idle cores.
    pub fn gives_way(&self, ranks: usize) -> bool {
        let Policy { binding, cores_per_rank, per_group, near, .. } = self.policy;
        let is_default =
            *binding == Binding::Share && cores_per_rank.is_none() && per_group.is_none();
        let is_whole = self.machine.topology.allowed().len() == self.machine.unbound;
        let is_unmapped =
            self.policy.map_by.is_none_or(|it| it == Level::Machine) && near.is_none();
        is_default && is_whole && is_unmapped && ranks < self.cores()
    }

    /// How many ranks each group gets.
    fn deal(&self, ranks: usize) -> Result<Vec<usize>, String> {
        let (groups, fitting) = (self.groups.len(), self.natural_size());
        if ranks > fitting && self.policy.per_group.is_some() {
            return Err(format!(
                "{ranks} ranks were asked for, but the mapping has room for {fitting}"
            ));
        }
        let mut residents = vec![0usize; groups];
        for _ in 0..ranks {
            // A group that is full waits until all are; `ppr` fills one group after another.
            let turn = |&group: &usize| match (
                residents[group].checked_sub(self.room(group)),
                self.policy.per_group,
            ) {
                (Some(excess), _) => (true, excess),
                (None, Some(_)) => (false, 0),
                (None, None) => (false, residents[group]),
            };
            let next = (0..groups).min_by_key(turn).unwrap_or(0);
            residents[next] += 1;
        }
        Ok(residents)
    }

    /// Cores for each of a group's ranks; 0 if they are to share them all.
    fn width(&self, cores: usize, residents: usize) -> Result<usize, String> {
        match (self.policy.cores_per_rank, &self.policy.binding) {
            (_, Binding::To(Level::Machine, _)) => Ok(0),
            (Some(width), _) if width * residents > cores && !self.policy.overloads => {
                Err(format!(
                    "{residents} ranks of {width} cores each do not fit in {cores} cores; \
                 ask for fewer, or use --bind-to none"
                ))
            }
            (Some(width), _) => Ok(width.min(cores)),
            (None, Binding::Share) if self.wider.is_none() => Ok(cores / residents.max(1)),
            (None, _) => Ok(1),
        }
    }

    /// `lap` counts the ranks that were given the same cores before.
    fn rounded(&self, cpus: Cpus, lap: usize) -> Cpus {
        let is_thread = matches!(self.policy.binding, Binding::To(Level::Thread, _));
        match &self.wider {
            Some(wider) => {
                let touched =
                    wider.iter().filter(|group| group.iter().any(|cpu| cpus.contains(cpu)));
                touched.flatten().copied().collect()
            }
            None if is_thread && self.policy.cores_per_rank.is_none() => {
                vec![cpus[lap % cpus.len()]]
            }
            None => cpus,
        }
    }
}

/// For each of `outlines` that holds any, its `cores`.
fn sorted_into(cores: Vec<Cpus>, outlines: &[Cpus]) -> Vec<Vec<Cpus>> {
    let holders =
        outlines.iter().enumerate().flat_map(|(at, cpus)| cpus.iter().map(move |cpu| (cpu, at)));
    let holder: HashMap<_, _> = holders.collect();
    let mut groups = vec![Vec::new(); outlines.len()];
    cores.into_iter().for_each(|core| groups[holder[&core[0]]].push(core));
    groups.retain(|group| !group.is_empty());
    groups
}

#[cfg(test)]
mod tests {
    use super::super::policy::Spread;
    use super::*;
    use tutti_topology::{StandIn, cpus};

    /// Two packages of four cores, where core `n` is the CPUs `n` and `n + 8`.
    fn policy(map_by: &str, bind_to: &str) -> Policy {
        let stand_in = Some(StandIn::made_up("pack:2 numa:2 core:2 pu:2(indexes=core)"));
        let mut policy = Policy { stand_in, ..Policy::default() };
        policy.set_map_by(map_by, &mut Spread::default()).and(policy.set_bind_to(bind_to)).unwrap();
        policy
    }

    fn layout(ranks: usize, map_by: &str, bind_to: &str) -> Result<String, String> {
        let policy = policy(map_by, bind_to);
        let bindings = Placement::new(&policy, &Machine::new(&policy)?).bind(ranks)?;
        let spelled = bindings.iter().map(|cpus| cpus::spell(cpus).replace("0-15", "all"));
        Ok(spelled.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn each_policy_gives_its_layout() {
        for (ranks, map_by, bind_to, expected) in [
            (1, "", "", "all"),
            (2, "", "", "0-3,8-11 4-7,12-15"),
            (3, "", "", "0-1,8-9 2-3,10-11 4-5,12-13"),
            (9, "", "", "all all all all all all all all all"),
            (2, "", "none", "all all"),
            (2, "", "core", "0,8 1,9"),
            (9, "", "hwthread", "0 1 2 3 4 5 6 7 8"),
            (3, "hwthread", "hwthread", "0 8 1"),
            (3, "hwthread", "core", "0,8 0,8 1,9"),
            (3, "socket", "core", "0,8 4,12 1,9"),
            (2, "package", "socket", "0-3,8-11 4-7,12-15"),
            (3, "", "numa", "0-1,8-9 2-3,10-11 4-5,12-13"),
            (3, "core", "numa", "0-1,8-9 0-1,8-9 2-3,10-11"),
            (2, "", "numa:2", "0-3,8-11 4-7,12-15"),
            (4, "ppr:2:socket", "core", "0,8 1,9 4,12 5,13"),
            (3, "ppr:1:core", "", "0,8 1,9 2,10"),
            (3, "ppr:1:hwthread", "", "0 8 1"),
            (2, "slot:PE=3", "", "0-2,8-10 3-5,11-13"),
            (2, "ppr:2:node,PE=3", "", "0-2,8-10 3-5,11-13"),
            (3, "slot:PE=3", "core:overload-allowed", "0-2,8-10 3-5,11-13 0,6-8,14-15"),
            (2, "", "hwthread:2", "0,8 1,9"),
            (3, "", "hwthread:2:spread", "0,8 2,10 4,12"),
            (3, "", "user:9+2,4-5", "2,9 4-5 all"),
            (3, "", "user:9,4:overload-allowed", "9 4 9"),
            (3, "", "rr", "0 1 2"),
            (2, "pe-list=5,1:ordered", "", "5,13 1,9"),
            (2, "PE-LIST=4-7", "", "4-5,12-13 6-7,14-15"),
        ] {
            assert_eq!(layout(ranks, map_by, bind_to).unwrap(), expected, "{map_by} {bind_to}");
        }
    }

    #[test]
    fn only_the_default_binding_gives_way_to_another_job_and_only_if_cores_are_left() {
        let gives_way = |ranks, map_by, bind_to| {
            let policy = policy(map_by, bind_to);
            Placement::new(&policy, &Machine::new(&policy).unwrap()).gives_way(ranks)
        };
        assert!(gives_way(5, "", "") && !gives_way(8, "", "") && !gives_way(5, "", "core"));
        for map_by in ["socket", "slot:PE=2", "pe-list=0-3"] {
            assert!(!gives_way(2, map_by, ""), "{map_by}");
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        for (ranks, map_by, bind_to, cause) in [
            (3, "slot:PE=3", "", "do not fit"),
            (5, "ppr:2:socket", "", "room for 4"),
            (3, "pe-list=0,1:ordered", "", "the 2 cores listed"),
            (1, "pe-list=8", "", "no core 8"),
            (1, "", "user:16", "no CPU 16"),
            (1, "dist:device=mlx5_9", "", "no device mlx5_9"),
        ] {
            assert!(layout(ranks, map_by, bind_to).unwrap_err().contains(cause), "{cause}");
        }
    }
}
