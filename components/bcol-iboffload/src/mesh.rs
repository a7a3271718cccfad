//! A team's connections: a queue pair to every other rank, and the pinned slots that it uses.
//!
//! A sender that has used up the receives posted for it is held back by the adapter, which tries
//! again without limit.

use crate::engine::{Extent, Failure};
use crate::params::Params;
use bytemuck::{Pod, Zeroable};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti_abi::{Source, Target};
use tutti_verbs::*;

type Result<T> = std::result::Result<T, Failure>;

const HEAD: usize = size_of::<Extent>();
const LONGEST_PACKET: usize = 4096;
const RETRY_FOR_EVER: u8 = 7;
/// In a request's id, beside the peer's rank.
const IS_SEND: u64 = 1 << 32;

/// What one rank tells another, to be connected to it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct QpAddress {
    gid: [u8; 16],
    queue_pair: u32,
    slot_len: u32,
    mtu: u32,
    lid: u16,
    needs_grh: u16,
}

pub struct Mesh {
    /// By rank, with none for this one. First, so that they are gone before their memory.
    links: Vec<Option<Connection>>,
    pub completions: Rc<CompletionQueue>,
    region: MemoryRegion,
    memory: Pages,
    port: Port,
    slot_len: usize,
    depth: usize,
}

/// Slots are used in turn: `depth` for sends, and then as many for receives.
struct Connection {
    pair: QueuePair,
    first_slot: usize,
    sent: usize,
    taken: usize,
    /// The mark of each send under way.
    sending: VecDeque<u64>,
    /// The length of each message that has come and is not yet taken.
    arrived: VecDeque<usize>,
}

impl Mesh {
    pub fn new(port: &Port, params: &Params, rank: usize, size: usize) -> Result<Self> {
        let (depth, slot_len) = (params.receives_ahead, HEAD + params.max_frag_size);
        let (slots, limits) = (2 * depth * (size - 1), &port.device.limits);
        for (name, wanted, most) in [
            ("max_frag_size", params.max_frag_size, port.attributes.max_msg_sz as usize - HEAD),
            ("receives_ahead", depth, limits.max_qp_wr as usize),
            ("receives_ahead", depth, limits.max_cqe as usize / (2 * (size - 1))),
        ] {
            if wanted > most {
                return Err(Failure::BeyondLimit { name, wanted, port: port.to_string(), most });
            }
        }
        let memory = Pages::new(slots * slot_len)?;
        // SAFETY: the region is dropped before the memory.
        let region = unsafe { port.device.register(memory.base, memory.len, Access::Local) }?;
        let (completions, port) = (CompletionQueue::new(&port.device, slots)?, port.clone());
        let mut mesh =
            Self { links: Vec::new(), completions, region, memory, port, slot_len, depth };
        for peer in 0..size {
            if peer == rank {
                mesh.links.push(None);
                continue;
            }
            let shape = Shape { sends: depth, receives: depth, inline_bytes: 0 };
            let pair = QueuePair::reliable(&mesh.port, &mesh.completions, None, shape)?;
            let first_slot = 2 * depth * (peer - usize::from(peer > rank));
            let (sending, arrived) = Default::default();
            mesh.links.push(Some(Connection {
                pair,
                first_slot,
                sent: 0,
                taken: 0,
                sending,
                arrived,
            }));
            (0..depth).try_for_each(|turn| mesh.post_receive(peer, first_slot + depth + turn))?;
        }
        Ok(mesh)
    }

    /// One for each rank.
    pub fn addresses(&self) -> Vec<QpAddress> {
        let address = |link: &Option<Connection>| QpAddress {
            gid: self.port.address.gid.octets(),
            queue_pair: link.as_ref().map_or(0, |link| link.pair.number()),
            slot_len: self.slot_len as u32,
            mtu: self.port.attributes.active_mtu,
            lid: self.port.address.lid,
            needs_grh: self.port.address.needs_grh.into(),
        };
        self.links.iter().map(address).collect()
    }

    /// `addresses` has one from each rank.
    pub fn connect(&self, params: &Params, addresses: &[QpAddress]) -> Result<()> {
        for (link, remote) in self.links.iter().zip(addresses) {
            let Some(link) = link else { continue };
            if remote.slot_len as usize != self.slot_len {
                return Err(Failure::Device("ranks differ in bcol_iboffload_max_frag_size".into()));
            }
            if (remote.lid == 0) != (self.port.address.lid == 0) {
                let why =
                    "some ranks chose InfiniBand and some RoCE: set bcol_iboffload_if_include";
                return Err(Failure::Device(why.into()));
            }
            let address = Address {
                gid: remote.gid.into(),
                lid: remote.lid,
                needs_grh: remote.needs_grh != 0,
            };
            let service = Service {
                level: params.ib_service_level as u8,
                traffic_class: params.traffic_class as u8,
            };
            let path = self.port.path_to(address, service)?;
            let how = Reliability {
                mtu: remote.mtu.min(self.port.attributes.active_mtu),
                timeout: params.ib_timeout as u8,
                retries: params.ib_retry_count as u8,
                rnr_timer: params.ib_min_rnr_timer as u8,
                rnr_retries: RETRY_FOR_EVER,
                reads_out: 1,
                reads_in: 1,
            };
            link.pair.connect(&path, remote.queue_pair, how)?;
        }
        Ok(())
    }

