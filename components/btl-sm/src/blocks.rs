//! Room for payloads that passes back and forth between two ranks.
//!
//! To write a cache line that another core has read, a core must first take it back. So whoever
//! reads a payload from a block keeps the block, and sends in it next: its lines then cross once for
//! each message, not twice. Nothing is ever handed back, as a rank with no block has the ring.
//!
//! A long payload takes a *run* of neighbouring blocks.

use tutti_abi::{Allowance, Error, Host, Segment, Source};

/// The count of ranks that have let go of a set, on lines of its own.
const PREAMBLE: usize = tutti_abi::LINE_SPACING;

/// The shape of the set that comes with the first large fast box to a peer.
#[derive(Clone, Copy)]
pub struct Shape {
    pub count: u32,
    /// Of one block, in whole cache lines.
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
    sets: Vec<(Segment, Shape)>,
    /// Set and offset. The last is the likeliest to be in the cache.
    held: Vec<(usize, u32)>,
    /// For the set that this rank has made.
    allowance: Option<Allowance>,
    /// Bytes copied to blocks, until the owner takes them.
    pub filled: usize,
}

impl Shape {
    fn len(self) -> usize {
        PREAMBLE + self.count as usize * self.bytes as usize
    }

    /// The blocks that `len` bytes from `start` on lie in.
    fn run(
        self,
        set: usize,
        start: u32,
        len: usize,
    ) -> impl DoubleEndedIterator<Item = (usize, u32)> {
        (start..start + len as u32).step_by(self.bytes as usize).map(move |at| (set, at))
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
        self.held
            .extend((0..shape.count).rev().map(|it| (set, PREAMBLE as u32 + it * shape.bytes)));
    }

    pub fn join(&mut self, host: Host, shape: Shape, key: u64) -> Result<(), Error> {
        host.attach_segment(key, shape.len()).map(|segment| self.add(segment, shape))
    }

    fn add(&mut self, mut segment: Segment, shape: Shape) {
        segment.discard_with_last(2, 0);
        self.sets.push((segment, shape));
        let all: u32 = self.sets.iter().map(|(_, shape)| shape.count).sum();
        self.held.reserve(all as usize);
    }

    #[inline(always)]
    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// Copies `payload` to a block or a run, if this rank holds one for it.
    #[inline(always)]
    pub fn fill(&mut self, payload: Source<'_>) -> Option<Ticket> {
        let (len, &(set, _)) = (payload.len(), self.held.last()?);
        let fits = len <= self.sets[set].1.bytes as usize;
        let (set, offset) = if fits { self.held.pop() } else { self.give_up_run(len) }?;
        let segment = &self.sets[set].0;
        segment.bytes(offset as usize, len).copy_from(payload);
        self.filled += len;
        let ticket = u128::from(segment.key()) << 64 | u128::from(offset) << 32 | len as u128;
        Some(ticket.to_ne_bytes())
    }

    /// Where the latest run that has room for `len` bytes begins.
    #[inline(never)]
    fn give_up_run(&mut self, len: usize) -> Option<(usize, u32)> {
        let is_held = |block| self.held.contains(&block);
        let mut starts = self.held.iter().rev().copied();
        let (set, start) =
            starts.find(|&(set, at)| self.sets[set].1.run(set, at, len).all(is_held))?;
        self.held.retain(|&(of, at)| of != set || !(start..start + len as u32).contains(&at));
        Some((set, start))
    }

    /// Takes the block or run that the peer has filled, and shows its payload.
    #[inline(always)]
    pub fn take(&mut self, ticket: Ticket) -> &[u8] {
        let (len, ticket) = (len_of(ticket), u128::from_ne_bytes(ticket));
        let (key, offset) = ((ticket >> 64) as u64, (ticket >> 32) as u32);
        let set = self.sets.iter().position(|(segment, _)| segment.key() == key);
        let set = set.expect("a set is announced before it is used");
        match self.sets[set].1 {
            shape if len <= shape.bytes as usize => self.held.push((set, offset)),
            shape => self.held.extend(shape.run(set, offset, len).rev()),
        }
        let room = self.sets[set].0.bytes(offset as usize, len);
        // SAFETY: the bytes are mapped. The peer gave the block up with the ticket, and this rank
        // cannot fill it while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(room.source().raw().base, len) }
    }
}
