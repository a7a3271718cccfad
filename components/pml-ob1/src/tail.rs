//! The end of a long message, sent while its CTS is on the way.
//!
//! A blocking sender has nothing else to do in that round trip, and the receiver gets a piece to copy.
//! Nothing is stored for it: a receiver that has no place for the [`TAIL`](wire::TAIL) drops it unread.

use crate::outgoing::routed;
use crate::wire::{self, Words};
use crate::{Ob1, State};
use tutti_abi::Peer;
use tutti_abi::btl::{Abilities, Header};

impl Ob1 {
    /// Sends the RTS of a send that is not registered, and then its tail, if they can go at once and that
    /// is worth it. Returns whether the RTS has gone.
    pub fn offer_with_tail(&mut self, header: Header, words: Words) -> bool {
        let request = &self.state.sends[words.subject].request;
        let (peer, data) = (request.envelope().peer, request.data());
        // In an exchange or a crowd, the receiver is not idle.
        let is_idle = request.is_awaited() && !request.is_exchanging() && !self.crowded;
        if !(is_idle && data.address().is_some() && self.is_clear_to(peer)) {
            return false;
        }
        let route = routed(&mut self.state.endpoints, peer);
        let len = route.limits.least_piece;
        let is_offered = route.limits.abilities.has(Abilities::CPU_DRIVEN)
            && data.len() > len
            && route.emit_words(&mut self.transports, header, words);
        if is_offered {
            let start = data.len() - len;
            let header = wire::with_subject(wire::TAIL, 0, start);
            if route.emit(&mut self.transports, header, data.slice(start, len)) {
                self.state.sends[words.subject].tail = len;
            }
        }
        is_offered
    }
}

impl State {
    /// For a receive that an RTS has met on its arrival, and so before its tail.
    pub fn expect_tail(&mut self, sender: Peer, receive: usize) {
        let long = &mut self.receives[receive];
        long.keeps_tail = long.offer.region.is_none()
            && long.wanted == long.offer.len
            && !long.request.room().is_on_device();
        self.endpoints.of(sender).tail_goes_to = long.keeps_tail.then_some(receive);
    }

    pub fn take_tail(&mut self, sender: Peer, start: usize, payload: &[u8]) {
        if let Some(receive) = self.endpoints.of(sender).tail_goes_to.take() {
            self.counters.tails.add(1);
            self.data(receive, start, payload);
        }
    }
}
