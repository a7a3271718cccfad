//! Any network that libfabric reaches with reliable datagram endpoints.
//!
//! Messages travel in numbered packets, so the provider need keep no order, and credits bound what it must
//! hold. No tags are used, which spares cxi's matching lists. A link ends with a goodbye from each side,
//! since a provider may drop what it has not delivered when its endpoint is closed.

mod access;
mod buffers;
mod choice;
mod link;
mod params;
mod port;
mod receiving;
mod search;
mod sending;
mod wire;

use access::Access;
use buffers::{Buffer, Pending, Pool};
use choice::Seat;
use link::Link;
use params::{Counters, Params};
use port::Port;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use tutti_abi::btl::{Abilities, Atomic, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::tracing::info;
use tutti_abi::{Error, Host, MemoryKind, Outcome, Peer, PeerMap, Sleep};
use tutti_quiet_thread::Adopted;
use wire::{Card, FRAME_BYTES, HEAD_BYTES};

tutti_abi::export! {
    btl "ofi": Ofi, params Params,
    about "libfabric. It has run on the providers tcp, psm3 (sockets) and verbs (Soft-RoCE), and never on cxi, efa or opx",
    priority "2048",
    reach "network",
    channels "true",
    volunteers_with_adapter "cxi,efa,hfi1,irdma",
    named_in "mtl",
    needs_library_in "library",
}

/// cxi can miss a wake-up, so even a sleep on a descriptor is short.
const LONGEST_SLEEP: Sleep = Sleep(10_000);
/// The core goes on polling in the program's absence for so many idle polls, which saves telling it at
/// each send.
const IDLE_POLLS: u64 = 1000;

/// How many instances this process has opened, so that its channels take different adapters.
static OPENED: AtomicUsize = AtomicUsize::new(0);

struct Ofi {
    /// First, so that it is closed before the memory that it has been lent is freed.
    port: Port,
    pending: Pending<Operation>,
    sends: Pool,
    receives: Pool,
    links: PeerMap<Link>,
    /// Peers to which something is to be sent.
    listed: Vec<Peer>,
    /// Receives, and pieces of transfers, that the provider has refused for now.
    unposted: Vec<Buffer>,
    stalled: Vec<Access>,
    /// Packets and accesses that have not ended.
    unfinished: usize,
    polls: u64,
    /// The last poll at which any was, while the core is told to keep polling.
    last_busy: Option<u64>,
    last_attempt: Instant,
    closing_since: Option<Instant>,
    identity: Option<u64>,
    limits: Limits,
    longest_inject: usize,
    params: Params,
    counters: Counters,
    host: Host,
    _threads: Adopted,
}

enum Operation {
    Receive(Buffer),
    Send(Peer, Buffer),
    Access(Access),
}

impl Btl for Ofi {
    fn open(host: Host) -> Result<Self, Error> {
        let (params, job) = (Params::read(&host), host.surroundings());
        let seat = Seat {
            spans_hosts: job.ranks > job.local_ranks || job.visited,
            memory_node: host.locality(job.me).memory_node,
            number: host.place(job.me).seat as usize + OPENED.fetch_add(1, Relaxed),
        };
        let (port, threads) = tutti_quiet_thread::adopting(|| {
            let found = search::find(
                search::open_library(&params.library)?,
                &params,
                job.is_named(),
                &seat,
            )?;
            Port::open(found, job.ranks as usize, 2 * (params.receives + params.free_list_max))
        });
        let mut ofi = Self::new(host, params, port?, threads)?;
        for _ in 0..ofi.params.receives.min(ofi.port.facts.most_receives.max(1)) {
            ofi.receives
                .take(&mut ofi.port)?
                .into_iter()
                .for_each(|buffer| ofi.post_receive(buffer));
        }
        let (abilities, provider) = (ofi.limits.abilities, &*ofi.port.found.offer.network());
        let (packet_size, address) = (ofi.sends.each as u32, &ofi.port.own_address()?);
        host.publish(&Card { abilities, packet_size, provider, address }.encode());
        ofi.port.descriptor().into_iter().for_each(|descriptor| host.watch(descriptor));
        // A provider may need this process to answer before a peer's first message can leave.
        host.poll_now_and_then();
        info!("using {}, with packets of {packet_size} bytes", ofi.port.title());
        Ok(ofi)
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        if peer == self.host.surroundings().me {
            return Err("it does not lead from a rank to itself; btl self does".into());
        }
        // Seen over its sockets, after some such processes had come and gone.
        if peer.0 >= self.host.surroundings().ranks && self.port.found.offer.provider == "psm3" {
            return Err("psm3 can lose messages between jobs, so those need btl tcp".into());
        }
        let published = self.host.lookup(peer).ok_or("the peer has not opened it")?;
        let abilities =
            Abilities(self.check_card(&published)?.abilities.0 & self.limits.abilities.0);
        self.links.get_mut(peer).filter(|link| link.has_parted).map(Link::meet_again);
        Ok(Limits { abilities, ..self.limits })
    }

    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        self.send_message(to, header, *payload)
    }

    #[inline]
    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        self.progress(Some(sink))
    }

    fn arm(&mut self) -> Sleep {
        let is_waiting =
            !self.listed.is_empty() || !self.unposted.is_empty() || self.unfinished > 0;
        if !is_waiting && self.last_busy.take().is_some() {
            self.host.keep_polling(false);
        }
        match self.port.arm() {
            Some(false) => Sleep::NOT_NOW,
            Some(true) if !is_waiting => LONGEST_SLEEP,
            _ => Sleep::BRIEFLY,
        }
    }

    unsafe fn register(&mut self, _: Peer, region: &mut Region) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.open_region(region, None) }
    }

    unsafe fn register_device(
        &mut self,
        _: Peer,
        region: &mut Region,
        (kind, device): (MemoryKind, u32),
    ) -> Outcome {
        // An adapter cannot pin managed memory, whose pages move.
        let driver = match kind {
            MemoryKind::CUDA_DEVICE => ofi_sys::FI_HMEM_CUDA,
            MemoryKind::ROCM_DEVICE => ofi_sys::FI_HMEM_ROCR,
            _ => return Outcome::DECLINED,
        };
        // SAFETY: the caller's promise.
        unsafe { self.open_region(region, Some((driver, device))) }
    }

    fn deregister(&mut self, region: &Region) {
        self.close_region(region)
    }

    unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(to, transfer, true) }
    }

    unsafe fn get(&mut self, from: Peer, transfer: &Transfer) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(from, transfer, false) }
    }

    unsafe fn atomic(&mut self, at: Peer, atomic: &Atomic) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.change(at, atomic) }
    }

    fn part(&mut self, peer: Peer, failed: bool) -> bool {
        match failed {
            true => self.give_up(peer),
            false => self.say_goodbye(peer),
        }
        let link = self.links.get_or_insert_with(peer, Link::default);
        link.has_parted = link.is_over();
        link.has_parted
    }

    fn close(&mut self) -> bool {
        let since = *self.closing_since.get_or_insert_with(Instant::now);
        let open =
            Vec::from_iter(self.links.iter_mut().filter(|it| !it.1.is_over()).map(|it| it.0));
        open.iter().for_each(|&peer| self.say_goodbye(peer));
        while self.progress(None) {}
        // A peer that has already gone will never answer.
        self.links.iter_mut().all(|(_, link)| link.is_over())
            || since.elapsed() > self.params.close_timeout
    }
}

