//! Collectives over several hosts, composed of collectives within each host and among one *leader*
//! per host, so that only leaders use the network.

mod plan;
mod run;
mod turns;

use super::{Roster, Team};
use crate::Runtime;
use std::collections::BTreeMap;

/// The collectives that [`Levels::plan`] may take.
pub const LEVELLED: &str =
    "barrier, bcast, reduce, allreduce, and short gather, scatter, allgather(v), alltoall";

pub struct Levels {
    local: Team,
    /// Only on a leader, which is the lowest rank of its host.
    leaders: Option<Team>,
    turns: turns::Turns,
    /// The ranks on each host, with hosts in the order of their leaders.
    hosts: Vec<Vec<usize>>,
    /// For each rank: its host, and its rank there.
    places: Vec<(usize, usize)>,
    rank: usize,
    /// Whether host after host is also rank order, as an operation that does not commute needs.
    in_rank_order: bool,
    most_per_host: usize,
    gather_limit: usize,
}

impl Levels {
    /// `hosts` has each rank's host. `None` if there is but one level.
    pub(super) fn of(runtime: &'static Runtime, roster: &Roster, hosts: &[u32]) -> Option<Self> {
        let mut by_host = BTreeMap::<u32, Vec<usize>>::new();
        hosts
            .iter()
            .enumerate()
            .for_each(|(rank, &host)| by_host.entry(host).or_default().push(rank));
        let mut places = vec![(0, 0); hosts.len()];
        let mut hosts: Vec<_> = by_host.into_values().collect();
        if !runtime.params.bcol_base_hierarchy || hosts.len() <= 1 || hosts.len() == places.len() {
            return None;
        }
        hosts.sort();
        for (host, ranks) in hosts.iter().enumerate() {
            ranks.iter().enumerate().for_each(|(local, &rank)| places[rank] = (host, local));
        }
        let team = |ranks: &[usize], own| {
            let members = ranks.iter().map(|&rank| roster.members.peer(rank)).collect();
            let contexts = ranks.iter().map(|&rank| roster.contexts.of(rank)).collect();
            Team::new(runtime, members, own, contexts, roster.offset)
        };
        let (host, local) = places[roster.rank];
        let leaders: Vec<_> = hosts.iter().map(|ranks| ranks[0]).collect();
        Some(Self {
            local: team(&hosts[host], local),
            leaders: (local == 0).then(|| team(&leaders, host)),
            turns: Default::default(),
            rank: roster.rank,
            in_rank_order: hosts.iter().flatten().is_sorted(),
            most_per_host: hosts.iter().map(Vec::len).max().unwrap_or(0),
            gather_limit: runtime.params.bcol_base_hierarchy_limit,
            hosts,
            places,
        })
    }

    pub fn explain(&self) -> Vec<String> {
        let level = |name: &str, team: &Team| -> Vec<_> {
            team.explain().into_iter().map(|line| format!("  {name}: {line}")).collect()
        };
        let mut lines = vec![format!("by level: {LEVELLED}")];
        lines.extend(level("within the host", &self.local));
        lines.extend(self.leaders.iter().flat_map(|leaders| level("between hosts", leaders)));
        lines
    }

    fn host(&self) -> usize {
        self.places[self.rank].0
    }

    fn neighbours(&self) -> &[usize] {
        &self.hosts[self.host()]
    }

    /// All ranks, host after host.
    fn by_host(&self) -> impl Iterator<Item = usize> {
        self.hosts.iter().flatten().copied()
    }
}
