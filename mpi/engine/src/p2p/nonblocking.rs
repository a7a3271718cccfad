//! Sends and receives that return a request.

use super::blocking::{mode, sent_at_once};
use super::{Transfer, incoming, outgoing};
use crate::datatype::Data;
use crate::request::{Direction, Operation, Request, State};
use crate::{Comm, Engine, Handle, Region, Result, Status};
use std::rc::Rc;
use std::sync::Arc;
use tutti_abi::raw::{self, Envelope};
use tutti_datatype::Datatype;

type Started = Result<Handle<Request>>;

#[inline(always)]
pub fn isend(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Started {
    let mut keep = None;
    let data = from.check_to_send(mpi)?.kept_in(&mut keep);
    let to = outgoing(comm, dest, tag)?;
    comm.channel.note_send();
    if let Some(sent) = to.and_then(|to| sent_at_once(comm, to, data)) {
        return Ok(mpi.requests.for_transfer(Direction::Send, comm, sent, None).handle);
    }
    Ok(start_send(mpi, comm, Transfer::with(to, *data.raw(), mode(comm, data.len())), keep))
}

#[inline(always)]
pub fn issend(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Started {
    let (data, to) = (from.check_to_send(mpi)?, outgoing(comm, dest, tag)?);
    let transfer = Transfer::with(to, data.buffer, raw::Request::SYNCHRONOUS);
    Ok(start_send(mpi, comm, transfer, data.datatype))
}

#[inline(always)]
fn start_send(
    mpi: &Engine,
    comm: &Rc<Comm>,
    transfer: Transfer,
    datatype: Option<Arc<Datatype>>,
) -> Handle<Request> {
    let request = mpi.requests.for_transfer(Direction::Send, comm, transfer, datatype);
    // SAFETY: a request never moves, and keeps its transfer and datatype until that is done.
    unsafe { request.transfer.send(comm) };
    request.handle
}

#[inline(always)]
pub fn irecv(mpi: &Engine, into: Region, source: i32, tag: i32, comm: &Rc<Comm>) -> Started {
    let Data { buffer, datatype, .. } = into.check(mpi)?;
    let transfer = Transfer::with(incoming(comm, source, tag)?, buffer, 0);
    let request = mpi.requests.for_transfer(Direction::Receive, comm, transfer, datatype);
    // SAFETY: as in `start_send`.
    unsafe { request.transfer.receive(comm) };
    Ok(request.handle)
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn isendrecv(
    mpi: &Engine,
    from: Region,
    dest: i32,
    send_tag: i32,
    into: Region,
    source: i32,
    receive_tag: i32,
    comm: &Rc<Comm>,
) -> Started {
    let (data, to) = (from.check_to_send(mpi)?, outgoing(comm, dest, send_tag)?);
    let (room, from) = (into.check(mpi)?, incoming(comm, source, receive_tag)?);
    Ok(Swap::start(mpi, comm, (to, data), (from, room), Vec::new()))
}

pub fn isendrecv_replace(
    mpi: &Engine,
    region: Region,
    dest: i32,
    send_tag: i32,
    source: i32,
    receive_tag: i32,
    comm: &Rc<Comm>,
) -> Started {
    let room = region.check(mpi)?;
    let (to, from) = (outgoing(comm, dest, send_tag)?, incoming(comm, source, receive_tag)?);
    let mut copy = room.copy(mpi)?;
    Ok(Swap::start(mpi, comm, (to, Data::of(&mut copy)), (from, room), copy))
}

/// A send and a receive under one request.
struct Swap {
    comm: Rc<Comm>,
    send: Transfer,
    receive: Transfer,
    room: Data,
    _sent: (Data, Vec<u8>),
}

impl Swap {
    fn start(
        mpi: &Engine,
        comm: &Rc<Comm>,
        (to, data): (Option<Envelope>, Data),
        (from, room): (Option<Envelope>, Data),
        copy: Vec<u8>,
    ) -> Handle<Request> {
        let swap = Rc::new(Self {
            comm: comm.clone(),
            send: Transfer::with(to, data.buffer, mode(comm, data.buffer.len)),
            receive: Transfer::with(from, room.buffer, 0),
            room,
            _sent: (data, copy),
        });
        // SAFETY: a request keeps its operation for as long as that is pending.
        unsafe {
            swap.receive.receive(comm);
            swap.send.send(comm);
        }
        mpi.requests.for_operation(Some(comm), swap)
    }
}

impl Operation for Swap {
    fn keeps_to_its_channel(&self) -> bool {
        true
    }

    fn state(&self) -> State {
        State::complete_if(self.send.is_done() && self.receive.is_done())
    }

    fn abandon(&self) {
        self.send.abandon();
        self.receive.abandon();
    }

    fn report(&self) -> (Status, Result<()>) {
        let received = self.receive.receive_result(&self.comm, self.room.datatype.as_deref());
        (self.receive.receive_status(), self.send.result(&self.comm).and(received))
    }
}
