//! Messaging layers: components that match sends with receives.

mod messenger;
mod request;
mod table;

pub use crate::raw::{Access, AccessKind, OneSided, Registered};
pub use crate::raw::{Backlog, Bounds, Entry, EntryKind, Envelope, PmlRef as Root, Probed};
pub use request::{ReceiveRequest, RequestId, SendRequest};
pub use table::table;

use crate::{Error, Host, Outcome, Peer, Sleep};

const NO_ONE_SIDED: &str = "this pml has no one-sided transfers";

/// A messaging layer. A job has one, the same on all ranks.
///
/// A message matches a receive of the same context whose source and tag are equal or
/// [`Envelope::ANY`]. Messages from one process are matched in the order sent, each by the oldest
/// receive that fits, and a receive takes the oldest message that fits.
pub trait Pml: Sized + 'static {
    /// Gets ready. A PML that `uses btl` finds them in [`crate::btl::Transports`].
    fn open(host: Host) -> Result<Self, Error>;

    /// The highest values that envelopes can carry.
    fn bounds(&self) -> Bounds {
        Bounds::WIDEST
    }

    /// Sends `data` at once if that is possible, and returns whether it did. If it did not,
    /// [`Self::send`] follows.
    fn send_now(&mut self, _to: Envelope, _data: &[u8]) -> bool {
        false
    }

    /// A number for the message that [`Self::send_now`] has just sent, by which [`Self::recall`]
    /// can find it. Never zero.
    fn receipt(&self) -> usize {
        1
    }

    /// Starts a send. Complete the request, now or later, when its data may be reused.
    fn send(&mut self, request: SendRequest);

    /// Starts a receive. Complete the request, now or later, when the data is in place.
    fn receive(&mut self, request: ReceiveRequest);

    /// Looks for the message that a receive of `wanted` would match. With `claim`, it is taken out
    /// of matching and kept for [`Self::receive_claimed`].
    fn probe(&mut self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome>;

    /// Starts to receive the message that a probe claimed, by its [`Probed::message`].
    fn receive_claimed(&mut self, message: u64, request: ReceiveRequest);

    /// Tries to withdraw a pending request. If that works, complete it, now or later, as
    /// [`Outcome::CANCELLED`]. If not, let it run its course.
    fn cancel(&mut self, request: RequestId);

    /// Tries to take back a message whose send is done, by its envelope and
    /// [`SendRequest::receipt`]. Complete the request as [`Outcome::CANCELLED`] if no receive will
    /// ever match the message, and otherwise as [`Outcome::DONE`].
    fn recall(&mut self, request: SendRequest) {
        request.complete(Outcome::DONE)
    }

    /// Takes a step towards letting go of a process of another job, and returns whether that is
    /// done. Both ends do so at about the same time, once each has received all that the other
    /// sent. They may meet again.
    fn part(&mut self, _peer: Peer) -> bool {
        true
    }

    /// `peer` has failed. End all that needs it as [`Outcome::PEER_FAILED`], now and from now on.
    /// Receives from any source stay. If this and [`Self::revoke`] work, say so in [`Bounds`].
    fn abandon(&mut self, _peer: Peer) {}

    /// Nothing is to match in `context` again. End with `outcome` its receives and probes, and the
    /// peers' sends to it that wait for a match, now and from now on.
    fn revoke(&mut self, _context: u32, _outcome: Outcome) {}

    /// For explaining a hang: asked about twice a second while the process has long been waiting.
    /// A peer is in flight until it is known to have had all that was sent to it, which may take a
    /// question of the PML's own. A process of another job may have finished, so it is not asked: see
    /// [`EntryKind::SENT`]. Without a backlog, no deadlock is ever proven.
    fn backlog(&mut self) -> Option<Backlog> {
        None
    }

    /// Moves things on, and returns whether anything happened.
    fn progress(&mut self) -> bool;

    /// As [`crate::btl::Btl::arm`].
    fn arm(&mut self) -> Sleep;

    /// As [`crate::btl::Btl::close`]. The BTLs are closed afterwards, by the core.
    fn close(&mut self) -> bool {
        true
    }

    /// Which of the methods below work. By default none does, and callers send messages instead.
    fn one_sided(&self) -> OneSided {
        OneSided::default()
    }

    /// Opens `len` bytes at `base` to `peer`. The same memory may be opened to many peers. After an
    /// error, the peer sends messages instead.
    ///
    /// # Safety
    /// The bytes stay valid until [`Self::deregister`].
    unsafe fn register(
        &mut self,
        _peer: Peer,
        _base: *mut u8,
        _len: usize,
    ) -> Result<Registered, Error> {
        Err(NO_ONE_SIDED.into())
    }

    /// Ends a registration, by its [`Registered::handle`], once its peer has done with it.
    fn deregister(&mut self, _handle: u64) {}

    /// Gets ready to reach the memory whose [`Registered::key`] `peer` made, and names it.
    fn attach(&mut self, _peer: Peer, _key: &[u8]) -> Result<u64, Error> {
        Err(NO_ONE_SIDED.into())
    }

    /// Undoes [`Self::attach`], once every access through it has been flushed.
    fn detach(&mut self, _attached: u64) {}

    /// Starts to write the request's data to the peer of its envelope. Completion is local: the
    /// data may be reused, but need not have arrived. Accesses are not ordered among themselves.
    ///
    /// Any access may end within this call, with nothing done, as [`Outcome::DECLINED`] (the caller
    /// sends a message instead) or as [`Outcome::NO_ROOM`] (it polls, and tries again).
    fn put(&mut self, _access: Access, request: SendRequest) {
        request.complete(Outcome::DECLINED)
    }

    /// Starts a get or an atomic. Complete the request when its room holds what was fetched.
    /// It may be refused as a put may.
    fn fetch(&mut self, _access: Access, request: ReceiveRequest) {
        request.complete(Outcome::DECLINED)
    }

    /// Complete the request when all earlier accesses to its envelope's peer have taken effect
    /// there. The peer may have to progress for that.
    fn flush(&mut self, request: SendRequest) {
        request.complete(Outcome::DECLINED)
    }
}
