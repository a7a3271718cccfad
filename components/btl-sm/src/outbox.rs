//! The queue through which this rank sends to one peer, and when it moves to another.

use crate::activity::{Activity, Clock, WISH_INTERVAL};
use crate::blocks::Blocks;
use crate::mailbox::{DEPARTED, NO_BLOCKS, Notice, QueueMemory};
use crate::params::Params;
use crate::queue::Writer;
use crate::shape::{MailboxShape, USUAL_RING};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tutti_abi::btl::Header;
use tutti_abi::{Allowance, Doorbell, Error, Host, Peer, Source};

/// A large fast box may take this share of what is left of the budget at once, and this once a small one
/// has been busy. On a large host, a rank with one busy peer then gets one, and a rank with many does not.
const MODEST_SHARE: f64 = 1.0 / 32.0;
const GREEDY_SHARE: f64 = 0.4;
/// A small fast box has been busy when so many messages, or times its ring, have gone through that.
const MESSAGES_TO_GROW: usize = 1024;
const LAPS_TO_GROW: usize = 4;
/// Messages between two attempts to get a fast box.
const RETRY: usize = 16;

pub struct Outbox {
    /// Of the fast box, or else of the shared queue.
    pub writer: Writer,
    has_fast_box: bool,
    pub doorbell: Doorbell,
    /// What must be sent before the next attempt at a better queue: messages, or for a small fast box
    /// payloads by their [weight](Self::weight).
    until_attempt: usize,
    refusals: usize,
    pub last_wish: u64,
    fast_box: Option<Box<FastBox>>,
    shared: QueueMemory,
    shape: MailboxShape,
    /// What a default ring that is smaller than usual saves. It must not let more boxes grow instead.
    saving: usize,
    peer: Peer,
    host: Host,
}

struct FastBox {
    is_large: bool,
    activity: Activity,
    _memory: QueueMemory,
    _allowance: Allowance,
}

/// What an attempt at a better queue has come to.
#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    Moved,
    Refused,
    /// This rank should give up another fast box, for its memory.
    WantsMemory,
}

impl Outbox {
    pub fn attach(
        host: Host,
        peer: Peer,
        key: u64,
        shape: MailboxShape,
        params: &Params,
    ) -> Result<Self, Error> {
        let shared = QueueMemory::attach(host, key, shape.shared)?;
        let local_rank = u16::try_from(host.place(host.surroundings().me).seat)?;
        // In a crowd the reader may run on this very core, and its word may have left the cache meanwhile.
        let is_never_far = host.surroundings().crowded && !params.streaming_latency.is_zero();
        let far_from = if is_never_far { Duration::MAX } else { params.streaming_latency };
        Ok(Self {
            // SAFETY: it only shares that queue, and is kept beside the memory.
            writer: Writer::new(unsafe { shared.queue() }, local_rank, far_from),
            has_fast_box: false,
            doorbell: host.doorbell(peer),
            until_attempt: if shape.fast_boxes == 0 { usize::MAX } else { params.fbox_threshold },
            refusals: 0,
            last_wish: 0,
            fast_box: None,
            shared,
            shape,
            saving: match params.ring_size {
                0 => USUAL_RING.saturating_sub(shape.large.ring_bytes as usize),
                _ => 0,
            },
            peer,
            host,
        })
    }

    #[inline(always)]
    pub fn has_fast_box(&self) -> bool {
        self.has_fast_box
    }

    /// The usual case of [`Self::send`]. The caller rings the doorbell.
    #[inline(always)]
    pub fn send_short(&mut self, header: Header, payload: &[u8], is_in_stream: bool) -> bool {
        self.has_fast_box && self.writer.write_short(header, payload, is_in_stream)
    }

    /// The usual case of [`Self::send`] for a longer payload, between ranks that answer each other.
    #[inline(always)]
    pub fn send_in_block(&mut self, header: Header, payload: &[u8], blocks: &mut Blocks) -> bool {
        // A small fast box must count what it carries, to know when to grow.
        let is_sent = blocks.holds_short()
            && self.fast_box.as_ref().is_some_and(|it| it.is_large)
            && self.writer.write_ticket(header, payload.len(), || blocks.fill(payload.into()));
        if is_sent {
            self.doorbell.ring();
        }
        is_sent
    }

    /// Whether a payload that not every queue takes should go through the ring. Shorter ones in blocks
    /// are faster.
    #[inline(always)]
    pub fn suits_long(&self, len: usize, blocks: &Blocks) -> bool {
        self.has_fast_box
            && len <= self.writer.max_payload()
            && !blocks.has_room_for(self.shape.max_payload())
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
        let (sent, weight) = match self.has_fast_box {
            true => (
                self.writer.write_alone(header, payload, || blocks.fill(payload)),
                self.weight(payload.len()),
            ),
            false => (self.writer.write_sharing(header, payload, dead), 1),
        };
        self.until_attempt = self.until_attempt.saturating_sub(if sent { weight } else { 0 });
        self.doorbell.ring();
        sent
    }

