//! The receiving side.

use super::{DATA_TAG, HEADER_TAG, Header, Message, Partitions};
use super::{buffer_of, is_somebody, offer, operation};
use crate::comm::Context;
use crate::constants::PROC_NULL;
use crate::info::Hints;
use crate::p2p::Transfer;
use crate::request::{self, Recipe, Request, State, Work, until};
use crate::{Comm, Engine, Handle, Result, Status, fail};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use tutti_abi::raw::{Buffer, Envelope};

struct Receiver {
    comm: Rc<Comm>,
    message: Message,
    source: i32,
    tag: i32,
    context: Context,
    /// Whether its offer may not have been taken yet.
    is_unheard: Cell<bool>,
    /// For each partition, the bytes that have come.
    filled: Vec<Cell<usize>>,
}

pub fn receive_init(
    mpi: &Engine,
    into: Partitions,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    _: Hints,
) -> Result<Handle<Request>> {
    let (message, has_sender) = (into.check(mpi)?, is_somebody(comm, source, "source")?);
    let context = mpi.contexts.take(comm.runtime)?;
    if has_sender {
        offer::make(comm.clone(), source, tag, context.number());
    }
    let receiver = Receiver {
        comm: comm.clone(),
        filled: vec![Cell::new(0); message.count],
        message,
        source,
        tag,
        context,
        is_unheard: Cell::new(has_sender),
    };
    Ok(request::persistent(mpi, comm, Rc::new(receiver)))
}

type Flying = VecDeque<(Box<Transfer>, Range<usize>)>;

impl Receiver {
    /// # Safety
    /// The result and `room` are kept until the result is done.
    unsafe fn post(&self, tag: i32, room: Buffer) -> Box<Transfer> {
        let from = self.comm.envelope_from(self.source, tag);
        let transfer =
            Box::new(Transfer::new(Envelope { context: self.context.number(), ..from }, room, 0));
        // SAFETY: the caller's promise.
        unsafe { transfer.receive(&self.comm) };
        transfer
    }

    /// Credits the partitions with the data that has landed.
    fn collect(&self, flying: &mut Flying, result: &mut Result<()>) {
        let each = self.message.bytes_each.max(1);
        while let Some((transfer, bytes)) = flying.front().filter(|it| it.0.is_done()) {
            *result = result.clone().and(transfer.result(&self.comm));
            for index in
                (bytes.start / each..bytes.end.div_ceil(each)).filter(|_| transfer.succeeded())
            {
                let len = bytes.end.min((index + 1) * each) - bytes.start.max(index * each);
                self.filled[index].update(|filled| filled + len);
            }
            flying.pop_front();
        }
    }

    /// Returns the message's length as it was sent.
    async fn receive(&self) -> Result<usize> {
        let (room, header) = (self.message.data.target(), Cell::new(Header::default()));
        let (mut flying, mut announced, mut result) = (Flying::new(), 0, Ok(()));
        loop {
            // SAFETY: it is done before the next line.
            let next = unsafe { self.post(HEADER_TAG, buffer_of(&header)) };
            until(|| (self.collect(&mut flying, &mut result), next.is_done()).1).await;
            if let Err(error) = next.result(&self.comm) {
                result = Err(error);
                break;
            }
            self.is_unheard.set(false);
            let Header { first, count, of, bytes_each } = header.get();
            let [start, end] = [first, first + count].map(|it| (it * bytes_each).min(room.len()));
            // SAFETY: `flying` is emptied below, and the program keeps its buffer until then.
            let data = unsafe { self.post(DATA_TAG, *room.slice(start, end - start).raw()) };
            flying.push_back((data, start..end));
            announced += count;
            if announced == of {
                break;
            }
        }
        until(|| (self.collect(&mut flying, &mut result), flying.is_empty()).1).await;
        let (sent, room) = (header.get().of * header.get().bytes_each, room.len());
        match sent > room {
            true => Err(fail!(
                ERR_TRUNCATE,
                "the partitions that were sent have {sent} bytes, but those here only {room}"
            )),
            false => result.map(|()| sent),
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if self.is_unheard.get() {
            self.context.retire_when_dropped();
            self.comm.context.retire_when_dropped();
        }
    }
}

impl Recipe for Receiver {
    fn work(self: Rc<Self>) -> Result<Work> {
        self.comm.require_unrevoked()?;
        self.filled.iter().for_each(|filled| filled.set(0));
        Ok(Box::pin(async move {
            if self.source == PROC_NULL {
                return (Status::FROM_NOBODY, Ok(()));
            }
            let result = self.receive().await;
            let (source, tag, bytes) = (self.source, self.tag, *result.as_ref().unwrap_or(&0));
            (Status { source, tag, bytes, ..Status::EMPTY }, result.map(|_| ()))
        }))
    }
}

pub fn arrived(mpi: &Engine, handle: Handle<Request>, partition: i32) -> Result<bool> {
    if handle == Handle::NULL {
        return Ok(true);
    }
    let (receiver, state) = operation::<Receiver>(mpi, handle, "MPI_Precv_init")?;
    let Receiver { comm, message, filled, .. } = &*receiver;
    let index = message.index(partition.into()).map_err(|error| error.on(Some(comm.clone())))?;
    let has_come = || state != State::Pending || filled[index].get() >= message.bytes_each.max(1);
    if !has_come() {
        comm.runtime.poll();
    }
    Ok(has_come())
}
