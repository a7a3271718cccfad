//! What is kept about each peer.

use crate::backlog::Delivery;
use crate::intake::BETWEEN_POLLS;
use crate::rendezvous::Part;
use crate::wire::{self, Words};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use tutti_abi::btl::{Abilities, Header, Limits, Region, Transports};
use tutti_abi::pml::{ReceiveRequest, SendRequest};
use tutti_abi::{Outcome, Peer, PeerMap, Source};

#[derive(Default)]
pub struct Link {
    /// Messages shorter than this may skip the queues. Zero unless it is routed, ordered and idle.
    pub fast_below: usize,
    pub route: Option<Route>,
    /// Envelopes, which must keep their order, and control packets.
    pub urgent: VecDeque<Urgent>,
    /// The data of long messages, which yields to the urgent.
    pub bulk: VecDeque<Bulk>,
    /// Whether it is in [`Links::busy`].
    busy: bool,
    pub has_failed: bool,
    /// Whether the peer has paused this process, whose eager messages are then deferred.
    pub is_paused: bool,
    /// What the peer has added to the unexpected messages while they were over their limit.
    pub excess: usize,
    pub delivery: Delivery,
    /// Whether the eager message that is partly sent is to be recalled once it has gone.
    pub regrets_current: bool,
    /// Packets that were sent on routes which have since been given up.
    packets_before: usize,
    pub inflow: Inflow,
    /// On a transport that may reorder: the number of the next packet due, and those that came early.
    pub due: u32,
    pub early: FxHashMap<u32, (Header, Vec<u8>)>,
}

/// The way to a peer.
pub struct Route {
    pub peer: Peer,
    pub transport: usize,
    pub limits: Limits,
    pub packets_sent: usize,
    /// What may yet be sent before the next look for a pause.
    pub unpolled: isize,
}

impl Route {
    /// Returns whether it went. If the peer has failed, what waits for it will be abandoned.
    #[inline]
    pub fn emit(
        &mut self,
        transports: &mut Transports,
        header: Header,
        payload: Source<'_>,
    ) -> bool {
        let ordered = self.limits.abilities.has(Abilities::ORDERED);
        let header = wire::numbered(header, self.packets_sent);
        let header = if ordered { header } else { wire::to_be_reordered(header) };
        let outcome = transports.get(self.transport).send(self.peer, header, payload);
        assert!(
            matches!(outcome, Outcome::DONE | Outcome::NO_ROOM | Outcome::PEER_FAILED),
            "a BTL's send gave {outcome:?}"
        );
        self.packets_sent += usize::from(outcome == Outcome::DONE);
        outcome == Outcome::DONE
    }

    pub fn emit_words(
        &mut self,
        transports: &mut Transports,
        header: Header,
        words: Words,
    ) -> bool {
        self.emit(transports, header, words.encode(&mut Default::default()).into())
    }
}

pub enum Urgent {
    /// A message within the eager limit, and how much of it has gone once it has begun.
    Eager(SendRequest, Option<usize>),
    Control(Header, Words),
    /// A synchronous or deferred send that is short enough to go with its offer.
    FullOffer(usize),
    /// A long receive has matched, and must choose how its data comes.
    Accept(usize),
    /// A put or get has ended, and the other end must be told.
    Moved(Part),
}

pub enum Bulk {
    /// Part of a long send, to be put if there is a region and sent otherwise.
    Push { send: usize, receive: usize, range: Range<usize>, region: Option<Region> },
    /// Part of a long receive, to be got.
    Pull { receive: usize, range: Range<usize> },
}

/// Where the pieces of the peer's current eager message go.
#[derive(Default)]
pub enum Inflow {
    #[default]
    None,
    /// Into an unexpected message.
    Held(usize),
    /// Nowhere, for so many more bytes.
    Dropped(usize),
    Matched {
        request: ReceiveRequest,
        arrived: usize,
        len: usize,
    },
}

pub struct Links {
    all: PeerMap<Link>,
    /// The number of each link's first packet, in both directions.
    first_number: u32,
    /// Peers with something queued.
    pub busy: Vec<Peer>,
}

impl Links {
    pub fn new(first_number: u32) -> Self {
        Self { all: PeerMap::default(), first_number, busy: Vec::new() }
    }

    #[inline(always)]
    pub fn existing(&self, peer: Peer) -> Option<&Link> {
        self.all.get(peer)
    }

    #[inline(always)]
    pub fn existing_mut(&mut self, peer: Peer) -> Option<&mut Link> {
        self.all.get_mut(peer)
    }

    #[inline]
    pub fn of(&mut self, peer: Peer) -> &mut Link {
        let first = self.first_number;
        let fresh = || Link { due: first, packets_before: first as usize, ..Link::default() };
        self.all.get_or_insert_with(peer, fresh)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Peer, &mut Link)> {
        self.all.iter_mut()
    }

    /// The route to `peer`, found on first use. Never call it during a poll.
    pub fn route(
        &mut self,
        transports: &mut Transports,
        peer: Peer,
    ) -> Result<&mut Route, Outcome> {
        let link = self.of(peer);
        if link.route.is_none() && !link.has_failed {
            let (transport, mut limits) = transports.route(peer).ok_or(Outcome::UNREACHABLE)?;
            limits.least_piece =
                limits.least_piece.max(Limits::LEAST_PAYLOAD).min(limits.max_payload);
            link.route = Some(Route {
                peer,
                transport,
                limits,
                packets_sent: link.packets_before,
                unpolled: BETWEEN_POLLS,
            });
            link.update_fast_path();
        }
        link.route.as_mut().ok_or(Outcome::PEER_FAILED)
    }

    /// Gives up the route to `peer`, and returns the urgent work that was left for it.
    pub fn give_up(&mut self, peer: Peer) -> VecDeque<Urgent> {
        self.busy.retain(|&busy| busy != peer);
        let link = self.of(peer);
        if let Some(route) = link.route.take() {
            link.packets_before = route.packets_sent;
        }
        (link.fast_below, link.busy, link.bulk) = (0, false, VecDeque::new());
        (link.is_paused, link.excess) = (false, 0);
        std::mem::take(&mut link.urgent)
    }

    pub fn queue_urgent(&mut self, peer: Peer, work: Urgent) {
        let link = self.made_busy(peer);
        link.urgent.push_back(work);
        link.fast_below = 0;
    }

    pub fn queue_bulk(&mut self, peer: Peer, work: Bulk) {
        self.made_busy(peer).bulk.push_back(work);
    }

    /// Drops the `index`th busy peer from the list if it has nothing queued, and says whether it did.
    pub fn retire_if_idle(&mut self, index: usize) -> bool {
        let link = self.of(self.busy[index]);
        link.update_fast_path();
        link.busy = !(link.urgent.is_empty() && link.bulk.is_empty());
        let idle = !link.busy;
        if idle {
            self.busy.swap_remove(index);
        }
        idle
    }

    pub fn made_busy(&mut self, peer: Peer) -> &mut Link {
        if !std::mem::replace(&mut self.of(peer).busy, true) {
            self.busy.push(peer);
        }
        self.of(peer)
    }
}

impl Link {
    fn update_fast_path(&mut self) {
        self.fast_below = match &self.route {
            Some(Route { limits, .. })
                if self.urgent.is_empty()
                    && !self.is_paused
                    && limits.abilities.has(Abilities::ORDERED) =>
            {
                limits.least_piece.min(limits.eager_limit) + 1
            }
            _ => 0,
        };
    }
}
