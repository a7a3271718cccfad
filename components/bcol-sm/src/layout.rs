//! Where everything lies in a team's shared memory.
//!
//! ```text
//! header │ for each rank: last step finished, a ring of flags │ for each rank: buffers, pair buffers │ broadcast ring
//! ```
//!
//! A flag's step, its signature and its short data all start in one cache line.

use crate::params::Tuning;
use crate::protocol::{BUFFERS, Word, Words};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Relaxed};
use tutti_abi::{Distance, Segment};

pub const LINE: usize = 64;
/// Two cache lines, since CPUs fetch them in pairs.
const CELL: usize = 2 * LINE;
const FLAGS: usize = 32;
pub const PAGE: usize = 4096;

/// In the header: see [`Words::awaited`].
const AWAITED: usize = 0;
/// In the header: how many ranks have let go of the memory.
pub const DEPARTED: usize = 8;

/// In a flag, after the step.
const SIGNATURE: usize = 8;
pub const DATA: usize = 16;
/// The most bytes that follow a flag.
pub const SHORT: usize = CELL - DATA;

pub struct SharedWords {
    pub memory: Segment,
    /// The rank after this one, whose distance stands for that of all.
    pub next: usize,
    pub distance: Distance,
}

impl Words for SharedWords {
    type Word = AtomicU64;
    const FLAGS: u64 = FLAGS as u64;
    const BUFFERS: usize = BUFFERS;

    #[inline(always)]
    fn flag(&self, rank: usize, step: u64) -> &AtomicU64 {
        self.memory.word(flag_at(rank, step))
    }

    #[inline(always)]
    fn signature(&self, rank: usize, step: u64) -> &AtomicU64 {
        self.memory.word(flag_at(rank, step) + SIGNATURE)
    }

    #[inline(always)]
    fn finished(&self, rank: usize) -> &AtomicU64 {
        self.memory.word(region_at(rank))
    }

    #[inline(always)]
    fn awaited(&self) -> &AtomicU64 {
        self.memory.word(AWAITED)
    }

    fn saw_finished(&self) {
        self.distance.saw(self.finished(self.next).load(Relaxed));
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
    bcast_ring_at(size, tuning) + bcast_ring_bytes(tuning)
}

/// A region is a cell more than a page, so the flags of one step fall into different cache sets.
#[inline(always)]
fn region_at(rank: usize) -> usize {
    CELL + rank * (1 + FLAGS) * CELL
}

#[inline(always)]
pub fn flag_at(rank: usize, step: u64) -> usize {
    region_at(rank) + CELL * (1 + step as usize % FLAGS)
}

/// A rank's pair buffers lie where one more buffer would.
#[inline(always)]
pub fn buffer_at(size: usize, rank: usize, buffer: usize, tuning: Tuning) -> usize {
    region_at(size).next_multiple_of(PAGE) + (rank * (BUFFERS + 1) + buffer) * tuning.chunk
}

#[inline(always)]
pub fn bcast_ring_at(size: usize, tuning: Tuning) -> usize {
    buffer_at(size, size, 0, tuning)
}

/// A chunk for each flag, and one that may be skipped at the end, so the wait for a free flag is the
/// wait for space in the ring too. Ranks that share cores share caches, and have no such ring.
#[inline(always)]
pub fn bcast_ring_bytes(tuning: Tuning) -> usize {
    if tuning.crowded { 0 } else { (FLAGS + 1) * tuning.chunk }
}
