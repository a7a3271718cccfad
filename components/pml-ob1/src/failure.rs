//! Ending all that waits for a peer that has failed, or in a context that is revoked.

use crate::State;
use crate::deferred::Taker;
use crate::endpoint::{Inflow, Urgent};
use crate::incoming::{Body, Message};
use crate::wire::Words;
use slab::Slab;
use tutti_abi::pml::{Envelope, ReceiveRequest};
use tutti_abi::{Outcome, Peer};

fn keys_where<T>(slab: &Slab<T>, wanted: impl Fn(&T) -> bool) -> Vec<usize> {
    slab.iter().filter(|(_, each)| wanted(each)).map(|(key, _)| key).collect()
}

impl State {
    /// Its messages that have come whole can still be received.
    pub fn abandon(&mut self, peer: Peer) {
        const FAILED: Outcome = Outcome::PEER_FAILED;
        self.irregular += 1;
        self.intake.paused.retain(|&paused| paused != peer);
        self.absence.forget(peer);
        self.abandon_loans(peer);
        for work in self.endpoints.give_up(peer) {
            if let Urgent::Eager(request, _) = work {
                request.complete(FAILED);
            }
        }
        let endpoint = self.endpoints.of(peer);
        endpoint.has_failed = true;
        if let Inflow::Matched { request, .. } = std::mem::take(&mut endpoint.inflow) {
            request.complete(FAILED);
        }
        self.end_posted(|wanted| wanted.peer == peer, FAILED);
        for send in keys_where(&self.sends, |it| it.request.envelope().peer == peer) {
            self.refused(send, FAILED);
        }
        for receive in keys_where(&self.receives, |it| it.request.envelope().peer == peer) {
            self.end_receive(receive, FAILED);
        }
        self.abandon_fetches(peer);
        for recall in keys_where(&self.recalls, |it| it.envelope().peer == peer) {
            self.recalls.remove(recall).complete(FAILED);
        }
    }

    /// What has matched already runs its course.
    pub fn revoke(&mut self, context: u32, outcome: Outcome) {
        self.revoked.insert(context, outcome);
        self.end_posted(|wanted| wanted.context == context, outcome);
        for number in self.unexpected.remove_all(context) {
            let Message { envelope, len, body, .. } = self.let_go(number);
            let inflow = &mut self.endpoints.of(envelope.peer).inflow;
            match body {
                Body::Offered(Words { subject, .. })
                | Body::Carried(subject, _)
                | Body::Brought(subject, _) => self.refuse(envelope.peer, subject, outcome),
                Body::Bytes(bytes) if bytes.len() < len => {
                    *inflow = Inflow::Dropped(len - bytes.len())
                }
                Body::Fetching { fetch, .. } => self.fetches[fetch].taker = Taker::Nobody,
                Body::Bytes(_) | Body::Short(_) => {}
            }
        }
        self.counters.unexpected.shrank_to(self.unexpected.len());
    }

    fn end_posted(&mut self, doomed: impl Fn(Envelope) -> bool, outcome: Outcome) {
        let ended = self.posted.remove_all(|request: &ReceiveRequest| doomed(request.envelope()));
        ended.into_iter().for_each(|request| request.complete(outcome));
        self.counters.posted.shrank_to(self.posted.len());
    }
}
