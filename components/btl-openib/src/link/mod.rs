//! Everything about one peer. Its packets are numbered in one sequence, whichever way each goes.

mod connecting;
mod failing;
mod parting;
mod posting;
mod receiving;
mod sending;
mod striping;

use crate::card::Card;
use crate::fabric::Fabric;
use crate::lanes;
use crate::packet::Packet;
use crate::rail::{Rail, State, Work};
use crate::ring::{RingReader, RingWriter};
use crate::transfer::Piece;
use crate::wire::{RingOffer, control};
use connecting::Calls;
pub use receiving::Upcalls;
use std::collections::VecDeque;
use std::ops::Range;
use tutti_abi::btl::{Abilities, Limits};
use tutti_abi::{Error, Peer};
use tutti_support::{Burst, Sequencer};

/// Close to the wrap, so that every job of any length crosses it.
const FIRST_NUMBER: u32 = u32::MAX - 100;
/// The identities of one job differ in no bits above these.
const RANK_BITS: u32 = 24;
/// Messages of a burst that are posted one by one.
const UNGATHERED: u32 = 4;

pub struct Endpoint {
    peer: Peer,
    /// What each hello carries: the peer's secret, and this link's generation.
    stamp: [u64; 2],
    /// The receive queues that it uses. A rail has a lane for each, numbered from zero.
    queues: Range<usize>,
    pub limits: Limits,
    /// In the same order at both ends.
    rails: Vec<Rail>,
    /// The rail that packets take: one that is ready.
    main: Option<usize>,
    /// Until every rail is ready or has failed.
    calls: Option<Calls>,
    /// Why the last rail failed.
    failure: Option<String>,

    next_number: u32,
    burst: Burst,
    /// Packets that wait for credit or a connection, in order.
    backlog: VecDeque<Packet>,
    /// Control packets that wait for a buffer.
    notices: VecDeque<(u64, Option<RingOffer>)>,
    /// From failed rails.
    strays: VecDeque<Piece>,
    /// Requests in all the lanes' overflow queues.
    overflowing: usize,
    /// Packets, pieces and atomics that are not known to have arrived.
    unconfirmed: usize,
    ring_out: Option<RingWriter>,

    arrivals: Sequencer<Vec<u8>>,
    packets_heard: usize,
    ring_in: Option<RingReader>,

    closing: Closing,
    peer_has_closed: bool,
    /// The core knows of the failure.
    is_abandoned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Closing {
    No,
    /// Waiting for all that was sent to be confirmed.
    Draining,
    Told,
}

impl Endpoint {
    /// Makes nothing on the device.
    pub fn new(fabric: &Fabric, peer: Peer) -> Result<Self, Error> {
        let Fabric { host, params, card: own, .. } = fabric;
        let me = host.surroundings().me;
        if peer == me {
            return Err("it does not lead from a rank to itself; btl self does".into());
        }
        let card = host.lookup(peer).ok_or("the peer has not opened it")?;
        let card: Card = bytemuck::try_pod_read_unaligned(&card)
            .map_err(|_| "the peer has another version of it")?;
        if card.queues != own.queues {
            return Err("the peer's btl_openib_receive_queues are of other kinds or sizes".into());
        }
        let pairs = match host.identity(me) < host.identity(peer) {
            true => own.pair_with(&card),
            false => card.pair_with(own).into_iter().map(|(there, here)| (here, there)).collect(),
        };
        let rails: Vec<_> = pairs
            .into_iter()
            .map(|(here, there)| Rail::new(here, there, card.ports[there]))
            .collect();
        if rails.is_empty() {
            return Err("none of the peer's ports is on a network that a port here is on".into());
        }
        let mut abilities = Abilities::ORDERED | Abilities::PUT | Abilities::GET;
        if let Some(rail) = striping::rail_for_atomics(&rails).map(|index| &rails[index])
            && own.ports[rail.port].atomics > 0
        {
            let with_cpu =
                if rail.remote.atomics > 1 { Abilities::CPU_ATOMIC } else { Abilities::NONE };
            abilities = abilities | Abilities::ATOMIC | with_cpu;
        }
        // No room was planned for the processes of other jobs.
        let is_visitor = (host.identity(me) ^ host.identity(peer)) >> RANK_BITS != 0;
        let queues = match is_visitor || own.is_frugal + card.is_frugal > 0 {
            true => lanes::fewest(&fabric.queues),
            false => 0..fabric.queues.len(),
        };
        let longest = params.max_send_size.min(fabric.queues[queues.end - 1].size);
        let (eager_limit, direct_min) = (params.eager_limit, params.min_rdma_size);
        Ok(Self {
            peer,
            stamp: [card.secret, fabric.generations.get(&peer).copied().unwrap_or(0)],
            queues,
            limits: Limits { eager_limit, direct_min, ..Limits::new(abilities, longest) },
            rails,
            main: None,
            calls: None,
            failure: None,
            next_number: FIRST_NUMBER,
            burst: Burst::after(UNGATHERED),
            backlog: VecDeque::new(),
            notices: VecDeque::new(),
            strays: VecDeque::new(),
            overflowing: 0,
            unconfirmed: 0,
            ring_out: None,
            arrivals: Sequencer::starting_at(FIRST_NUMBER),
            packets_heard: 0,
            ring_in: None,
            closing: Closing::No,
            peer_has_closed: false,
            is_abandoned: false,
        })
    }

    /// Whether something was accepted that has not been handed to a device.
    #[inline]
    pub fn is_holding_back(&self) -> bool {
        self.overflowing + self.backlog.len() + self.notices.len() + self.strays.len() > 0
    }

    /// Whether [`Self::advance`] has something to do.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.is_holding_back() || self.calls.is_some() || self.failure.is_some()
    }

    /// Does what was put off. Returns whether anything was posted.
    pub fn advance(&mut self, fabric: &mut Fabric) -> bool {
        self.call_again(fabric);
        let mut posted = false;
        if self.overflowing > 0 {
            for rail in 0..self.rails.len() {
                (0..self.rails[rail].lanes.len())
                    .for_each(|lane| posted |= self.drain(fabric, rail, lane));
            }
        }
        self.send_notices(fabric);
        posted |= self.reassign_strays(fabric) | self.dispatch(fabric);
        if !self.backlog.is_empty() {
            self.heed_failed_rails(fabric);
        }
        self.report_failure(fabric);
        posted
    }

    /// Takes a step towards closing, and returns whether the link may be dropped.
    pub fn close(&mut self, fabric: &mut Fabric) -> bool {
        if self.is_abandoned || self.rails.iter().all(|rail| rail.state == State::Idle) {
            return true;
        }
        if self.closing == Closing::No {
            self.closing = Closing::Draining;
            for rail in 0..self.rails.len() {
                for lane in 0..self.rails[rail].lanes.len() {
                    if self.rails[rail].state == State::Ready
                        && self.rails[rail].lanes[lane].pair.unsignalled() > 0
                    {
                        self.submit(fabric, rail, lane, Work::Nudge);
                    }
                }
            }
        }
        let is_drained = self.unconfirmed == 0 && self.notices.is_empty();
        if self.closing == Closing::Draining && is_drained {
            self.closing = Closing::Told;
            self.notices.push_back((control::CLOSE, None));
            return false;
        }
        self.has_parted() && (is_drained || self.is_cut_off())
    }

    /// After this the peer may be gone at any time.
    fn has_parted(&self) -> bool {
        self.closing == Closing::Told && self.peer_has_closed
    }

    fn is_cut_off(&self) -> bool {
        self.rails.iter().all(|rail| rail.state == State::Failed)
    }
}
