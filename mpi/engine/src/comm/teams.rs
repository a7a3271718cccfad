//! A communicator's teams besides that of its local group.

use super::{Comm, Side, Traffic};
use crate::constants::{PROC_NULL, ROOT};
use crate::topology::Topology;
use tutti_abi::raw::{Neighbor, RawCall};
use tutti_core::{Edges, Kind, Team};

impl Comm {
    /// The team of both groups of an inter-communicator.
    pub(crate) fn inter_team(&self) -> &Team {
        self.second_team_or(|| {
            let [first, second] = match self.is_local_group_first() {
                true => [&self.local, &self.peers],
                false => [&self.peers, &self.local],
            };
            let both = first.ranks().chain(second.ranks()).collect();
            let kind = Kind::Inter { first_group_size: first.members.len() };
            Box::new(self.team_of(
                both,
                self.root_in_both_groups(ROOT) as usize,
                Traffic::Exchange,
                kind,
            ))
        })
    }

    /// The root argument of a collective on an inter-communicator, as a rank of [`Self::inter_team`].
    #[inline(never)]
    pub(crate) fn root_in_both_groups(&self, root: i32) -> u32 {
        let (local_start, remote_start) = match self.is_local_group_first() {
            true => (0, self.size() as u32),
            false => (self.peer_count() as u32, 0),
        };
        match root {
            PROC_NULL => RawCall::NO_ROOT,
            ROOT => local_start + self.rank as u32,
            _ => remote_start + root as u32,
        }
    }

    /// The team whose collectives follow the edges of `topology`, which is this communicator's.
    pub(crate) fn neighbor_team(&self, topology: &Topology) -> &Team {
        self.second_team_or(|| {
            let (sources, destinations) =
                (topology.sources(self.rank), topology.destinations(self.rank));
            let edges = Edges::new(
                edges(sources, |turn| topology.receive_order(turn)),
                edges(destinations, |turn| turn),
            );
            let kind = Kind::Neighbors(edges);
            Box::new(self.team_of(self.local.clone(), self.rank as usize, Traffic::Exchange, kind))
        })
    }

    /// A team in which only `ranks` take part, under a tag of the program's.
    pub(super) fn group_team(&self, ranks: &[i32]) -> Team {
        let kind = Kind::Group(Edges::new(edges(ranks, |turn| turn), Vec::new()));
        self.team_of(self.local.clone(), self.rank as usize, Traffic::Creation, kind)
    }

    fn second_team_or(&self, make: impl FnOnce() -> Box<Team>) -> &Team {
        if self.second_team.get().is_none() {
            tutti_core::lock::widen();
        }
        self.second_team.get_or_init(make)
    }

    fn team_of(
        &self,
        Side { members, contexts }: Side,
        rank: usize,
        traffic: Traffic,
        kind: Kind,
    ) -> Team {
        Team::new(self.context.ledger.clone(), members, rank, contexts, traffic as u32)
            .of_kind(kind)
    }

    /// Both groups get the same order.
    fn is_local_group_first(&self) -> bool {
        let identity = |side: &Side| self.runtime.identity(side.members.peer(0));
        identity(&self.local) < identity(&self.peers)
    }
}

/// An edge for each of `ranks` but `MPI_PROC_NULL`. `order` gives the index of each in turn.
fn edges(ranks: &[i32], order: impl Fn(usize) -> usize) -> Vec<Neighbor> {
    let blocks = (0..ranks.len()).map(order).filter(|&block| ranks[block] != PROC_NULL);
    blocks.map(|block| Neighbor { rank: ranks[block] as u32, block: block as u32 }).collect()
}
