//! Where everything lies in a team's shared memory.
//!
//! ```text
//! header │ for each rank: last step finished, a ring of flags │ for each rank: buffers, pair buffers │ broadcast ring │ annexes
//! ```
//!
//! A flag's step, its signature and its short data all start in one cache line. Data that is somewhat longer goes
//! in the flag's *annex*, which is free when the flag is. So a rank can run as far ahead with it, and its place is
//! known early enough to prefetch.

use crate::params::Tuning;
use crate::protocol::{BUFFERS, Word, Words};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Relaxed};
use tutti_abi::{Counter, Distance, LINE_SPACING, Segment};

pub const LINE: usize = 64;
/// Two cache lines, since CPUs fetch them in pairs.
pub const CELL: usize = 2 * LINE;
const FLAGS: usize = 32;
/// Where ranks share cores, one that can run further ahead saves switches of processes.
const CROWDED_FLAGS: usize = 256;
/// The smallest page. It only aligns buffers within a segment, so it suits larger ones too.
pub const PAGE: usize = 4096;

/// In the header: see [`Words::awaited`].
const AWAITED: usize = 0;
/// In the header: how many ranks have let go of the memory.
pub const DEPARTED: usize = 8;
/// In the header: see [`crate::segment::ControlSegment::has_seen_device`].
pub const HAS_SEEN_DEVICE: usize = 16;

/// In a flag, after the step.
const SIGNATURE: usize = 8;
pub const DATA: usize = 16;
/// The most bytes that follow a flag.
pub const SHORT: usize = CELL - DATA;
/// The most bytes in an annex, and where ranks share cores and have more flags.
const ANNEX: usize = 17 * LINE;
const CROWDED_ANNEX: usize = 9 * LINE;
/// Longer data crosses faster without prefetching.
const PREFETCHED: usize = 9 * LINE;
/// After an annex, or a reader's processor would fetch the next one while it is being written.
const GAP: usize = 14 * LINE;

pub struct SharedWords {
    pub memory: Segment,
    pub regions: Regions,
    /// The rank after this one, whose distance stands for that of all.
    pub next: usize,
    pub distance: Distance,
    pub lines_read: Counter,
}

impl Words for SharedWords {
    type Word = AtomicU64;
    const BUFFERS: usize = BUFFERS;

    #[inline(always)]
    fn flags(&self) -> u64 {
        self.regions.last_flag as u64 + 1
    }

    #[inline(always)]
    fn flag(&self, rank: usize, step: u64) -> &AtomicU64 {
        self.memory.word(self.regions.flag_at(rank, step))
    }

    #[inline(always)]
    fn signature(&self, rank: usize, step: u64) -> &AtomicU64 {
        self.memory.word(self.regions.flag_at(rank, step) + SIGNATURE)
    }

    #[inline(always)]
    fn finished(&self, rank: usize) -> &AtomicU64 {
        self.memory.word(self.regions.at(rank))
    }

    #[inline(always)]
    fn awaited(&self) -> &AtomicU64 {
        self.memory.word(AWAITED)
    }

    fn saw_finished(&self, count: usize, are_all: bool) {
        self.lines_read.add(count);
        if are_all {
            self.distance.saw(self.finished(self.next).load(Relaxed));
        }
    }
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order)
    }

    #[inline(always)]
    fn fetch_max(&self, value: u64, order: Ordering) {
        self.fetch_max(value, order);
    }
}

pub fn total_bytes(size: usize, tuning: Tuning) -> usize {
    Annexes::new(size, tuning).at(size, 0)
}

/// Each rank's last step finished, and its flags.
#[derive(Clone, Copy)]
pub struct Regions {
    /// One less than a power of two.
    last_flag: usize,
    /// Of a region. It is a little more than whole pages, so the flags of one step fall into different cache sets.
    cells: usize,
}

impl Regions {
    #[inline(always)]
    pub fn new(tuning: Tuning) -> Self {
        let flags = if tuning.crowded && tuning.flat { CROWDED_FLAGS } else { FLAGS };
        Self { last_flag: flags - 1, cells: LINE_SPACING / CELL + flags }
    }

    #[inline(always)]
    fn at(self, rank: usize) -> usize {
        LINE_SPACING + rank * self.cells * CELL
    }

    #[inline(always)]
    pub fn flag_at(self, rank: usize, step: u64) -> usize {
        self.at(rank) + LINE_SPACING + CELL * (step as usize & self.last_flag)
    }
}

/// One for each flag, unless the ranks form a tree. A rank's take two chunks at most.
#[derive(Clone, Copy)]
pub struct Annexes {
    first: usize,
    pitch: usize,
    last_flag: usize,
    pub longest: usize,
}

impl Annexes {
    pub fn new(size: usize, tuning: Tuning) -> Self {
        let last_flag = Regions::new(tuning).last_flag;
        let afforded =
            if tuning.flat { 2 * tuning.chunk / (last_flag + 1) / LINE * LINE } else { 0 };
        let pitch = afforded.min(if tuning.crowded { CROWDED_ANNEX } else { ANNEX + GAP });
        let longest = pitch.min(ANNEX);
        Self {
            first: bcast_ring_at(size, tuning) + bcast_ring_bytes(tuning),
            pitch,
            last_flag,
            longest,
        }
    }

    #[inline(always)]
    pub fn hold(&self, len: usize) -> bool {
        len > SHORT && len <= self.longest
    }

    #[inline(always)]
    pub fn are_prefetched_for(&self, len: usize) -> bool {
        self.hold(len) && len <= PREFETCHED
    }

    #[inline(always)]
    pub fn at(&self, rank: usize, step: u64) -> usize {
        self.first + (rank * (self.last_flag + 1) + (step as usize & self.last_flag)) * self.pitch
    }
}

/// A rank's pair buffers lie where more buffers would.
#[inline(always)]
pub fn buffer_at(size: usize, rank: usize, buffer: usize, tuning: Tuning) -> usize {
    Regions::new(tuning).at(size).next_multiple_of(PAGE)
        + (rank * (BUFFERS + tuning.chunks_for_pairs(size)) + buffer) * tuning.chunk
}

#[inline(always)]
pub fn bcast_ring_at(size: usize, tuning: Tuning) -> usize {
    buffer_at(size, size, 0, tuning)
}

/// A chunk for each flag, and one that may be skipped at the end, so the wait for a free flag is the
/// wait for space in the ring too. Ranks that share cores share caches, and have no such ring. Nor
/// has a tree.
#[inline(always)]
pub fn bcast_ring_bytes(tuning: Tuning) -> usize {
    if tuning.crowded || !tuning.flat { 0 } else { (FLAGS + 1) * tuning.chunk }
}
