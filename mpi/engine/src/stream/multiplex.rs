//! Messages from one of a rank's streams to one of another's.

#![expect(clippy::too_many_arguments, reason = "they are MPICH's")]

use crate::request::{Request, block_on};
use crate::{Comm, Engine, Handle, Region, Result, Statuses, fail, p2p};
use std::rc::Rc;

/// A communicator for each pair of a sender's and a receiver's index, so that only those match.
pub(super) struct Lanes {
    /// The most streams that any rank has.
    width: usize,
    /// All but the first, which is the program's own.
    comms: Vec<Rc<Comm>>,
}

impl Lanes {
    pub fn new(mpi: &Engine, parent: &Comm, count: usize) -> Result<Self> {
        parent.require_intra()?;
        let width =
            block_on(parent.runtime, parent.allgather(count))?.into_iter().fold(1, usize::max);
        let comms = (1..width * width).map(|_| parent.private_duplicate(mpi));
        Ok(Self { width, comms: comms.collect::<Result<_>>()? })
    }
}

fn lane(comm: &Rc<Comm>, from: i32, to: i32) -> Result<&Rc<Comm>> {
    let lanes = comm.streams.get().and_then(|attached| attached.lanes.as_ref());
    let Lanes { width, comms } = lanes
        .ok_or_else(|| fail!(ERR_COMM, "comm must come from MPIX_Stream_comm_create_multiplex"))?;
    let last = width - 1;
    if from as usize > last || to as usize > last {
        return Err(fail!(
            ERR_ARG,
            "the stream indices are {from} and {to}; each must be from 0 to {last}"
        ));
    }
    let lane = (from as usize * width + to as usize).checked_sub(1).map(|index| &comms[index]);
    lane.inspect(|lane| _ = lane.errhandler.replace(comm.errhandler.borrow().clone()));
    Ok(lane.unwrap_or(comm))
}

pub fn send_by_index(
    mpi: &Engine,
    data: Region,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
    from: i32,
    to: i32,
) -> Result<()> {
    p2p::send(mpi, data, dest, tag, lane(comm, from, to)?)
}

pub fn isend_by_index(
    mpi: &Engine,
    data: Region,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
    from: i32,
    to: i32,
) -> Result<Handle<Request>> {
    p2p::isend(mpi, data, dest, tag, lane(comm, from, to)?)
}

pub fn recv_by_index(
    mpi: &Engine,
    room: Region,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    from: i32,
    to: i32,
    status: impl Statuses,
) -> Result<()> {
    p2p::recv(mpi, room, source, tag, lane(comm, from, to)?, status)
}

pub fn irecv_by_index(
    mpi: &Engine,
    room: Region,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    from: i32,
    to: i32,
) -> Result<Handle<Request>> {
    p2p::irecv(mpi, room, source, tag, lane(comm, from, to)?)
}
