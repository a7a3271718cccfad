//! Cancelling sends. Once a message has left, only its receiver can tell whether it is too late.

use crate::State;
use crate::endpoint::Urgent;
use crate::incoming::Message;
use crate::matching::Name;
use crate::rendezvous::{Ended, LongSend};
use crate::wire::{self, NUMBER_MASK, Words};
use tutti_abi::pml::{Envelope, RequestId, SendRequest};
use tutti_abi::{Outcome, Peer};

impl State {
    /// Returns the subject of its packets, and leaves that with the request for [`Self::cancel_send`].
    pub fn add_send(&mut self, mut send: LongSend) -> usize {
        send.request.set_hint(self.sends.vacant_key());
        self.sends.insert(send)
    }

    /// For a send that is not yet done. Its hint is its subject, or its place among the urgent work.
    pub fn cancel_send(&mut self, id: RequestId) {
        let (endpoint, [_, hint]) = (self.endpoints.of(id.envelope.peer), id.private);
        let queued = endpoint.urgent.get_mut(hint.wrapping_sub(endpoint.urgent_done));
        match queued.filter(|work| matches!(work, Urgent::Eager(each, _) if each.id() == id)) {
            Some(Urgent::Eager(_, Some(_))) => endpoint.regrets_current = true,
            Some(work) => {
                if let Urgent::Eager(request, _) = std::mem::replace(work, Urgent::Cancelled) {
                    request.complete(Outcome::CANCELLED);
                }
            }
            None if endpoint.has_failed => {}
            None if self.sends.get(hint).is_some_and(|send| send.request.id() == id) => {
                self.ask(wire::WITHDRAW, id.envelope, Words { subject: hint, ..Words::default() })
            }
            None => {}
        }
    }

    /// For an eager send that is done.
    pub fn recall(&mut self, request: SendRequest) {
        let (envelope, receipt) = (request.envelope(), request.receipt());
        let route = self.endpoints.of(envelope.peer).route.as_ref();
        // Beyond that, a later message may have the same number.
        if route.is_none_or(|route| route.packets_sent - receipt >= NUMBER_MASK as usize / 2) {
            return request.complete(Outcome::DONE);
        }
        let (len, subject) = ((receipt - 1) & NUMBER_MASK as usize, self.recalls.insert(request));
        self.ask(wire::RECALL, envelope, Words { len, subject, ..Words::default() });
    }

    fn ask(&mut self, kind: u8, about: Envelope, words: Words) {
        self.endpoints
            .queue_urgent(about.peer, Urgent::Control(wire::with_envelope(kind, about), words));
    }

    pub fn answer(&mut self, kind: u8, to: Peer, subject: usize, outcome: Outcome) {
        let header = wire::with_subject(kind, subject, outcome.0 as usize);
        self.endpoints.queue_urgent(to, Urgent::Control(header, Words::default()));
    }

    pub fn withdrawn(&mut self, envelope: Envelope, send: usize) {
        if self.drop_unexpected(envelope, (Name::Send, send)) {
            self.refuse(envelope.peer, send, Outcome::CANCELLED);
        }
    }

    pub fn give_back(&mut self, envelope: Envelope, words: Words) {
        let is_gone = self.drop_unexpected(envelope, (Name::Packet, words.len));
        let outcome = if is_gone { Outcome::CANCELLED } else { Outcome::DONE };
        self.answer(wire::RECALLED, envelope.peer, words.subject, outcome);
    }

    fn drop_unexpected(&mut self, envelope: Envelope, (kind, number): (Name, usize)) -> bool {
        let Self { unexpected, messages, counters, .. } = self;
        let name_of = |it: usize| match kind {
            Name::Send => messages[it].body.waiting_send(),
            Name::Packet => Some(messages[it].number as usize),
        };
        // A message stops waiting for an answer once its data has been fetched.
        let fits = |&it: &usize| {
            let Message { envelope: its_own, body, .. } = &messages[it];
            *its_own == envelope
                && body.waiting_send() == matches!(kind, Name::Send).then_some(number)
        };
        let found = unexpected.named(envelope.into(), (kind, number), name_of).filter(fits);
        let found = found.map(|message| unexpected.remove_indexed(message));
        counters.unexpected.shrank_to(unexpected.len());
        found.map(|message| self.let_go(message)).is_some()
    }

    /// Tells the sender of an RTS that it will never be matched.
    pub fn refuse(&mut self, sender: Peer, send: usize, outcome: Outcome) {
        if !self.endpoints.of(sender).has_failed {
            self.answer(wire::REFUSE, sender, send, outcome);
        }
    }

    pub fn refused(&mut self, send: usize, outcome: Outcome) {
        let LongSend { request, registration, .. } = self.sends.remove(send);
        self.end(Ended::Send(request), registration, outcome);
    }
}
