//! A team's two levels: the ranks of this host, and the leaders of all hosts.

use crate::order::CallOrder;
use crate::placement::Placement;
use tutti_abi::Host;
use tutti_abi::bcol::{Call, Subteam, Team};

pub struct Hierarchy {
    /// The ranks of this host. The lowest is its leader.
    pub local: Subteam,
    /// Only on a leader.
    pub leaders: Option<Subteam>,
    /// How many ranks of each host share a long call's traffic. Each forms a *lane* with one rank
    /// of every other host.
    pub lanes: usize,
    /// Only on those ranks. The leaders have this as well.
    pub lane: Option<Subteam>,
    pub order: CallOrder,
    pub placement: Placement,
    /// This rank's host.
    pub host: usize,
    /// Whether host after host is also rank order, as an operation that does not commute needs.
    is_in_rank_order: bool,
    pub most_per_host: usize,
}

impl Hierarchy {
    pub fn of(team: &Team, core: Host, most_lanes: usize) -> Self {
        let by_asking = || Placement::of(team.size(), |rank| core.place(team.peer(rank)).host);
        let placement = Placement::by_rule(team.shape()).unwrap_or_else(by_asking);
        let (host, local_rank) = placement.locate(team.rank());
        let counts = || placement.groups().map(|ranks| ranks.len());
        let (lanes, most_per_host) =
            (counts().fold(most_lanes, usize::min), counts().fold(0, usize::max));
        let rank_of_lane = |host, lane| placement.local_rank_of_lane(host, lane, lanes);
        let subteam = |lane| {
            let rank_on = |host| placement.rank_at(host, rank_of_lane(host, lane));
            team.subteam((0..placement.hosts()).map(rank_on))
        };
        let leaders = (local_rank == 0).then(|| subteam(0));
        let lane = (0..lanes).find(|&lane| rank_of_lane(host, lane) == local_rank).map(subteam);
        let is_in_rank_order = placement.is_in_rank_order();
        let (local, order) = (team.subteam(placement.ranks_on(host)), CallOrder::default());
        Self {
            local,
            leaders,
            lanes,
            lane,
            order,
            placement,
            host,
            is_in_rank_order,
            most_per_host,
        }
    }

    /// Whether a reduction may combine the operands of each host first.
    pub fn may_regroup(&self, call: &Call<'_>) -> bool {
        self.is_in_rank_order || call.reducer().facts().commutative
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
