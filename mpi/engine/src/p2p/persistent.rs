//! Sends and receives that are described once and started often.

use super::blocking::went_at_once;
use super::{Transfer, buffered, incoming, outgoing};
use crate::datatype::Data;
use crate::request::{Operation, Request, State};
use crate::{Comm, Engine, Handle, Region, Result, Status};
use std::cell::Cell;
use std::rc::Rc;
use tutti_abi::raw::{self, Envelope};

type Made = Result<Handle<Request>>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Standard,
    Synchronous,
    Buffered,
    Receive,
}

struct Persistent {
    mode: Mode,
    comm: Rc<Comm>,
    envelope: Option<Envelope>,
    data: Data,
    transfer: Transfer,
    active: Cell<bool>,
}

fn init(mpi: &Engine, mode: Mode, region: Region, rank: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    let data = region.check(mpi)?;
    let envelope = match mode {
        Mode::Receive => incoming(comm, rank, tag)?,
        _ => outgoing(comm, rank, tag)?,
    };
    let (transfer, active) = (Transfer::with_nobody(), Cell::new(false));
    let operation = Persistent { mode, comm: comm.clone(), envelope, data, transfer, active };
    Ok(mpi.requests.for_operation(Some(comm), Rc::new(operation)))
}

pub fn send_init(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Standard, from, dest, tag, comm)
}

pub fn ssend_init(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Synchronous, from, dest, tag, comm)
}

pub fn bsend_init(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Buffered, from, dest, tag, comm)
}

pub fn recv_init(mpi: &Engine, into: Region, source: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    init(mpi, Mode::Receive, into, source, tag, comm)
}

impl Operation for Persistent {
    fn state(&self) -> State {
        if self.active.get() {
            State::complete_if(self.transfer.is_done())
        } else {
            State::Inactive
        }
    }

    fn report(&self) -> (Status, Result<()>) {
        let status = match self.mode {
            Mode::Receive => self.transfer.receive_status(),
            _ => self.transfer.send_status(),
        };
        (status, self.transfer.result(&self.comm))
    }

    fn retire(&self) -> Result<()> {
        self.active.set(false);
        Ok(())
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        let Self { mode, ref comm, envelope, ref data, ref transfer, .. } = *self;
        let (left_to_do, flags) = match mode {
            Mode::Standard if went_at_once(comm, envelope, data.source()) => (None, 0),
            Mode::Buffered => buffered::send_copy(mpi, comm, envelope, data).map(|()| (None, 0))?,
            Mode::Synchronous => (envelope, raw::Request::SYNCHRONOUS),
            Mode::Standard | Mode::Receive => (envelope, 0),
        };
        // SAFETY: only an inactive operation is started, and its request keeps it while pending.
        unsafe {
            transfer.replace(Transfer::with(left_to_do, data.buffer, flags));
            if mode == Mode::Receive { transfer.receive(comm) } else { transfer.send(comm) }
        }
        self.active.set(true);
        Ok(())
    }

    fn cancel(&self) -> Result<()> {
        self.transfer.cancel(&self.comm);
        Ok(())
    }
}
