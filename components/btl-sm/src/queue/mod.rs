//! A queue in shared memory, with one reader and one or many writers.
//!
//! Each message takes a *slot*: one cache line with a stamp, the header and a short payload, so
//! that it reaches the reader in a single transfer. The reader polls the slot itself. Longer
//! payloads go, in the same order, into a ring of bytes, where both sides can work out their place.
//! Room is handed back lazily, in batches.
//!
//! Invariants: a writer touches a slot and its payload only between finding them released and storing
//! the slot's label. The reader touches them only between loading that label and releasing them. Both
//! stores are releases and both loads are acquires, so no two uses overlap.

mod cell;
#[cfg(all(test, feature = "loom"))]
mod model;
mod reader;
#[cfg(all(test, not(feature = "loom")))]
mod tests;

pub use reader::{Entry, Reader};

use crate::blocks::Ticket;
use cell::{AtomicU64, Plain};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use tutti_abi::btl::Header;
use tutti_abi::{Distance, Source, prepare_to_write};

const LINE: u32 = 64;
const SHORT_PAYLOAD: usize = 40;
/// Unused bytes that may follow a payload shorter than [`WORTH_LOOKING_AHEAD`]: see [`Writer::spaced`]. The count
/// of lines is odd, so that payloads of round lengths do not all fall into the same cache sets.
const GAP: u32 = 15 * LINE;
const SLOTS_AHEAD: u32 = 5;
/// A payload this long takes as long to copy as the next slot takes to fetch.
const WORTH_LOOKING_AHEAD: usize = 4096;
/// A payload up to this long is sent so quickly that both ends must prefetch those that follow.
const BRIEF: usize = 128;

#[repr(C, align(64))]
struct Slot {
    /// The stamp, the writer's local rank, and the length, as 16, 16 and 32 bits. Written last.
    label: AtomicU64,
    header: Plain<Header>,
    payload: [u8; SHORT_PAYLOAD],
}

/// Aligned to [`tutti_abi::LINE_SPACING`], since each has other writers.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
struct Word(AtomicU64);
const _: () = assert!(align_of::<Word>() == tutti_abi::LINE_SPACING);

#[repr(C)]
struct Control {
    /// How far the reader has said that it has come.
    released: Word,
    /// How far writers have claimed, if there are many.
    claimed: Word,
    /// One more than the local rank of the writer whose turn it is, if they take turns.
    turn: Word,
}

/// Slots and ring bytes used since the beginning. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    slot: u32,
    byte: u32,
}

impl Position {
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        Self { slot: word as u32, byte: (word >> 32) as u32 }
    }

    #[inline(always)]
    fn to_word(self) -> u64 {
        u64::from(self.slot) | u64::from(self.byte) << 32
    }

    /// Never what the slot held a lap earlier, nor zero in the first lap.
    #[inline(always)]
    fn stamp(self) -> u16 {
        self.slot.wrapping_add(1) as u16
    }
}

/// A queue's size. Both figures are powers of two, and there are at most 2^15 slots.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub slots: u32,
    pub ring_bytes: u32,
}

impl Geometry {
    /// Bytes that one queue takes, a multiple of its alignment.
    pub fn footprint(self) -> usize {
        size_of::<Control>() + self.slots as usize * size_of::<Slot>() + self.ring_bytes as usize
    }

    /// With this, the room that the reader holds back can never keep a message out for good.
    pub fn max_payload(self) -> usize {
        self.ring_bytes as usize / 4
    }
}

/// Where a queue lies in this process.
#[derive(Clone, Copy)]
pub struct Queue {
    base: *mut u8,
    slot_mask: u32,
    byte_mask: u32,
}

impl Queue {
    /// # Safety
    /// `base` is aligned as a [`Word`], and has [`Geometry::footprint`] bytes that began as zeros, are
    /// used only as this queue, and outlive every use of it. It gets one [`Reader`], and either one
    /// sole [`Writer`] or any number of sharing ones.
    pub unsafe fn at(base: *mut u8, geometry: Geometry) -> Self {
        Self { base, slot_mask: geometry.slots - 1, byte_mask: geometry.ring_bytes - 1 }
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: the queue begins with it, and it holds only atomics.
        unsafe { &*self.base.cast() }
    }

    #[inline(always)]
    fn slot(&self, number: u32) -> *mut Slot {
        let slots = self.base.wrapping_add(size_of::<Control>()).cast::<Slot>();
        slots.wrapping_add((number & self.slot_mask) as usize)
    }

