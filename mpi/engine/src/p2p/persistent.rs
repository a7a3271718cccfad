//! Sends and receives that are described once and started often.

use super::blocking::{self, sent_at_once};
use super::{Parcel, Transfer, buffered, incoming, outgoing};
use crate::datatype::Data;
use crate::request::{Operation, Request, State};
use crate::{Comm, Engine, Handle, Region, Result, Status};
use std::cell::{Cell, RefCell};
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
    /// The latest copy of a buffered send.
    parcel: RefCell<Option<Rc<Parcel>>>,
    active: Cell<bool>,
}

fn init(mpi: &Engine, mode: Mode, region: Region, rank: i32, tag: i32, comm: &Rc<Comm>) -> Made {
    let data = region.check(mpi)?;
    let envelope = match mode {
        Mode::Receive => incoming(comm, rank, tag)?,
        _ => outgoing(comm, rank, tag)?,
    };
    let (transfer, (parcel, active)) = (Transfer::with_nobody(), Default::default());
    let operation =
        Persistent { mode, comm: comm.clone(), envelope, data, transfer, parcel, active };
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
    fn keeps_to_its_channel(&self) -> bool {
        self.mode != Mode::Buffered
    }

    fn state(&self) -> State {
        match &*self.parcel.borrow() {
            _ if !self.active.get() => State::Inactive,
            Some(parcel) => parcel.state(),
            None => State::complete_if(self.transfer.is_done()),
        }
    }

    fn report(&self) -> (Status, Result<()>) {
        if let Some(parcel) = &*self.parcel.borrow() {
            return parcel.report();
        }
        let Self { comm, transfer, data, .. } = self;
        match self.mode {
            Mode::Receive => {
                (transfer.receive_status(), transfer.receive_result(comm, data.datatype.as_deref()))
            }
            _ => (transfer.send_status(), transfer.result(comm)),
        }
    }

    fn retire(&self) -> Result<()> {
        self.active.set(false);
        self.parcel.take();
        Ok(())
    }

    fn is_send(&self) -> bool {
        self.mode != Mode::Receive
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        let Self { mode, ref comm, envelope, ref data, ref transfer, .. } = *self;
        comm.require_unrevoked()?;
        data.datatype.as_ref().inspect(|datatype| mpi.checks.note(data.buffer, datatype));
        let fresh = |flags| Transfer::with(envelope, data.buffer, flags);
        let next = match mode {
            Mode::Standard => envelope
                .and_then(|to| sent_at_once(comm, to, data.source()))
                .unwrap_or_else(|| fresh(blocking::mode(comm, data.buffer.len))),
            Mode::Buffered => {
                self.parcel.replace(Some(buffered::send_copy(mpi, comm, envelope, data)?));
                Transfer::with_nobody()
            }
            Mode::Synchronous => fresh(raw::Request::SYNCHRONOUS),
            Mode::Receive => fresh(0),
        };
        // SAFETY: only an inactive operation is started, and its request keeps it while pending.
        unsafe {
            transfer.replace(next);
            if mode == Mode::Receive { transfer.receive(comm) } else { transfer.send(comm) }
        }
        self.active.set(true);
        Ok(())
    }

    fn cancel(&self) -> Result<()> {
        match &*self.parcel.borrow() {
            Some(parcel) => return parcel.cancel(),
            None if self.mode == Mode::Receive => self.transfer.cancel(&self.comm),
            // SAFETY: its request keeps it while it is pending.
            None if self.active.get() => unsafe { self.transfer.cancel_send(&self.comm) },
            None => {}
        }
        Ok(())
    }

    fn awaits_anyone(&self) -> bool {
        self.transfer.awaits_anyone()
    }
}
