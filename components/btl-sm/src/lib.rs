//! Shared memory between the ranks of one host: lock-free queues for short messages and for the
//! pieces of long ones, and a single copy by the kernel where it allows that.

mod activity;
mod blocks;
mod extents;
mod inbox;
mod mailbox;
mod outbox;
mod params;
mod queue;
mod shape;
mod single_copy;

use activity::Clock;
use blocks::Blocks;
use inbox::{Errand, Inbox};
use mailbox::Notice;
use outbox::{Attempt, Outbox};
use params::Params;
use shape::MailboxShape;
use single_copy::{Direction, Owner};
use tutti_abi::btl::{Abilities, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::tracing::info;
use tutti_abi::{Error, Host, Outcome, Peer, PeerMap, Sleep, Source};

tutti_abi::export! {
    btl "sm": SharedMemory, params Params,
    about "Shared memory between the ranks of one host",
    priority "65536",
    channels "true",
    alias "vader",
    reach "host",
}

struct SharedMemory {
    inbox: Inbox,
    endpoints: PeerMap<Endpoint>,
    /// Apart from the endpoints, as a peer may send before it is reached.
    blocks: PeerMap<Blocks>,
    /// In a job that tolerates faults: the local ranks of those that have died.
    dead: Option<Vec<u16>>,
    /// Whether a send has found no room since the last `arm`.
    stalled: bool,
    /// The slot after the last message that was short or in a block, if nothing has come since.
    likely_answer: Option<*const u8>,
    /// For the outboxes' wishes for memory.
    clock: Clock,
    counters: Counters,
    params: Params,
    host: Host,
}

struct Endpoint {
    outbox: Outbox,
    limits: Limits,
    owner: Owner,
    /// Whether the kernel lets this process at the endpoint's memory, once that has been tried.
    attachable: Option<bool>,
}

tutti_abi::counters! {
    struct Counters {
        bytes_sent: "Bytes sent through queues",
        streamed_bytes: "Those of them that were written past the caches, for a distant reader",
        block_bytes: "Those of them that went in blocks, which their reader keeps",
        shared_sends: "Sends through a queue that other senders share",
        fast_boxes_made: "Queues that a sender has made for itself, or has replaced by larger ones",
        fast_boxes_left: "Those that it has given up for a busier pair of ranks",
        stalls: "Sends that found the peer's queue full",
        single_copy_bytes: "Bytes moved by cross-memory attach",
    }
}

impl Btl for SharedMemory {
    fn open(host: Host) -> Result<Self, Error> {
        let params = Params::read(&host);
        if params.single_copy_mechanism != "none" {
            single_copy::admit_siblings();
        }
        let plan = MailboxShape::new(&params, host.budget_left());
        let inbox = Inbox::create(host, plan)?;
        host.publish(&Address { key: inbox.key(), plan, owner: Owner::this_process()? }.to_bytes());
        let counters = Counters::register(&host);
        let (endpoints, dead) = (PeerMap::default(), host.surroundings().tolerant.then(Vec::new));
        Ok(Self {
            inbox,
            endpoints,
            blocks: PeerMap::default(),
            dead,
            stalled: false,
            likely_answer: None,
            clock: Clock::default(),
            counters,
            params,
            host,
        })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        if !self.host.is_local(peer) {
            return Err("the peer is on another host".into());
        }
        if self.endpoints.get(peer).is_none() {
            let address = self.host.lookup(peer).ok_or("the peer has not opened it")?;
            let address =
                Address::from_bytes(&address).ok_or("the peer has another version of it")?;
            let met = self.meet(peer, address);
            self.endpoints.get_or_insert_with(peer, || met);
        }
        Ok(endpoint(&mut self.endpoints, peer).limits)
    }

    #[inline(always)]
    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        if let Some(bytes) = payload.as_slice()
            && let Some(endpoint) = self.endpoints.get_mut(to)
            && endpoint.outbox.send_short(header, bytes, self.likely_answer.is_some())
        {
            self.counters.bytes_sent.add(bytes.len());
            self.likely_answer = Some(endpoint.outbox.writer.next_slot());
            endpoint.outbox.doorbell.ring();
            return Outcome::DONE;
        }
        match payload.as_slice() {
            Some(bytes) => self.send_contiguous(to, header, bytes),
            None => self.send_any(to, header, *payload),
        }
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        self.inbox.has_mail() && self.deliver(sink)
    }

    fn arm(&mut self) -> Sleep {
        match (self.inbox.has_mail(), std::mem::take(&mut self.stalled)) {
            (true, _) => Sleep::NOT_NOW,
            (false, true) => Sleep::BRIEFLY,
            (false, false) => Sleep::UNTIL_WOKEN,
        }
    }

    /// What was written to shared memory outlasts this process.
    fn pause(&mut self) -> Outcome {
        if std::mem::take(&mut self.stalled) { Outcome::PENDING } else { Outcome::DONE }
    }

    fn part(&mut self, peer: Peer, failed: bool) -> bool {
        if let Some(dead) = self.dead.as_mut().filter(|_| failed) {
            dead.extend(u16::try_from(self.host.place(peer).seat));
        }
        self.endpoints.remove(peer);
        self.blocks.remove(peer);
        self.inbox.forget(peer);
        true
    }

    unsafe fn register(&mut self, _: Peer, _: &mut Region) -> Outcome {
        Outcome::DONE
    }

    unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.copy(to, Direction::Put, transfer) }
    }

    unsafe fn get(&mut self, from: Peer, transfer: &Transfer) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.copy(from, Direction::Get, transfer) }
    }
}

