//! What is kept about each peer.

use crate::backlog::Delivery;
use crate::intake::BETWEEN_POLLS;
use crate::loans::Loans;
use crate::rendezvous::{Moved, Way};
use crate::wire::{self, Words};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use tutti_abi::btl::{Abilities, Header, Limits, Region, Transports};
use tutti_abi::pml::{ReceiveRequest, SendRequest};
use tutti_abi::{Outcome, Peer, PeerMap, Source};

#[derive(Default)]
pub struct Endpoint {
    /// Messages shorter than this may skip the queues. Zero unless it is routed, ordered and idle.
    pub fast_below: usize,
    pub route: Option<Route>,
    /// Envelopes, which must keep their order, and control packets.
    pub urgent: VecDeque<Urgent>,
    /// How much urgent work has been done with, which gives the rest its places. It wraps.
    pub urgent_done: usize,
    /// The data of long messages, which yields to the urgent.
    pub bulk: VecDeque<Bulk>,
    /// Whether it is in [`Endpoints::busy`].
    busy: bool,
    pub has_failed: bool,
    /// Whether the peer has paused this process, whose eager messages are then deferred.
    pub is_paused: bool,
    /// Whether the peer has started a non-blocking long send, and has not waited since.
    pub is_away: bool,
    /// What the peer has added to the unexpected messages while they were over their limit.
    pub excess: usize,
    pub delivery: Delivery,
    pub loans: Loans,
    /// Whether the eager message that is partly sent is to be recalled once it has gone.
    pub regrets_current: bool,
    /// Packets that were sent on routes which have since been given up.
    packets_before: usize,
    pub inflow: Inflow,
    /// The receive that keeps the tail of the peer's last RTS.
    pub tail_goes_to: Option<usize>,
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
        self.offer(transports, header, payload) == Outcome::DONE
    }

    /// [`Self::emit`], for a payload that may be beyond `max_payload`, and is then perhaps declined.
    #[inline]
    pub fn offer(
        &mut self,
        transports: &mut Transports,
        header: Header,
        payload: Source<'_>,
    ) -> Outcome {
        let ordered = self.limits.abilities.has(Abilities::ORDERED);
        let header = wire::numbered(header, self.packets_sent);
        let header = if ordered { header } else { wire::to_be_reordered(header) };
        let outcome = transports.get(self.transport).send(self.peer, header, payload);
        assert!(
            matches!(outcome, Outcome::DONE | Outcome::NO_ROOM | Outcome::PEER_FAILED)
                || outcome == Outcome::DECLINED && payload.len() > self.limits.max_payload,
            "a BTL's send gave {outcome:?}"
        );
        self.packets_sent += usize::from(outcome == Outcome::DONE);
        outcome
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
    /// What is left of an [`Self::Eager`] that was cancelled, so that the others keep their places.
    Cancelled,
    Control(Header, Words),
    /// A synchronous or deferred send that is short enough to go with its RTS.
    FullRts(usize),
    /// A long receive has matched, and must choose how its data comes, unless that is given.
    Accept(usize, Option<Way>),
    /// A put or get has ended, and the other end must be told.
    Moved(Moved),
}

impl Urgent {
    fn is_pause_or_resume(&self) -> bool {
        matches!(self, Self::Control(header, _) if matches!(wire::kind(*header), wire::PAUSE | wire::RESUME))
    }
}

pub enum Bulk {
    /// Part of a long send, to be put if there is a region and sent otherwise.
    Push { send: usize, receive: usize, range: Range<usize>, region: Option<Region> },
    /// The same, to be lent if it can be.
    Lend { send: usize, receive: usize, range: Range<usize> },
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

pub struct Endpoints {
    all: PeerMap<Endpoint>,
    /// The number of each endpoint's first packet, in both directions.
    first_number: u32,
    /// Peers with something queued.
    pub busy: Vec<Peer>,
}

impl Endpoints {
    pub fn new(first_number: u32) -> Self {
        Self { all: PeerMap::default(), first_number, busy: Vec::new() }
    }

    #[inline(always)]
    pub fn existing(&self, peer: Peer) -> Option<&Endpoint> {
        self.all.get(peer)
    }