    #[inline(always)]
    fn ring(&self, byte: u32) -> *mut u8 {
        let ring = self.slot(self.slot_mask).wrapping_add(1).cast::<u8>();
        ring.wrapping_add((byte & self.byte_mask) as usize)
    }

    /// Where the payload of a message at `position` lies, and where the next message begins.
    #[inline(always)]
    fn lay_out(&self, position: Position, len: usize) -> (*mut u8, Position) {
        self.lay_out_spaced(position, len, false)
    }

    #[inline(always)]
    fn lay_out_spaced(&self, position: Position, len: usize, has_gap: bool) -> (*mut u8, Position) {
        let slot = position.slot.wrapping_add(1);
        if len <= SHORT_PAYLOAD {
            let payload = self.slot(position.slot).cast::<u8>().wrapping_add(SHORT_PAYLOAD_AT);
            return (payload, Position { slot, ..position });
        }
        let padded = (len as u32).next_multiple_of(LINE) + if has_gap { GAP } else { 0 };
        let to_the_end = self.byte_mask + 1 - (position.byte & self.byte_mask);
        let start = position.byte.wrapping_add(if padded > to_the_end { to_the_end } else { 0 });
        (self.ring(start), Position { slot, byte: start.wrapping_add(padded) })
    }

    /// Gaps then never keep a message out for good, nor leave many slots unused.
    fn can_spare_gaps(&self) -> bool {
        self.slot_mask >= 7 && (self.byte_mask + 1) / (self.slot_mask + 1) >= 2 * GAP
    }

    #[inline(always)]
    fn has_room(&self, released: Position, end: Position) -> bool {
        end.slot.wrapping_sub(released.slot) <= self.slot_mask + 1
            && end.byte.wrapping_sub(released.byte) <= self.byte_mask + 1
    }
}

const SHORT_PAYLOAD_AT: usize = std::mem::offset_of!(Slot, payload);

/// The sending end. Payloads must be at most [`Geometry::max_payload`] long.
pub struct Writer {
    queue: Queue,
    /// Where a sole writer's next message goes.
    next: Position,
    /// The reader's word, as last seen.
    released: Position,
    local_rank: u16,
    distance: Distance,
    /// Whether a sole writer leaves gaps. A processor fetches beyond what it has read. That helps, unless the reader
    /// is far away and close behind: it then takes the next payload's lines while they are being filled.
    spaced: bool,
    /// Bytes written past the caches, until the owner takes them.
    pub streamed: usize,
}

impl Writer {
    pub fn new(queue: Queue, local_rank: u16, far_from: Duration) -> Self {
        let (next, released, distance) =
            (Position::default(), Position::default(), Distance::new(far_from));
        Self { queue, next, released, local_rank, distance, spaced: false, streamed: 0 }
    }

    /// Goes on in a shared queue, or in one that has not been used.
    pub fn move_to(&mut self, queue: Queue) {
        (self.queue, self.next, self.released) = (queue, Position::default(), Position::default());
        self.spaced = false;
    }

    /// The same rank, as a writer of a shared queue.
    pub fn twin_on(&self, queue: Queue) -> Self {
        Self::new(queue, self.local_rank, Duration::ZERO)
    }

    /// [`Geometry::max_payload`] of its present queue.
    pub fn max_payload(&self) -> usize {
        Geometry { slots: self.queue.slot_mask + 1, ring_bytes: self.queue.byte_mask + 1 }
            .max_payload()
    }

    /// How many a sole writer has written. It wraps.
    pub fn messages(&self) -> u32 {
        self.next.slot
    }

    /// For the queue's only writer. Returns whether there was room.
    ///
    /// A payload that would go through the ring is first offered to `elsewhere`.
    #[inline(always)]
    pub fn write_alone(
        &mut self,
        header: Header,
        payload: Source<'_>,
        elsewhere: impl FnOnce() -> Option<Ticket>,
    ) -> bool {
        let position = self.next;
        let has_gap = self.spaced && payload.len() < WORTH_LOOKING_AHEAD;
        let (place, end) = self.queue.lay_out_spaced(position, payload.len(), has_gap);
        if !self.queue.has_room(self.released, end) && !self.has_room_by_now(end, payload.len()) {
            return false;
        }
        if self.write_ticket(header, payload.len(), elsewhere) {
            return true;
        }
        self.next = end;
        cell::note_use(place, payload.len(), true);
        let released = cell::sampled(&self.queue.control().released.0);
        // SAFETY: the place was found free, and is not handed over until the slot is filled.
        unsafe {
            if self.distance.favours_streaming(payload.len(), released) {
                payload.stream_to(place);
                self.streamed += payload.len();
            } else {
                self.prepare_for_another(payload.len(), has_gap);
                payload.overwrite(place);
            }
        }
        self.fill(
            position,
            place,
            header,
            payload.slice(0, 0),
            payload.len() as u32 | if has_gap { SPACED } else { 0 },
        );
        true
    }

