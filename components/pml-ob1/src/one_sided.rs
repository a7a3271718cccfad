//! Puts, gets and atomics on a peer's memory, where its BTL can make them without the peer's help.
//!
//! Nothing is queued: an access starts at once, or is refused and left to the caller.

use crate::rendezvous::{Ended, Registration};
use crate::wire::Words;
use crate::{Ob1, State};
use slab::Slab;
use tutti_abi::btl::{Abilities, Atomic, Limits, Region, Transfer};
use tutti_abi::pml::{Access, AccessKind, Registered, SendRequest};
use tutti_abi::raw::Buffer;
use tutti_abi::{Error, Host, Outcome, Peer, Source, Target};

/// Marks the tokens of accesses, among those of a BTL's other transfers.
pub const TOKEN: u64 = 1 << 62;
/// Data up to this long is copied through a slot, which costs less than registering it.
const SLOT_BYTES: usize = 2048;
const SLOTS: usize = 64;

tutti_abi::counters! {
    struct Counters {
        window_puts: "Writes straight into a window's memory",
        window_gets: "Reads straight from a window's memory",
        window_atomics: "Atomic operations that the network made on a window",
    }
}

pub struct Accesses {
    /// This process's memory, by handle.
    opened: Slab<Registration>,
    attached: Slab<Attached>,
    /// By token.
    pending: Slab<Pending>,
    /// Each with the number of accesses that had been started before it.
    flushes: Vec<(u64, SendRequest)>,
    started: u64,
    /// Made by the first attachment, and never freed, since a BTL may keep it registered.
    slots: *mut u8,
    free_slots: Vec<usize>,
    counters: Counters,
}

#[derive(Clone, Copy)]
struct Attached {
    peer: Peer,
    transport: usize,
    limits: Limits,
    remote: Region,
    /// [`Accesses::slots`], as registered for this peer.
    slots: Option<Region>,
}

struct Pending {
    request: Ended,
    peer: Peer,
    number: u64,
    local: Local,
}

/// The memory at this end of an access.
#[derive(Clone, Copy)]
enum Local {
    Slot(usize),
    Registered(Registration),
}

impl Accesses {
    pub fn new(host: &Host) -> Self {
        let (opened, attached, pending, flushes, free_slots) = Default::default();
        let (slots, counters) = (std::ptr::null_mut(), Counters::register(host));
        Self { opened, attached, pending, flushes, started: 0, slots, free_slots, counters }
    }

    pub fn awaited_peers(&self) -> impl Iterator<Item = Peer> {
        self.pending.iter().map(|(_, pending)| pending.peer)
    }

    fn all_slots(&mut self) -> Target<'static> {
        if self.slots.is_null() {
            self.slots = vec![0u64; SLOTS * SLOT_BYTES / 8].leak().as_mut_ptr().cast();
            self.free_slots = (0..SLOTS).collect();
        }
        // SAFETY: the memory lasts for ever, and no reference points into it.
        unsafe { Target::from_raw(Buffer::contiguous(self.slots, SLOTS * SLOT_BYTES)) }
    }

    fn slot(&mut self, number: usize, len: usize) -> Target<'static> {
        self.all_slots().slice(number * SLOT_BYTES, len)
    }

    fn end_flushes(&mut self) {
        let is_due = |(started, flush): &mut (u64, SendRequest)| {
            let peer = flush.envelope().peer;
            !self.pending.iter().any(|(_, it)| it.peer == peer && it.number < *started)
        };
        self.flushes.extract_if(.., is_due).for_each(|(_, flush)| flush.complete(Outcome::DONE));
    }
}

impl Ob1 {
    pub fn open_memory(&mut self, peer: Peer, memory: Source<'_>) -> Result<Registered, Error> {
        let (transport, _) = self.direct_route(peer)?;
        // SAFETY: by the interface's contract, the memory is valid until it is deregistered.
        let region = unsafe { self.transports.get(transport).register(peer, memory) };
        let region = region.ok_or("the BTL cannot register that memory")?;
        let handle = self.state.accesses.opened.insert(Registration { transport, region }) as u64;
        let words = Words { region: Some(region), ..Words::default() };
        Ok(Registered { handle, key: words.encode(&mut Default::default()).into() })
    }

    pub fn close_memory(&mut self, handle: u64) {
        let Registration { transport, region } = self.state.accesses.opened.remove(handle as usize);
        // SAFETY: by the interface's contract, the peer has done with it.
        unsafe { self.transports.get(transport).deregister(&region) }
    }

    pub fn attach_memory(&mut self, peer: Peer, key: &[u8]) -> Result<u64, Error> {
        let (transport, limits) = self.direct_route(peer)?;
        let remote = Words::decode(key).region.ok_or("the key names no memory")?;
        let accesses = &mut self.state.accesses;
        // A copy by the kernel has no registration to save, and loses to a short message.
        let slots = (!limits.abilities.has(Abilities::CPU_DRIVEN)).then(|| accesses.all_slots());
        // SAFETY: the slots last for ever.
        let slots =
            slots.and_then(|it| unsafe { self.transports.get(transport).register(peer, *it) });
        Ok(accesses.attached.insert(Attached { peer, transport, limits, remote, slots }) as u64)
    }

