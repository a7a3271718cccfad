//! Cancelling sends. Once a message has left, only its receiver can tell whether it is too late.

use crate::State;
use crate::incoming::Message;
use crate::link::Urgent;
use crate::rendezvous::{Ended, LongSend};
use crate::wire::{self, NUMBER_MASK, Words};
use tutti_abi::pml::{Envelope, RequestId, SendRequest};
use tutti_abi::{Outcome, Peer};

impl State {
    /// For a send that is not yet done.
    pub fn cancel_send(&mut self, id: RequestId) {
        let link = self.links.of(id.envelope.peer);
        let is_it = |work: &Urgent| matches!(work, Urgent::Eager(each, _) if each.id() == id);
        match link.urgent.iter().position(is_it) {
            Some(at) if matches!(link.urgent[at], Urgent::Eager(_, Some(_))) => {
                link.regrets_current = true
            }
            Some(at) => {
                if let Some(Urgent::Eager(request, _)) = link.urgent.remove(at) {
                    request.complete(Outcome::CANCELLED);
                }
            }
            None if link.has_failed => {}
            None => {
                let offered = self.sends.iter().find(|(_, each)| each.request.id() == id);
                if let Some((subject, _)) = offered {
                    self.ask(wire::WITHDRAW, id.envelope, Words { subject, ..Words::default() });
                }
            }
        }
    }

    /// For an eager send that is done.
    pub fn recall(&mut self, request: SendRequest) {
        let (envelope, receipt) = (request.envelope(), request.receipt());
        let route = self.links.of(envelope.peer).route.as_ref();
        // Beyond that, a later message may have the same number.
        if route.is_none_or(|route| route.packets_sent - receipt >= NUMBER_MASK as usize / 2) {
            return request.complete(Outcome::DONE);
        }
        let (len, subject) = ((receipt - 1) & NUMBER_MASK as usize, self.recalls.insert(request));
        self.ask(wire::RECALL, envelope, Words { len, subject, region: None });
    }

    fn ask(&mut self, kind: u8, about: Envelope, words: Words) {
        self.links
            .queue_urgent(about.peer, Urgent::Control(wire::with_envelope(kind, about), words));
    }

    pub fn answer(&mut self, kind: u8, to: Peer, subject: usize, outcome: Outcome) {
        let header = wire::with_subject(kind, subject, outcome.0 as usize);
        self.links.queue_urgent(to, Urgent::Control(header, Words::default()));
    }

    pub fn withdrawn(&mut self, envelope: Envelope, send: usize) {
        let is_it = |it: &Message| it.body.waiting_send() == Some(send);
        if self.drop_unexpected(envelope, is_it) {
            self.refuse(envelope.peer, send, Outcome::CANCELLED);
        }
    }

    pub fn give_back(&mut self, envelope: Envelope, words: Words) {
        let is_it =
            |it: &Message| it.body.waiting_send().is_none() && it.number == words.len as u32;
        let is_gone = self.drop_unexpected(envelope, is_it);
        let outcome = if is_gone { Outcome::CANCELLED } else { Outcome::DONE };
        self.answer(wire::RECALLED, envelope.peer, words.subject, outcome);
    }

    fn drop_unexpected(&mut self, envelope: Envelope, is_it: impl Fn(&Message) -> bool) -> bool {
        let Self { unexpected, messages, counters, .. } = self;
        let fits = |it: usize| messages[it].envelope == envelope && is_it(&messages[it]);
        let found = unexpected.withdraw(envelope.into(), fits);
        counters.unexpected.shrank_to(unexpected.len());
        found.map(|message| self.let_go(message)).is_some()
    }

    /// Tells the sender of an offer that it will never be matched.
    pub fn refuse(&mut self, sender: Peer, send: usize, outcome: Outcome) {
        if !self.links.of(sender).has_failed {
            self.answer(wire::REFUSE, sender, send, outcome);
        }
    }

    pub fn refused(&mut self, send: usize, outcome: Outcome) {
        let LongSend { request, registration, .. } = self.sends.remove(send);
        self.end(Ended::Send(request), registration, outcome);
    }
}
