//! The queues that lead to this rank.

use crate::activity::{Activity, Clock};
use crate::blocks::{self, Blocks};
use crate::mailbox::{DEPARTED, NO_BLOCKS, Notice, QueueMemory};
use crate::queue::{Entry, Reader};
use crate::shape::MailboxShape;
use std::sync::atomic::Ordering::Relaxed;
use tutti_abi::btl::{Header, Sink};
use tutti_abi::{Allowance, Error, Host, Peer, PeerMap};

/// Messages taken from one queue in a row, and from all before a poll's last round of them, so that a
/// flood cannot keep the reader for ever.
const BATCH: usize = 256;
/// A copy of this many bytes costs far more than a look at the other fast boxes.
const LONG: usize = 4096;

pub struct Inbox {
    shared: Reader,
    fast_boxes: Vec<FastBox>,
    /// The fast box to try first, which moves on so that none is starved.
    turn: usize,
    /// What the outboxes to these peers are to do.
    pub errands: Vec<(Peer, Errand)>,
    clock: Clock,
    last_wishes: PeerMap<u64>,
    memory: QueueMemory,
    _allowance: Option<Allowance>,
    shape: MailboxShape,
    host: Host,
}

pub enum Errand {
    Recall,
    Leave,
}

/// How a run of messages from one fast box has ended.
enum Run {
    Ended,
    EndedLong,
    /// The sink wants no more.
    Sated,
}

struct FastBox {
    reader: Reader,
    from: Peer,
    activity: Activity,
    _memory: Box<QueueMemory>,
}

impl Inbox {
    pub fn create(host: Host, shape: MailboxShape) -> Result<Self, Error> {
        let memory = QueueMemory::create(host, shape.shared)?;
        memory.segment.place_near(host.surroundings().me);
        let (fast_boxes, errands, clock, last_wishes) = Default::default();
        Ok(Self {
            // SAFETY: it is the queue's one reader, and is kept beside the memory.
            shared: Reader::new(unsafe { memory.queue() }),
            fast_boxes,
            turn: 0,
            errands,
            clock,
            last_wishes,
            // No rank can do without this queue, whatever the budget.
            _allowance: host.draw_for_segment(memory.segment.len(), 1),
            memory,
            shape,
            host,
        })
    }

    pub fn key(&self) -> u64 {
        self.memory.segment.key()
    }