    pub fn detach_memory(&mut self, attached: u64) {
        let Attached { transport, slots, .. } =
            self.state.accesses.attached.remove(attached as usize);
        // SAFETY: by the interface's contract, every access through it has been flushed.
        slots.inspect(|slots| unsafe { self.transports.get(transport).deregister(slots) });
    }

    /// `data` is the request's own.
    pub fn access(&mut self, access: Access, data: Buffer, request: Ended) {
        let way = self.state.accesses.attached[access.attached as usize];
        // SAFETY: a request's memory is valid until it is completed.
        let data = unsafe { Source::from_raw(data) };
        let local = match self.local_end(&way, access.kind, data) {
            Ok(local) => local,
            Err(refusal) => return request.complete(refusal),
        };
        let accesses = &mut self.state.accesses;
        let pending = Pending { request, peer: way.peer, number: accesses.started, local };
        accesses.started += 1;
        let token = TOKEN | accesses.pending.insert(pending) as u64;
        let outcome = self.start(&way, access, (local, data.len()), token);
        if matches!(outcome, Outcome::DONE | Outcome::PENDING) {
            let counters = &self.state.accesses.counters;
            match access.kind {
                AccessKind::PUT => counters.window_puts.add(1),
                AccessKind::GET => counters.window_gets.add(1),
                _ => counters.window_atomics.add(1),
            }
        }
        if outcome != Outcome::PENDING {
            self.state.access_ended(token, outcome);
            self.flush();
        }
    }

    /// A BTL's transfer ends only when it has taken effect.
    pub fn flush_accesses(&mut self, request: SendRequest) {
        let accesses = &mut self.state.accesses;
        accesses.flushes.push((accesses.started, request));
        accesses.end_flushes();
    }

    /// A BTL that cannot also get needs the peer to take what is put.
    fn direct_route(&mut self, peer: Peer) -> Result<(usize, Limits), Error> {
        let route = self.state.endpoints.route(&mut self.transports, peer).ok();
        let route = route.filter(|it| it.limits.abilities.has(Abilities::PUT | Abilities::GET));
        let route = route.ok_or("the BTL to that process has no RDMA")?;
        Ok((route.transport, route.limits))
    }

    fn local_end(
        &mut self,
        way: &Attached,
        kind: AccessKind,
        data: Source<'_>,
    ) -> Result<Local, Outcome> {
        let is_possible = match kind {
            AccessKind::PUT | AccessKind::GET => !data.is_empty(),
            AccessKind::ADD | AccessKind::COMPARE_AND_SWAP => {
                data.len() == 8
                    && way.slots.is_some()
                    && way.limits.abilities.has(Abilities::ATOMIC)
            }
            _ => false,
        };
        let accesses = &mut self.state.accesses;
        if !is_possible || (way.slots.is_none() && data.len() < way.limits.direct_min) {
            Err(Outcome::DECLINED)
        } else if way.slots.is_some() && data.len() <= SLOT_BYTES {
            let slot = accesses.free_slots.pop().ok_or(Outcome::NO_ROOM)?;
            if kind == AccessKind::PUT {
                accesses.slot(slot, data.len()).copy_from(data);
            }
            Ok(Local::Slot(slot))
        } else {
            let transport = way.transport;
            // SAFETY: the request is completed only after deregistration.
            let region = unsafe { self.transports.get(transport).register(way.peer, data) };
            Ok(Local::Registered(Registration {
                transport,
                region: region.ok_or(Outcome::DECLINED)?,
            }))
        }
    }

    fn start(
        &mut self,
        way: &Attached,
        access: Access,
        (local, len): (Local, usize),
        token: u64,
    ) -> Outcome {
        let (btl, remote) = (self.transports.get(way.transport), way.remote);
        let remote_offset = access.address - remote.address;
        let (local, local_offset) = match local {
            Local::Slot(slot) => (way.slots.expect("it has slots"), (slot * SLOT_BYTES) as u64),
            Local::Registered(registration) => (registration.region, 0),
        };
        let transfer =
            Transfer { local, remote, local_offset, remote_offset, len: len as u64, token };
        let atomic = |operation| {
            let Access { operand, expected, .. } = access;
            let old = self.state.accesses.slots.wrapping_add(local_offset as usize).cast();
            Atomic { remote, remote_offset, operation, operand, expected, old, token }
        };
        // SAFETY: the local end is kept until the access ends, and the peer's until a flush.
        unsafe {
            match access.kind {
                AccessKind::PUT => btl.put(way.peer, &transfer),
                AccessKind::GET => btl.get(way.peer, &transfer),
                AccessKind::ADD => btl.atomic(way.peer, &atomic(Atomic::FETCH_ADD)),
                _ => btl.atomic(way.peer, &atomic(Atomic::COMPARE_SWAP)),
            }
        }
    }
}

impl State {
    pub fn access_ended(&mut self, token: u64, outcome: Outcome) {
        let accesses = &mut self.accesses;
        let Pending { request, local, .. } = accesses.pending.remove((token & !TOKEN) as usize);
        match local {
            Local::Slot(slot) => {
                if let (Ended::Receive(request), Outcome::DONE) = (&request, outcome) {
                    request.room().copy_from(accesses.slot(slot, request.room().len()).source());
                }
                accesses.free_slots.push(slot);
                request.complete(outcome);
            }
            Local::Registered(registration) => self.ended.push((request, registration, outcome)),
        }
        accesses.end_flushes();
    }
}
