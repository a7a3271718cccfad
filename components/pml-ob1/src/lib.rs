//! The general messaging layer: it matches in software, and moves messages over whichever BTL the
//! core picks for each peer. [`wire`] describes the protocols.

mod absence;
mod backlog;
mod counters;
mod deferred;
mod endpoint;
mod failure;
mod incoming;
mod intake;
mod loans;
mod matching;
mod one_sided;
mod outgoing;
mod params;
mod pieces;
mod recall;
mod rendezvous;
mod spares;
mod streaming;
mod tail;
mod wire;

use absence::Absence;
use counters::Counters;
use deferred::Fetch;
use endpoint::Endpoints;
use incoming::Message;
use intake::Intake;
use matching::{Key, Posted, Unexpected};
use one_sided::Accesses;
use params::Params;
use pieces::Bursts;
use rendezvous::{Ended, LongReceive, LongSend, Moved, Registration, Way};
use rustc_hash::FxHashMap;
use slab::Slab;
use spares::Spares;
use streaming::Streaming;
use tutti_abi::btl::Transports;
use tutti_abi::pml::{Access, Backlog, Bounds, OneSided, Registered};
use tutti_abi::pml::{Envelope, Pml, Probed, ReceiveRequest, RequestId, SendRequest};
use tutti_abi::raw::Buffer;
use tutti_abi::{CounterKind, Error, Host, Outcome, Peer, Sleep, Source};

tutti_abi::export! {
    pml "ob1": Ob1, params Params,
    about "Matching and message protocols over BTLs",
    priority "20",
    // Open MPI's PML for libfabric, which is a BTL here.
    alias "cm",
    channels "true",
    uses "btl",
}

struct Ob1 {
    transports: Transports,
    state: State,
    way: Way,
    crowded: bool,
    bursts: Bursts,
    split_min: usize,
    /// Of the last message that was sent at once: one more than the packets before it.
    receipt: usize,
    /// Where the payload of a [`wire::FULL_RTS`] is put together.
    full_rts: Vec<u8>,
}

/// All that a poll may touch, which is everything but the BTLs.
struct State {
    posted: Posted<ReceiveRequest>,
    unexpected: Unexpected,
    /// The unexpected messages, and those that probes have claimed.
    messages: Slab<Message>,
    /// What the last probe has looked for in vain. The poll in which that comes ends with it.
    sought: Option<Key>,
    spares: Spares,
    intake: Intake,
    absence: Absence,
    endpoints: Endpoints,
    first_packet_number: usize,
    /// Of the job. Peers beyond them are of other jobs.
    ranks: u32,
    /// Reasons to look at an endpoint before its whole message is matched: messages that were matched
    /// when a BTL asked for a landing and have yet to come, and peers that have failed.
    irregular: usize,
    /// Bytes of long messages that have come since the queues were last worked.
    bytes_taken: usize,
    /// Contexts in which nothing matches any more, and what ends in them with.
    revoked: FxHashMap<u32, Outcome>,
    /// Sends that were done, and now wait to hear whether they could be taken back.
    recalls: Slab<SendRequest>,
    sends: Slab<LongSend>,
    receives: Slab<LongReceive>,
    streaming: Streaming,
    backwards_max: usize,
    fetches: Slab<Fetch>,
    /// Pending puts and gets, by token.
    transfers: Slab<(Peer, Moved)>,
    ended: Vec<(Ended, Registration, Outcome)>,
    accesses: Accesses,
    counters: Counters,
    host: Host,
}

impl Pml for Ob1 {
    fn open(host: Host) -> Result<Self, Error> {
        let params = Params::read(&host);
        let spares = Spares::new(
            params.spare_bytes,
            host.counter("spare_buffer_bytes", CounterKind::LEVEL, "Bytes on the free lists"),
            host.counter("buffer_allocations", CounterKind::TOTAL, "Buffers that no free list had"),
        );
        let state = State {
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            messages: Slab::new(),
            spares,
            intake: Intake::new(&host, &params),
            absence: Absence::new(params.sender_patience),
            endpoints: Endpoints::new(params.first_packet_number as u32),
            first_packet_number: params.first_packet_number as u32 as usize,
            ranks: host.surroundings().ranks,
            irregular: 0,
            sought: None,
            bytes_taken: 0,
            revoked: FxHashMap::default(),
            recalls: Slab::new(),
            sends: Slab::new(),
            receives: Slab::new(),
            streaming: Streaming::new(tutti_abi::streaming_min(params.streaming_min)),
            backwards_max: params.backwards_max,
            fetches: Slab::new(),
            transfers: Slab::new(),
            ended: Vec::new(),
            accesses: Accesses::new(&host),
            counters: Counters::new(host),
            host,
        };
        let (way, crowded) = (Way::named(&params.rendezvous), host.surroundings().crowded);
        let split_min = match params.split_min {
            0 if tutti_abi::is_intel() => 1 << 20,
            0 => usize::MAX,
            bytes => bytes,
        };
        let (transports, full_rts) = (Transports::new(host), Vec::new());
        Ok(Self {
            transports,
            state,
            way,
            crowded,
            bursts: Bursts::default(),
            split_min,
            receipt: 0,
            full_rts,
        })
    }