    #[inline(always)]
    pub fn existing_mut(&mut self, peer: Peer) -> Option<&mut Endpoint> {
        self.all.get_mut(peer)
    }

    #[inline]
    pub fn of(&mut self, peer: Peer) -> &mut Endpoint {
        let first = self.first_number;
        let fresh =
            || Endpoint { due: first, packets_before: first as usize, ..Endpoint::default() };
        self.all.get_or_insert_with(peer, fresh)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Peer, &mut Endpoint)> {
        self.all.iter_mut()
    }

    /// The route to `peer`, found on first use. Never call it during a poll.
    pub fn route(
        &mut self,
        transports: &mut Transports,
        peer: Peer,
    ) -> Result<&mut Route, Outcome> {
        let endpoint = self.of(peer);
        if endpoint.route.is_none() && !endpoint.has_failed {
            let (transport, mut limits) = transports.route(peer).ok_or(Outcome::UNREACHABLE)?;
            limits.least_piece =
                limits.least_piece.max(Limits::LEAST_PAYLOAD).min(limits.max_payload);
            endpoint.route = Some(Route {
                peer,
                transport,
                limits,
                packets_sent: endpoint.packets_before,
                unpolled: BETWEEN_POLLS,
            });
            endpoint.update_fast_path();
        }
        endpoint.route.as_mut().ok_or(Outcome::PEER_FAILED)
    }

    /// Gives up the route to `peer`, and returns the urgent work that was left for it.
    pub fn give_up(&mut self, peer: Peer) -> VecDeque<Urgent> {
        self.busy.retain(|&busy| busy != peer);
        let endpoint = self.of(peer);
        if let Some(route) = endpoint.route.take() {
            endpoint.packets_before = route.packets_sent;
        }
        (endpoint.fast_below, endpoint.busy, endpoint.bulk) = (0, false, VecDeque::new());
        (endpoint.is_paused, endpoint.excess) = (false, 0);
        std::mem::take(&mut endpoint.urgent)
    }

    pub fn queue_urgent(&mut self, peer: Peer, work: Urgent) {
        let endpoint = self.made_busy(peer);
        endpoint.urgent.push_back(work);
        endpoint.fast_below = 0;
    }

    /// Queues a [`wire::PAUSE`] or [`wire::RESUME`] ahead of the other work, which may be more than the
    /// peer should store. It replaces one that has not gone.
    pub fn queue_first(&mut self, peer: Peer, kind: u8) {
        let work = Urgent::Control(wire::with_subject(kind, 0, 0), Words::default());
        let endpoint = self.made_busy(peer);
        endpoint.fast_below = 0;
        match endpoint.urgent.front_mut() {
            Some(first) if first.is_pause_or_resume() => *first = work,
            _ => {
                endpoint.urgent.push_front(work);
                endpoint.urgent_done = endpoint.urgent_done.wrapping_sub(1);
            }
        }
    }

    pub fn queue_eager(&mut self, peer: Peer, mut request: SendRequest) {
        let endpoint = self.made_busy(peer);
        request.set_hint(endpoint.urgent_done.wrapping_add(endpoint.urgent.len()));
        self.queue_urgent(peer, Urgent::Eager(request, None));
    }

    pub fn queue_bulk(&mut self, peer: Peer, work: Bulk) {
        self.made_busy(peer).bulk.push_back(work);
    }

    /// Drops the `index`th busy peer from the list if it has nothing queued, and says whether it did.
    pub fn retire_if_idle(&mut self, index: usize) -> bool {
        let endpoint = self.of(self.busy[index]);
        endpoint.update_fast_path();
        endpoint.busy = !(endpoint.urgent.is_empty() && endpoint.bulk.is_empty());
        let idle = !endpoint.busy;
        if idle {
            self.busy.swap_remove(index);
        }
        idle
    }

    pub fn made_busy(&mut self, peer: Peer) -> &mut Endpoint {
        if !std::mem::replace(&mut self.of(peer).busy, true) {
            self.busy.push(peer);
        }
        self.of(peer)
    }
}

impl Endpoint {
    /// The number of the next packet, by this route or a later one.
    pub fn packets_sent(&self) -> usize {
        self.route.as_ref().map_or(self.packets_before, |route| route.packets_sent)
    }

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
