//! Cray's Gemini and Aries networks, through uGNI. Short messages go through mailboxes, longer ones
//! by eager get, and long ones straight between the program's buffers.
//!
//! It has been tested on a software model of the library, and not on hardware.

mod connect;
mod counters;
mod eager;
mod gni;
mod memory;
mod params;
mod rdma;
mod smsg;

use connect::{Endpoint, Wildcard};
use counters::Counters;
use gni::{Address, Device, Event, Queue};
use memory::{Memory, Piece};
use params::Params;
use rdma::{Action, Purpose, Span};
use rustc_hash::FxHashMap;
use smsg::{HEADERS, SHORTEST_LIMIT, Tag};
use std::rc::Rc;
use tutti_abi::btl::{Abilities, Atomic, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::{Error, Host, Outcome, Peer, Sleep};
use tutti_support::{FreeList, Growth, WaitList};
use ugni_sys::SmsgAttr;

tutti_abi::export! {
    btl "ugni": Ugni, params Params,
    about "Cray Gemini and Aries networks. Tested on a software model, not on hardware",
    priority "65534",
    needs_library_in "library",
    reach "network",
}

/// Asking after datagrams is a system call, so it is done this seldom unless one is awaited.
const POLLS_PER_DATAGRAM_PROBE: u32 = 64;
/// A remote event has room for this many bits of the sender's identity.
const IDENTITY_BITS: u32 = 24;

struct Ugni {
    endpoints: FxHashMap<Peer, Endpoint>,
    /// Endpoints with messages that wait for credit or room, and those with a mailbox to read.
    wait_list: WaitList,
    unread: WaitList,
    /// Endpoints that have offered a mailbox and have none from the peer.
    connecting: usize,
    polls_until_probe: u32,
    wildcard: Wildcard,
    /// What all mailboxes have in common.
    mailbox: SmsgAttr,
    mailboxes: FreeList<Piece>,
    fragments: smsg::Fragments,
    eager: eager::Eager,
    transfers: rdma::Transfers,
    memory: Memory,
    queues: Queues,
    device: Rc<Device>,
    closing: bool,
    /// By what their remote events carry, which processes of different jobs may share.
    senders: FxHashMap<u64, Vec<Peer>>,
    counters: Counters,
    params: Params,
    host: Host,
}

struct Queues {
    smsg: Queue,
    rdma: Queue,
    remote: Queue,
}

impl Btl for Ugni {
    fn open(host: Host) -> Result<Self, Error> {
        let (params, job) = (Params::read(&host), host.surroundings());
        let longest = params.smsg_bytes(job.ranks);
        if longest < SHORTEST_LIMIT {
            return Err(format!(
                "btl_ugni_smsg_limit is {longest}. It must be 0, or at least {SHORTEST_LIMIT}"
            )
            .into());
        }
        let device = Device::open(&params)?;
        let (smsg, rdma) =
            (device.queue(params.local_cq_size)?, device.queue(params.local_cq_size)?);
        let queues = Queues { smsg, rdma, remote: device.queue(params.remote_cq_size)? };
        let mut mailbox = connect::mailbox_shape(params.smsg_max_credits, longest);
        mailbox.buff_size = device.mailbox_bytes(&mailbox)?;
        let registrations = match params.max_mem_reg {
            0 => (device.job_registrations.unwrap_or(1200) / u64::from(job.local_ranks)) as usize,
            given => given as usize,
        };
        // Blocks of 2 MiB, or larger if those would take over an eighth of the registrations.
        let step = ((2 << 20) / mailbox.buff_size as usize)
            .max(job.ranks as usize / (registrations / 8).max(1))
            .max(1);
        let counters = Counters::register(&host);
        let ugni = Self {
            endpoints: FxHashMap::default(),
            wait_list: WaitList::default(),
            unread: WaitList::default(),
            connecting: 0,
            polls_until_probe: 0,
            wildcard: Wildcard::new(&device, queues.smsg)?,
            mailbox,
            mailboxes: FreeList::new(Growth { first: step.min(32), step, most: usize::MAX }),
            fragments: smsg::Fragments::new(&params, counters.smsg_fragments),
            eager: eager::Eager::new(params.eager_buffers()),
            transfers: rdma::Transfers::new(&params),
            memory: Memory::new(&host, device.clone(), registrations),
            queues,
            device,
            closing: false,
            senders: FxHashMap::default(),
            counters,
            params,
            host,
        };
        let Address { nic, instance } = ugni.device.address;
        let words = [nic.into(), instance.into()].into_iter().chain(ugni.sizes());
        host.publish(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
        Ok(ugni)
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        if peer == self.host.surroundings().me {
            return Err("it does not lead from a rank to itself; btl self does".into());
        }
        let published = self.host.lookup(peer).ok_or("the peer has not opened it")?;
        let [nic, instance, sizes @ ..] = eager::words::<5>(&published);
        if sizes != self.sizes() {
            return Err(
                "the peer has another btl_ugni_smsg_limit, smsg_max_credits or eager_limit".into(),
            );
        }
        self.bind(peer, Address { nic: nic as u32, instance: instance as u32 })?;
        let overtakes = self.params.eager_limit > self.mailbox.msg_maxsize as usize;
        let order = if overtakes { Abilities::NONE } else { Abilities::ORDERED };
        let limits = Limits::new(
            order | Abilities::PUT | Abilities::GET | Abilities::ATOMIC,
            self.params.eager_limit - HEADERS,
        );
        Ok(Limits { direct_min: 0, ..limits })
    }

    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        if self.endpoint(to).has_failed {
            return Outcome::PEER_FAILED;
        }
        let Some(fragment) = self.fragments.take() else { return Outcome::NO_ROOM };
        let sent = if HEADERS + payload.len() <= self.mailbox.msg_maxsize as usize {
            self.counters.smsg_sends.add(1);
            self.queue_message(fragment, to, Tag::Message, header, *payload).map(|()| true)
        } else {
            self.offer(fragment, to, header, *payload)
        };
        self.started(sent, payload.len(), Outcome::DONE)
    }

    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        let active = self.progress(Some(sink));
        self.or_fail(active)
    }

    fn arm(&mut self) -> Sleep {
        self.polls_until_probe = 0;
        // The queues have nothing that the core could sleep on.
        Sleep::BRIEFLY
    }

    unsafe fn register(&mut self, _: Peer, region: &mut Region) -> Outcome {
        self.memory.open(region)
    }

    fn deregister(&mut self, region: &Region) {
        self.memory.close(region);
    }

    unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        self.transfer(to, transfer, true)
    }

    unsafe fn get(&mut self, from: Peer, transfer: &Transfer) -> Outcome {
        self.transfer(from, transfer, false)
    }

    unsafe fn atomic(&mut self, at: Peer, atomic: &Atomic) -> Outcome {
        let action = match atomic.operation {
            Atomic::FETCH_ADD => Action::Atomic(ugni_sys::FMA_ATOMIC_FADD, [atomic.operand, 0]),
            Atomic::COMPARE_SWAP => {
                Action::Atomic(ugni_sys::FMA_ATOMIC_CSWAP, [atomic.expected, atomic.operand])
            }
            _ => return Outcome::DECLINED,
        };
        let begun = self.begin_atomic(at, atomic, action);
        self.started(begun, 8, Outcome::PENDING)
    }

    /// The mailboxes stay, in case the two meet again. What the library has begun cannot be stopped.
    fn part(&mut self, peer: Peer, failed: bool) -> bool {
        if failed {
            self.give_up(peer);
        }
        let Some(endpoint) = self.endpoints.get_mut(&peer) else { return true };
        if !endpoint.is_in_use() {
            return true;
        } else if !endpoint.said_goodbye {
            self.say_goodbye(peer);
            return false;
        } else if !endpoint.heard_goodbye || self.fragments.has_any_for(peer) {
            return false;
        }
        (endpoint.has_parted, endpoint.said_goodbye, endpoint.heard_goodbye) = (true, false, false);
        true
    }

    /// A rank says goodbye once all its work has ended, and stays until each peer has said so too.
    fn close(&mut self) -> bool {
        self.closing = true;
        let active = self.progress(None);
        self.or_fail(active);
        if !(self.fragments.are_all_free() && self.eager.is_idle() && self.transfers.is_idle()) {
            return false;
        }
        let used = || self.endpoints.iter().filter(|(_, endpoint)| endpoint.is_in_use());
        let Some((&peer, _)) = used().find(|(_, endpoint)| !endpoint.said_goodbye) else {
            return used().all(|(_, endpoint)| endpoint.heard_goodbye);
        };
        self.say_goodbye(peer);
        false
    }
}

