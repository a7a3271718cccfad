//! The origin's end of the way to a rank: what is on its way there, and waiting for it.

use super::Window;
use super::command::{Command, Tag, Verb};
use super::direct::{Lease, Reach};
use super::gathered::Gathered;
use crate::datatype::Data;
use crate::p2p::Transfer;
use crate::{Comm, Result, fail};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::task::Poll;
use tutti_abi::raw::{Access, Buffer};
use tutti_abi::{Outcome, Source};

pub(super) const NOTHING: Load = Load::Own(Vec::new());

/// What an access takes at either end besides its bytes, generously.
const ACCESS_BYTES: usize = 1 << 10;
/// No transport leaves more of a message than this with a rank that has not asked for it.
const EAGER_BYTES: usize = 64 << 10;
/// A window's links share this many bytes for a batch of accesses each, within these limits.
const ALL_BATCHES_BYTES: usize = 16 << 20;
const BATCH_BYTES: [usize; 2] = [32 << 10, 512 << 10];

/// A count of a link's parcels, which wraps.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mark(usize);

impl Default for Mark {
    /// Just below the wrap, so that every test crosses it.
    fn default() -> Self {
        Self(usize::MAX - 4)
    }
}

impl Mark {
    fn plus(self, parcels: usize) -> Self {
        Self(self.0.wrapping_add(parcels))
    }

    /// Zero if `other` is the later.
    fn ahead_of(self, other: Self) -> usize {
        (self.0.wrapping_sub(other.0) as isize).max(0) as usize
    }
}

#[derive(Default)]
pub(super) struct Endpoint {
    /// Oldest first.
    parcels: RefCell<VecDeque<Rc<Parcel>>>,
    /// How many have left that list.
    retired: Cell<Mark>,
    /// What the accesses of the present batch take, and where the last batch ended.
    batch_bytes: Cell<usize>,
    batch_start: Cell<Mark>,
    /// Whether the target has been sent a write that no reply will confirm.
    pub is_unconfirmed: Cell<bool>,
    /// Whether the PML has made a put that it has not flushed.
    pub is_unflushed: Cell<bool>,
    /// A deferred lock, and the commands that wait to go with it.
    pub held: RefCell<Vec<u8>>,
    pub gathered: RefCell<Gathered>,
    /// Whether it is among the window's [`Addressees`](super::gathered::Addressees).
    pub is_addressee: Cell<bool>,
    /// The longest put or get that the PML is known to decline.
    pub longest_declined: Cell<usize>,
    /// The last lock is granted once so many parcels are done.
    pub granted_at: Cell<Option<Mark>>,
    pub reach: Cell<Reach>,
    pub lease: OnceCell<Rc<Lease>>,
}

/// The memory of a message.
pub(super) enum Load {
    Own(Vec<u8>),
    /// The program's, which it leaves alone until the access is complete.
    Lent(Data),
}

/// A message in the hands of the PML. It must be kept until it is done.
pub(super) struct Parcel {
    transfer: Transfer,
    /// Bytes that a receive must bring.
    expected: usize,
    load: Load,
    /// Where the parts of a gathered reply have yet to go.
    rooms: Cell<Vec<Data>>,
}

pub(super) fn data_part(data: &Data, offset: usize, len: usize) -> Data {
    let buffer = *data.source().slice(offset, len).raw();
    Data { buffer, stride: 0, datatype: data.datatype.clone() }
}

impl Load {
    pub fn part(data: &Data, offset: usize, len: usize) -> Self {
        Self::Lent(data_part(data, offset, len))
    }

    pub fn lent(&self) -> Option<&Data> {
        if let Self::Lent(data) = self { Some(data) } else { None }
    }

    pub fn into_lent(self) -> Option<Data> {
        if let Self::Lent(data) = self { Some(data) } else { None }
    }

    pub fn source(&self) -> Source<'_> {
        match self {
            Self::Own(bytes) => bytes.as_slice().into(),
            Self::Lent(data) => data.source(),
        }
    }

    fn buffer(&mut self) -> Buffer {
        match self {
            Self::Own(bytes) => Data::of(bytes).buffer,
            Self::Lent(data) => data.buffer,
        }
    }
}

impl Parcel {
    /// Returns whether `bytes` have gone, with no need of a parcel.
    #[inline(always)]
    pub fn send_now(comm: &Comm, rank: i32, tag: Tag, bytes: Source<'_>) -> bool {
        // SAFETY: the PML is open while there are communicators, and keeps nothing.
        unsafe { comm.messenger.send_now(comm.envelope_to(rank, tag as i32), bytes) }
    }

    /// `None` if it has gone at once.
    pub fn send(comm: &Comm, rank: i32, tag: Tag, mut load: Load) -> Option<Rc<Self>> {
        if Self::send_now(comm, rank, tag, load.source()) {
            return None;
        }
        let transfer = Transfer::new(comm.envelope_to(rank, tag as i32), load.buffer(), 0);
        let parcel = Rc::new(Self { transfer, expected: 0, load, rooms: Cell::default() });
        // SAFETY: the parcel has the load, and is kept until it is done.
        unsafe { parcel.transfer.send(comm) };
        Some(parcel)
    }

