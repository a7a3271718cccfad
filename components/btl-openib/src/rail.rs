//! A rail: the connection between a port here and a port of the peer's, with a lane for each queue.

use crate::card::PortCard;
use crate::credit_table::CreditTable;
use crate::fabric::Fabric;
use crate::open_port::LaneId;
use crate::packet::Packet;
use crate::transfer::{AtomicJob, Piece};
use crate::wire::Hello;
use bytemuck::Zeroable;
use std::collections::VecDeque;
use std::ops::Range;
use tutti_abi::{Error, Peer};
use tutti_support::{Credit, FIRST_TOTAL, Window};
use tutti_verbs::{Path, QueuePair, Reliability, Remote, Service, Shape};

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
    /// One for each of the link's queues. They outlast a failure, for the sake of what they had received.
    pub lanes: Vec<Lane>,
    pub credit_table: Option<CreditTable>,
    /// Whether a [`Work::CreditTable`] waits to be posted.
    pub credit_table_is_queued: bool,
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
    CreditTable,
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
            credit_table: None,
            credit_table_is_queued: false,
            path: None,
        }
    }

    pub fn is_connecting(&self) -> bool {
        matches!(self.state, State::Calling | State::Connected)
    }

    /// From idle to calling.
    pub fn prepare(
        &mut self,
        fabric: &mut Fabric,
        peer: Peer,
        rail: usize,
        used: Range<usize>,
    ) -> Result<(), Error> {
        let Fabric { open_ports, receives, params, queues, cells, .. } = fabric;
        let open_port = &mut open_ports[self.port];
        let service = Service {
            level: params.ib_service_level as u8,
            traffic_class: params.traffic_class as u8,
        };
        self.path = Some(open_port.port.path_to(self.remote.address(), service)?);
        self.credit_table = Some(CreditTable::new(cells.take()?));
        for (lane, queue) in used.enumerate() {
            let plan = &queues[queue];
            let depth =
                plan.shared.map_or(usize::MAX, |it| it.sends_per_peer).min(params.send_queue_size);
            let shared = open_port.shared[queue].as_ref().map(|shared| &shared.queue);
            let window = shared.is_none().then(|| Window::new(plan.window));
            let most = if shared.is_some() { 0 } else { plan.window.most };
            let shape =
                Shape { sends: depth, receives: most, inline_bytes: open_port.inline_bytes };
            let pair = QueuePair::reliable(&open_port.port, &open_port.completions, shared, shape);
            let pair = pair.map_err(|error| match error {
                tutti_verbs::Error::Call { .. } if error.is_lack_of_memory() => format!(
                    "{error}. It has {} for all ranks of this host: run fewer there, or use `--mca pml ucx`",
                    open_port.port.device.limits.max_qp
                ),
                _ => error.to_string(),
            })?;
            open_port.lanes.insert(pair.number(), LaneId { peer, rail, lane, queue });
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
            if let Lane { pair, window: Some(window), .. } = &mut self.lanes[lane] {
                open_port.admit(window.size())?;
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
        let (Some(path), Some(credit_table)) = (&self.path, &mut self.credit_table) else {
            unreachable!()
        };
        let params = &fabric.params;
        credit_table.theirs =
            Remote { address: hello.credit_table_address, key: hello.credit_table_key };
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let how = Reliability {
                mtu: fabric.open_ports[self.port].card.mtu.min(self.remote.mtu).into(),
                timeout: params.ib_timeout as u8,
                retries: params.ib_retry_count as u8,
                rnr_timer: params.ib_min_rnr_timer as u8,
                // Under credits a missing receive is a fault, and should show.
                rnr_retries: if lane.window.is_some() { 0 } else { params.ib_rnr_retry as u8 },
                reads_out: params.ib_qp_ous_rd_atom.min(self.remote.reads_in as usize) as u8,
                reads_in: params.ib_max_rdma_dst_ops as u8,
            };
            lane.pair.connect(path, hello.queue_pairs[index], how)?;
            lane.credit.grant(FIRST_TOTAL + u64::from(hello.credits[index]));
            // This end's own hello grants the first window.
            lane.window.as_mut().map(Window::tell);
        }
        self.state = State::Connected;
        Ok(())
    }

    /// Tells the peer this end's state.
    pub fn greet(
        &mut self,
        fabric: &mut Fabric,
        rail: usize,
        [secret, generation]: [u64; 2],
    ) -> Result<(), Error> {
        let (Some(path), Some(credit_table)) = (&self.path, &self.credit_table) else {
            unreachable!()
        };
        let mut hello = Hello {
            secret,
            generation,
            sender: fabric.host.identity(fabric.host.surroundings().me),
            credit_table_address: credit_table.cell.address(),
            credit_table_key: credit_table.cell.remote_keys()[self.port],
            rail: rail as u16,
            state: self.state as u16,
            ..Hello::zeroed()
        };
        for (index, lane) in self.lanes.iter().enumerate() {
            hello.queue_pairs[index] = lane.pair.number();
            // Only the first hello to arrive is read for this, and no receive is used before that.
            hello.credits[index] = lane.window.as_ref().map_or(0, Window::posted) as u32;
        }
        Ok(fabric.open_ports[self.port].connector.send(path, self.remote.connector, hello)?)
    }

    /// What the peer has written in the credit table, or zero.
    #[inline]
    pub fn reported(&self, entry: usize) -> u64 {
        self.credit_table.as_ref().map_or(0, |credit_table| credit_table.read(entry))
    }
}
