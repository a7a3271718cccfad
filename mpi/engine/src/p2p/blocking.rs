//! Sends and receives that return when they are done. Their transfers live on the stack.

use super::{Transfer, incoming, outgoing};
use crate::{Comm, Engine, Region, Result, Statuses, out_of_line};
use tutti_abi::Source;
use tutti_abi::raw::{Buffer, Envelope, Request};
use tutti_datatype::Datatype;

/// Whether there is nothing more to do for a standard send.
#[inline(always)]
pub(super) fn went_at_once(comm: &Comm, to: Option<Envelope>, data: Source<'_>) -> bool {
    to.is_none_or(|to| sent_at_once(comm, to, data).is_some())
}

/// The send, done, if the PML has taken the message at once.
#[inline(always)]
pub(super) fn sent_at_once(comm: &Comm, to: Envelope, data: Source<'_>) -> Option<Transfer> {
    // SAFETY: the PML is open while there are communicators, which are reached only under the lock.
    let send = || unsafe { comm.messenger.send_for_receipt(to, data) };
    let receipt = if mode(comm, data.len()) == 0 { send() } else { 0 };
    (receipt != 0).then(|| Transfer::sent(to, receipt))
}

/// The flags of a standard send of `len` bytes.
#[inline(always)]
pub(super) fn mode(comm: &Comm, len: usize) -> u32 {
    if len > comm.hints.eager_limit.get() { Request::SYNCHRONOUS } else { 0 }
}

#[inline(always)]
fn send_and_wait(comm: &Comm, to: Option<Envelope>, buffer: Buffer, flags: u32) -> Result<()> {
    send_and_wait_with(comm, to, buffer, flags, || {})
}

#[inline(always)]
fn send_and_wait_with(
    comm: &Comm,
    to: Option<Envelope>,
    buffer: Buffer,
    flags: u32,
    meanwhile: impl FnOnce(),
) -> Result<()> {
    let transfer = Transfer::with(to, buffer, flags | mode(comm, buffer.len));
    // SAFETY: it is done before this returns.
    unsafe { transfer.send(comm) };
    meanwhile();
    transfer.wait(comm);
    transfer.result(comm)
}

#[inline(always)]
pub fn send(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Comm) -> Result<()> {
    match from.plain(mpi) {
        Some(buffer) => send_checked(buffer, dest, tag, comm),
        None => out_of_line(move || {
            let data = from.check_fully(mpi, true)?;
            send_checked(data.buffer, dest, tag, comm)
        }),
    }
}

#[inline(always)]
fn send_checked(buffer: Buffer, dest: i32, tag: i32, comm: &Comm) -> Result<()> {
    let to = outgoing(comm, dest, tag)?;
    // SAFETY: it is a checked region's, whose layout the caller keeps.
    if went_at_once(comm, to, unsafe { Source::from_raw(buffer) }) {
        return Ok(());
    }
    send_and_wait(comm, to, buffer, Request::AWAITED)
}

pub fn ssend(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Comm) -> Result<()> {
    let (data, to) = (from.check_to_send(mpi)?, outgoing(comm, dest, tag)?);
    send_and_wait(comm, to, data.buffer, Request::AWAITED | Request::SYNCHRONOUS)
}

#[inline(always)]
pub fn recv(
    mpi: &Engine,
    into: Region,
    source: i32,
    tag: i32,
    comm: &Comm,
    status: impl Statuses,
) -> Result<()> {
    match into.plain(mpi) {
        Some(room) => receive_checked((room, None), source, tag, comm, status),
        None => out_of_line(move || {
            let data = into.check_fully(mpi, false)?;
            receive_checked((data.buffer, data.datatype.as_deref()), source, tag, comm, status)
        }),
    }
}

#[inline(always)]
fn receive_checked(
    (room, datatype): (Buffer, Option<&Datatype>),
    source: i32,
    tag: i32,
    comm: &Comm,
    status: impl Statuses,
) -> Result<()> {
    let transfer = Transfer::with(incoming(comm, source, tag)?, room, Request::AWAITED);
    // SAFETY: it is done before this returns.
    unsafe { transfer.receive(comm) };
    finish_receive(&transfer, datatype, comm, status)
}

#[inline(always)]
pub(super) fn finish_receive(
    transfer: &Transfer,
    datatype: Option<&Datatype>,
    comm: &Comm,
    status: impl Statuses,
) -> Result<()> {
    if comm.health.is_some() && transfer.awaits_anyone() {
        wait_for_the_living(transfer, comm)?;
    }
    transfer.wait(comm);
    status.set(0, || transfer.receive_status());
    transfer.receive_result(comm, datatype)
}

/// Gives up a receive from any source when a process dies that might have been its sender.
#[cold]
#[inline(never)]
fn wait_for_the_living(transfer: &Transfer, comm: &Comm) -> Result<()> {
    let senders = || comm.require_senders(crate::constants::X_ERR_PROC_FAILED);
    comm.runtime.wait_until(|| !transfer.awaits_anyone() || senders().is_err());
    transfer.cancel(comm);
    if transfer.send_status().cancelled { senders() } else { Ok(()) }
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
#[inline(always)]
pub fn sendrecv(
    mpi: &Engine,
    from: Region,
    dest: i32,
    send_tag: i32,
    into: Region,
    source: i32,
    receive_tag: i32,
    comm: &Comm,
    status: impl Statuses,
) -> Result<()> {
    let (Some(data), Some(room)) = (from.plain(mpi), into.plain(mpi)) else {
        return out_of_line(move || {
            let (data, room) = (from.check_to_send(mpi)?, into.check(mpi)?);
            let (to, from) =
                (outgoing(comm, dest, send_tag)?, incoming(comm, source, receive_tag)?);
            swap(comm, (to, data.source()), (from, room.buffer, room.datatype.as_deref()), status)
        });
    };
    let (to, from) = (outgoing(comm, dest, send_tag)?, incoming(comm, source, receive_tag)?);
    // SAFETY: promised to `Region::new`.
    swap(comm, (to, unsafe { Source::from_raw(data) }), (from, room, None), status)
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn sendrecv_replace(
    mpi: &Engine,
    region: Region,
    dest: i32,
    send_tag: i32,
    source: i32,
    receive_tag: i32,
    comm: &Comm,
    status: impl Statuses,
) -> Result<()> {
    let room = region.check(mpi)?;
    let (to, from) = (outgoing(comm, dest, send_tag)?, incoming(comm, source, receive_tag)?);
    let copy = room.copy(mpi)?;
    swap(comm, (to, copy[..].into()), (from, room.buffer, room.datatype.as_deref()), status)
}

#[inline(always)]
fn swap(
    comm: &Comm,
    (to, data): (Option<Envelope>, Source<'_>),
    (from, room, datatype): (Option<Envelope>, Buffer, Option<&Datatype>),
    status: impl Statuses,
) -> Result<()> {
    let went = went_at_once(comm, to, data);
    let receive = Transfer::with(from, room, if went { Request::AWAITED } else { 0 });
    // SAFETY: it is done before this returns.
    let start_receive = || unsafe { receive.receive(comm) };
    let sent = if went {
        start_receive();
        Ok(())
    } else {
        // The send starts first, so that its receiver works while this rank copies what has come.
        let flags = Request::AWAITED | if from.is_some() { Request::EXCHANGING } else { 0 };
        send_and_wait_with(comm, to, *data.raw(), flags, start_receive)
    };
    if sent.is_err() {
        // Its message may be an answer to the one that did not go.
        receive.cancel(comm);
    }
    sent.and(finish_receive(&receive, datatype, comm, status))
}