    pub fn receive(comm: &Comm, rank: i32, tag: Tag, mut load: Load) -> Rc<Self> {
        let buffer = load.buffer();
        let transfer = Transfer::new(comm.envelope_from(rank, tag as i32), buffer, 0);
        let parcel = Rc::new(Self { transfer, expected: buffer.len, load, rooms: Cell::default() });
        // SAFETY: as in `send`.
        unsafe { parcel.transfer.receive(comm) };
        parcel
    }

    /// Receives a reply of `len` bytes, which [`Self::result`] shares out among `rooms`.
    pub fn receive_for(comm: &Comm, rank: i32, len: usize, rooms: Vec<Data>) -> Rc<Self> {
        let parcel = Self::receive(comm, rank, Tag::Reply, Load::Own(vec![0; len]));
        parcel.rooms.set(rooms);
        parcel
    }

    /// A put, get or atomic of the PML's, or its refusal.
    pub fn access(
        comm: &Comm,
        rank: i32,
        access: Access,
        load: Load,
    ) -> std::result::Result<Rc<Self>, Outcome> {
        let parcel = Self::for_memory_of(comm, rank, load);
        // SAFETY: as in `send`, and the access is within what was attached.
        let outcome = unsafe {
            comm.messenger.access(access, parcel.transfer.as_ptr());
            (*parcel.transfer.as_ptr()).outcome
        };
        match outcome {
            Outcome::DECLINED | Outcome::NO_ROOM => Err(outcome),
            _ => Ok(parcel),
        }
    }

    pub fn flush(comm: &Comm, rank: i32) -> Rc<Self> {
        let parcel = Self::for_memory_of(comm, rank, NOTHING);
        // SAFETY: as in `send`; it follows an access, so the PML offers it.
        unsafe { comm.messenger.flush(parcel.transfer.as_ptr()) };
        parcel
    }

    fn for_memory_of(comm: &Comm, rank: i32, mut load: Load) -> Rc<Self> {
        let transfer = Transfer::new(comm.envelope_to(rank, 0), load.buffer(), 0);
        Rc::new(Self { transfer, expected: 0, load, rooms: Cell::default() })
    }

    pub fn is_done(&self) -> bool {
        self.transfer.is_done()
    }

    /// Waits for a receive, and returns what it has brought, which is nothing on a failure.
    pub fn answer(&self, comm: &Comm) -> Vec<u8> {
        self.transfer.wait(comm);
        let len = if self.transfer.succeeded() { self.transfer.receive_status().bytes } else { 0 };
        self.load.source().slice(0, len).to_vec()
    }

    pub fn result(&self, comm: &Comm) -> Result<()> {
        self.transfer.result(comm)?;
        self.rooms.take().iter().try_fold(0, |at, room| {
            room.target().copy_from(self.load.source().slice(at, room.buffer.len));
            room.settle().map(|()| at + room.buffer.len)
        })?;
        let crate::Status { source, bytes, .. } = self.transfer.receive_status();
        if bytes < self.expected {
            return Err(fail!(
                ERR_RMA_RANGE,
                "rank {source} refused an access to memory that is not attached to its window, or \
                 whose GPU has failed; check target_disp, and call MPI_Win_attach there first"
            ));
        }
        Ok(())
    }
}

impl Endpoint {
    /// How many parcels it has had.
    pub fn issued(&self) -> Mark {
        self.retired.get().plus(self.parcels.borrow().len())
    }

    /// Whether no access is waiting to leave, on its way, or yet to be confirmed.
    #[inline(always)]
    fn is_idle(&self) -> bool {
        !(self.is_unconfirmed.get() || self.is_unflushed.get())
            && self.parcels.borrow().is_empty()
            && self.gathered.borrow().is_empty()
            && self.held.borrow().is_empty()
    }

    pub fn add(&self, parcel: Rc<Parcel>) {
        self.parcels.borrow_mut().push_back(parcel);
    }

    pub fn retire(&self, window: &Window) {
        let mut parcels = self.parcels.borrow_mut();
        while let Some(parcel) = parcels.front().filter(|parcel| parcel.is_done()) {
            if let Err(error) = parcel.result(&window.comm) {
                window.note_fault(error);
            }
            parcels.pop_front();
            self.retired.update(|retired| retired.plus(1));
        }
    }

    /// Ends when the parcels that followed the first `mark`, up to now, are done.
    pub fn done_since(
        &self,
        mark: Mark,
        comm: Rc<Comm>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let skipped = mark.ahead_of(self.retired.get());
        let parcels: Vec<_> = self.parcels.borrow().range(skipped..).cloned().collect();
        poll_fn(move |_| match parcels.iter().all(|parcel| parcel.is_done()) {
            true => Poll::Ready(parcels.iter().try_for_each(|parcel| parcel.result(&comm))),
            false => Poll::Pending,
        })
    }
}

