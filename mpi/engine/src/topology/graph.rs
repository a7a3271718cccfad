//! Graphs that every rank knows in full.

use super::{Topology, checked_rank, create, place_among};
use crate::{Array, Comm, Engine, Handle, Result, fail};

pub(crate) struct Graph {
    /// Where each node's edges end.
    ends: Vec<i32>,
    edges: Vec<i32>,
}

impl Graph {
    fn read(nodes: usize, index: Array, edges: Array) -> Result<Self> {
        let ends = index.ints(nodes)?;
        if !std::iter::once(&0).chain(&ends).is_sorted() {
            return Err(fail!(
                ERR_ARG,
                "index must not be negative or fall: it holds running totals"
            ));
        }
        let edges = edges.ints(ends.last().map_or(0, |&end| end as usize))?;
        edges.iter().try_for_each(|&rank| checked_rank(rank, nodes, "edges").map(|_| ()))?;
        Ok(Self { ends, edges })
    }

    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology()? {
            Topology::Graph(graph) => Ok(graph),
            _ => Err(fail!(ERR_TOPOLOGY, "comm's topology did not come from MPI_Graph_create")),
        }
    }

    pub(super) fn neighbors(&self, node: usize) -> &[i32] {
        let start = node.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.edges[start as usize..self.ends[node] as usize]
    }
}

pub fn graph_create(
    mpi: &Engine,
    comm: &Comm,
    nodes: usize,
    index: Array,
    edges: Array,
    _reorder: bool,
) -> Result<Handle<Comm>> {
    let place = place_among(comm, nodes)?;
    create(mpi, comm, place, Topology::Graph(Graph::read(nodes, index, edges)?))
}

pub fn graph_map(_: &Engine, comm: &Comm, nodes: usize, index: Array, edges: Array) -> Result<i32> {
    let place = place_among(comm, nodes)?;
    Graph::read(nodes, index, edges).map(|_| place)
}

pub fn graphdims_get(_: &Engine, comm: &Comm) -> Result<(usize, usize)> {
    Graph::of(comm).map(|graph| (graph.ends.len(), graph.edges.len()))
}

pub fn graph_get(
    _: &Engine,
    comm: &Comm,
    max_index: usize,
    max_edges: usize,
    index: Array,
    edges: Array,
) -> Result<()> {
    let graph = Graph::of(comm)?;
    index.write(graph.ends.iter().copied().take(max_index))?;
    edges.write(graph.edges.iter().copied().take(max_edges))
}

fn neighbors_of(comm: &Comm, rank: i32) -> Result<&[i32]> {
    Ok(Graph::of(comm)?.neighbors(checked_rank(rank, comm.size(), "rank")?))
}

pub fn graph_neighbors_count(_: &Engine, comm: &Comm, rank: i32) -> Result<usize> {
    Ok(neighbors_of(comm, rank)?.len())
}

pub fn graph_neighbors(
    _: &Engine,
    comm: &Comm,
    rank: i32,
    most: usize,
    neighbors: Array,
) -> Result<()> {
    neighbors.write(neighbors_of(comm, rank)?.iter().copied().take(most))
}
