//! The notices by which processes revoke and agree. They have a context of their own, and are read
//! during any progress, whatever the program is doing.

use super::agreement::Word;
use crate::comm::{decode, encode};
use serde::{Deserialize, Serialize};
use std::cell::{RefCell, UnsafeCell};
use tutti_abi::raw::{Buffer, Envelope, Request};
use tutti_abi::{Outcome, Peer};
use tutti_core::Runtime;

#[derive(Serialize, Deserialize)]
pub struct Notice {
    /// The receiver's context for the communicator.
    pub context: u32,
    pub news: News,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Revoked,
    Agreement { number: u32, member: usize, word: Word },
}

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

    fn outcome(&self) -> Outcome {
        // SAFETY: the PML runs only inside calls to it.
        unsafe { (*self.request.get()).outcome }
    }
}

#[allow(clippy::vec_box, reason = "the PML holds their addresses")]
pub struct Post {
    outgoing: RefCell<Vec<Box<Letter>>>,
    incoming: RefCell<Vec<(Peer, Box<Letter>)>>,
}

fn envelope(runtime: &Runtime, peer: Peer, source: i32) -> Envelope {
    Envelope { peer, context: crate::comm::fault_context(runtime), source, tag: 0 }
}

impl Post {
    pub const fn new() -> Self {
        Self { outgoing: RefCell::new(Vec::new()), incoming: RefCell::new(Vec::new()) }
    }

    /// If it cannot be delivered, the peer has failed, which will be heard of.
    pub fn send(&self, runtime: &Runtime, to: Peer, notice: &Notice) {
        let letter = Letter::new(envelope(runtime, to, 0), encode(notice));
        // SAFETY: the PML is open while there is a runtime, and the letter is kept until it is done.
        unsafe { runtime.messenger().send(letter.request.get()) };
        let mut outgoing = self.outgoing.borrow_mut();
        outgoing.push(letter);
        outgoing.retain(|letter| letter.outcome() == Outcome::PENDING);
    }

    /// Those that have come from the living.
    pub fn collect(&self, runtime: &Runtime) -> Vec<Notice> {
        let (messenger, mut incoming) = (runtime.messenger(), self.incoming.borrow_mut());
        let anyone = envelope(runtime, Peer::ANY, Envelope::ANY);
        // SAFETY: as in `send`.
        while let Ok(Some(found)) = unsafe { messenger.probe(anyone, true) } {
            let letter = Letter::new(found.envelope, vec![0; found.len]);
            // SAFETY: as in `send`.
            unsafe { messenger.receive_claimed(found.message, letter.request.get()) };
            incoming.push((found.envelope.peer, letter));
        }
        let ended = incoming.extract_if(.., |(_, letter)| letter.outcome() != Outcome::PENDING);
        let heard =
            ended.filter(|(from, it)| it.outcome() == Outcome::DONE && !runtime.has_failed(*from));
        heard.filter_map(|(_, letter)| decode(&letter.bytes).ok()).collect()
    }
}