    fn bounds(&self) -> Bounds {
        Bounds { tolerant: true, ..Bounds::WIDEST }
    }

    #[inline(always)]
    fn send_now(&mut self, to: Envelope, data: &[u8]) -> bool {
        let endpoint =
            self.state.endpoints.existing_mut(to.peer).filter(|it| data.len() < it.fast_below);
        let Some(route) = endpoint.and_then(|endpoint| endpoint.route.as_mut()) else {
            return false;
        };
        route.unpolled -= intake::cost(data.len()) as isize;
        if route.unpolled < 0 {
            return false;
        }
        let header = wire::numbered(wire::with_envelope(wire::MATCH, to), route.packets_sent);
        if self.transports.get(route.transport).send(to.peer, header, data.into()) != Outcome::DONE
        {
            return false;
        }
        route.packets_sent += 1;
        self.receipt = route.packets_sent;
        true
    }

    #[inline(always)]
    fn receipt(&self) -> usize {
        self.receipt
    }

    fn send(&mut self, request: SendRequest) {
        let peer = request.envelope().peer;
        let route = match self.state.endpoints.route(&mut self.transports, peer) {
            Ok(route) => route,
            Err(failure) => return request.complete(failure),
        };
        let is_eager =
            request.data().len() <= route.limits.eager_limit && !request.is_synchronous();
        route.unpolled -= intake::cost(if is_eager { request.data().len() } else { 0 }) as isize;
        if route.unpolled < 0 {
            // A process that does nothing but send would never hear that it is to pause.
            route.unpolled = intake::BETWEEN_POLLS;
            self.listen_for_pause();
        }
        let is_awaited = request.is_awaited();
        if is_eager {
            self.send_or_queue(request);
        } else {
            self.offer(request);
        }
        self.flush();
        if !is_awaited && !self.state.endpoints.busy.is_empty() {
            self.state.absence.note_unattended();
        }
        if self.state.absence.needs_review {
            self.tell_core_of_absence();
        }
    }

    #[inline(always)]
    fn receive(&mut self, request: ReceiveRequest) {
        if !self.is_yet_to_come(request.envelope()) {
            return self.receive_with_care(request);
        }
        self.post(request);
    }