impl SharedMemory {
    #[inline(never)]
    fn send_contiguous(&mut self, to: Peer, header: Header, bytes: &[u8]) -> Outcome {
        if let Some((endpoint, blocks)) = self.endpoints.get_mut(to).zip(self.blocks.get_mut(to))
            && endpoint.outbox.send_in_block(header, bytes, blocks)
        {
            let writer = &endpoint.outbox.writer;
            if self.likely_answer.replace(writer.next_slot()).is_some() {
                writer.prepare_later_slot();
            }
            self.counters.block_bytes.add(std::mem::take(&mut blocks.filled));
            self.counters.bytes_sent.add(bytes.len());
            return Outcome::DONE;
        }
        self.send_any(to, header, bytes.into())
    }

    #[inline(never)]
    fn send_any(&mut self, to: Peer, header: Header, payload: Source<'_>) -> Outcome {
        if endpoint(&mut self.endpoints, to).outbox.is_attempt_due() {
            self.improve_queue_to(to);
        }
        let Endpoint { outbox, limits, .. } = endpoint(&mut self.endpoints, to);
        let blocks = self.blocks.get_or_insert_with(to, Blocks::default);
        if payload.len() > limits.max_payload && !outbox.suits_long(payload.len(), blocks) {
            return Outcome::DECLINED;
        }
        if !outbox.send(header, payload, blocks, self.dead.as_deref()) {
            self.stalled = true;
            self.counters.stalls.add(1);
            return Outcome::NO_ROOM;
        }
        self.counters.streamed_bytes.add(std::mem::take(&mut outbox.writer.streamed));
        self.counters.block_bytes.add(std::mem::take(&mut blocks.filled));
        if !outbox.has_fast_box() {
            self.counters.shared_sends.add(1);
        }
        self.counters.bytes_sent.add(payload.len());
        Outcome::DONE
    }

    #[inline(never)]
    fn deliver(&mut self, sink: &mut Sink<'_>) -> bool {
        // Its reader is polling that slot. Taking it back now overlaps the way up to the program and
        // down again, if a send does follow.
        if let Some(slot) = self.likely_answer.take() {
            tutti_abi::prepare_to_write(slot);
        }
        self.inbox.deliver(sink, &mut self.blocks);
        if !self.inbox.errands.is_empty() {
            self.run_errands();
        }
        true
    }

