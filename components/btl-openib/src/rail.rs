//! A rail: the connection between a port here and a port of the peer's, with a lane for each queue.

use crate::card::PortCard;
use crate::fabric::Fabric;
use crate::ledger::Ledger;
use crate::packet::Packet;
use crate::station::LaneId;
use crate::transfer::{AtomicJob, Piece};
use crate::wire::Hello;
use bytemuck::Zeroable;
use std::collections::VecDeque;
use tutti_abi::{Error, Peer};
use tutti_support::{Credit, Window};
use tutti_verbs::{Path, QueuePair, Reliability, Remote, Shape};

/// Each end sends its state until it is ready, and answers any that is not. It makes no difference
/// which began, or whether both did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Nothing is made yet.
    Idle,
    /// Receives are posted, and the peer's queue pairs are not known.
    Calling,
    /// This end can receive.
    Connected,
    /// Both ends can.
    Ready,
    Failed,
}

pub struct Rail {
    pub state: State,
    pub port: usize,
    pub remote_port: usize,
    pub remote: PortCard,
    /// By queue. They outlast a failure, for the sake of what they had received.
    pub lanes: Vec<Lane>,
    pub ledger: Option<Ledger>,
    /// Whether a [`Work::Ledger`] waits to be posted.
    pub ledger_is_queued: bool,
    path: Option<Path>,
}

/// A queue pair.
pub struct Lane {
    pub pair: QueuePair,
    pub depth: usize,
    /// Posted, oldest first, and whether each was signalled.
    pub in_flight: VecDeque<(Work, bool)>,
    /// These have their credit, and wait for room in the send or completion queue.
    pub overflow: VecDeque<Work>,
    pub credit: Credit,
    /// `None` on a shared queue, which has no credits.
    pub window: Option<Window>,
}

pub enum Work {
    Send(Packet),
    Ring {
        packet: Packet,
        place: u64,
        cached: bool,
    },
    Piece(Piece),
    Atomic(Box<AtomicJob>),
    Ledger,
    /// Its completion confirms the unsignalled requests before it.
    Nudge,
}

impl Rail {
    pub fn new(port: usize, remote_port: usize, remote: PortCard) -> Self {
        let (state, lanes) = (State::Idle, Vec::new());
        Self {
            state,
            port,
            remote_port,
            remote,
            lanes,
            ledger: None,
            ledger_is_queued: false,
            path: None,
        }
    }

    pub fn is_connecting(&self) -> bool {
        matches!(self.state, State::Calling | State::Connected)
    }

    /// From idle to calling.
    pub fn prepare(&mut self, fabric: &mut Fabric, peer: Peer, rail: usize) -> Result<(), Error> {
        let Fabric { stations, receives, params, queues, cells, .. } = fabric;
        let station = &mut stations[self.port];
        self.path =
            Some(station.port.path_to(self.remote.address(), params.ib_service_level as u8)?);
        self.ledger = Some(Ledger::new(cells.take()?));
        for (queue, plan) in queues.iter().enumerate() {
            let depth =
                plan.shared.map_or(usize::MAX, |it| it.sends_per_peer).min(params.send_queue_size);
            let shared = station.shared[queue].as_ref().map(|shared| &shared.queue);
            let window = shared.is_none().then(|| Window::new(plan.window));
            let most = if shared.is_some() { 0 } else { plan.window.most };
            let shape = Shape { sends: depth, receives: most, inline_bytes: station.inline_bytes };
            let pair = QueuePair::reliable(&station.port, &station.completions, shared, shape)?;
            station.lanes.insert(pair.number(), LaneId { peer, rail, queue });
            let (in_flight, overflow) =
                (VecDeque::with_capacity(depth), VecDeque::with_capacity(1));
            self.lanes.push(Lane {
                pair,
                depth,
                in_flight,
                overflow,
                credit: Credit::default(),
                window,
            });
            if let Lane { pair, window: Some(window), .. } = &mut self.lanes[queue] {
                station.admit(window.size())?;
                // SAFETY: `refill` keeps the buffer until its completion.
                let post = |id, room| unsafe { pair.post_receive(id, room) };
                receives.refill(window, (self.port, pair.number()), queue, post)?;
            }
        }
        self.state = State::Calling;
        Ok(())
    }

    /// From calling to connected.
    pub fn connect(&mut self, fabric: &Fabric, hello: &Hello) -> Result<(), Error> {
        let (Some(path), Some(ledger)) = (&self.path, &mut self.ledger) else { unreachable!() };
        let params = &fabric.params;
        ledger.theirs = Remote { address: hello.ledger_address, key: hello.ledger_key };
        for (queue, lane) in self.lanes.iter_mut().enumerate() {
            let how = Reliability {
                mtu: fabric.stations[self.port].card.mtu.min(self.remote.mtu).into(),
                timeout: params.ib_timeout as u8,
                retries: params.ib_retry_count as u8,
                rnr_timer: params.ib_min_rnr_timer as u8,
                // Under credits a missing receive is a fault, and should show.
                rnr_retries: if lane.window.is_some() { 0 } else { params.ib_rnr_retry as u8 },
                reads_out: params.ib_qp_ous_rd_atom.min(self.remote.reads_in as usize) as u8,
                reads_in: params.ib_max_rdma_dst_ops as u8,
            };
            lane.pair.connect(path, hello.queue_pairs[queue], how)?;
            lane.credit.grant(hello.credits[queue].into());
            // This end's own hello grants the first window.
            lane.window.as_mut().map(Window::tell);
        }
        self.state = State::Connected;
        Ok(())
    }

    /// Tells the peer this end's state.
    pub fn greet(&mut self, fabric: &mut Fabric, rail: usize, secret: u64) -> Result<(), Error> {
        let (Some(path), Some(ledger)) = (&self.path, &self.ledger) else { unreachable!() };
        let mut hello = Hello {
            secret,
            sender: fabric.host.identity(fabric.host.surroundings().me),
            ledger_address: ledger.cell.address(),
            ledger_key: ledger.cell.remote_keys()[self.port],
            rail: rail as u16,
            state: self.state as u16,
            ..Hello::zeroed()
        };
        for (queue, lane) in self.lanes.iter().enumerate() {
            hello.queue_pairs[queue] = lane.pair.number();
            // Only the first hello to arrive is read for this, and no receive is used before that.
            hello.credits[queue] = lane.window.as_ref().map_or(0, Window::posted) as u32;
        }
        Ok(fabric.stations[self.port].door.send(path, self.remote.door, hello)?)
    }

    /// What the peer has written in the ledger, or zero.
    #[inline]
    pub fn reported(&self, entry: usize) -> u64 {
        self.ledger.as_ref().map_or(0, |ledger| ledger.read(entry))
    }
}