    pub fn forget(&mut self, peer: Peer) {
        self.last_wishes.remove(peer);
        if self.remove_fast_box_of(peer).is_some() {
            self.memory.fast_boxes_taken().fetch_sub(1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.fast_boxes.iter().any(|it| it.reader.has_entry()) || self.shared.has_entry()
    }

    #[inline(always)]
    pub fn deliver(&mut self, sink: &mut Sink<'_>, blocks: &mut PeerMap<Blocks>) {
        if self.shared.has_entry() && !self.deliver_shared(sink, blocks) {
            return;
        }
        let (mut boxes_left, mut taken) = (self.fast_boxes.len(), 0);
        while boxes_left > 0 {
            self.turn = if self.turn + 1 < self.fast_boxes.len() { self.turn + 1 } else { 0 };
            boxes_left = match self.fast_boxes[self.turn].deliver_run(sink, blocks, &mut taken) {
                Run::EndedLong if taken < BATCH => self.fast_boxes.len(),
                Run::EndedLong | Run::Ended => boxes_left - 1,
                Run::Sated => 0,
            };
        }
    }

    /// Returns whether the sink wants more.
    #[inline(never)]
    fn deliver_shared(&mut self, sink: &mut Sink<'_>, blocks: &mut PeerMap<Blocks>) -> bool {
        for _ in 0..BATCH {
            if !self.shared.has_entry() {
                break;
            }
            let mut notice = None;
            let wants_more = self.shared.read(|local_rank, entry| {
                let from = self.host.peer_in_seat(local_rank.into());
                match entry {
                    Entry::Message(header, payload) => sink.deliver(from, header, payload),
                    Entry::Ticket(..) => unreachable!("tickets come through fast boxes"),
                    Entry::Notice(header) => {
                        notice.replace((from, Notice::from_header(header))).is_none()
                    }
                }
            });
            notice.inspect(|&(from, notice)| self.take_notice(from, notice, sink, blocks));
            if !wants_more {
                return false;
            }
        }
        true
    }

    #[cold]
    fn take_notice(
        &mut self,
        from: Peer,
        notice: Notice,
        sink: &mut Sink<'_>,
        blocks: &mut PeerMap<Blocks>,
    ) {
        if let Notice::Enter { .. } | Notice::Leave = notice
            && let Some(mut left) = self.remove_fast_box_of(from)
        {
            while left.reader.has_entry() {
                left.deliver_one(sink, blocks);
            }
        }
        match notice {
            // Its sender has written there already, so there is no way back.
            Notice::Enter { key, is_large } => {
                let blocks = blocks.get_or_insert_with(from, Blocks::default);
                self.enter(from, key, is_large, blocks)
                    .unwrap_or_else(|why| self.host.fatal(&why.to_string()))
            }
            Notice::Leave => _ = self.memory.fast_boxes_taken().fetch_sub(1, Relaxed),
            Notice::Wish => {
                let boxes = self
                    .fast_boxes
                    .iter_mut()
                    .map(|it| (it.from, &mut it.activity, it.reader.messages()));
                let idle = self.clock.wish(self.last_wishes.get_or_insert_with(from, || 0), boxes);
                self.errands.extend(idle.map(|peer| (peer, Errand::Recall)));
            }
            Notice::Recall => self.errands.push((from, Errand::Leave)),
        }
    }

    fn enter(
        &mut self,
        from: Peer,
        key: u64,
        is_large: bool,
        blocks: &mut Blocks,
    ) -> Result<(), Error> {
        let geometry = if is_large { self.shape.large } else { self.shape.small };
        let mut memory = Box::new(QueueMemory::attach(self.host, key, geometry)?);
        memory.segment.discard_with_last(2, DEPARTED);
        match memory.key_of_blocks().load(Relaxed) {
            NO_BLOCKS => {}
            key => blocks.join(self.host, self.shape.blocks, key)?,
        }
        // SAFETY: it is the queue's one reader, and is kept beside the memory.
        let reader = Reader::new(unsafe { memory.queue() });
        self.fast_boxes.push(FastBox { reader, from, activity: self.clock.now(), _memory: memory });
        Ok(())
    }

    fn remove_fast_box_of(&mut self, peer: Peer) -> Option<FastBox> {
        self.fast_boxes.extract_if(.., |it| it.from == peer).next()
    }
}

impl FastBox {
    /// Delivers up to the first long message. The next may belong to the program's next step, and would
    /// be copied twice if it were taken before the other senders' messages of this one.
    #[inline(always)]
    fn deliver_run(
        &mut self,
        sink: &mut Sink<'_>,
        blocks: &mut PeerMap<Blocks>,
        taken: &mut usize,
    ) -> Run {
        for _ in 0..BATCH {
            if !self.reader.has_entry() {
                break;
            }
            *taken += 1;
            match self.deliver_one(sink, blocks) {
                (false, _) => return Run::Sated,
                (true, LONG..) => return Run::EndedLong,
                _ => {}
            }
        }
        Run::Ended
    }

    /// Returns whether the sink wants more, and the payload's length.
    #[inline(always)]
    fn deliver_one(&mut self, sink: &mut Sink<'_>, blocks: &mut PeerMap<Blocks>) -> (bool, usize) {
        self.reader.read(|_, entry| match entry {
            Entry::Message(header, payload) => {
                (sink.deliver(self.from, header, payload), payload.len())
            }
            Entry::Ticket(header, ticket) => {
                (deliver_block(sink, self.from, header, ticket, blocks), blocks::len_of(ticket))
            }
            Entry::Notice(_) => unreachable!("notices come through the shared queue"),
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
