//! Collectives among the neighbours of a topology.

use super::Plan;
use super::extras::Extras;
use super::movement::PerRank;
use crate::{Comm, Engine, Region, Regions, Result};
use std::rc::Rc;
use tutti_abi::raw::{Collective, RawCall};

fn plan<'a>(
    mpi: &Engine,
    collective: Collective,
    from: impl PerRank,
    into: impl PerRank,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let (topology, mut extras) = (comm.topology()?, Extras::default());
    let sends = match collective {
        Collective::ALLGATHER => 1,
        _ => topology.destinations(comm.rank).len(),
    };
    let send = from.blocks(mpi, &mut extras, sends)?;
    let receive = into.blocks(mpi, &mut extras, topology.sources(comm.rank).len())?;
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

pub fn neighbor_alltoall<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    plan(mpi, Collective::ALLTOALL, from, into, comm)
}

pub fn neighbor_alltoallv<'a>(
    mpi: &Engine,
    from: Regions,
    into: Regions,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    plan(mpi, Collective::ALLTOALL, from, into, comm)
}
