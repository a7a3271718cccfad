//! What all links share: ports, buffers and settings.

use crate::card::Card;
use crate::counters::Counters;
use crate::memory::{Buffer, Devices, Pool};
use crate::open_port::{self, Id, OpenPort};
use crate::params::Params;
use crate::queues::{self, Queue};
use crate::transfer::Job;
use crate::{credit_table, lanes, ports, wire};
use bytemuck::Zeroable;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::hash::{BuildHasher, RandomState};
use tutti_abi::tracing::warn;
use tutti_abi::{Error, Host, Peer};
use tutti_support::{Growth, Window};
use tutti_verbs::{Access, Completion, Span, Trouble};

pub struct Fabric {
    /// By port. They are dropped before the buffers that are posted to them.
    pub open_ports: Vec<OpenPort>,
    pub receives: Receives,
    /// By queue.
    pub send_pools: Vec<Pool>,
    /// For credit tables, and for the results of atomics.
    pub cells: Pool,
    pub jobs: Slab<Job>,
    /// Of transfers that have failed, for the next poll to report.
    pub lost_tokens: Vec<u64>,
    /// Peers that have been offered a ring, and have not refused it.
    pub polled: Vec<Peer>,
    /// How many polls there have been.
    pub polls: u64,
    pub queues: Vec<Queue>,
    pub devices: Devices,
    pub card: Card,
    pub counters: Counters,
    pub params: Params,
    pub host: Host,
    /// How often a link to each peer has been used and closed, if ever.
    pub generations: FxHashMap<Peer, u64>,
    warned_of_pinning: bool,
}

impl Fabric {
    pub fn open(host: Host) -> Result<Self, Error> {
        let params = Params::read(&host);
        let queues = queues::parse(&params.receive_queues)?;
        if params.free_list_max == 0 {
            return Err("btl_openib_free_list_max must be above 0, or -1 for no limit".into());
        }
        let ports = ports::find(&params)?;
        let devices: Devices = ports.iter().map(|port| port.device.clone()).collect();
        let open_port = |(index, port)| OpenPort::new(port, index, &devices, &params, &queues);
        let open_ports =
            ports.into_iter().enumerate().map(open_port).collect::<Result<Vec<_>, _>>()?;

        let (secret, port_count) = (RandomState::new().hash_one(0), open_ports.len() as u32);
        let job = host.surroundings();
        // On one host it is opened only to carry the messages of that host's own ranks.
        let elsewhere =
            if job.ranks > job.local_ranks { job.ranks - job.local_ranks } else { job.ranks - 1 };
        let demand =
            lanes::Demand { peers: elsewhere as usize, local_ranks: job.local_ranks as usize };
        let queue_pairs =
            devices.iter().map(|device| device.limits.max_qp as usize).min().unwrap_or(0);
        let room = lanes::Room { queue_pairs, receives: params.spare_receives() };
        let is_frugal = u32::from(!lanes::all_fit(&queues, &demand, &room));
        let mut card = Card { secret, port_count, is_frugal, ..Card::zeroed() };
        card.ports.iter_mut().zip(&open_ports).for_each(|(port, open_port)| *port = open_port.card);
        for (word, queue) in card.queues.iter_mut().zip(&queues) {
            *word = 2 * queue.size as u32 + u32::from(queue.shared.is_some());
        }

        let most = params.free_list_max.try_into().unwrap_or(usize::MAX);
        let sends = Growth { first: params.free_list_num, step: params.free_list_inc, most };
        let unlimited = |step| Growth { first: step, step, most: usize::MAX };
        let pool = |queue: &Queue, growth| {
            let len = wire::HEAD + wire::padded(queue.size) + wire::CHECKSUM;
            Pool::new(&devices, len, Access::Local, growth)
        };
        let receive_pool = |queue: &Queue| pool(queue, unlimited(queue.window.most.min(32)));
        let mut fabric = Self {
            open_ports,
            receives: Receives {
                posted: Slab::new(),
                pools: queues.iter().map(receive_pool).collect(),
            },
            send_pools: queues.iter().map(|queue| pool(queue, sends)).collect(),
            cells: Pool::new(&devices, credit_table::BYTES, Access::Remote, unlimited(32)),
            jobs: Slab::new(),
            lost_tokens: Vec::new(),
            polled: Vec::new(),
            polls: 0,
            counters: Counters::register(&host),
            generations: FxHashMap::default(),
            warned_of_pinning: false,
            queues,
            devices,
            card,
            params,
            host,
        };
        for pool in fabric.send_pools.iter_mut().chain([&mut fabric.cells]) {
            pool.grow()?;
        }
        for (port, queue) in (0..port_count as usize)
            .flat_map(|port| (0..wire::MOST_QUEUES).map(move |queue| (port, queue)))
        {
            if let Some(Some(shared)) = fabric.open_ports[port].shared.get(queue) {
                let size = shared.window.size();
                fabric.open_ports[port].admit(size)?;
                fabric.refill_shared(port, queue)?;
            }
        }
        Ok(fabric)
    }