    /// Sends every peer a first message, as long as the longest packet, and waits for the adapters
    /// to confirm them. That needs no help from the peers, but all must have connected.
    pub fn test_paths(&mut self, patience: Duration) -> Result<()> {
        let (filling, end) =
            (vec![0; LONGEST_PACKET.min(self.slot_len - HEAD)], Instant::now() + patience);
        let mut unconfirmed: Vec<_> =
            (0..self.links.len()).filter(|&it| self.links[it].is_some()).collect();
        for &peer in &unconfirmed {
            self.send(peer, Extent::zeroed(), filling.as_slice().into(), peer as u64)?;
        }
        while !unconfirmed.is_empty() {
            let is_late = Instant::now() > end;
            if self.poll(|mark| unconfirmed.retain(|&peer| peer as u64 != mark))? {
                continue;
            } else if is_late {
                let (port, rank) = (&self.port, unconfirmed[0]);
                return Err(Failure::Device(format!(
                    "a packet from {port} to rank {rank} was not confirmed in {patience:?}"
                )));
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(())
    }

    /// Copies and sends a message, if there is a slot for it. [`Self::poll`] gives `mark` back.
    pub fn send(&mut self, to: usize, head: Extent, data: Source<'_>, mark: u64) -> Result<bool> {
        let depth = self.depth;
        let link = self.link(to);
        if !link.pair.has_room() {
            return Ok(false);
        }
        let slot = link.first_slot + link.sent % depth;
        self.slot(slot).write(bytemuck::bytes_of(&head));
        self.slot(slot).slice(HEAD, data.len()).copy_from(data);
        let span = self.span(slot, HEAD + data.len());
        let link = self.link(to);
        // SAFETY: the slot's turn comes again only after this send's completion.
        unsafe { link.pair.post(IS_SEND | to as u64, Operation::Send, span, true) }?;
        link.sent += 1;
        link.sending.push_back(mark);
        Ok(true)
    }

    /// Copies as much as fits of a peer's next message, if it has come, and gives its head.
    pub fn take(&mut self, from: usize, into: Target<'_>) -> Result<Option<Extent>> {
        let depth = self.depth;
        let link = self.link(from);
        let Some(len) = link.arrived.pop_front() else { return Ok(None) };
        let slot = link.first_slot + depth + link.taken % depth;
        link.taken += 1;
        let (message, mut head) = (self.slot(slot).source(), Extent::zeroed());
        Target::from(bytemuck::bytes_of_mut(&mut head)).copy_from(message.slice(0, HEAD));
        into.copy_from(message.slice(HEAD, into.len().min(len - HEAD)));
        self.post_receive(from, slot)?;
        Ok(Some(head))
    }

    /// Notes completions, shows the mark of each send that has arrived, and says if there were any.
    pub fn poll(&mut self, mut delivered: impl FnMut(u64)) -> Result<bool> {
        let mut batch = [Completion::default(); 32];
        let count = self.completions.poll(&mut batch)?;
        for completion in &batch[..count] {
            let rank = (completion.id() & !IS_SEND) as usize;
            if !completion.succeeded() {
                let mut status = completion.status(&self.port.device);
                status.extend(
                    self.port.device.next_trouble().map(|it| format!(", and {}", it.words)),
                );
                return Err(Failure::Connection { rank, port: self.port.to_string(), status });
            }
            let link = self.link(rank);
            if completion.id() & IS_SEND == 0 {
                link.arrived.push_back(completion.bytes());
                // The first is the peer's test of the path.
                if link.taken == 0 {
                    self.take(rank, Target::from(&mut [][..]))?;
                }
            } else {
                link.pair.retire();
                delivered(link.sending.pop_front().expect("only posted sends complete"));
            }
        }
        Ok(count > 0)
    }

    fn post_receive(&mut self, from: usize, slot: usize) -> Result<()> {
        let buffer = self.span(slot, self.slot_len);
        // SAFETY: the slot is read only after its completion.
        Ok(unsafe { self.link(from).pair.post_receive(from as u64, buffer) }?)
    }

    fn link(&mut self, rank: usize) -> &mut Connection {
        self.links[rank].as_mut().expect("no chain sends to its own rank")
    }

    fn slot(&self, index: usize) -> Target<'_> {
        let all = tutti_abi::raw::Buffer::contiguous(self.memory.base, self.memory.len);
        // SAFETY: the pages live as long as `self`, and no reference points into them.
        unsafe { Target::from_raw(all) }.slice(index * self.slot_len, self.slot_len)
    }

    fn span(&self, slot: usize, len: usize) -> Span {
        let addr = self.slot(slot).raw().base as u64;
        Span { addr, length: len as u32, lkey: self.region.local_key }
    }
}

/// Memory that shares no page with the program's.
struct Pages {
    base: *mut u8,
    len: usize,
}

impl Pages {
    fn new(len: usize) -> Result<Self> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks the address.
        let base = unsafe { libc::mmap(std::ptr::null_mut(), len, access, kind, -1, 0) };
        if base == libc::MAP_FAILED {
            let why = std::io::Error::last_os_error();
            return Err(Failure::Device(format!("cannot map {len} bytes: {why}")));
        }
        Ok(Self { base: base.cast(), len })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: they were mapped so, and are not used again.
        unsafe { libc::munmap(self.base.cast(), self.len) };
    }
}