impl Ofi {
    fn new(host: Host, params: Params, port: Port, threads: Adopted) -> Result<Self, String> {
        let (facts, overhead) = (&port.facts, HEAD_BYTES + FRAME_BYTES);
        let least = overhead + Limits::LEAST_PAYLOAD;
        let packet = Some(params.packet_size.max(least).min(facts.longest_message))
            .filter(|&packet| packet >= least);
        let packet =
            packet.ok_or_else(|| format!("the messages of {} are too short", port.title()))?;
        let offered = [
            (facts.can_get, Abilities::GET),
            (facts.can_put, Abilities::PUT),
            (facts.has_atomics, Abilities::ATOMIC),
            (facts.reaches_devices, Abilities::DEVICE),
        ];
        let abilities =
            offered.iter().filter(|it| it.0).fold(Abilities::ORDERED, |all, it| all | it.1);
        let limits = Limits {
            eager_limit: params.eager_limit,
            direct_min: if facts.can_get { 0 } else { usize::MAX },
            ..Limits::new(abilities, packet - overhead)
        };
        let (pending, links, listed, unposted, stalled) = Default::default();
        Ok(Self {
            // The failure of an injected packet names no peer, and so cannot be outlived.
            longest_inject: if host.surroundings().tolerant { 0 } else { facts.longest_inject },
            port,
            pending,
            sends: Pool::new(packet, params.free_list_max),
            receives: Pool::new(packet, params.receives),
            links,
            listed,
            unposted,
            stalled,
            unfinished: 0,
            polls: 0,
            last_busy: None,
            last_attempt: Instant::now(),
            closing_since: None,
            identity: None,
            limits,
            params,
            counters: Counters::register(&host),
            host,
            _threads: threads,
        })
    }

