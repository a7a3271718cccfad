//! A rank's mailbox: one queue that all senders share, and *lanes*, which are queues that busy
//! senders take for themselves. Only what is used takes memory, so a host's total is linear.
//!
//! A sender that takes a lane says so through the shared queue, which keeps its messages in order.

use crate::blocks::{self, Blocks};
use crate::params::Params;
use crate::queue::{Entry, Geometry, Queue, Reader, Writer};
use std::sync::atomic::Ordering::Relaxed;
use tutti_abi::btl::{Header, Sink};
use tutti_abi::{Doorbell, Error, Host, Peer, PeerMap, Segment, Source};

/// The count of lanes taken, on lines of its own.
const PREAMBLE: usize = 128;
/// Messages taken from one queue in one poll, so that a flood cannot keep the reader for ever.
const BATCH: usize = 256;
/// In the notice of a lane, in place of a key.
const NO_BLOCKS: u64 = u64::MAX;

/// What a sender needs to know of a mailbox.
#[derive(Clone, Copy)]
pub struct Plan {
    pub geometry: Geometry,
    pub lanes: usize,
    pub blocks: blocks::Shape,
}

struct Mailbox {
    segment: Segment,
    plan: Plan,
}

impl Plan {
    fn len(self) -> usize {
        PREAMBLE + (1 + self.lanes) * self.geometry.footprint()
    }
}

impl Mailbox {
    /// Queue 0 is the shared one.
    fn queue(&self, number: usize) -> Queue {
        let footprint = self.plan.geometry.footprint();
        let room = self.segment.bytes(PREAMBLE + number * footprint, footprint);
        // SAFETY: the room is aligned, began as zeros and is this queue's alone. Readers and writers
        // are kept beside the mailbox, and only the sender that drew a lane's number writes to it.
        unsafe { Queue::at(room.raw().base, self.plan.geometry) }
    }
}

/// This rank's own mailbox.
pub struct Inbox {
    shared: Reader,
    lanes: Vec<(Reader, Peer)>,
    /// The lane to try first, which moves on so that none is starved.
    turn: usize,
    mailbox: Mailbox,
    host: Host,
}

impl Inbox {
    pub fn create(host: Host, plan: Plan) -> Result<Self, Error> {
        let mut mailbox = Mailbox { segment: host.create_segment(plan.len())?, plan };
        // The host's memory may outlive this process by far, if it was spawned.
        mailbox.segment.discard_on_drop();
        let lanes = Vec::with_capacity(plan.lanes);
        Ok(Self { shared: Reader::new(mailbox.queue(0)), lanes, turn: 0, mailbox, host })
    }

    pub fn key(&self) -> u64 {
        self.mailbox.segment.key()
    }

    /// They are not given out again.
    pub fn close_lanes_of(&mut self, peer: Peer) {
        self.lanes.retain(|(_, from)| *from != peer);
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.lanes.iter().any(|(lane, _)| lane.has_entry()) || self.shared.has_entry()
    }

    #[inline(always)]
    pub fn deliver(&mut self, sink: &mut Sink<'_>, blocks: &mut PeerMap<Blocks>) {
        if self.shared.has_entry() && !self.deliver_shared(sink, blocks) {
            return;
        }
        for _ in 0..self.lanes.len() {
            self.turn = if self.turn + 1 < self.lanes.len() { self.turn + 1 } else { 0 };
            let (lane, from) = &mut self.lanes[self.turn];
            for _ in 0..BATCH {
                if !lane.has_entry() {
                    break;
                }
                let wants_more = lane.read(|_, entry| match entry {
                    Entry::Message(header, payload) => sink.deliver(*from, header, payload),
                    Entry::Ticket(header, ticket) => {
                        deliver_block(sink, *from, header, ticket, blocks)
                    }
                    Entry::Notice(_) => unreachable!("notices come through the shared queue"),
                });
                if !wants_more {
                    return;
                }
            }
        }
    }

