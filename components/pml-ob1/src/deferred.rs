//! Eager messages whose payloads stay with their senders until the receiver has room: see
//! [`crate::intake`]. One that a receive matches first goes as a long message does.

use crate::State;
use crate::endpoint::Urgent;
use crate::incoming::Body;
use crate::rendezvous::LongSend;
use crate::wire::{self, Words};
use tutti_abi::pml::{Envelope, ReceiveRequest, SendRequest};
use tutti_abi::{Outcome, Peer};

/// Marks the number of a [`Fetch`] in packets that otherwise name a receive.
pub const FETCH: usize = 1 << 31;

/// A payload on its way into a buffer.
pub struct Fetch {
    pub envelope: Envelope,
    len: usize,
    bytes: Vec<u8>,
    pub taker: Taker,
}

pub enum Taker {
    Unexpected(usize),
    Receive(ReceiveRequest),
    Nobody,
}

impl State {
    /// The RTS that goes in place of an eager message.
    pub fn defer(&mut self, request: SendRequest) -> Urgent {
        let (envelope, len) = (request.envelope(), request.data().len());
        self.counters.deferred.add(1);
        let subject = self.add_send(LongSend::new(request, None));
        if len <= wire::CARRIED {
            return Urgent::FullRts(subject);
        }
        let header = wire::with_envelope(wire::DEFERRED_RTS, envelope);
        Urgent::Control(header, Words { len, subject, ..Words::default() })
    }

    /// Makes an ordinary unexpected message of a deferred one, so that its send ends.
    pub fn fetch_payload(&mut self, number: usize) {
        let Some(message) = self.messages.get_mut(number).filter(|it| it.is_deferred) else {
            return;
        };
        let (envelope, len) = (message.envelope, message.len);
        message.is_deferred = false;
        if self.endpoints.of(envelope.peer).has_failed {
            return;
        }
        let (header, words) = match message.body {
            Body::Carried(send, _) => {
                message.body.forget_send();
                (wire::with_subject(wire::FIN, send, len), Words::default())
            }
            Body::Offered(Words { subject: send, .. }) => {
                // With no memory for it, the payload waits for its receive.
                let Some(bytes) = self.spares.take(len) else { return };
                let (capacity, taker) = (bytes.capacity(), Taker::Unexpected(number));
                let fetch = self.fetches.insert(Fetch { envelope, len, bytes, taker });
                message.body = Body::Fetching { fetch, capacity };
                self.intake.held += capacity;
                let words = Words { len, subject: FETCH | fetch, ..Words::default() };
                (wire::with_subject(wire::CTS, send, 0), words)
            }
            _ => unreachable!("only an RTS is deferred"),
        };
        self.endpoints.queue_urgent(envelope.peer, Urgent::Control(header, words));
    }

    /// Takes the next piece of a payload.
    pub fn fetched(&mut self, fetch: usize, piece: &[u8]) {
        let Fetch { bytes, len, .. } = &mut self.fetches[fetch];
        bytes.extend_from_slice(piece);
        if bytes.len() < *len {
            return;
        }
        let Fetch { envelope, bytes, taker, .. } = self.fetches.remove(fetch);
        match taker {
            Taker::Unexpected(message) => return self.messages[message].body = Body::Bytes(bytes),
            Taker::Receive(request) => request.finish_with(envelope, &bytes),
            Taker::Nobody => {}
        }
        self.spares.give_back(bytes);
    }

    /// Ends the receives that wait for payloads of a peer that has failed.
    pub fn abandon_fetches(&mut self, peer: Peer) {
        for (_, fetch) in self.fetches.iter_mut().filter(|(_, it)| it.envelope.peer == peer) {
            if let Taker::Receive(request) = std::mem::replace(&mut fetch.taker, Taker::Nobody) {
                request.complete(Outcome::PEER_FAILED);
            }
        }
    }
}
