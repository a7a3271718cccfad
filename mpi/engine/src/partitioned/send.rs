//! The sending side.

use super::offer::{self, Match};
use super::{DATA_TAG, HEADER_TAG, Header, Message, Partitions};
use super::{buffer_of, is_somebody, operation};
use crate::info::Hints;
use crate::p2p::Transfer;
use crate::request::{self, Recipe, Request, State, Work, until};
use crate::{Array, Comm, Engine, Handle, Result, Status, fail};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use tutti_abi::raw::Envelope;

struct Sender {
    comm: Rc<Comm>,
    message: Message,
    /// `None` for `MPI_PROC_NULL`.
    dest: Option<(i32, Rc<Match>)>,
    is_ready: Vec<Cell<bool>>,
    /// Partitions that are not ready yet.
    missing: Cell<usize>,
    /// Runs that became ready before the offer came.
    waiting: RefCell<Vec<Range<usize>>>,
    flying: RefCell<VecDeque<Box<Flight>>>,
    result: RefCell<Result<()>>,
}

struct Flight {
    header: Cell<Header>,
    transfers: [Transfer; 2],
}

pub fn send_init(
    mpi: &Engine,
    from: Partitions,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
    _: Hints,
) -> Result<Handle<Request>> {
    let (message, dest) = (from.check(mpi)?, is_somebody(comm, dest, "dest")?.then_some(dest));
    let sender = Rc::new(Sender {
        comm: comm.clone(),
        is_ready: vec![Cell::new(false); message.count],
        message,
        dest: dest.map(|dest| (dest, offer::seek(comm, dest, tag))),
        missing: Cell::new(0),
        waiting: RefCell::default(),
        flying: RefCell::default(),
        result: RefCell::new(Ok(())),
    });
    Ok(request::persistent(mpi, comm, sender))
}

impl Sender {
    /// Sends what it can, and returns whether the message is complete.
    fn advance(&self) -> bool {
        if !self.is_matched() {
            return false;
        }
        self.waiting.take().into_iter().for_each(|run| self.launch(run));
        let mut flying = self.flying.borrow_mut();
        while let Some(flight) =
            flying.front().filter(|it| it.transfers.iter().all(Transfer::is_done))
        {
            flight.transfers.iter().for_each(|transfer| self.note(transfer));
            flying.pop_front();
        }
        flying.is_empty() && self.missing.get() == 0
    }

    fn is_matched(&self) -> bool {
        self.dest.as_ref().is_none_or(|(_, found)| found.get().is_some())
    }

    fn note(&self, transfer: &Transfer) {
        let result = transfer.result(&self.comm);
        if let Ok(()) = self.result.clone().into_inner() {
            *self.result.borrow_mut() = result;
        }
    }

    fn launch(&self, run: Range<usize>) {
        let Some((dest, Some(found))) = self.dest.as_ref().map(|it| (it.0, it.1.get())) else {
            return;
        };
        let context = match found {
            Ok(context) => *context,
            Err(error) => return *self.result.borrow_mut() = Err(error.clone()),
        };
        let Message { count: of, bytes_each, ref data } = self.message;
        let header = Cell::new(Header { first: run.start, count: run.len(), of, bytes_each });
        let flight = Box::new(Flight { header, transfers: [const { Transfer::with_nobody() }; 2] });
        let bytes = *data.source().slice(run.start * bytes_each, run.len() * bytes_each).raw();
        // What a device has read ahead of these partitions was not ready then.
        let fetched = data.settle().and_then(|()| crate::device::begin_send(&bytes));
        if let Err(error) = fetched {
            tutti_core::abort(
                error.code(),
                &format!("cannot send a partition: {}", error.message()),
            );
        }
        let parts = [(HEADER_TAG, buffer_of(&flight.header)), (DATA_TAG, bytes)];
        for (transfer, (tag, buffer)) in flight.transfers.iter().zip(parts) {
            let to = Envelope { context, ..self.comm.envelope_to(dest, tag) };
            // SAFETY: the flight is boxed, and kept until both its transfers are done.
            unsafe {
                transfer.replace(Transfer::new(to, buffer, 0));
                transfer.send(&self.comm);
            }
        }
        self.flying.borrow_mut().push_back(flight);
    }

    /// Marks all of `partitions`, or none.
    fn mark(&self, partitions: impl Iterator<Item = i64>) -> Result<()> {
        let mut indices: Vec<_> =
            partitions.map(|it| self.message.index(it)).collect::<Result<_>>()?;
        indices.sort_unstable();
        let twice = indices.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| &pair[0]);
        if let Some(&index) = twice.or(indices.iter().find(|&&index| self.is_ready[index].get())) {
            return Err(fail!(ERR_ARG, "partition {index} is marked ready twice"));
        }
        indices.iter().for_each(|&index| self.is_ready[index].set(true));
        self.missing.set(self.missing.get() - indices.len());
        let runs = indices.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
        self.waiting.borrow_mut().extend(runs);
        if !self.is_matched() {
            self.comm.runtime.poll();
        }
        self.advance();
        Ok(())
    }
}

impl Recipe for Sender {
    fn work(self: Rc<Self>) -> Result<Work> {
        self.comm.require_unrevoked()?;
        self.is_ready.iter().for_each(|flag| flag.set(false));
        self.missing.set(self.message.count);
        *self.result.borrow_mut() = Ok(());
        if self.message.count == 0 {
            // The receiver still has to learn that nothing comes.
            self.waiting.borrow_mut().push(0..0);
        }
        Ok(Box::pin(async move {
            until(|| self.advance()).await;
            (Status::EMPTY, self.result.borrow().clone())
        }))
    }
}

fn mark(
    mpi: &Engine,
    handle: Handle<Request>,
    partitions: impl Iterator<Item = i64>,
) -> Result<()> {
    let (sender, state) = operation::<Sender>(mpi, handle, "MPI_Psend_init")?;
    let marked = match state {
        State::Inactive => Err(fail!(ERR_REQUEST, "request is not active; call MPI_Start first")),
        _ => sender.mark(partitions),
    };
    marked.map_err(|error| error.on(Some(sender.comm.clone())))
}

pub fn ready(mpi: &Engine, partition: i32, handle: Handle<Request>) -> Result<()> {
    ready_range(mpi, partition, partition, handle)
}

pub fn ready_range(mpi: &Engine, low: i32, high: i32, handle: Handle<Request>) -> Result<()> {
    mark(mpi, handle, low.into()..=high.into())
}

pub fn ready_list(mpi: &Engine, len: usize, list: Array, handle: Handle<Request>) -> Result<()> {
    mark(mpi, handle, list.iter(len)?)
}