impl Ugni {
    /// Unless there is no fragment for it.
    fn say_goodbye(&mut self, peer: Peer) {
        let said = self.send_word(peer, Tag::Goodbye, 0);
        self.endpoint(peer).said_goodbye = self.or_fail(said);
    }

    /// What two ranks must agree on.
    fn sizes(&self) -> [u64; 3] {
        [
            self.mailbox.msg_maxsize.into(),
            self.mailbox.mbox_maxcredit.into(),
            self.params.eager_limit as u64,
        ]
    }

    fn progress(&mut self, mut sink: Option<&mut Sink<'_>>) -> gni::Result<bool> {
        let mut active = false;
        self.polls_until_probe =
            self.polls_until_probe.checked_sub(1).unwrap_or(POLLS_PER_DATAGRAM_PROBE);
        if self.connecting > 0 || self.polls_until_probe == POLLS_PER_DATAGRAM_PROBE {
            active |= self.collect_datagrams()?;
        }
        active |= self.reap_messages()?
            | self.read_mailboxes(sink.as_deref_mut())?
            | self.reap_transfers(sink)?;
        active |= self.do_chores()?;
        for _ in 0..self.wait_list.len() {
            let peer = self.wait_list.pop().expect("it was counted");
            active |= self.send_waiting(Peer(peer as u32))?;
        }
        self.ask_for_poll_if_behind();
        Ok(active)
    }

