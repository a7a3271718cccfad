//! What is unfinished, for explaining a hang.
//!
//! UCX says neither what has arrived nor which pending operations have matched. So a process that has
//! long been waiting sends each peer the tags of its pending sends, and then a ping. These follow its
//! messages on the endpoint's one lane, so the pong shows that those have arrived. A pending receive that
//! matches one of the tags may be amid its transfer, and counts as in flight.

use crate::notice::Notice;
use crate::{Ucx, tag};
use std::collections::{BTreeMap, BTreeSet};
use tutti_abi::Peer;
use tutti_abi::pml::{Backlog, Entry, EntryKind, Envelope};
use ucx_sys::TagInfo;

/// A peer with more tags of pending sends than this stays in flight.
const MOST_TAGS: usize = 4096;
/// So many receives are compared with the unexpected messages.
const COMPARED: usize = 16;

/// How far a peer is known to have had this process's messages, and what it has told of its own.
#[derive(Default)]
pub struct Delivery {
    /// What was last asked about, and how many pongs are yet to come.
    asked: Sent,
    unanswered: usize,
    /// The tags of its pending sends to this process.
    offered: Vec<u64>,
}

/// While this stays the same, nothing more has left for a peer.
#[derive(Default, PartialEq)]
struct Sent {
    total: u64,
    pending: BTreeSet<u64>,
    /// UCX answers a pending send when it is received, so this counts for a peer that has offered any.
    received: u64,
}

impl Ucx {
    pub(crate) fn list_unfinished(&mut self) -> Backlog {
        let sessions = Vec::from_iter(self.workers.iter().map(|worker| worker.session));
        let receives = Vec::from_iter(sessions.iter().flat_map(|it| it.pending_receives()));
        let mut entries = self.find_unexpected(&receives);
        let unexpected = entries.len();
        entries.extend(sessions.iter().flat_map(|it| it.pending_outgoing()));
        entries.extend(self.throttle.held.pending());

        let mut sent = BTreeMap::<Peer, Sent>::new();
        for (peer, outflow) in self.throttle.outflows.iter_mut() {
            sent.entry(peer).or_default().total = outflow.total();
        }
        for send in entries.iter().filter(|entry| entry.kind == EntryKind::SEND) {
            sent.entry(send.envelope.peer).or_default().pending.insert(tag::pack(send.envelope));
        }
        // Those whose credit is withheld will get it in time.
        let mut in_flight = Vec::from_iter(self.throttle.inflow.withheld.iter().map(|it| it.0));
        let received = sessions.iter().fold(0, |sum, it| it.received.get().wrapping_add(sum));
        let mut wanted = BTreeMap::<u64, BTreeSet<u64>>::new();
        for Entry { envelope, .. } in &receives {
            let mask = tag::mask(*envelope);
            wanted.entry(mask).or_default().insert(tag::pack(*envelope) & mask);
        }
        let is_wanted = |tag: &u64| wanted.iter().any(|(mask, tags)| tags.contains(&(tag & mask)));
        for (peer, delivery) in self.deliveries.iter_mut().filter(|it| !it.1.offered.is_empty()) {
            sent.entry(peer).or_default().received = received;
            in_flight.extend(delivery.offered.iter().any(is_wanted).then_some(peer));
        }
        let total = sent.values().fold(received, |sum, it| it.total.wrapping_add(sum));
        let unconfirmed =
            sent.into_iter().filter_map(|(to, it)| (!self.confirm(to, it)).then_some(to));
        let envelope = |peer| Envelope { peer, context: 0, source: 0, tag: 0 };
        let entry = |peer| Entry { kind: EntryKind::IN_FLIGHT, envelope: envelope(peer), len: 0 };
        entries.extend(unconfirmed.chain(in_flight).map(entry).chain(receives));
        Backlog { entries: entries.into(), unexpected, sent: total as usize }
    }

    /// Returns whether the peer is known to have had all of that, and if not, asks it.
    fn confirm(&mut self, peer: Peer, sent: Sent) -> bool {
        let delivery = self.deliveries.get_or_insert_with(peer, Delivery::default);
        let is_visitor = peer.0 >= self.host.surroundings().ranks;
        if delivery.unanswered > 0 || is_visitor || sent.pending.len() > MOST_TAGS {
            return false;
        } else if delivery.asked == sent {
            return true;
        }
        let tags = Vec::from_iter(sent.pending.iter().copied());
        // The first worker is asked in any case, since it carries the tags.
        let is_used = |&at: &usize| at == 0 || self.workers[at].existing_endpoint(peer).is_some();
        let used = Vec::from_iter((0..self.workers.len()).filter(is_used));
        (delivery.asked, delivery.unanswered) = (sent, used.len());
        self.notify(0, peer, Notice::OFFERS, 0);
        tags.into_iter().for_each(|tag| self.notify(0, peer, Notice::OFFER, tag));
        used.into_iter().for_each(|worker| self.notify(worker, peer, Notice::PING, worker as u64));
        false
    }

    pub(crate) fn take_delivery_notice(&mut self, peer: Peer, Notice { kind, figure, .. }: Notice) {
        let delivery = self.deliveries.get_or_insert_with(peer, Delivery::default);
        match kind {
            Notice::OFFERS => delivery.offered.clear(),
            Notice::OFFER => delivery.offered.push(figure),
            Notice::PONG => delivery.unanswered = delivery.unanswered.saturating_sub(1),
            _ if self.closing_since.is_some() => {}
            _ => self.notify(figure as usize, peer, Notice::PONG, 0),
        }
    }

    /// A probe shows only the oldest message that fits. So these are the oldest of all, and those that
    /// differ from one of `receives` in one field.
    fn find_unexpected(&self, receives: &[Entry]) -> Vec<Entry> {
        let near_misses = receives.iter().take(COMPARED).flat_map(|&Entry { envelope, .. }| {
            tag::FIELDS.map(|field| (tag::pack(envelope), tag::mask(envelope) & !field))
        });
        let mut found = BTreeMap::new();
        for (wanted, mask) in near_misses.chain([(0, 0)]) {
            for worker in &self.workers {
                let (probe, mut message) = (self.context.ucp.ucp_tag_probe_nb, TagInfo::default());
                // SAFETY: the worker is live.
                if !unsafe { probe(worker.session.worker, wanted, mask, 0, &mut message) }.is_null()
                {
                    found.insert(message.sender_tag, message.length);
                }
            }
        }
        let envelope = |tag| tag::unpack(tag, Peer::ANY);
        let entry =
            |(tag, len)| Entry { kind: EntryKind::UNEXPECTED, envelope: envelope(tag), len };
        found.into_iter().map(entry).collect()
    }
}