    /// For the queue's only writer, if there is known to be a slot: offers a payload of `len` bytes that
    /// would go through the ring to `elsewhere`. Returns whether that has taken it.
    #[inline(always)]
    pub fn write_ticket(
        &mut self,
        header: Header,
        len: usize,
        elsewhere: impl FnOnce() -> Option<Ticket>,
    ) -> bool {
        let position = self.next;
        prepare_to_write(self.next_slot());
        let Some(ticket) = (len > SHORT_PAYLOAD && self.has_slot()).then(elsewhere).flatten()
        else {
            return false;
        };
        let (place, end) = self.queue.lay_out(position, 0);
        self.next.slot = end.slot;
        self.fill(position, place, header, ticket[..].into(), TICKET);
        true
    }

    #[inline(always)]
    fn has_slot(&self) -> bool {
        self.next.slot.wrapping_sub(self.released.slot) <= self.queue.slot_mask
    }

    /// The ring mostly serves streams, whose next payload is as long, and its reader still holds
    /// the lines of the last lap. With gaps, those of a brief payload are asked for three messages early.
    #[inline(always)]
    fn prepare_for_another(&self, len: usize, has_gap: bool) {
        if !(SHORT_PAYLOAD + 1..=WORTH_LOOKING_AHEAD).contains(&len) {
            return;
        }
        let lay_out = |position| self.queue.lay_out_spaced(position, len, has_gap);
        let (place, end) = match has_gap && is_brief(len) {
            true => lay_out(lay_out(lay_out(self.next).1).1),
            false => lay_out(self.next),
        };
        if self.queue.has_room(self.released, end) {
            self.prepare_later_slot();
            lines_of(place, len).for_each(prepare_to_write);
        }
    }

    /// [`Self::write_alone`] for a short payload, if there is known to be room. It makes no call.
    #[inline(always)]
    pub fn write_short(&mut self, header: Header, payload: &[u8], is_in_stream: bool) -> bool {
        let position = self.next;
        if payload.len() > SHORT_PAYLOAD || !self.has_slot() {
            return false;
        }
        let (place, end) = self.queue.lay_out(position, payload.len());
        self.next.slot = end.slot;
        if is_in_stream {
            self.prepare_later_slot();
        }
        self.fill(position, place, header, payload.into(), payload.len() as u32);
        if !is_in_stream {
            self.claim_next_slot();
        }
        true
    }

    /// The reader still holds the slots of the last lap, and in a stream they are needed soon.
    #[inline(always)]
    pub fn prepare_later_slot(&self) {
        prepare_to_write(self.queue.slot(self.next.slot.wrapping_add(SLOTS_AHEAD)).cast());
    }

    /// Takes the slot back from the reader by a store. In an exchange that gains more than a prefetch does.
    #[inline(always)]
    fn claim_next_slot(&self) {
        if self.has_slot() {
            // SAFETY: the slot was found free, and the reader touches only its label until it is filled.
            unsafe { (*self.queue.slot(self.next.slot)).header.write(Header(0, 0)) }
        }
    }

    /// Where the next short message will go.
    #[inline(always)]
    pub fn next_slot(&self) -> *const u8 {
        self.queue.slot(self.next.slot).cast()
    }

    /// For one of many writers. Returns whether there was room.
    ///
    /// Where writers may die, all of them give `dead`, the local ranks of those that have. They then take
    /// turns, since one that died between claiming a slot and filling it would block the reader.
    pub fn write_sharing(
        &mut self,
        header: Header,
        payload: Source<'_>,
        dead: Option<&[u16]>,
    ) -> bool {
        self.share(header, payload, payload.len() as u32, dead)
    }

