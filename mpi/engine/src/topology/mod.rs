//! Virtual topologies. Ranks are never reordered.

mod cartesian;
mod dimensions;
mod distributed;
mod graph;

pub use cartesian::*;
pub use dimensions::*;
pub use distributed::*;
pub use graph::*;

use crate::constants::{CART, DIST_GRAPH, GRAPH, UNDEFINED};
use crate::{Comm, Engine, Handle, Result, fail};

pub(crate) enum Topology {
    Cartesian(Grid),
    Graph(Graph),
    Distributed(Adjacency),
}

impl Topology {
    /// Whom this rank receives from in a neighbourhood collective.
    pub fn sources(&self, rank: i32) -> &[i32] {
        match self {
            Self::Distributed(adjacency) => &adjacency.incoming.ranks,
            _ => self.destinations(rank),
        }
    }

    pub fn destinations(&self, rank: i32) -> &[i32] {
        match self {
            Self::Cartesian(grid) => &grid.neighbors,
            Self::Graph(graph) => graph.neighbors(rank as usize),
            Self::Distributed(adjacency) => &adjacency.outgoing.ranks,
        }
    }

    /// The block whose receive is posted in this turn. In a short ring both neighbours are one
    /// rank, and what it sends first, downwards, arrives from above.
    pub fn receive_order(&self, turn: usize) -> usize {
        if matches!(self, Self::Cartesian(_)) { turn ^ 1 } else { turn }
    }
}

/// This rank's place in a topology of `size` ranks, or `MPI_UNDEFINED`.
fn place_among(comm: &Comm, size: usize) -> Result<i32> {
    comm.require_intra()?;
    let available = comm.size();
    if size > available {
        return Err(fail!(
            ERR_ARG,
            "the topology has {size} places, and comm only {available} ranks"
        ));
    }
    Ok(if (comm.rank as usize) < size { comm.rank } else { UNDEFINED })
}

/// A communicator of the ranks that have a place.
fn create(mpi: &Engine, comm: &Comm, place: i32, topology: Topology) -> Result<Handle<Comm>> {
    comm.split_with_topology(mpi, place.min(0), topology)
}

fn checked_rank(rank: i32, size: usize, name: &'static str) -> Result<usize> {
    let found = usize::try_from(rank).ok().filter(|&rank| rank < size);
    found.ok_or_else(|| {
        fail!(ERR_RANK, "{name} names rank {rank}, but the topology has {size} ranks")
    })
}

pub fn topo_test(_: &Engine, comm: &Comm) -> Result<i32> {
    Ok(match comm.topology.as_deref() {
        Some(Topology::Cartesian(_)) => CART,
        Some(Topology::Graph(_)) => GRAPH,
        Some(Topology::Distributed(_)) => DIST_GRAPH,
        None => UNDEFINED,
    })
}