    /// The first queue that takes a payload of `len` bytes.
    #[inline]
    pub fn queue_for(&self, len: usize) -> usize {
        self.queues.iter().position(|queue| len <= queue.size).expect("it is within max_payload")
    }

    #[inline]
    pub fn send_buffer(&mut self, pool: usize) -> Option<Buffer> {
        self.send_pools[pool].free.take().or_else(|| {
            match self.send_pools[pool].grow() {
                Ok(grew) => self.counters.pool_growths.add(grew.into()),
                Err(error) => self.note_pinning_failure(&error),
            }
            self.send_pools[pool].free.take()
        })
    }

    /// For memory that the job can do without.
    pub fn note_pinning_failure(&mut self, error: &tutti_verbs::Error) {
        if matches!(error, tutti_verbs::Error::LockedMemory { .. })
            && !std::mem::replace(&mut self.warned_of_pinning, true)
        {
            warn!("{error}. The job goes on, more slowly");
        }
    }

    /// Replaces a receive that a shared queue has used, and adds more if a burst nearly emptied it.
    pub fn used_shared(&mut self, port: usize, queue: usize) {
        let OpenPort { shared, receive_room, .. } = &mut self.open_ports[port];
        let (Some(shared), Some(sharing)) = (&mut shared[queue], self.queues[queue].shared) else {
            return;
        };
        shared.window.note_used();
        shared.burst += 1;
        if shared.burst + sharing.limit >= shared.window.posted()
            && open_port::widen(&mut shared.window, receive_room, self.params.spare_receives())
        {
            self.counters.shared_growths.add(1);
        }
        if let Err(error) = self.refill_shared(port, queue) {
            self.note_pinning_failure(&error);
        }
    }

    /// Takes the completions of a queue pair that is going out of those that wait, so that its
    /// receives are used again, and none is taken for that of a later pair with its number.
    pub fn purge_completions(&mut self, port: usize, pair: u32, queue: usize) {
        let (open_port, mut batch) =
            (&mut self.open_ports[port], [Completion::default(); open_port::BATCH]);
        while let Ok(count @ 1..) = open_port.completions.poll(&mut batch) {
            open_port.taken.extend_from_slice(&batch[..count]);
        }
        let stale: Vec<_> = open_port.taken.extract_if(.., |it| it.queue_pair() == pair).collect();
        for completion in stale {
            if let Id::Receive(slot) = completion.id().into() {
                self.receives.pools[queue].free.give_back(self.receives.posted.remove(slot).0);
                self.used_shared(port, queue);
            }
        }
    }

    /// Tells the user what the devices have to report.
    #[cold]
    pub fn read_events(&mut self) {
        for open_port in &mut self.open_ports {
            while let Some(Trouble { words, is_fatal }) = open_port.port.device.next_trouble() {
                if is_fatal {
                    self.host.fatal(&words);
                } else if !std::mem::replace(&mut open_port.has_reported_trouble, true) {
                    warn!("{words}. Its rails will fail unless it recovers within their retries");
                }
            }
        }
    }

    fn refill_shared(&mut self, port: usize, queue: usize) -> tutti_verbs::Result<()> {
        let Some(shared) = &mut self.open_ports[port].shared[queue] else { return Ok(()) };
        // SAFETY: `refill` keeps the buffer until its completion.
        let post = |id, room| unsafe { shared.queue.post_receive(id, room) };
        self.receives.refill(&mut shared.window, (port, SHARED), queue, post)
    }
}

/// A port, and the number of the queue pair there that a receive is posted to.
pub type Owner = (usize, u32);
/// Stands for a shared queue. Queue pairs have numbers of 24 bits.
const SHARED: u32 = u32::MAX;

/// Buffers for receiving.
pub struct Receives {
    pub posted: Slab<(Buffer, Owner)>,
    /// By queue. The windows bound them.
    pub pools: Vec<Pool>,
}

impl Receives {
    /// Takes back what was posted to a queue pair that is gone.
    pub fn reclaim(&mut self, gone: Owner, queue: usize) {
        let slots = self.posted.iter().filter(|(_, (_, owner))| *owner == gone);
        for slot in slots.map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.pools[queue].free.give_back(self.posted.remove(slot).0);
        }
    }

    #[inline]
    pub fn refill(
        &mut self,
        window: &mut Window,
        owner: Owner,
        queue: usize,
        post: impl Fn(u64, Span) -> tutti_verbs::Result<()>,
    ) -> tutti_verbs::Result<()> {
        for _ in 0..window.shortfall() {
            let buffer = self.pools[queue].take()?;
            post(Id::Receive(self.posted.vacant_key()).into(), buffer.whole(owner.0))?;
            self.posted.insert((buffer, owner));
            window.note_posted();
        }
        Ok(())
    }
}
