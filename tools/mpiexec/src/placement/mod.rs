//! Which host each rank is on, and which CPUs it may run on there.

mod claims;
mod host;
mod layout;
mod policy;
mod topology;

pub use claims::Claim;
pub use host::{Bound, bind_host};
pub use layout::Layout;
pub use policy::Policy;
pub use topology::{Cpus, Level, ThisMachine, Topology, spell};

/// A policy, applied to a machine.
pub struct Placement {
    policy: Policy,
    /// For each group that ranks are dealt to, its cores.
    groups: Vec<Vec<Cpus>>,
    /// The groups that a rank's CPUs are rounded up to, if it is bound to more than cores.
    wider: Option<Vec<Cpus>>,
}

impl Placement {
    pub fn new(policy: Policy, machine: &impl Topology) -> Self {
        let units = machine.groups(policy.unit);
        let mut groups: Vec<Vec<_>> = (machine.groups(policy.map_by).iter())
            .map(|group| units.iter().filter(|unit| group.contains(&unit[0])).cloned().collect())
            .collect();
        groups.retain(|group| !group.is_empty());
        let wider = policy.bind_to.filter(|&level| level != policy.unit && level != Level::Thread);
        Self { policy, groups, wider: wider.map(|level| machine.groups(level)) }
    }

    pub fn cores(&self) -> usize {
        self.groups.iter().map(Vec::len).sum()
    }

    /// How many ranks to start if the user does not say.
    pub fn natural_size(&self) -> usize {
        let by_cores = self.cores() / self.policy.units_per_rank.unwrap_or(1);
        self.policy.per_group.map_or(by_cores.max(1), |ranks| ranks * self.groups.len())
    }

    /// Each rank's CPUs, or `None` where it may use all.
    pub fn bind(&self, ranks: usize) -> Result<Vec<Option<Cpus>>, String> {
        let mut bindings = Vec::with_capacity(ranks);
        for (cores, residents) in self.groups.iter().zip(self.deal(ranks)?) {
            let width = self.width(cores.len(), residents)?;
            bindings.extend((0..residents).map(|seat| {
                let cpus = match width {
                    0 => cores.concat(),
                    _ => cores[seat * width % cores.len()..][..width].concat(),
                };
                (seat, self.rounded(cpus, seat / cores.len()))
            }));
        }
        if self.policy.round_robin {
            bindings.sort_by_key(|(seat, _)| *seat);
        }
        let all = self.groups.iter().flatten().map(Vec::len).sum();
        Ok(bindings.into_iter().map(|(_, cpus)| (cpus.len() < all).then_some(cpus)).collect())
    }

    /// Whether `ranks` are better left unbound than bound to cores that another job has: the user
    /// has asked for no placement, and the kernel may find them idle cores.
    pub fn gives_way(&self, ranks: usize) -> bool {
        let Policy { bind_to, units_per_rank, per_group, map_by, .. } = self.policy;
        let is_default = bind_to.is_none() && units_per_rank.is_none() && per_group.is_none();
        is_default && map_by == Policy::default().map_by && ranks < self.cores()
    }

    /// How many ranks each group gets.
    fn deal(&self, ranks: usize) -> Result<Vec<usize>, String> {
        let (groups, fitting) = (self.groups.len(), self.natural_size());
        if ranks > fitting && (self.policy.per_group.is_some() || !self.policy.oversubscribe) {
            return Err(format!(
                "{ranks} ranks were asked for, but the mapping has room for {fitting}"
            ));
        }
        let mut residents = vec![0usize; groups];
        let room = |group: usize| {
            let by_cores = self.groups[group].len() / self.policy.units_per_rank.unwrap_or(1);
            self.policy.per_group.unwrap_or(by_cores)
        };
        for _ in 0..ranks {
            // A group that is full waits until all are; `ppr` fills one group after another.
            let turn = |&group: &usize| match (
                residents[group].checked_sub(room(group)),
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
        match (self.policy.units_per_rank, self.policy.bind_to) {
            (_, Some(Level::Machine)) => Ok(0),
            (Some(width), _) if width * residents > cores => Err(format!(
                "{residents} ranks of {width} cores each do not fit in {cores} cores; \
                 ask for fewer, or use --bind-to none"
            )),
            (Some(width), _) => Ok(width),
            (None, Some(_)) => Ok(1),
            (None, None) => Ok(cores / residents.max(1)),
        }
    }

    /// `lap` counts the ranks that were given the same cores before.
    fn rounded(&self, cpus: Cpus, lap: usize) -> Cpus {
        match &self.wider {
            Some(wider) => {
                let touched =
                    wider.iter().filter(|group| group.iter().any(|cpu| cpus.contains(cpu)));
                touched.flatten().copied().collect()
            }
            None if self.policy.bind_to == Some(Level::Thread)
                && self.policy.units_per_rank.is_none() =>
            {
                vec![cpus[lap % cpus.len()]]
            }
            None => cpus,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of four cores, where core `n` is the CPUs `n` and `n + 8`.
    struct TwoPackages;

    impl Topology for TwoPackages {
        fn groups(&self, level: Level) -> Vec<Cpus> {
            let cpus: Cpus = (0..8).flat_map(|core| [core, core + 8]).collect();
            let size = match level {
                Level::Thread => 1,
                Level::Core => 2,
                Level::Numa => 4,
                Level::Package => 8,
                Level::Machine => 16,
            };
            cpus.chunks(size).map(Vec::from).collect()
        }
    }

    fn layout(ranks: usize, map_by: &str, bind_to: &str) -> Result<String, String> {
        let mut policy = Policy::default();
        policy.set_map_by(map_by)?;
        policy.set_bind_to(bind_to)?;
        let bindings = Placement::new(policy, &TwoPackages).bind(ranks)?;
        let spelled = bindings.iter().map(|cpus| cpus.as_deref().map_or("all".into(), spell));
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
            (3, "socket", "core", "0,8 4,12 1,9"),
            (2, "package", "socket", "0-3,8-11 4-7,12-15"),
            (3, "", "numa", "0-1,8-9 0-1,8-9 2-3,10-11"),
            (4, "ppr:2:socket", "core", "0,8 1,9 4,12 5,13"),
            (3, "ppr:1:core", "", "0,8 1,9 2,10"),
            (3, "ppr:1:hwthread", "", "0 8 1"),
            (2, "slot:PE=3", "", "0-2,8-10 3-5,11-13"),
        ] {
            assert_eq!(layout(ranks, map_by, bind_to).unwrap(), expected, "{map_by} {bind_to}");
        }
    }

    #[test]
    fn only_the_default_binding_gives_way_to_another_job_and_only_if_cores_are_left() {
        let gives_way = |ranks, map_by, bind_to| {
            let mut policy = Policy::default();
            policy.set_map_by(map_by).and(policy.set_bind_to(bind_to)).unwrap();
            Placement::new(policy, &TwoPackages).gives_way(ranks)
        };
        assert!(gives_way(5, "", "") && !gives_way(8, "", ""));
        assert!(
            !gives_way(5, "", "core")
                && !gives_way(2, "socket", "")
                && !gives_way(2, "slot:PE=2", "")
        );
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        assert!(layout(3, "slot:PE=3", "").unwrap_err().contains("do not fit"));
        assert!(layout(5, "ppr:2:socket", "").unwrap_err().contains("room for 4"));
        assert!(layout(9, ":NOOVERSUBSCRIBE", "").unwrap_err().contains("room for 8"));
    }
}
