//! Room for payloads that passes back and forth between two ranks.
//!
//! To write a cache line that another core has read, a core must first take it back. So whoever
//! reads a payload from a block keeps the block, and sends in it next: its lines then cross once for
//! each message, not twice. Nothing is ever handed back, as a rank with no block has the ring.
//!
//! A processor fetches beyond what it has read. So long payloads lie one after another, in blocks that are
//! cut to their length, and the next piece of a message is on its way in time. Short payloads have blocks
//! of one size, well apart, since the next would be fetched while it is still being written.

use crate::extents::Extents;
use tutti_abi::{Allowance, Error, Host, Segment, Source};

const LINE: u32 = 64;
/// The count of ranks that have let go of a set, on lines of its own.
const PREAMBLE: u32 = tutti_abi::LINE_SPACING as u32;
/// A short block is this many times shorter than a piece.
const SHORT_DIVISOR: u32 = 8;

/// The shape of the set that comes with the first large fast box to a peer.
#[derive(Clone, Copy)]
pub struct Shape {
    /// A set is as large as so many pieces, and has so many short blocks.
    pub count: u32,
    /// Of one piece, in whole cache lines.
    pub bytes: u32,
}

/// Names a payload in a block, and gives the block to its reader.
pub type Ticket = [u8; 16];

#[inline(always)]
pub fn len_of(ticket: Ticket) -> usize {
    u128::from_ne_bytes(ticket) as u32 as usize
}

/// What this rank has of the blocks that it shares with one peer.
#[derive(Default)]
pub struct Blocks {
    sets: Vec<Set>,
    /// The short blocks that it holds, by set and offset. The last is the likeliest to be in the cache.
    short: Vec<(usize, u32)>,
    /// Payloads of this length or more are long.
    least_long: usize,
    /// The set in which a long payload is to go, if there is room.
    preferred: usize,
    /// For the set that this rank has made.
    allowance: Option<Allowance>,
    /// Bytes copied to blocks, until the owner takes them.
    pub filled: usize,
}

struct Set {
    segment: Segment,
    /// Where the room for long payloads begins, and what this rank holds of it.
    long_start: u32,
    long: Extents,
}

impl Shape {
    fn len(self) -> usize {
        PREAMBLE as usize + self.count as usize * self.bytes as usize
    }

    fn short_bytes(self) -> u32 {
        self.bytes / SHORT_DIVISOR / LINE * LINE
    }
}

impl Set {
    fn holds_start(&self) -> bool {
        self.long.lowest() == Some(self.long_start)
    }
}

/// A set that the peer has yet to hear of.
pub struct NewSet(Segment, Shape, Allowance);

impl NewSet {
    pub fn key(&self) -> u64 {
        self.0.key()
    }
}

impl Blocks {
    /// What [`Self::make_set`] would take.
    pub fn bytes_wanted(&self, shape: Shape) -> usize {
        if shape.count > 0 && self.allowance.is_none() { shape.len() } else { 0 }
    }

    /// Each rank of a pair makes one at most. Without a set, payloads go through the ring.
    pub fn make_set(&self, host: Host, shape: Shape) -> Option<NewSet> {
        let bytes = Some(self.bytes_wanted(shape)).filter(|&bytes| bytes > 0)?;
        let allowance = host.draw_for_segment(bytes, 1)?;
        let mut segment = host.create_segment(shape.len()).ok()?;
        segment.discard_on_drop();
        Some(NewSet(segment, shape, allowance))
    }

    pub fn hold(&mut self, NewSet(segment, shape, allowance): NewSet) {
        let set = self.sets.len();
        self.add(segment, shape);
        self.allowance = Some(allowance);
        self.short
            .extend((0..shape.count).rev().map(|it| (set, PREAMBLE + it * shape.short_bytes())));
        let Set { long, long_start, .. } = &mut self.sets[set];
        long.insert(*long_start..shape.len() as u32);
    }

    pub fn join(&mut self, host: Host, shape: Shape, key: u64) -> Result<(), Error> {
        host.attach_segment(key, shape.len()).map(|segment| self.add(segment, shape))
    }

    fn add(&mut self, mut segment: Segment, shape: Shape) {
        segment.discard_with_last(2, 0);
        let short_bytes = shape.short_bytes() as usize;
        self.least_long =
            if self.sets.is_empty() { short_bytes } else { self.least_long.min(short_bytes) };
        let long_start = PREAMBLE + shape.count * shape.short_bytes();
        // It may come to hold all the short blocks of both sets, and is not to allocate then.
        self.short.reserve_exact(self.short.capacity() - self.short.len() + shape.count as usize);
        self.sets.push(Set { segment, long_start, long: Extents::default() });
    }

    #[inline(always)]
    pub fn holds_short(&self) -> bool {
        !self.short.is_empty()
    }

    pub fn has_room_for(&self, len: usize) -> bool {
        self.sets.iter().any(|set| set.long.has_room_for(padded(len)))
    }

    /// Copies `payload` to a block, if this rank holds one for it.
    #[inline(always)]
    pub fn fill(&mut self, payload: Source<'_>) -> Option<Ticket> {
        let len = payload.len();
        let (set, offset) =
            if len < self.least_long { self.short.pop() } else { self.cut_long(len) }?;
        let segment = &self.sets[set].segment;
        segment.bytes(offset as usize, len).copy_from(payload);
        self.filled += len;
        let ticket = u128::from(segment.key()) << 64 | u128::from(offset) << 32 | len as u128;
        Some(ticket.to_ne_bytes())
    }

    #[inline(never)]
    fn cut_long(&mut self, len: usize) -> Option<(usize, u32)> {
        let cut = |set: usize| Some((set, self.sets.get_mut(set)?.long.remove(padded(len))?));
        let block = [self.preferred, self.preferred ^ 1].into_iter().find_map(cut);
        block.inspect(|&(set, _)| self.preferred = set)
    }

    /// Takes the block that the peer has filled, and shows its payload.
    #[inline(always)]
    pub fn take(&mut self, ticket: Ticket) -> &[u8] {
        let (len, ticket) = (len_of(ticket), u128::from_ne_bytes(ticket));
        let (key, offset) = ((ticket >> 64) as u64, (ticket >> 32) as u32);
        let set = self.sets.iter().position(|it| it.segment.key() == key);
        let set = set.expect("a set is announced before it is used");
        match offset < self.sets[set].long_start {
            true => self.short.push((set, offset)),
            false => self.keep_long(set, offset, len),
        }
        let room = self.sets[set].segment.bytes(offset as usize, len);
        // SAFETY: the bytes are mapped. The peer gave the block up with the ticket, and this rank
        // cannot fill it while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(room.source().raw().base, len) }
    }

    /// Ranks that send to each other at once come to use the starts of the two sets. Within one set, the
    /// reader of one payload would fetch the other's lines too.
    #[inline(never)]
    fn keep_long(&mut self, set: usize, offset: u32, len: usize) {
        self.sets[set].long.insert(offset..offset + padded(len));
        let holds_start = |set: usize| self.sets.get(set).is_some_and(Set::holds_start);
        self.preferred = if !holds_start(set) && holds_start(set ^ 1) { set ^ 1 } else { set };
    }
}

fn padded(len: usize) -> u32 {
    (len as u32).next_multiple_of(LINE)
}
