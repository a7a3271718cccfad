//! One send or receive in the hands of the PML.

use super::blocking::sent_at_once;
use crate::constants::{ANY_TAG, PROC_NULL};
use crate::{Comm, Engine, Error, Result, Status, device, fail};
use std::cell::UnsafeCell;
use tutti_abi::raw::{Buffer, Envelope, Request};
use tutti_abi::{Outcome, Peer, Source};
use tutti_datatype::Datatype;

/// Rounds of progress in which a process hears its own question and then its own answer.
const ROUNDS_TO_ANSWER: usize = 4;

/// The PML writes to it at any time while it is pending, so no reference points inside.
pub(crate) struct Transfer(UnsafeCell<Request>);

impl Transfer {
    #[inline(always)]
    pub const fn new(envelope: Envelope, buffer: Buffer, flags: u32) -> Self {
        Self(UnsafeCell::new(Request::new(envelope, buffer, flags)))
    }

    /// Done already, as a transfer with `MPI_PROC_NULL` is.
    #[inline(always)]
    pub const fn with_nobody() -> Self {
        let envelope = Envelope { peer: Peer::ANY, context: 0, source: PROC_NULL, tag: ANY_TAG };
        let request = Request::new(envelope, Buffer::EMPTY, 0);
        Self(UnsafeCell::new(Request { outcome: Outcome::DONE, ..request }))
    }

    /// A send that the PML took at once, and that can still be cancelled by its receipt.
    #[inline(always)]
    pub const fn sent(to: Envelope, receipt: usize) -> Self {
        let request = Request::new(to, Buffer::EMPTY, 0);
        Self(UnsafeCell::new(Request { outcome: Outcome::DONE, private: [receipt, 0], ..request }))
    }

    /// With `envelope`, or else [`Self::with_nobody`].
    #[inline(always)]
    pub fn with(envelope: Option<Envelope>, buffer: Buffer, flags: u32) -> Self {
        envelope.map_or(Self::with_nobody(), |envelope| Self::new(envelope, buffer, flags))
    }

    /// # Safety
    /// The PML does not have this transfer.
    #[inline(always)]
    pub unsafe fn replace(&self, next: Self) {
        // SAFETY: the caller's promise.
        unsafe { self.0.get().write(next.0.into_inner()) }
    }

    /// Starts it as a send, unless it is done.
    ///
    /// # Safety
    /// It is fresh. It and its buffer stay valid and in place until it is done.
    #[inline(always)]
    pub unsafe fn send(&self, comm: &Comm) {
        if !self.is_done() {
            // SAFETY: the caller's promise; a communicator is reached only under the lock.
            unsafe { comm.messenger.send(self.0.get()) }
        }
    }