    #[inline]
    fn identity(&mut self) -> u64 {
        *self.identity.get_or_insert_with(|| self.host.identity(self.host.surroundings().me))
    }

    fn check_card<'a>(&self, published: &'a [u8]) -> Result<Card<'a>, String> {
        let card = Card::decode(published).ok_or("the peer has another version of it")?;
        let own = (&*self.port.found.offer.network(), self.sends.each as u32);
        match (card.provider, card.packet_size) {
            theirs if theirs == own => Ok(card),
            (provider, size) => Err(format!(
                "the peer uses the provider {provider} with packets of {size} bytes, and this rank {} with {}. \
                 Give both the same btl_ofi_provider_include, btl_ofi_packet_size and job key",
                own.0, own.1
            )),
        }
    }

    #[inline]
    fn progress(&mut self, mut sink: Option<&mut Sink<'_>>) -> bool {
        self.polls += 1;
        // What has been gathered leaves first, and what the provider has refused after the queue is read.
        let mut is_active = !self.listed.is_empty() && self.attend_to_listed();
        is_active |= self.read_queue(sink.as_deref_mut());
        if !self.unposted.is_empty() || !self.stalled.is_empty() {
            std::mem::take(&mut self.unposted)
                .into_iter()
                .for_each(|buffer| self.post_receive(buffer));
            std::mem::take(&mut self.stalled)
                .into_iter()
                .for_each(|it| self.resume(it, sink.as_deref_mut()));
        }
        self.review_business();
        is_active
    }

    /// Most providers move data only while they are polled.
    #[inline]
    fn review_business(&mut self) {
        if self.unfinished > 0 || !self.listed.is_empty() {
            if self.last_busy.replace(self.polls).is_none() {
                self.host.keep_polling(true);
            }
        } else if self.last_busy.take_if(|last| self.polls - *last > IDLE_POLLS).is_some() {
            self.host.keep_polling(false);
        }
    }

    /// After a goodbye, the peer may have gone in good order.
    #[cold]
    fn fail(&mut self, peer: Peer, reason: &str) {
        let link = self.links.get_or_insert_with(peer, Link::default);
        if link.ending().is_none() {
            self.host.peer_failed(peer, reason);
            return self.give_up(peer);
        }
        (link.said_goodbye, link.heard_goodbye) = (true, true);
        self.drop_backlog(peer);
    }

    fn give_up(&mut self, peer: Peer) {
        self.links.get_or_insert_with(peer, Link::default).has_failed = true;
        self.drop_backlog(peer);
    }

    fn drop_backlog(&mut self, peer: Peer) {
        let link = self.links.get_or_insert_with(peer, Link::default);
        link.connecting = None;
        for (buffer, _) in link.backlog.drain(..) {
            self.sends.free.give_back(buffer);
            (link.sending, self.unfinished) = (link.sending - 1, self.unfinished - 1);
        }
    }
}
