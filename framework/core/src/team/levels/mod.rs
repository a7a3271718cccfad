//! Collectives over several hosts, composed of collectives within each host and among one *leader*
//! per host, so that only leaders use the network.

mod layout;
mod plan;
mod run;
mod turns;

pub use layout::Layout;

use super::{Roster, Team};
use crate::Runtime;

/// The collectives that [`Levels::plan`] may take.
pub const LEVELLED: &str =
    "barrier, bcast, reduce, allreduce, and short gather, scatter, allgather(v), alltoall";

pub struct Levels {
    local: Team,
    /// Only on a leader, which is the lowest rank of its host.
    leaders: Option<Team>,
    turns: turns::Turns,
    layout: Layout,
    rank: usize,
    /// Whether host after host is also rank order, as an operation that does not commute needs.
    in_rank_order: bool,
    most_per_host: usize,
    gather_limit: usize,
}

impl Levels {
    /// `None` if there is but one level.
    pub(super) fn of(runtime: &'static Runtime, roster: &Roster, layout: Layout) -> Option<Self> {
        if !runtime.params.bcol_base_hierarchy || [1, layout.size].contains(&layout.hosts()) {
            return None;
        }
        let (host, local) = layout.place(roster.rank);
        let leaders = layout.groups().filter_map(|mut ranks| ranks.next());
        let in_rank_order = layout.groups().flatten().is_sorted();
        Some(Self {
            local: roster.team_of(layout.ranks_on(host), local),
            leaders: (local == 0).then(move || roster.team_of(leaders, host)),
            turns: Default::default(),
            rank: roster.rank,
            in_rank_order,
            most_per_host: layout.groups().map(|ranks| ranks.len()).max().unwrap_or(0),
            gather_limit: runtime.params.bcol_base_hierarchy_limit,
            layout,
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
        self.layout.place(self.rank).0
    }

    fn neighbours(&self) -> impl ExactSizeIterator<Item = usize> {
        self.layout.ranks_on(self.host())
    }

    /// All ranks, host after host.
    fn by_host(&self) -> impl Iterator<Item = usize> {
        self.layout.groups().flatten()
    }
}
