//! Transports: components that move bytes between two processes.

mod table;
mod transports;

pub use crate::raw::{Abilities, Atomic, BtlRef as Root, Header, Limits, Region, Transfer};
pub use table::table;
pub use transports::{Landing, Receiver, Transport, Transports};

use crate::raw::RawSink;
use crate::{Error, Host, MemoryKind, Outcome, Peer, Sleep, Source};

/// A transport. It delivers every message that it accepts exactly once, or reports the peer as
/// failed. Only the first five methods are needed.
pub trait Btl: Sized + 'static {
    /// Gets ready to receive, and publishes how to reach this process.
    fn open(host: Host) -> Result<Self, Error>;

    /// Says what can be done for `peer`, or why it is out of reach.
    ///
    /// It comes before the first send to the peer, though a message from the peer may come sooner,
    /// and it may be repeated. Both ends must reach the same verdict. It need not connect.
    fn reach(&mut self, peer: Peer) -> Result<Limits, Error>;

    /// Sends `header` and `payload` as one message, now or not at all.
    ///
    /// - [`Outcome::DONE`]: the payload was copied. The message should arrive even if the process
    ///   makes no further call.
    /// - [`Outcome::NO_ROOM`]: nothing was sent. The caller polls, and tries again.
    /// - [`Outcome::PEER_FAILED`]: nothing was sent, and [`Host::peer_failed`] was told why.
    ///
    /// The payload is at most [`Limits::max_payload`] long, unless [`Abilities::LONG_PAYLOADS`] was offered.
    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome;

    /// Moves things on, and reports arrivals and completions to `sink`. Returns whether anything
    /// happened. It is called in a tight loop, so it should be cheap when idle.
    fn poll(&mut self, sink: &mut Sink<'_>) -> bool;

    /// Prepares for the process to sleep, and says for how long it may. To be woken, have senders
    /// ring this process's [`Host::doorbell`], or give a descriptor to [`Host::watch`].
    fn arm(&mut self) -> Sleep;

    /// Opens memory to transfers with `peer`, by filling in `region.key`. With
    /// [`Outcome::DECLINED`] the PML sends the bytes instead.
    ///
    /// # Safety
    /// The region stays valid until [`Self::deregister`].
    unsafe fn register(&mut self, _peer: Peer, _region: &mut Region) -> Outcome {
        Outcome::DECLINED
    }

    /// [`Self::register`] for memory of that kind on that device, if [`Abilities::DEVICE`] was offered.
    ///
    /// # Safety
    /// As for that.
    unsafe fn register_device(
        &mut self,
        _peer: Peer,
        _region: &mut Region,
        _place: (MemoryKind, u32),
    ) -> Outcome {
        Outcome::DECLINED
    }

    /// Ends a registration that no transfer uses any more.
    fn deregister(&mut self, _region: &Region) {}

    /// Writes local memory into the peer's.
    ///
    /// - [`Outcome::DONE`]: it has ended, and no completion follows.
    /// - [`Outcome::PENDING`]: [`Sink::completed`] follows, once, in a later poll.
    /// - [`Outcome::NO_ROOM`], [`Outcome::PEER_FAILED`]: as for a send.
    /// - [`Outcome::DECLINED`]: the PML sends the bytes instead.
    ///
    /// Once it has ended, the local memory is free, and a message sent afterwards finds the data
    /// in place.
    ///
    /// # Safety
    /// Both regions are registered, and stay so and valid until the transfer ends.
    unsafe fn put(&mut self, _to: Peer, _transfer: &Transfer) -> Outcome {
        Outcome::DECLINED
    }

    /// Reads the peer's memory into local memory, with the outcomes of [`Self::put`].
    ///
    /// # Safety
    /// As for [`Self::put`].
    unsafe fn get(&mut self, _from: Peer, _transfer: &Transfer) -> Outcome {
        Outcome::DECLINED
    }

    /// Changes a word of the peer's and fetches what it was, with the outcomes of [`Self::put`].
    ///
    /// # Safety
    /// The region stays registered, and [`Atomic::old`] writable, until the operation ends.
    unsafe fn atomic(&mut self, _at: Peer, _atomic: &Atomic) -> Outcome {
        Outcome::DECLINED
    }

    /// Takes a step towards freeing what is kept for `peer`, and returns whether that is done.
    ///
    /// If the peer has `failed`, it is called once: start nothing more for it, stop what can be
    /// stopped, and report each pending transfer as it ends.
    /// If not, both ends do so at about the same time, with nothing left in flight, and it is
    /// repeated between polls. Should the two meet again, [`Self::reach`] is called anew.
    fn part(&mut self, _peer: Peer, _failed: bool) -> bool {
        true
    }

    /// Takes a step towards a state in which the process may end without [`Self::close`], as it may
    /// after its last session. It may also go on, and then no call says so.
    ///
    /// - [`Outcome::DONE`]: what was accepted will arrive, and peers will not take the end of this
    ///   process for a failure unless it has sent more.
    /// - [`Outcome::PENDING`]: not yet, or a send was refused since the last step. It is repeated
    ///   between polls.
    /// - [`Outcome::DECLINED`], always: the BTL must be closed, once all ranks have met at their exit.
    fn pause(&mut self) -> Outcome {
        Outcome::DECLINED
    }

    /// Takes a step towards closing, and returns whether everything that was accepted is safely on
    /// its way. It is repeated, with `arm` between, until it does; then the value is dropped. All
    /// processes close at about the same time, unless they have paused, and what still arrives may
    /// be thrown away.
    fn close(&mut self) -> bool {
        true
    }
}

/// The bytes of one send. It derefs to a [`Source`], which can pack them wherever they should go.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a>(Source<'a>);

impl<'a> Payload<'a> {
    /// The bytes, if they lie side by side.
    #[inline(always)]
    pub fn as_slice(&self) -> Option<&'a [u8]> {
        // SAFETY: nothing writes a payload during its send.
        self.0.address().map(|base| unsafe { bytes_at(base, self.0.len()) })
    }
}

impl<'a> std::ops::Deref for Payload<'a> {
    type Target = Source<'a>;

    #[inline(always)]
    fn deref(&self) -> &Source<'a> {
        &self.0
    }
}

/// # Safety
/// Unless `len` is zero, when `base` may be null, as for [`std::slice::from_raw_parts`].
#[inline(always)]
pub(crate) unsafe fn bytes_at<'a>(base: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(base, len) } }
}

/// Where a poll reports what has happened.
pub struct Sink<'a>(&'a RawSink);

impl Sink<'_> {
    /// Hands a message up. `false` asks for no more in this poll: someone is waiting to use this
    /// one. A BTL that cannot hold messages back may go on.
    #[inline(always)]
    pub fn deliver(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool {
        // SAFETY: the sink is valid during the poll, and the payload during the call.
        unsafe { (self.0.deliver)(self.0.state, from, header, payload.as_ptr(), payload.len()) }
    }

    /// Reports the end of a pending put or get, by its [`Transfer::token`].
    #[inline]
    pub fn completed(&mut self, token: u64, outcome: Outcome) {
        // SAFETY: the sink is valid during the poll.
        unsafe { (self.0.completed)(self.0.state, token, outcome) }
    }

    /// Where a payload of `len` bytes could be written directly: see [`RawSink::landing`].
    #[inline]
    pub fn landing(&mut self, from: Peer, header: Header, len: usize) -> Option<*mut u8> {
        // SAFETY: the sink is valid during the poll.
        let place = unsafe { (self.0.landing)(self.0.state, from, header, len) };
        (!place.is_null()).then_some(place)
    }
}