    /// As [`Self::write_sharing`], of a [`Entry::Notice`].
    pub fn write_notice(&mut self, words: Header, dead: Option<&[u16]>) -> bool {
        self.share(words, Source::from(&[][..]), NOTICE, dead)
    }

    fn share(
        &mut self,
        header: Header,
        payload: Source<'_>,
        len: u32,
        dead: Option<&[u16]>,
    ) -> bool {
        let Some(dead) = dead else {
            let claim = self.claim(payload.len());
            return claim.map(|(at, place)| self.fill(at, place, header, payload, len)).is_some();
        };
        let Control { released, claimed, turn } = self.queue.control();
        let is_free = |holder: u64| holder == 0 || dead.contains(&((holder - 1) as u16));
        let take = |holder| is_free(holder).then_some(u64::from(self.local_rank) + 1);
        if turn.0.fetch_update(Acquire, Relaxed, take).is_err() {
            return false;
        }
        let mut at = Position::from_word(claimed.0.load(Relaxed));
        // SAFETY: it is one of the queue's slots, and its label is only ever used atomically.
        let label = unsafe { (*self.queue.slot(at.slot)).label.load(Acquire) };
        if label as u16 == at.stamp() {
            // The last writer died just after it had filled its slot.
            at = self.queue.lay_out(at, payload_len((label >> 32) as u32)).1;
            claimed.0.store(at.to_word(), Release);
        }
        let (place, end) = self.queue.lay_out(at, payload.len());
        let has_room = self.queue.has_room(Position::from_word(released.0.load(Acquire)), end);
        if has_room {
            self.fill(at, place, header, payload, len);
            claimed.0.store(end.to_word(), Release);
        }
        turn.0.store(0, Release);
        has_room
    }

    fn claim(&mut self, len: usize) -> Option<(Position, *mut u8)> {
        let queue = self.queue;
        let claimed = &queue.control().claimed.0;
        loop {
            // Always read afresh: others may have gone round so often that an old value misleads.
            let released = Position::from_word(queue.control().released.0.load(Acquire));
            let word = claimed.load(Relaxed);
            let (place, end) = queue.lay_out(Position::from_word(word), len);
            if !queue.has_room(released, end) {
                return None;
            }
            if claimed.compare_exchange_weak(word, end.to_word(), Relaxed, Relaxed).is_ok() {
                return Some((Position::from_word(word), place));
            }
        }
    }

    #[cold]
    fn has_room_by_now(&mut self, end: Position, len: usize) -> bool {
        let released = &self.queue.control().released.0;
        let may_space = (SHORT_PAYLOAD + 1..WORTH_LOOKING_AHEAD).contains(&len)
            && self.queue.can_spare_gaps()
            && self.distance.is_far(cell::sampled(released));
        self.released = Position::from_word(released.load(Acquire));
        self.distance.saw(self.released.to_word());
        let is_close = end.slot.wrapping_sub(self.released.slot) <= self.queue.slot_mask / 8 * 5;
        // The reader fetches brief payloads ahead by itself.
        self.spaced = may_space && (is_close || is_brief(len));
        self.queue.has_room(self.released, end)
    }

    #[inline(always)]
    fn fill(&self, at: Position, place: *mut u8, header: Header, payload: Source<'_>, len: u32) {
        let slot = self.queue.slot(at.slot);
        let label = u64::from(at.stamp()) | u64::from(self.local_rank) << 16 | u64::from(len) << 32;
        cell::note_use(place, payload.len(), true);
        // SAFETY: the slot and the place were found free and claimed, and the reader touches only
        // the label until the store below hands them over.
        unsafe {
            payload.pack_to(place);
            (*slot).header.write(header);
            (*slot).label.store(label, Release);
        }
    }
}

/// These two stand in place of a length.
const NOTICE: u32 = u32::MAX;
const TICKET: u32 = u32::MAX - 1;
/// In a length: a [`GAP`] follows the payload.
const SPACED: u32 = 1 << 30;

#[inline(always)]
fn payload_len(len: u32) -> usize {
    if len >= TICKET { 0 } else { (len & !SPACED) as usize }
}

#[inline(always)]
fn is_brief(len: usize) -> bool {
    (SHORT_PAYLOAD + 1..=BRIEF).contains(&len)
}

#[inline(always)]
fn lines_of(place: *const u8, len: usize) -> impl Iterator<Item = *const u8> {
    (0..len).step_by(LINE as usize).map(move |at| place.wrapping_add(at))
}
