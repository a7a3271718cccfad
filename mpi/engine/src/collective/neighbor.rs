//! Collectives among the neighbours of a topology.

use super::Plan;
use super::extras::Extras;
use super::movement::PerRank;
use crate::{Comm, Engine, Region, Regions, Result};
use std::rc::Rc;
use tutti_abi::raw::{Blocks, Collective, RawCall};

#[inline(always)]
fn plan<'a>(
    mpi: &Engine,
    collective: Collective,
    from: impl PerRank,
    into: impl PerRank,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let (topology, mut extras) = (comm.topology()?, Extras::default());
    let (outdegree, indegree) =
        (topology.destinations(comm.rank).len(), topology.sources(comm.rank).len());
    // A side that has no neighbours needs no buffer.
    let send = match outdegree {
        0 => Blocks::NONE,
        _ if collective == Collective::ALLGATHER => from.blocks(mpi, &mut extras, 1)?,
        _ => from.blocks(mpi, &mut extras, outdegree)?,
    };
    let receive = match indegree {
        0 => Blocks::NONE,
        _ => into.blocks(mpi, &mut extras, indegree)?,
    };
    Ok(Plan::new(comm, RawCall::new(collective, send, receive), extras).among_neighbors())
}

pub fn neighbor_allgather<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    plan(mpi, Collective::ALLGATHER, from, into, comm)
}

pub fn neighbor_allgatherv<'a>(
    mpi: &Engine,
    from: Region,
    into: Regions,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    plan(mpi, Collective::ALLGATHER, from, into, comm)
}

#[inline(always)]
pub fn neighbor_alltoall<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    plan(mpi, Collective::ALLTOALL, from, into, comm)
}

#[inline(always)]
pub fn neighbor_alltoallv<'a>(
    mpi: &Engine,
    from: Regions,
    into: Regions,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    plan(mpi, Collective::ALLTOALL, from, into, comm)
}
