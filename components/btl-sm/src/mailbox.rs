//! A rank's mailbox: one queue that all senders share, and *fast boxes*, which are queues that busy
//! senders take for themselves. Only what is used takes memory, so a host's total is linear.
//!
//! A sender that takes a fast box says so through the shared queue, which keeps its messages in order.

use crate::blocks::{self, Blocks};
use crate::params::Params;
use crate::queue::{Entry, Geometry, Queue, Reader, Writer};
use std::sync::atomic::Ordering::Relaxed;
use tutti_abi::btl::{Header, Sink};
use tutti_abi::{Doorbell, Error, Host, Peer, PeerMap, Segment, Source};

/// The count of fast boxes taken, on lines of its own.
const PREAMBLE: usize = 128;
/// Messages taken from one queue in one poll, so that a flood cannot keep the reader for ever.
const BATCH: usize = 256;
/// In the notice of a fast box, in place of a key.
const NO_BLOCKS: u64 = u64::MAX;

/// What a sender needs to know of a mailbox.
#[derive(Clone, Copy)]
pub struct MailboxShape {
    pub geometry: Geometry,
    pub fast_boxes: usize,
    pub blocks: blocks::Shape,
}

struct Mailbox {
    segment: Segment,
    plan: MailboxShape,
}

impl MailboxShape {
    fn len(self) -> usize {
        PREAMBLE + (1 + self.fast_boxes) * self.geometry.footprint()
    }
}

impl Mailbox {
    /// Queue 0 is the shared one.
    fn queue(&self, number: usize) -> Queue {
        let footprint = self.plan.geometry.footprint();
        let room = self.segment.bytes(PREAMBLE + number * footprint, footprint);
        // SAFETY: the room is aligned, began as zeros and is this queue's alone. Readers and writers
        // are kept beside the mailbox, and only the sender that drew a fast box's number writes to it.
        unsafe { Queue::at(room.raw().base, self.plan.geometry) }
    }
}

/// This rank's own mailbox.
pub struct Inbox {
    shared: Reader,
    fast_boxes: Vec<(Reader, Peer)>,
    /// The fast box to try first, which moves on so that none is starved.
    turn: usize,
    mailbox: Mailbox,
    host: Host,
}

impl Inbox {
    pub fn create(host: Host, plan: MailboxShape) -> Result<Self, Error> {
        let mut mailbox = Mailbox { segment: host.create_segment(plan.len())?, plan };
        // The host's memory may outlive this process by far, if it was spawned.
        mailbox.segment.discard_on_drop();
        let fast_boxes = Vec::with_capacity(plan.fast_boxes);
        Ok(Self { shared: Reader::new(mailbox.queue(0)), fast_boxes, turn: 0, mailbox, host })
    }

    pub fn key(&self) -> u64 {
        self.mailbox.segment.key()
    }

    /// They are not given out again.
    pub fn close_fast_boxes_of(&mut self, peer: Peer) {
        self.fast_boxes.retain(|(_, from)| *from != peer);
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.fast_boxes.iter().any(|(fast_box, _)| fast_box.has_entry()) || self.shared.has_entry()
    }

    #[inline(always)]
    pub fn deliver(&mut self, sink: &mut Sink<'_>, blocks: &mut PeerMap<Blocks>) {
        if self.shared.has_entry() && !self.deliver_shared(sink, blocks) {
            return;
        }
        for _ in 0..self.fast_boxes.len() {
            self.turn = if self.turn + 1 < self.fast_boxes.len() { self.turn + 1 } else { 0 };
            let (fast_box, from) = &mut self.fast_boxes[self.turn];
            for _ in 0..BATCH {
                if !fast_box.has_entry() {
                    break;
                }
                let wants_more = fast_box.read(|_, entry| match entry {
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
                || self.shared.read(|local_rank, entry| {
                    let from = self.host.peer_in_seat(local_rank.into());
                    match entry {
                        Entry::Message(header, payload) => sink.deliver(from, header, payload),
                        Entry::Ticket(..) => unreachable!("tickets come through fast boxes"),
                        Entry::Notice(Header(fast_box, key)) => {
                            let blocks = blocks.get_or_insert_with(from, Blocks::default);
                            if key != NO_BLOCKS
                                && let Err(why) =
                                    blocks.join(self.host, self.mailbox.plan.blocks, key)
                            {
                                self.host.fatal(&why.to_string());
                            }
                            self.fast_boxes
                                .push((Reader::new(self.mailbox.queue(fast_box as usize)), from));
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
    let blocks = blocks.get_mut(from).expect("they come with the fast box");
    sink.deliver(from, header, blocks.take(ticket))
}

/// A peer's mailbox, as this rank sends to it.
pub struct Outbox {
    pub writer: Writer,
    fast_box: FastBox,
    pub doorbell: Doorbell,
    mailbox: Mailbox,
    host: Host,
}

#[derive(Clone, Copy, PartialEq)]
enum FastBox {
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
        plan: MailboxShape,
        params: &Params,
    ) -> Result<Self, Error> {
        let mailbox = Mailbox { segment: host.attach_segment(key, plan.len())?, plan };
        let local_rank = u16::try_from(host.place(host.surroundings().me).seat)?;
        let (writer, doorbell) = (
            Writer::new(mailbox.queue(0), local_rank, params.streaming_latency),
            host.doorbell(peer),
        );
        Ok(Self {
            writer,
            fast_box: FastBox::After(params.fbox_threshold),
            doorbell,
            mailbox,
            host,
        })
    }

    #[inline(always)]
    pub fn has_fast_box(&self) -> bool {
        self.fast_box == FastBox::InUse
    }

    /// The usual case of [`Self::send`]. The caller rings the doorbell.
    #[inline(always)]
    pub fn send_short(&mut self, header: Header, payload: &[u8]) -> bool {
        self.has_fast_box() && self.writer.write_short(header, payload)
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
        let sent = match self.has_fast_box() {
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
        if self.fast_box == FastBox::After(0) {
            let number = 1 + self.mailbox.segment.word(0).fetch_add(1, Relaxed) as usize;
            let plan = self.mailbox.plan;
            self.fast_box = match number <= plan.fast_boxes {
                true => FastBox::Unannounced(
                    number,
                    blocks.create(self.host, plan.blocks).unwrap_or(NO_BLOCKS),
                ),
                false => FastBox::NoneLeft,
            };
        }
        if let FastBox::Unannounced(number, key) = self.fast_box
            && self.writer.write_notice(Header(number as u64, key), dead)
        {
            self.writer.move_to(self.mailbox.queue(number));
            self.fast_box = FastBox::InUse;
            return self.writer.write_alone(header, payload, || blocks.fill(payload));
        }
        let sent = self.writer.write_sharing(header, payload, dead);
        if let FastBox::After(left) = &mut self.fast_box {
            *left -= usize::from(sent);
        }
        sent
    }
}