    #[inline(always)]
    fn weight(&self, len: usize) -> usize {
        len.max(self.weight_to_grow() / MESSAGES_TO_GROW)
    }

    #[inline(always)]
    fn weight_to_grow(&self) -> usize {
        LAPS_TO_GROW * self.shape.small.ring_bytes as usize
    }

    #[inline(always)]
    pub fn is_attempt_due(&self) -> bool {
        self.until_attempt == 0
    }

    /// Tries for a fast box, or for a large one in place of a small one.
    #[cold]
    pub fn attempt(&mut self, blocks: &mut Blocks, clock: &Clock, dead: Option<&[u16]>) -> Attempt {
        let large_bytes =
            QueueMemory::bytes_for(self.shape.large) + blocks.bytes_wanted(self.shape.blocks);
        let share = if self.has_fast_box { GREEDY_SHARE } else { MODEST_SHARE };
        let is_large = (large_bytes + self.saving) as f64 <= self.host.budget_left() as f64 * share;
        if self.has_fast_box {
            self.until_attempt = self.weight_to_grow();
            let has_moved = is_large && self.enter(true, blocks, clock, dead).is_some();
            return if has_moved { Attempt::Moved } else { Attempt::WantsMemory };
        }
        (self.until_attempt, self.refusals) = (RETRY, self.refusals + 1);
        let is_wish_due = self.refusals.is_multiple_of(WISH_INTERVAL / RETRY);
        if QueueMemory::bytes_for(self.shape.small) > self.host.budget_left() {
            return if is_wish_due { Attempt::WantsMemory } else { Attempt::Refused };
        }
        let one_more = |taken| (taken < self.shape.fast_boxes as u64).then_some(taken + 1);
        if self.shared.fast_boxes_taken().fetch_update(Relaxed, Relaxed, one_more).is_err() {
            _ = is_wish_due && self.notify(Notice::Wish, dead);
        } else if self.enter(is_large, blocks, clock, dead).is_none() {
            self.shared.fast_boxes_taken().fetch_sub(1, Relaxed);
        }
        if self.has_fast_box { Attempt::Moved } else { Attempt::Refused }
    }

    fn enter(
        &mut self,
        is_large: bool,
        blocks: &mut Blocks,
        clock: &Clock,
        dead: Option<&[u16]>,
    ) -> Option<()> {
        let geometry = if is_large { self.shape.large } else { self.shape.small };
        let allowance = self.host.draw_for_segment(QueueMemory::bytes_for(geometry), 1)?;
        let mut memory = QueueMemory::create(self.host, geometry).ok()?;
        memory.segment.place_near(self.peer);
        let set = is_large.then(|| blocks.make_set(self.host, self.shape.blocks)).flatten();
        memory.key_of_blocks().store(set.as_ref().map_or(NO_BLOCKS, |set| set.key()), Relaxed);
        self.notify(Notice::Enter { key: memory.segment.key(), is_large }, dead).then_some(())?;
        set.into_iter().for_each(|set| blocks.hold(set));
        memory.segment.discard_with_last(2, DEPARTED);
        // SAFETY: it is that queue's only writer, and is kept beside the memory.
        self.writer.move_to(unsafe { memory.queue() });
        let fast_box =
            FastBox { is_large, activity: clock.now(), _memory: memory, _allowance: allowance };
        (self.fast_box, self.has_fast_box) = (Some(fast_box.into()), true);
        self.until_attempt = if is_large { usize::MAX } else { self.weight_to_grow() };
        Some(())
    }

    /// Gives the fast box up, if there is one and its reader can be told now. Returns whether it has.
    pub fn leave(&mut self, dead: Option<&[u16]>) -> bool {
        let has_left = self.has_fast_box && self.notify(Notice::Leave, dead);
        if has_left {
            // SAFETY: as in `attach`.
            self.writer.move_to(unsafe { self.shared.queue() });
            (self.fast_box, self.has_fast_box, self.until_attempt) = (None, false, WISH_INTERVAL);
        }
        has_left
    }

    /// Returns whether there was room.
    pub fn notify(&self, notice: Notice, dead: Option<&[u16]>) -> bool {
        // SAFETY: it only shares that queue, and is gone when this returns.
        let is_sent = self
            .writer
            .twin_on(unsafe { self.shared.queue() })
            .write_notice(notice.to_header(), dead);
        self.doorbell.ring();
        is_sent
    }

    /// Of its fast box, if giving that up would help a peer that has one or none: with its count of messages.
    pub fn activity(&mut self, for_growth: bool) -> Option<(&mut Activity, u32)> {
        let fast_box = self.fast_box.as_mut().filter(|it| it.is_large || !for_growth)?;
        Some((&mut fast_box.activity, self.writer.messages()))
    }
}