    /// Returns whether the sink wants more.
    #[inline(never)]
    fn deliver_shared(&mut self, sink: &mut Sink<'_>, blocks: &mut PeerMap<Blocks>) -> bool {
        (0..BATCH).all(|_| {
            !self.shared.has_entry()
                || self.shared.read(|seat, entry| {
                    let from = self.host.peer_in_seat(seat.into());
                    match entry {
                        Entry::Message(header, payload) => sink.deliver(from, header, payload),
                        Entry::Ticket(..) => unreachable!("tickets come through lanes"),
                        Entry::Notice(Header(lane, key)) => {
                            let blocks = blocks.get_or_insert_with(from, Blocks::default);
                            if key != NO_BLOCKS
                                && let Err(why) =
                                    blocks.join(self.host, self.mailbox.plan.blocks, key)
                            {
                                self.host.fatal(&why.to_string());
                            }
                            self.lanes.push((Reader::new(self.mailbox.queue(lane as usize)), from));
                            true
                        }
                    }
                })
        })
    }
}

#[inline(never)]
fn deliver_block(
    sink: &mut Sink<'_>,
    from: Peer,
    header: Header,
    ticket: blocks::Ticket,
    blocks: &mut PeerMap<Blocks>,
) -> bool {
    let blocks = blocks.get_mut(from).expect("they come with the lane");
    sink.deliver(from, header, blocks.take(ticket))
}

/// A peer's mailbox, as this rank sends to it.
pub struct Outbox {
    pub writer: Writer,
    lane: Lane,
    pub doorbell: Doorbell,
    mailbox: Mailbox,
    host: Host,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    InUse,
    /// Wanted after this many more messages.
    After(usize),
    /// Taken, but the reader has not been told of it and of the key of its blocks.
    Unannounced(usize, u64),
    NoneLeft,
}

impl Outbox {
    pub fn attach(
        host: Host,
        peer: Peer,
        key: u64,
        plan: Plan,
        params: &Params,
    ) -> Result<Self, Error> {
        let mailbox = Mailbox { segment: host.attach_segment(key, plan.len())?, plan };
        let seat = u16::try_from(host.place(host.surroundings().me).seat)?;
        let (writer, doorbell) =
            (Writer::new(mailbox.queue(0), seat, params.streaming_latency), host.doorbell(peer));
        Ok(Self { writer, lane: Lane::After(params.fbox_threshold), doorbell, mailbox, host })
    }

    #[inline(always)]
    pub fn has_lane(&self) -> bool {
        self.lane == Lane::InUse
    }

    /// The usual case of [`Self::send`]. The caller rings the doorbell.
    #[inline(always)]
    pub fn send_short(&mut self, header: Header, payload: &[u8]) -> bool {
        self.has_lane() && self.writer.write_short(header, payload)
    }

    /// Returns whether there was room. `dead` is as for [`Writer::write_sharing`].
    #[inline(always)]
    pub fn send(
        &mut self,
        header: Header,
        payload: Source<'_>,
        blocks: &mut Blocks,
        dead: Option<&[u16]>,
    ) -> bool {
        let sent = match self.has_lane() {
            true => self.writer.write_alone(header, payload, || blocks.fill(payload)),
            false => self.send_shared(header, payload, blocks, dead),
        };
        self.doorbell.ring();
        sent
    }

    #[inline(never)]
    fn send_shared(
        &mut self,
        header: Header,
        payload: Source<'_>,
        blocks: &mut Blocks,
        dead: Option<&[u16]>,
    ) -> bool {
        if self.lane == Lane::After(0) {
            let number = 1 + self.mailbox.segment.word(0).fetch_add(1, Relaxed) as usize;
            let plan = self.mailbox.plan;
            self.lane = match number <= plan.lanes {
                true => Lane::Unannounced(
                    number,
                    blocks.create(self.host, plan.blocks).unwrap_or(NO_BLOCKS),
                ),
                false => Lane::NoneLeft,
            };
        }
        if let Lane::Unannounced(number, key) = self.lane
            && self.writer.write_notice(Header(number as u64, key), dead)
        {
            self.writer.move_to(self.mailbox.queue(number));
            self.lane = Lane::InUse;
            return self.writer.write_alone(header, payload, || blocks.fill(payload));
        }
        let sent = self.writer.write_sharing(header, payload, dead);
        if let Lane::After(left) = &mut self.lane {
            *left -= usize::from(sent);
        }
        sent
    }
}