    #[inline(always)]
    fn probe(&mut self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome> {
        match self.is_yet_to_come(wanted) && !self.state.intake.needs_review {
            true => {
                self.state.sought = Some(wanted.into());
                Ok(None)
            }
            false => self.probe_with_care(wanted, claim),
        }
    }

    fn receive_claimed(&mut self, message: u64, request: ReceiveRequest) {
        self.acknowledge_at_once(message as usize);
        self.state.redeem(message as usize, request);
        self.flush();
        if self.state.absence.needs_review {
            self.tell_core_of_absence();
        }
    }

    fn cancel(&mut self, id: RequestId) {
        let State { posted, counters, .. } = &mut self.state;
        if let Some(request) =
            posted.withdraw(id.envelope.into(), id.number(), |each| each.id().number())
        {
            counters.posted.shrank_to(posted.len());
            request.complete(Outcome::CANCELLED);
        } else if id.envelope.peer != Peer::ANY {
            self.state.cancel_send(id);
            self.flush();
        }
    }

    fn recall(&mut self, request: SendRequest) {
        self.state.recall(request);
        self.flush();
    }

    fn part(&mut self, peer: Peer) -> bool {
        let State { endpoints, sends, receives, fetches, .. } = &self.state;
        let is_idle = !endpoints.busy.contains(&peer)
            && fetches.iter().all(|(_, it)| it.envelope.peer != peer)
            && sends.iter().all(|(_, it)| it.request.envelope().peer != peer)
            && receives.iter().all(|(_, it)| it.request.envelope().peer != peer);
        let has_parted = is_idle && self.transports.part(peer, false);
        if has_parted {
            self.state.intake.paused.retain(|&paused| paused != peer);
            self.state.absence.forget(peer);
            self.state.endpoints.give_up(peer);
        }
        has_parted
    }

    fn abandon(&mut self, peer: Peer) {
        self.transports.part(peer, true);
        self.state.abandon(peer);
        self.flush();
    }

    fn revoke(&mut self, context: u32, outcome: Outcome) {
        self.state.revoke(context, outcome);
        self.flush();
    }

    #[inline(always)]
    fn progress(&mut self) -> bool {
        self.state.intake.has_listened = false;
        self.bursts.note_poll();
        let is_active = self.transports.poll(&mut self.state) | self.flush();
        (self.state.absence.needs_review && self.review_absence(is_active)) | is_active
    }

    fn arm(&mut self) -> Sleep {
        if self.state.intake.needs_review {
            self.state.review_intake(true);
        }
        if self.settle_absence(true, true) { Sleep::NOT_NOW } else { self.transports.arm() }
    }

    fn backlog(&mut self) -> Option<Backlog> {
        let backlog = self.state.backlog();
        self.flush();
        Some(backlog)
    }

    fn one_sided(&self) -> OneSided {
        OneSided { transfers: true, atomics: true, ..OneSided::default() }
    }

    unsafe fn register(
        &mut self,
        peer: Peer,
        base: *mut u8,
        len: usize,
    ) -> Result<Registered, Error> {
        // SAFETY: by the interface's contract, the memory is valid until it is deregistered.
        self.open_memory(peer, unsafe { Source::from_raw(Buffer::contiguous(base, len)) })
    }

    fn deregister(&mut self, handle: u64) {
        self.close_memory(handle)
    }

    fn attach(&mut self, peer: Peer, key: &[u8]) -> Result<u64, Error> {
        self.attach_memory(peer, key)
    }

    fn detach(&mut self, attached: u64) {
        self.detach_memory(attached)
    }

    fn put(&mut self, access: Access, request: SendRequest) {
        self.access(access, *request.data().raw(), Ended::Send(request))
    }

    fn fetch(&mut self, access: Access, request: ReceiveRequest) {
        self.access(access, *request.room().raw(), Ended::Receive(request))
    }

    fn flush(&mut self, request: SendRequest) {
        self.flush_accesses(request)
    }
}

impl Ob1 {
    #[inline(always)]
    fn post(&mut self, request: ReceiveRequest) {
        self.state.posted.push(request.envelope().into(), request);
        self.state.counters.posted.grew_to(self.state.posted.len());
    }

    /// The usual case, which needs no search.
    #[inline(always)]
    fn is_yet_to_come(&self, wanted: Envelope) -> bool {
        self.state.unexpected.len() + self.state.revoked.len() == 0
            && self.is_known_to_be_reachable(wanted.peer)
    }

    #[inline(never)]
    fn probe_with_care(
        &mut self,
        wanted: Envelope,
        claim: bool,
    ) -> Result<Option<Probed>, Outcome> {
        let found = match claim {
            true => self.take_unexpected(wanted),
            false => self.state.unexpected.peek(wanted.into()),
        };
        let Some(number) = found else {
            self.state.sought = Some(wanted.into());
            if self.state.intake.needs_review && wanted.peer != Peer::ANY {
                self.state.intake.probed = Some(wanted.peer);
            }
            return self.may_yet_come(wanted).map(|()| None);
        };
        let Message { envelope, len, .. } = self.state.messages[number];
        Ok(Some(Probed { envelope, len, message: number as u64 }))
    }

    #[inline(never)]
    fn receive_with_care(&mut self, request: ReceiveRequest) {
        if let Some(message) = self.take_unexpected(request.envelope()) {
            self.receive_claimed(message as u64, request);
        } else if let Err(failure) = self.may_yet_come(request.envelope()) {
            request.complete(failure);
        } else {
            self.post(request);
        }
    }

    #[inline(always)]
    fn take_unexpected(&mut self, wanted: Envelope) -> Option<usize> {
        if let Some(likely) = self.state.unexpected.anticipate(wanted.into()) {
            self.state.messages.get(likely).inspect(|it| matching::prefetch(*it));
        }
        let message = self.state.unexpected.take(wanted.into())?;
        self.state.counters.unexpected.shrank_to(self.state.unexpected.len());
        Some(message)
    }

    #[inline(always)]
    fn is_known_to_be_reachable(&self, peer: Peer) -> bool {
        peer == Peer::ANY
            || self.state.endpoints.existing(peer).is_some_and(|it| it.route.is_some())
    }

    /// Waiting for a message that cannot come would be a hang.
    fn may_yet_come(&mut self, wanted: Envelope) -> Result<(), Outcome> {
        match self.state.revoked.get(&wanted.context) {
            Some(&outcome) => Err(outcome),
            None if self.is_known_to_be_reachable(wanted.peer) => Ok(()),
            None => self.state.endpoints.route(&mut self.transports, wanted.peer).map(drop),
        }
    }
}