impl Window {
    pub(super) fn link(&self, rank: i32) -> &Endpoint {
        &self.targets[rank as usize].link
    }

    pub(super) fn send(&self, rank: i32, tag: Tag, load: Load) {
        let parcel = Parcel::send(&self.comm, rank, tag, load);
        self.link(rank).parcels.borrow_mut().extend(parcel);
    }

    pub(super) fn expect(&self, rank: i32, tag: Tag, load: Load) {
        self.link(rank).add(Parcel::receive(&self.comm, rank, tag, load));
    }

    /// Sends a command. It never waits, so no other thread's command gets between its messages.
    pub(super) fn command(&self, rank: i32, mut command: Command<'_>) {
        let link = self.link(rank);
        self.send_gathered(rank, false);
        link.retire(self);
        match command.verb {
            Verb::Put | Verb::Update { fetches: false, .. } => link.is_unconfirmed.set(true),
            Verb::Flush | Verb::Unlock { .. } => link.is_unconfirmed.set(false),
            _ => {}
        }
        if let Some(room) = command.reply.take() {
            self.expect(rank, Tag::Reply, room);
        }
        let mut bytes = Vec::with_capacity(64);
        let continuations = command.encode(&mut bytes);
        self.send(rank, Tag::Command, Load::Own(bytes));
        continuations.into_iter().for_each(|load| self.send(rank, Tag::Continuation, load));
    }

    /// Sends a command, whose [answer](Parcel::answer) has up to `most` bytes.
    pub(super) fn pose(&self, rank: i32, verb: Verb, tag: Tag, most: usize) -> Rc<Parcel> {
        self.send_gathered(rank, false);
        let reply = Parcel::receive(&self.comm, rank, tag, Load::Own(vec![0; most]));
        self.command(rank, Command::bare(verb));
        reply
    }

    pub(super) fn ask(&self, rank: i32, verb: Verb, most: usize) -> Vec<u8> {
        self.pose(rank, verb, Tag::Reply, most).answer(&self.comm)
    }

    /// Counts an access that sends `bytes`. At most two batches of them are on their way to a rank,
    /// which bounds what both ends hold: a batch ends with a flush, and waits for the one before.
    #[inline]
    pub(super) fn make_room(&self, rank: i32, bytes: usize) {
        let (link, [least, most]) = (self.link(rank), BATCH_BYTES);
        let taken = link.batch_bytes.get();
        if taken >= most || taken >= least && taken * self.targets.len() >= ALL_BATCHES_BYTES {
            link.batch_bytes.set(0);
            self.ask_for_confirmation(rank);
            self.await_parcels(rank, link.batch_start.replace(link.issued()));
        }
        link.batch_bytes.update(|taken| taken + ACCESS_BYTES + bytes.min(EAGER_BYTES));
    }

    /// Sends what has been gathered, and a flush if any write would otherwise go unconfirmed.
    fn ask_for_confirmation(&self, rank: i32) {
        self.send_gathered(rank, true);
        if self.link(rank).is_unconfirmed.get() {
            self.command(rank, Command::confirming(Verb::Flush));
        }
    }

    /// Waits until the first `mark` parcels for `rank` are done.
    pub(super) fn await_parcels(&self, rank: i32, mark: Mark) {
        let link = self.link(rank);
        self.comm.runtime.wait_until(|| {
            link.retire(self);
            mark.ahead_of(link.retired.get()) == 0
        });
    }

    /// Waits until the accesses to `ranks` so far no longer need this rank's buffers.
    pub(super) fn complete_locally(&self, ranks: impl Iterator<Item = i32>) {
        for rank in ranks.filter(|&rank| !self.link(rank).is_idle()) {
            self.send_held_accesses(rank);
            self.send_gathered(rank, false);
            self.await_parcels(rank, self.link(rank).issued());
        }
    }

    /// Waits until the accesses to `ranks` so far have taken effect.
    pub(super) fn complete(&self, ranks: impl Iterator<Item = i32> + Clone) {
        fence(SeqCst);
        for rank in ranks.clone() {
            self.targets[rank as usize].heed_rivals();
            if !self.link(rank).is_idle() {
                self.send_held_accesses(rank);
                self.flush_directly(rank);
                self.ask_for_confirmation(rank);
            }
        }
        self.complete_locally(ranks.clone());
        ranks.for_each(|rank| self.link(rank).batch_bytes.set(0));
    }

    /// A flush in any kind of epoch, for the engine's own windows.
    pub(crate) fn complete_at(&self, rank: i32) -> Result<()> {
        self.progress_now_and_then();
        self.complete(std::iter::once(rank));
        self.outcome()
    }

    /// The first failure since this was last called.
    pub(super) fn outcome(&self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }
}