    #[cold]
    fn improve_queue_to(&mut self, peer: Peer) {
        let (outbox, dead) =
            (&mut endpoint(&mut self.endpoints, peer).outbox, self.dead.as_deref());
        let attempt = outbox.attempt(
            self.blocks.get_or_insert_with(peer, Blocks::default),
            &self.clock,
            dead,
        );
        self.counters.fast_boxes_made.add((attempt == Attempt::Moved).into());
        if attempt == Attempt::WantsMemory {
            let (for_growth, mut last_wish) = (outbox.has_fast_box(), outbox.last_wish);
            let boxes = self.endpoints.iter_mut().filter_map(|(peer, it)| {
                it.outbox
                    .activity(for_growth)
                    .map(|(activity, messages)| (peer, activity, messages))
            });
            let idle = self.clock.wish(&mut last_wish, boxes);
            endpoint(&mut self.endpoints, peer).outbox.last_wish = last_wish;
            idle.into_iter().for_each(|idle| self.leave_fast_box_of(idle));
        }
    }

    /// One that finds no room is dropped, and comes again with a later wish.
    #[cold]
    fn run_errands(&mut self) {
        for (peer, errand) in std::mem::take(&mut self.inbox.errands) {
            match errand {
                Errand::Leave => self.leave_fast_box_of(peer),
                Errand::Recall if self.reach(peer).is_ok() => {
                    endpoint(&mut self.endpoints, peer)
                        .outbox
                        .notify(Notice::Recall, self.dead.as_deref());
                }
                Errand::Recall => {}
            }
        }
    }

    fn leave_fast_box_of(&mut self, peer: Peer) {
        let has_left =
            self.endpoints.get_mut(peer).is_some_and(|it| it.outbox.leave(self.dead.as_deref()));
        self.counters.fast_boxes_left.add(has_left.into());
    }

    fn meet(&self, peer: Peer, Address { key, plan, owner }: Address) -> Endpoint {
        // The peer would never learn that this end had stepped aside, so a failure is final.
        let outbox = Outbox::attach(self.host, peer, key, plan, &self.params)
            .unwrap_or_else(|error| self.host.fatal(&error.to_string()));
        let abilities = match self.params.single_copy_mechanism.as_str() {
            "none" => Abilities::ORDERED,
            _ => Abilities::ORDERED | Abilities::PUT | Abilities::GET | Abilities::CPU_DRIVEN,
        };
        let abilities = abilities | Abilities::LONG_PAYLOADS;
        let limits = Limits {
            eager_limit: self.params.eager_limit,
            direct_min: self.params.single_copy_min,
            least_piece: self.params.min_send_size,
            ..Limits::new(abilities, self.params.max_send_size.min(plan.max_payload()))
        };
        Endpoint { outbox, limits, owner, attachable: None }
    }

    /// # Safety
    /// As for [`Btl::put`].
    unsafe fn copy(&mut self, peer: Peer, direction: Direction, transfer: &Transfer) -> Outcome {
        let Endpoint { owner, attachable, .. } = endpoint(&mut self.endpoints, peer);
        let refused =
            |error: &_| info!("no single copy with {}: {error}", self.host.describe(peer));
        if !*attachable.get_or_insert_with(|| owner.verify().inspect_err(refused).is_ok()) {
            return Outcome::DECLINED;
        }
        // SAFETY: the owner is verified, and the rest is the caller's promise.
        if unsafe { owner.transfer(direction, transfer) }.inspect_err(refused).is_err() {
            return Outcome::DECLINED;
        }
        self.counters.single_copy_bytes.add(transfer.len as usize);
        Outcome::DONE
    }
}

#[inline(always)]
fn endpoint(endpoints: &mut PeerMap<Endpoint>, peer: Peer) -> &mut Endpoint {
    endpoints.get_mut(peer).expect("`reach` comes first")
}

/// What a rank publishes.
struct Address {
    key: u64,
    plan: MailboxShape,
    owner: Owner,
}

impl Address {
    fn to_bytes(&self) -> Vec<u8> {
        let Self { key, plan, owner } = *self;
        let words =
            [key, owner.pid, owner.proof_address, owner.proof].into_iter().chain(plan.to_words());
        words.flat_map(u64::to_ne_bytes).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let (&[key, pid, proof_address, proof], plan) = words.split_first_chunk()?;
        let plan = MailboxShape::from_words(plan.try_into().ok()?);
        Some(Self { key, plan, owner: Owner { pid, proof_address, proof } })
    }
}