    /// [`Self::send`], by the PML's quick way if it will have it.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn send_quickly(&self, comm: &Comm) {
        let (to, buffer) = self.read(|request| (request.envelope, request.buffer));
        // SAFETY: the caller's promise.
        unsafe {
            match (!self.is_done())
                .then(|| sent_at_once(comm, to, Source::from_raw(buffer)))
                .flatten()
            {
                Some(sent) => self.replace(sent),
                None => self.send(comm),
            }
        }
    }

    /// Starts it as a receive, unless it is done.
    ///
    /// # Safety
    /// As for [`Self::send`].
    #[inline(always)]
    pub unsafe fn receive(&self, comm: &Comm) {
        if !self.is_done() {
            // SAFETY: as in `send`.
            unsafe { comm.messenger.receive(self.0.get()) }
        }
    }

    /// Starts it as the receive of a claimed message.
    ///
    /// # Safety
    /// As for [`Self::send`], and nothing else receives that message.
    pub unsafe fn receive_claimed(&self, comm: &Comm, message: u64) {
        // SAFETY: as in `send`.
        unsafe { comm.messenger.receive_claimed(message, self.0.get()) }
    }

    /// For the PML's one-sided entries.
    pub fn as_ptr(&self) -> *mut Request {
        self.0.get()
    }

    pub fn cancel(&self, comm: &Comm) {
        // SAFETY: the PML is open while there are communicators, and has any pending transfer.
        unsafe { comm.messenger.cancel(self.0.get()) }
    }

    /// [`Self::cancel`] for a send, which may be pending again afterwards though it was done.
    ///
    /// # Safety
    /// It stays in place until it is done.
    pub unsafe fn cancel_send(&self, comm: &Comm) {
        // SAFETY: as in `cancel`, with the caller's promise.
        unsafe { comm.messenger.cancel_send(self.0.get()) };
        // Programs expect to see at once whether a message to themselves was cancelled.
        if self.read(|it| it.envelope.peer) == comm.runtime.me() {
            (0..ROUNDS_TO_ANSWER)
                .take_while(|_| !self.is_done())
                .for_each(|_| _ = comm.runtime.poll());
        }
    }

    /// Whether it is a receive from any source that has not matched.
    pub fn awaits_anyone(&self) -> bool {
        self.read(|it| it.outcome == Outcome::PENDING && it.envelope.source == Envelope::ANY)
    }

    #[inline(always)]
    fn read<T>(&self, part: impl FnOnce(&Request) -> T) -> T {
        // SAFETY: the PML runs only inside calls to it, and `part` makes none.
        part(unsafe { &*self.0.get() })
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.read(|it| it.outcome != Outcome::PENDING)
    }

    pub fn outcome(&self) -> Outcome {
        self.read(|it| it.outcome)
    }

    #[inline(always)]
    pub fn succeeded(&self) -> bool {
        self.read(|it| it.outcome == Outcome::DONE)
    }

    #[inline(always)]
    pub fn wait(&self, comm: &Comm) {
        comm.channel.wait_until(|| self.is_done());
    }

    #[inline(always)]
    pub fn receive_status(&self) -> Status {
        self.read(|it| match it.outcome {
            Outcome::CANCELLED => Status { cancelled: true, ..Status::EMPTY },
            _ => Status {
                source: it.envelope.source,
                tag: it.envelope.tag,
                bytes: it.message_len.min(it.buffer.len),
                ..Status::EMPTY
            },
        })
    }

    #[inline(always)]
    pub fn send_status(&self) -> Status {
        Status { cancelled: self.read(|it| it.outcome == Outcome::CANCELLED), ..Status::EMPTY }
    }

    /// How it ended. What it has received is in place afterwards, also on a device.
    #[inline(always)]
    pub fn result(&self, comm: &Comm) -> Result<()> {
        let is_usual = self.succeeded() && self.read(|it| it.buffer.memory == 0);
        if is_usual { Ok(()) } else { self.unusual_result(comm) }
    }

    /// For one of which nobody will ask the [`Self::result`]. Its datatype is still kept.
    pub fn abandon(&self) {
        device::staged(&self.read(|it| it.buffer)).inspect(|staged| staged.abandon());
        if !self.is_done() {
            Engine::with(|mpi| mpi.checks.note_freed(self.as_ptr().addr()));
        }
    }

    /// [`Self::result`] for a receive. `datatype` is what its layout lives in, if it has one.
    #[inline(always)]
    pub fn receive_result(&self, comm: &Comm, datatype: Option<&Datatype>) -> Result<()> {
        match datatype {
            None if self.succeeded() => Ok(()),
            None => self.unusual_result(comm),
            Some(datatype) => {
                self.result(comm).and_then(|()| self.require_whole_elements(datatype))
            }
        }
    }

    /// Only a message of the wrong type can end inside a basic element. Contiguous receives go
    /// unchecked, so that they pay nothing.
    #[inline(never)]
    fn require_whole_elements(&self, datatype: &Datatype) -> Result<()> {
        let Status { source, tag, bytes, .. } = self.receive_status();
        if datatype.is_contiguous(self.read(|it| it.buffer.len) / datatype.size().max(1))
            || bytes.is_multiple_of(datatype.size())
            || datatype.elements_in(bytes as u64).is_some()
        {
            return Ok(());
        }
        Err(fail!(
            ERR_TYPE,
            "the message from rank {source} with tag {tag} has {bytes} bytes, which end inside a \
             basic element of datatype; the types of the send and the receive must agree"
        ))
    }

    #[cold]
    #[inline(never)]
    fn unusual_result(&self, comm: &Comm) -> Result<()> {
        let (outcome, Envelope { peer, source, tag, .. }) =
            self.read(|it| (it.outcome, it.envelope));
        let (sent, room) = self.read(|it| (it.message_len, it.buffer.len));
        let settled = device::settle(&self.read(|it| it.buffer));
        match outcome {
            Outcome::DONE | Outcome::CANCELLED => settled,
            Outcome::TRUNCATED => Err(fail!(
                ERR_TRUNCATE,
                "the message from rank {source} with tag {tag} has {sent} bytes, but count and \
                 datatype leave room for only {room}"
            )),
            _ => Err(Error::from_outcome(outcome, comm.runtime, Some(peer))),
        }
    }
}
