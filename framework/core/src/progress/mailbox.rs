//! Notices between processes, which travel as messages that no receive awaits, and are read when
//! the reader chooses.

use super::Channel;
use std::cell::{RefCell, UnsafeCell};
use tutti_abi::raw::{Buffer, Envelope, Probed, Request};
use tutti_abi::{Outcome, Peer};

/// A message that the PML may still be reading or writing.
struct Letter {
    request: UnsafeCell<Request>,
    bytes: Vec<u8>,
}

impl Letter {
    fn new(envelope: Envelope, mut bytes: Vec<u8>) -> Box<Self> {
        let buffer = Buffer::contiguous(bytes.as_mut_ptr(), bytes.len());
        Box::new(Self { request: Request::new(envelope, buffer, 0).into(), bytes })
    }

    /// Receives up to `len` bytes of the oldest message that `wanted` accepts.
    fn claim(channel: &Channel, wanted: Envelope, len: fn(&Probed) -> usize) -> Option<Box<Self>> {
        // SAFETY: the channel is open and held, and callers keep a pending letter.
        unsafe {
            let found = channel.messenger().probe(wanted, true).ok()??;
            let letter = Self::new(found.envelope, vec![0; len(&found)]);
            channel.messenger().receive_claimed(found.message, letter.request.get());
            Some(letter)
        }
    }

    fn state(&self) -> (Outcome, Peer) {
        // SAFETY: the PML runs only inside calls to it.
        let request = unsafe { &*self.request.get() };
        (request.outcome, request.envelope.peer)
    }

    fn is_pending(&self) -> bool {
        self.state().0 == Outcome::PENDING
    }
}

/// It must last as long as the process, since the PML may have its letters.
#[derive(Default)]
#[allow(clippy::vec_box, reason = "the PML holds their addresses")]
pub struct Mailbox {
    /// Sends, and receives whose data is not wanted.
    unfinished: RefCell<Vec<Box<Letter>>>,
    incoming: RefCell<Vec<Box<Letter>>>,
}

/// The envelope that accepts `tag` from anyone.
pub fn from_anyone(context: u32, tag: i32) -> Envelope {
    Envelope { peer: Peer::ANY, context, source: Envelope::ANY, tag }
}

impl Mailbox {
    pub const fn new() -> Self {
        Self { unfinished: RefCell::new(Vec::new()), incoming: RefCell::new(Vec::new()) }
    }

    /// If it cannot be delivered, the peer has failed, which will be heard of.
    pub fn send(&self, channel: &Channel, peer: Peer, (context, tag): (u32, i32), bytes: Vec<u8>) {
        let letter = Letter::new(Envelope { peer, context, source: 0, tag }, bytes);
        // SAFETY: the channel is open and held, and the letter is kept until it is done.
        unsafe { channel.messenger().send(letter.request.get()) };
        self.keep(letter);
    }

    /// The notices that have come, each with its sender if the PML knows that.
    pub fn collect(&self, channel: &Channel, (context, tag): (u32, i32)) -> Vec<(Peer, Vec<u8>)> {
        let mut incoming = self.incoming.borrow_mut();
        let next = || Letter::claim(channel, from_anyone(context, tag), |found| found.len);
        incoming.extend(std::iter::from_fn(next));
        let ended = incoming.extract_if(.., |letter| !letter.is_pending());
        let whole = ended.filter(|letter| letter.state().0 == Outcome::DONE);
        whole.map(|letter| (letter.state().1, letter.bytes)).collect()
    }

    /// Throws away the oldest message that `wanted` accepts, which ends its send. Returns whether
    /// there was one.
    pub fn discard(&self, channel: &Channel, wanted: Envelope) -> bool {
        Letter::claim(channel, wanted, |_| 0).map(|letter| self.keep(letter)).is_some()
    }

    fn keep(&self, letter: Box<Letter>) {
        let mut unfinished = self.unfinished.borrow_mut();
        if unfinished.len() == unfinished.capacity() {
            unfinished.retain(|letter| letter.is_pending());
        }
        unfinished.extend(Some(letter).filter(|letter| letter.is_pending()));
    }
}
