//! What all peers share on one port.

use crate::card::PortCard;
use crate::connector::{self, Connector};
use crate::memory::Devices;
use crate::params::Params;
use crate::ports;
use crate::queues::Queue;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use tutti_abi::{Error, Peer};
use tutti_support::{Budget, Window};
use tutti_verbs::{Completion, CompletionQueue, Port, QueuePair, Shape, SharedQueue};

pub const BATCH: usize = 16;

pub struct OpenPort {
    pub port: Port,
    pub card: PortCard,
    /// Whether it is on the socket of this rank.
    pub is_near: bool,
    pub completions: Rc<CompletionQueue>,
    /// Completions that were taken just before sleeping, and are not handled yet.
    pub taken: Vec<Completion>,
    pub connector: Connector,
    /// By queue.
    pub shared: Vec<Option<Shared>>,
    /// By the number of the queue pair.
    pub lanes: FxHashMap<u32, LaneId>,
    pub inline_bytes: usize,
    /// Shares of the completion queue. A quarter is left for what a failed rail flushes.
    pub sends: Budget,
    pub receive_room: usize,
    /// The user hears once of each, however many peers there are.
    pub has_reported_trouble: bool,
    pub has_reported_rail: bool,
}

pub struct Shared {
    pub queue: Rc<SharedQueue>,
    pub window: Window,
    /// Packets since the completion queue was last empty.
    pub burst: usize,
}

#[derive(Clone, Copy)]
pub struct LaneId {
    pub peer: Peer,
    pub rail: usize,
    /// Its place in the rail.
    pub lane: usize,
    pub queue: usize,
}

/// What a request's id says.
#[derive(Clone, Copy)]
pub enum Id {
    Send,
    Receive(usize),
    Connector(usize),
}

impl From<Id> for u64 {
    fn from(id: Id) -> Self {
        match id {
            Id::Send => 0,
            Id::Receive(slot) => (slot as u64) << 2 | 1,
            Id::Connector(slot) => (slot as u64) << 2 | 2,
        }
    }
}

impl From<u64> for Id {
    fn from(word: u64) -> Self {
        match word & 3 {
            0 => Self::Send,
            1 => Self::Receive(word as usize >> 2),
            _ => Self::Connector(word as usize >> 2),
        }
    }
}

impl OpenPort {
    pub fn new(
        port: Port,
        index: usize,
        devices: &Devices,
        params: &Params,
        queues: &[Queue],
    ) -> Result<Self, Error> {
        ports::check_limits(&port, params, queues)?;
        let device = &port.device;
        let completions = CompletionQueue::new(device, params.cq_size + connector::COMPLETIONS)?;
        let connector = Connector::new(&port, index, &completions, devices)?;
        let share = |queue: &Queue| {
            let window = Window::new(queue.window);
            SharedQueue::new(device, queue.window.most).map(|queue| Shared {
                queue,
                window,
                burst: 0,
            })
        };
        let shared = queues.iter().map(|queue| queue.shared.map(|_| share(queue)).transpose());
        let weight = params.bandwidth.get(index).or(params.bandwidth.last());
        let weight = weight.map_or(Ok(0), |text| {
            text.parse()
                .map_err(|_| format!("btl_openib_bandwidth: {text} is not a number of Mbit/s"))
        })?;
        let card = PortCard {
            gid: port.address.gid.octets(),
            connector: connector.pair.number(),
            megabits: if weight == 0 { port.megabits() } else { weight },
            longest_message: port.attributes.max_msg_sz,
            lid: port.address.lid,
            mtu: ports::mtu(&port, params) as u16,
            reads_in: params.ib_max_rdma_dst_ops as u16,
            needs_grh: port.address.needs_grh.into(),
            atomics: u32::from(device.has_atomics()) + u32::from(device.has_global_atomics()),
        };
        Ok(Self {
            shared: shared.collect::<Result<_, _>>()?,
            inline_bytes: inline_bytes(&port, &completions, params)?,
            taken: Vec::with_capacity(BATCH),
            lanes: FxHashMap::default(),
            sends: Budget::new(params.cq_size / 4),
            receive_room: params.cq_size / 2,
            has_reported_trouble: false,
            has_reported_rail: false,
            is_near: device.is_near(),
            port,
            card,
            completions,
            connector,
        })
    }

    /// Sets aside room in the completion queue for a new window.
    pub fn admit(&mut self, receives: usize) -> Result<(), Error> {
        let full =
            || format!("{} has no room for more receives. Raise btl_openib_cq_size", self.port);
        self.receive_room = self.receive_room.checked_sub(receives).ok_or_else(full)?;
        Ok(())
    }
}

/// Doubles a window, unless that would leave less than `spare` of `room` for peers yet to come.
pub fn widen(window: &mut Window, room: &mut usize, spare: usize) -> bool {
    let before = window.size();
    let grew = *room >= before + spare && window.grow();
    *room -= window.size() - before;
    grew
}

/// Verbs has no way to ask for this limit but to try.
fn inline_bytes(
    port: &Port,
    completions: &Rc<CompletionQueue>,
    params: &Params,
) -> Result<usize, Error> {
    let fits = |&inline_bytes: &usize| {
        let shape = Shape { sends: 1, receives: 1, inline_bytes };
        QueuePair::reliable(port, completions, None, shape).is_ok()
    };
    match usize::try_from(params.max_inline_data) {
        Err(_) => Ok([256, 128, 64].into_iter().find(fits).unwrap_or(0)),
        Ok(wanted) if fits(&wanted) => Ok(wanted),
        Ok(wanted) => {
            let most = Vec::from_iter(1..wanted).partition_point(fits);
            Err(ports::beyond_limit(port, "max_inline_data", wanted, most))
        }
    }
}
