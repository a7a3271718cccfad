//! Graphs of which each rank knows only its own edges. Absent weights are `MPI_UNWEIGHTED`.

#![allow(clippy::too_many_arguments, reason = "they are the standard's")]

use super::{Topology, checked_rank, create};
use crate::constants::PROC_NULL;
use crate::info::Hints;
use crate::{Array, Comm, Engine, Handle, Result, fail};

#[derive(Default)]
pub(crate) struct Adjacency {
    pub(super) incoming: Edges,
    pub(super) outgoing: Edges,
    weighted: bool,
}

#[derive(Default)]
pub(super) struct Edges {
    pub ranks: Vec<i32>,
    weights: Vec<i32>,
}

impl Edges {
    fn read(comm: &Comm, count: usize, array: Array, weights: Option<Array>) -> Result<Self> {
        let ranks = array.ints(count)?;
        for &rank in ranks.iter().filter(|&&rank| rank != PROC_NULL) {
            checked_rank(rank, comm.size(), array.name)?;
        }
        let weights = weights.map_or_else(|| Ok(vec![1; count]), |it| not_negative(it, count))?;
        Ok(Self { ranks, weights })
    }

    fn write(&self, most: usize, ranks: Array, weights: Option<Array>) -> Result<()> {
        ranks.write(self.ranks.iter().copied().take(most))?;
        weights.map_or(Ok(()), |weights| weights.write(self.weights.iter().copied().take(most)))
    }
}

impl Adjacency {
    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology()? {
            Topology::Distributed(adjacency) => Ok(adjacency),
            _ => Err(fail!(ERR_TOPOLOGY, "comm's topology is not a distributed graph")),
        }
    }
}

fn not_negative(array: Array, count: usize) -> Result<Vec<i32>> {
    let (values, name) = (array.ints(count)?, array.name);
    match values.iter().find(|&&value| value < 0) {
        Some(&value) => Err(fail!(ERR_ARG, "{name} has {value}; none can be negative")),
        None => Ok(values),
    }
}

pub fn dist_graph_create_adjacent(
    mpi: &Engine,
    comm: &Comm,
    indegree: usize,
    sources: Array,
    source_weights: Option<Array>,
    outdegree: usize,
    destinations: Array,
    destination_weights: Option<Array>,
    _: Hints,
    _reorder: bool,
) -> Result<Handle<Comm>> {
    comm.require_intra()?;
    let adjacency = Adjacency {
        incoming: Edges::read(comm, indegree, sources, source_weights)?,
        outgoing: Edges::read(comm, outdegree, destinations, destination_weights)?,
        weighted: source_weights.is_some() || destination_weights.is_some(),
    };
    create(mpi, comm, comm.rank, Topology::Distributed(adjacency))
}

pub fn dist_graph_create(
    mpi: &Engine,
    comm: &Comm,
    count: usize,
    sources: Array,
    degrees: Array,
    destinations: Array,
    weights: Option<Array>,
    _: Hints,
    _reorder: bool,
) -> Result<Handle<Comm>> {
    comm.require_intra()?;
    let starts = sources.ints(count)?.into_iter().zip(not_negative(degrees, count)?);
    let starts: Vec<_> = starts.flat_map(|(rank, degree)| vec![rank; degree as usize]).collect();
    let ends = Edges::read(comm, starts.len(), destinations, weights)?;
    // Each edge goes to both its ends, as whether it leaves there, the other end, and the weight.
    let mut lists = vec![Vec::new(); comm.size()];
    for ((from, to), weight) in starts.into_iter().zip(ends.ranks).zip(ends.weights) {
        lists[checked_rank(from, comm.size(), sources.name)?].extend([1, to, weight]);
        lists[checked_rank(to, comm.size(), destinations.name)?].extend([0, from, weight]);
    }
    let mut adjacency = Adjacency { weighted: weights.is_some(), ..Adjacency::default() };
    for &[leaves, other, weight] in comm.alltoallv_now(lists)?.concat().as_chunks().0 {
        let edges = if leaves == 1 { &mut adjacency.outgoing } else { &mut adjacency.incoming };
        edges.ranks.push(other);
        edges.weights.push(weight);
    }
    create(mpi, comm, comm.rank, Topology::Distributed(adjacency))
}

pub fn dist_graph_neighbors_count(_: &Engine, comm: &Comm) -> Result<(usize, usize, bool)> {
    Adjacency::of(comm).map(|it| (it.incoming.ranks.len(), it.outgoing.ranks.len(), it.weighted))
}

pub fn dist_graph_neighbors(
    _: &Engine,
    comm: &Comm,
    most_in: usize,
    sources: Array,
    source_weights: Option<Array>,
    most_out: usize,
    destinations: Array,
    destination_weights: Option<Array>,
) -> Result<()> {
    let Adjacency { incoming, outgoing, weighted } = Adjacency::of(comm)?;
    incoming.write(most_in, sources, source_weights.filter(|_| *weighted))?;
    outgoing.write(most_out, destinations, destination_weights.filter(|_| *weighted))
}
