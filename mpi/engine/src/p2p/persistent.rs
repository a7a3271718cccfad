//! Sends and receives that are described once and started often.

use super::blocking::{self, sent_at_once};
use super::{Parcel, Transfer, buffered, incoming, outgoing};
use crate::datatype::Data;
use crate::request::{Direction, Operation, Request, State};
use crate::{Comm, Engine, Handle, Region, Result, Status};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use tutti_abi::Source;
use tutti_abi::raw::{self, Buffer, Envelope};
use tutti_datatype::Datatype;

type Made = Result<Handle<Request>>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Standard,
    Synchronous,
    Receive,
}

/// The checked arguments of a persistent send or receive.
pub(crate) struct Restart {
    mode: Mode,
    envelope: Option<Envelope>,
    buffer: Buffer,
}

impl Restart {
    /// # Safety
    /// `transfer` is done. It stays in place, and `datatype` alive, until it is done again.
    #[inline(always)]
    pub unsafe fn start(
        &self,
        mpi: &Engine,
        comm: &Comm,
        datatype: Option<&Arc<Datatype>>,
        transfer: &Transfer,
    ) -> Result<()> {
        let Self { mode, envelope, buffer } = *self;
        comm.require_unrevoked()?;
        if let Some(datatype) = datatype {
            mpi.checks.note(buffer, datatype);
            (mode != Mode::Receive).then(|| crate::device::begin_send(&buffer)).transpose()?;
        }
        let fresh = |flags| Transfer::with(envelope, buffer, flags);
        // SAFETY: the caller's promise, and the program's for the buffer.
        unsafe {
            transfer.replace(match mode {
                Mode::Standard => envelope
                    .and_then(|to| sent_at_once(comm, to, Source::from_raw(buffer)))
                    .unwrap_or_else(|| fresh(blocking::mode(comm, buffer.len))),
                Mode::Synchronous => fresh(raw::Request::SYNCHRONOUS),
                Mode::Receive => fresh(0),
            });
            if mode == Mode::Receive { transfer.receive(comm) } else { transfer.send(comm) }
        }
        Ok(())
    }
}

fn init(mpi: &Engine, mode: Mode, region: Region, rank: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    let Data { buffer, datatype, .. } = region.check(mpi)?;
    let (direction, envelope) = match mode {
        Mode::Receive => (Direction::Receive, incoming(comm, rank, tag)?),
        _ => (Direction::Send, outgoing(comm, rank, tag)?),
    };
    let restart = Restart { mode, envelope, buffer };
    Ok(mpi.requests.for_persistent_transfer(direction, comm, restart, datatype))
}

pub fn send_init(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Standard, from, dest, tag, comm)
}

pub fn ssend_init(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Synchronous, from, dest, tag, comm)
}

pub fn bsend_init(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    let (data, envelope) = (from.check(mpi)?, outgoing(comm, dest, tag)?);
    let send = Buffered { comm: comm.clone(), envelope, data, parcel: RefCell::default() };
    Ok(mpi.requests.for_operation(Some(comm), Rc::new(send)))
}

pub fn recv_init(mpi: &Engine, into: Region, source: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Receive, into, source, tag, comm)
}

struct Buffered {
    comm: Rc<Comm>,
    envelope: Option<Envelope>,
    data: Data,
    /// The latest copy, while the request is active.
    parcel: RefCell<Option<Rc<Parcel>>>,
}

impl Operation for Buffered {
    fn state(&self) -> State {
        self.parcel.borrow().as_ref().map_or(State::Inactive, |parcel| parcel.state())
    }

    fn report(&self) -> (Status, Result<()>) {
        self.parcel.borrow().as_ref().map_or((Status::EMPTY, Ok(())), |parcel| parcel.report())
    }

    fn retire(&self) -> Result<()> {
        self.parcel.take();
        Ok(())
    }

    fn is_send(&self) -> bool {
        true
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        let Self { ref comm, envelope, ref data, .. } = *self;
        comm.require_unrevoked()?;
        data.datatype.as_ref().inspect(|datatype| mpi.checks.note(data.buffer, datatype));
        self.parcel.replace(Some(buffered::send_copy(mpi, comm, envelope, data)?));
        Ok(())
    }

    fn cancel(&self) -> Result<()> {
        self.parcel.borrow().as_ref().map_or(Ok(()), |parcel| parcel.cancel())
    }
}
