//! A team's two levels: the ranks of this host, and the leaders of all hosts.

use crate::order::CallOrder;
use crate::placement::Placement;
use tutti_abi::Host;
use tutti_abi::bcol::{Subteam, Team};

pub struct Hierarchy {
    /// The ranks of this host. The lowest is its leader.
    pub local: Subteam,
    /// Only on a leader.
    pub leaders: Option<Subteam>,
    pub order: CallOrder,
    pub placement: Placement,
    /// This rank's host.
    pub host: usize,
    /// Whether host after host is also rank order, as an operation that does not commute needs.
    pub is_in_rank_order: bool,
    pub most_per_host: usize,
}

impl Hierarchy {
    pub fn of(team: &Team, core: Host) -> Self {
        let placement = Placement::of(team.size(), |rank| core.place(team.peer(rank)).host);
        let (host, local_rank) = placement.locate(team.rank());
        let leaders = placement.groups().filter_map(|mut ranks| ranks.next());
        let leaders = (local_rank == 0).then(|| team.subteam(leaders));
        let is_in_rank_order = placement.groups().flatten().is_sorted();
        let most_per_host = placement.groups().map(|ranks| ranks.len()).max().unwrap_or(0);
        let (local, order) = (team.subteam(placement.ranks_on(host)), CallOrder::default());
        Self { local, leaders, order, placement, host, is_in_rank_order, most_per_host }
    }

    pub fn explain(&self) -> Vec<String> {
        let taken =
            "barrier, bcast, reduce, allreduce, and short gather, scatter, allgather(v), alltoall";
        let mut lines = vec![format!("by level: {taken}")];
        for (name, level) in
            [("within the host", Some(&self.local)), ("between hosts", self.leaders.as_ref())]
        {
            let choices = level.into_iter().flat_map(Subteam::explain);
            lines.extend(choices.map(|line| format!("  {name}: {line}")));
        }
        lines
    }

    /// All ranks, host after host.
    pub fn ranks_by_host(&self) -> impl Iterator<Item = usize> {
        self.placement.groups().flatten()
    }
}