    fn ask_for_poll_if_behind(&self) {
        if self.connecting > 0 || !self.wait_list.is_empty() || self.eager.has_chores() {
            self.host.poll_soon();
        }
    }

    fn transfer(&mut self, peer: Peer, transfer: &Transfer, is_put: bool) -> Outcome {
        let side = |region: &Region, offset| (region.address + offset, memory::handle_of(region));
        let (local, remote) = (
            side(&transfer.local, transfer.local_offset),
            side(&transfer.remote, transfer.remote_offset),
        );
        let (len, aligned) = (transfer.len, (local.0 | remote.0 | transfer.len).is_multiple_of(4));
        if !is_put && (!aligned || len > self.params.get_limit as u64) {
            return Outcome::DECLINED;
        }
        let begun = self.begin_transfer(
            peer,
            Span { local, remote, len, action: if is_put { Action::Put } else { Action::Get } },
            Purpose::Pml(transfer.token),
        );
        if is_put { self.counters.puts } else { self.counters.gets }
            .add(matches!(begun, Ok(true)).into());
        self.started(begun, len as usize, Outcome::PENDING)
    }

    fn started(&self, had_room: gni::Result<bool>, bytes: usize, outcome: Outcome) -> Outcome {
        if !self.or_fail(had_room) {
            return Outcome::NO_ROOM;
        }
        self.counters.bytes_sent.add(bytes);
        self.ask_for_poll_if_behind();
        outcome
    }

    /// The next entry of a local queue, if that `is_in_use`.
    fn local_event(&self, queue: Queue, is_in_use: bool) -> gni::Result<Option<u64>> {
        Ok(match if is_in_use { self.device.event(queue)? } else { None } {
            Some(Event::Overrun) => self.host.fatal("a local completion queue was overrun"),
            Some(Event::Entry(entry)) => Some(entry),
            None => None,
        })
    }

    /// A peer that has said goodbye needs nothing more, and may have gone.
    fn lose(&mut self, peer: Peer, reason: &str) {
        if !self.closing {
            self.host.peer_failed(peer, reason);
        }
        self.endpoint(peer).heard_goodbye = true;
    }

    fn or_fail<T>(&self, result: gni::Result<T>) -> T {
        result.unwrap_or_else(|failure| match failure.1 {
            ugni_sys::RC_ERROR_RESOURCE => self.host.fatal(&format!(
                "{failure}. Lower btl_ugni_max_mem_reg, or raise btl_ugni_eager_inc to use fewer registrations"
            )),
            _ => self.host.fatal(&failure.to_string()),
        })
    }
}
