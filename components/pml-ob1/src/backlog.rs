//! What is unfinished, for explaining a hang.

use crate::State;
use crate::endpoint::Urgent;
use crate::wire;
use tutti_abi::pml::{Backlog, Entry, EntryKind, Envelope};
use tutti_abi::{Outcome, Peer};

const MOST_UNEXPECTED: usize = 1000;

/// How far a peer is known to have had this process's packets. Only a hang makes anyone ask.
#[derive(Default)]
pub struct Delivery {
    /// Pings and pongs, which the figures below leave out.
    pub own_packets: usize,
    confirmed: usize,
    asked: Option<usize>,
    /// The packets that have come from it, if it is of another job.
    arrived: usize,
}

impl Delivery {
    pub fn confirm(&mut self) {
        self.confirmed = self.asked.take().unwrap_or(self.confirmed);
    }
}

fn of(peer: Peer) -> Envelope {
    Envelope { peer, context: 0, source: 0, tag: 0 }
}

impl State {
    #[cold]
    pub fn count_visitors_packet(&mut self, from: Peer) {
        self.endpoints.of(from).delivery.arrived += 1;
    }

    pub fn backlog(&mut self) -> Backlog {
        let mut backlog = Backlog { unexpected: self.unexpected.len(), ..Backlog::default() };
        let mut in_flight: Vec<Peer> = self.accesses.awaited_peers().collect();
        let mut add = |kind, envelope, len| backlog.entries.push(Entry { kind, envelope, len });
        for receive in self.posted.iter() {
            add(EntryKind::RECEIVE, receive.envelope(), receive.room().len());
        }
        for (_, send) in &self.sends {
            add(EntryKind::SEND, send.request.envelope(), send.request.data().len());
        }
        for message in self.unexpected.iter().take(MOST_UNEXPECTED).map(|it| &self.messages[it]) {
            add(EntryKind::UNEXPECTED, message.envelope, message.len);
        }
        in_flight.extend(self.receives.iter().map(|(_, it)| it.request.envelope().peer));
        in_flight.extend(self.recalls.iter().map(|(_, it)| it.envelope().peer));
        in_flight.extend(self.transfers.iter().map(|(_, &(peer, _))| peer));
        in_flight.extend(self.fetches.iter().map(|(_, it)| it.envelope.peer));
        in_flight.extend(self.senders_to_be_relieved());

        let mut to_ask = Vec::new();
        for (peer, endpoint) in self.endpoints.iter_mut() {
            for work in &endpoint.urgent {
                if let Urgent::Eager(request, _) = work {
                    add(EntryKind::SEND, request.envelope(), request.data().len());
                }
            }
            let packets = endpoint.packets_sent().wrapping_sub(self.first_packet_number);
            let sent = packets - endpoint.delivery.own_packets;
            let is_idle = endpoint.urgent.is_empty() && endpoint.bulk.is_empty();
            backlog.sent += sent;
            in_flight.extend((!is_idle).then_some(peer));
            if peer.0 >= self.ranks {
                add(EntryKind::SENT, of(peer), sent);
                add(EntryKind::ARRIVED, of(peer), endpoint.delivery.arrived);
            } else if endpoint.route.is_some() && endpoint.delivery.confirmed != sent {
                in_flight.push(peer);
                if is_idle && endpoint.delivery.asked.is_none() {
                    endpoint.delivery.asked = Some(sent);
                    to_ask.push(peer);
                }
            }
        }
        for peer in in_flight {
            add(EntryKind::IN_FLIGHT, of(peer), 0);
        }
        to_ask.into_iter().for_each(|peer| self.answer(wire::PING, peer, 0, Outcome::DONE));
        backlog
    }
}
