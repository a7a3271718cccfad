//! Looking at messages before receiving them.

use super::blocking::finish_receive;
use super::{Transfer, incoming, irecv};
use crate::constants::{MESSAGE_NO_PROC, PROC_NULL};
use crate::handle::{Object, Table, kind};
use crate::request::{Direction, Request};
use crate::{Comm, Engine, Error, Handle, Region, Result, Status, Statuses};
use std::rc::Rc;
use tutti_abi::raw::{self, Envelope, Probed};

/// A message that a matched probe took out of matching.
pub struct Message {
    comm: Rc<Comm>,
    probed: Probed,
}

kind!(Message, Message, MESSAGE_NULL + 2, "message", ERR_REQUEST);

impl Object for Message {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.messages
    }
}

const NO_PROC: Handle<Message> = Handle::new(MESSAGE_NO_PROC);

#[derive(Clone, Copy)]
struct Search {
    claim: bool,
    wait: bool,
}

/// What a search found: `None` inside is the message from `MPI_PROC_NULL`.
type Found = Option<Option<Probed>>;

impl Search {
    #[inline(always)]
    fn run(
        self,
        mpi: &Engine,
        source: i32,
        tag: i32,
        comm: &Comm,
        status: impl Statuses,
    ) -> Result<Found> {
        let Some(wanted) = incoming(comm, source, tag)? else {
            status.set(0, || Status::FROM_NOBODY);
            return Ok(Some(None));
        };
        let (mut found, mut senders) = (Ok(None), Ok(()));
        let mut look = || {
            // SAFETY: the PML is open while there are communicators, and the lock is held.
            found = unsafe { comm.messenger.probe(wanted, self.claim) };
            if comm.health.is_some() && wanted.source == Envelope::ANY && matches!(found, Ok(None))
            {
                senders = comm.require_senders(crate::constants::X_ERR_PROC_FAILED);
            }
            !matches!(found, Ok(None)) || senders.is_err()
        };
        match (look(), self.wait) {
            (true, _) => {}
            (false, true) => {
                let probes = mpi.diagnosis.probes.of(comm.channel.number());
                probes.borrow_mut().push(wanted);
                comm.channel.wait_until(look);
                let mut probes = probes.borrow_mut();
                probes.iter().position(|&it| it == wanted).map(|own| probes.swap_remove(own));
            }
            (false, false) => _ = comm.channel.poll() && look(),
        }
        senders?;
        let failed = |outcome| Error::from_outcome(outcome, comm.runtime, Some(wanted.peer));
        Ok(found.map_err(failed)?.map(|probed| {
            let Envelope { source, tag, .. } = probed.envelope;
            status.set(0, || Status { source, tag, bytes: probed.len, ..Status::EMPTY });
            Some(probed)
        }))
    }
}

pub fn probe(
    mpi: &Engine,
    source: i32,
    tag: i32,
    comm: &Comm,
    status: impl Statuses,
) -> Result<()> {
    Search { claim: false, wait: true }.run(mpi, source, tag, comm, status).map(|_| ())
}

#[inline(always)]
pub fn iprobe(
    mpi: &Engine,
    source: i32,
    tag: i32,
    comm: &Comm,
    status: impl Statuses,
) -> Result<bool> {
    Ok(Search { claim: false, wait: false }.run(mpi, source, tag, comm, status)?.is_some())
}

pub fn mprobe(
    mpi: &Engine,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: impl Statuses,
) -> Result<Handle<Message>> {
    let found = Search { claim: true, wait: true }.run(mpi, source, tag, comm, status)?;
    Ok(publish(mpi, comm, found))
}

pub fn improbe(
    mpi: &Engine,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: impl Statuses,
) -> Result<(bool, Handle<Message>)> {
    let found = Search { claim: true, wait: false }.run(mpi, source, tag, comm, status)?;
    Ok((found.is_some(), publish(mpi, comm, found)))
}

fn publish(mpi: &Engine, comm: &Rc<Comm>, found: Found) -> Handle<Message> {
    match found {
        None => Handle::NULL,
        Some(None) => NO_PROC,
        Some(Some(probed)) => mpi.messages.insert(Message { comm: comm.clone(), probed }),
    }
}

pub fn mrecv(
    mpi: &Engine,
    into: Region,
    handle: &mut Handle<Message>,
    status: impl Statuses,
) -> Result<()> {
    if *handle == NO_PROC {
        *handle = Handle::NULL;
        status.set(0, || Status::FROM_NOBODY);
        return Ok(());
    }
    let Message { comm, probed } = &*mpi.object(*handle, "message")?;
    let on_comm = |error: Error| error.on(Some(comm.clone()));
    let room = into.check(mpi).map_err(on_comm)?;
    mpi.messages.remove(handle);
    let transfer = Transfer::new(probed.envelope, room.buffer, raw::Request::AWAITED);
    // SAFETY: it is done before this returns, and the message's only handle is gone.
    unsafe { transfer.receive_claimed(comm, probed.message) };
    finish_receive(&transfer, room.datatype.as_deref(), comm, status).map_err(on_comm)
}

pub fn imrecv(mpi: &Engine, into: Region, handle: &mut Handle<Message>) -> Result<Handle<Request>> {
    if *handle == NO_PROC {
        *handle = Handle::NULL;
        return irecv(mpi, into, PROC_NULL, 0, &mpi.lifetime.comms().alone);
    }
    let Message { comm, probed } = &*mpi.object(*handle, "message")?;
    let room = into.check(mpi).map_err(|error| error.on(Some(comm.clone())))?;
    mpi.messages.remove(handle);
    let transfer = Transfer::new(probed.envelope, room.buffer, 0);
    let request = mpi.requests.for_transfer(Direction::Receive, comm, transfer, room.datatype);
    // SAFETY: a request keeps its transfer until that is done; the message's only handle is gone.
    unsafe { request.transfer.receive_claimed(comm, probed.message) };
    Ok(request.handle)
}
