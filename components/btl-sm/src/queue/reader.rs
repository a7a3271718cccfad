//! The receiving end of a queue.

use super::{
    NOTICE, Position, Queue, SPACED, Slot, TICKET, WORTH_LOOKING_AHEAD, cell, is_brief, lines_of,
    payload_len,
};
use crate::blocks::Ticket;
use std::sync::atomic::Ordering::{Acquire, Release};
use tutti_abi::btl::Header;
use tutti_abi::prepare_to_read;

/// What a slot holds.
pub enum Entry<'a> {
    Message(Header, &'a [u8]),
    /// A message whose payload is in a block.
    Ticket(Header, Ticket),
    /// Words for the reader itself.
    Notice(Header),
}

pub struct Reader {
    /// The slot at `next`, kept at hand for the idle poll.
    slot: *const Slot,
    next: Position,
    released: Position,
    queue: Queue,
}

impl Reader {
    pub fn new(queue: Queue) -> Self {
        Self::starting_at(queue, Position::default())
    }

    pub(super) fn starting_at(queue: Queue, start: Position) -> Self {
        Self { slot: queue.slot(start.slot), next: start, released: start, queue }
    }

    /// How many it has read. It wraps.
    pub fn messages(&self) -> u32 {
        self.next.slot
    }

    #[inline(always)]
    pub fn has_entry(&self) -> bool {
        self.label() as u16 == self.next.stamp()
    }

    /// Shows the next entry and its writer's local rank to `use_entry`, and moves on.
    ///
    /// # Panics
    /// Unless [`Self::has_entry`].
    #[inline(always)]
    pub fn read<T>(&mut self, use_entry: impl FnOnce(u16, Entry<'_>) -> T) -> T {
        let label = self.label();
        assert!(label as u16 == self.next.stamp());
        let (local_rank, len) = ((label >> 16) as u16, (label >> 32) as u32);
        let (bytes, has_gap) = (payload_len(len), len & SPACED != 0);
        let (payload, end) = self.queue.lay_out_spaced(self.next, bytes, has_gap);
        if has_gap && is_brief(bytes) {
            self.prepare_for(end);
        } else if len & !SPACED >= WORTH_LOOKING_AHEAD as u32 {
            prepare_to_read(self.queue.slot(end.slot).cast());
        }
        // SAFETY: the stamp says that the writer has finished with the slot and the payload, and
        // no writer returns to them before they are released below.
        let entry = unsafe {
            match ((*self.slot).header.read(), len) {
                (header, NOTICE) => Entry::Notice(header),
                (header, TICKET) => Entry::Ticket(header, payload.cast::<Ticket>().read()),
                (header, _) => Entry::Message(header, std::slice::from_raw_parts(payload, bytes)),
            }
        };
        let result = use_entry(local_rank, entry);
        cell::note_use(payload, bytes, false);
        (self.next, self.slot) = (end, self.queue.slot(end.slot));
        if end.slot.wrapping_sub(self.released.slot) > self.queue.slot_mask / 4
            || end.byte.wrapping_sub(self.released.byte) > self.queue.byte_mask / 8
        {
            self.released = end;
            self.queue.control().released.0.store(end.to_word(), Release);
        }
        result
    }

    /// Starts to fetch a brief payload that waits at `position`. The processor will not, for the gap.
    #[inline(always)]
    fn prepare_for(&self, position: Position) {
        // SAFETY: as in `label`.
        let label = unsafe { (*self.queue.slot(position.slot)).label.load(Acquire) };
        let len = payload_len((label >> 32) as u32);
        if label as u16 == position.stamp() && is_brief(len) {
            let (place, end) = self.queue.lay_out(position, len);
            prepare_to_read(self.queue.slot(end.slot).cast());
            lines_of(place, len).for_each(prepare_to_read);
        }
    }

    #[inline(always)]
    fn label(&self) -> u64 {
        // SAFETY: it is one of the queue's slots, and its label is only ever used atomically.
        unsafe { (*self.slot).label.load(Acquire) }
    }
}
