//! Shared memory for collectives in which each rank posts at most once, and which may not wait.
//!
//! ```text
//! header │ for each rank: last call finished, a ring of slots │ for each rank: buffers │ pair buffers
//! ```
//!
//! Calls have rising *stamps*, which need not follow one another. A slot is a stamp, a length, and the
//! data if that is short. The invariants are those of the [protocol](crate::protocol), with stamps for
//! steps. A rank that takes no part in a call does nothing here: the core tells those who wait for it.

use crate::layout::{CELL, DATA, PAGE, SHORT};
use crate::setup::Memory;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use tutti_abi::bcol::{Call, Ended, Team};
use tutti_abi::{Doorbell, Host, LINE_SPACING, Source, Target};

const SLOTS: usize = 16;
const BUFFERS: usize = 2;
/// In a slot, after the stamp: the length, and above it the number of its buffer.
const LENGTH: usize = 8;
/// After a rank's last call finished: the last in which it has taken a second step.
const ANSWERED: usize = 8;

pub struct Ring {
    memory: Memory,
    rank: usize,
    /// Where the buffers begin, and the length of each.
    buffers_at: usize,
    pub capacity: usize,
    /// The length of each of the two [pair buffers](super::pair), or zero, and which this rank holds.
    pub pair_bytes: usize,
    held: Cell<usize>,
    /// The stamp with which each of this rank's slots and buffers was last posted.
    slots: [Cell<u64>; SLOTS],
    buffers: [Cell<u64>; BUFFERS],
    /// The readers have finished the calls up to this.
    all_finished: Cell<u64>,
    others: Vec<(usize, Doorbell)>,
}

impl Ring {
    pub fn bytes_for(size: usize, capacity: usize, pair_bytes: usize) -> usize {
        region_at(size).next_multiple_of(PAGE) + size * BUFFERS * capacity + 2 * pair_bytes
    }

    pub fn new(
        host: Host,
        team: &Team,
        memory: Memory,
        capacity: usize,
        pair_bytes: usize,
    ) -> Self {
        let (rank, buffers_at) = (team.rank(), Self::bytes_for(team.size(), 0, 0));
        let others = (0..team.size()).filter(|&other| other != rank);
        let others = others.map(|other| (other, host.doorbell(team.peer(other)))).collect();
        let (slots, buffers, all_finished) = Default::default();
        let held = Cell::new(rank);
        Self {
            memory,
            rank,
            buffers_at,
            capacity,
            pair_bytes,
            held,
            slots,
            buffers,
            all_finished,
            others,
        }
    }

    /// Posts a copy of `data`. If there is no room, the error says which call its readers must finish.
    #[inline(always)]
    pub fn post(&self, stamp: u64, data: Source<'_>) -> Result<(), u64> {
        self.post_as(stamp, data, data.len())
    }

    /// [`Self::post`], of a call whose data is in the pair buffer. It is longer than the capacity, so no
    /// reader of a slot's data takes it for its own.
    pub fn post_length(&self, stamp: u64, len: usize) -> Result<(), u64> {
        self.post_as(stamp, Source::from(&[][..]), len)
    }

    #[inline(always)]
    fn post_as(&self, stamp: u64, data: Source<'_>, told: usize) -> Result<(), u64> {
        let (slot, len) = (&self.slots[stamp as usize % SLOTS], data.len());
        let buffer = usize::from(self.buffers[1].get() < self.buffers[0].get());
        let last_use = slot.get().max(if len > SHORT { self.buffers[buffer].get() } else { 0 });
        if last_use > self.all_finished.get() && !self.have_readers_finished(last_use, stamp) {
            return Err(last_use);
        }
        slot.set(stamp);
        if len > SHORT {
            self.buffers[buffer].set(stamp);
        }
        let at = slot_at(self.rank, stamp);
        self.data(self.rank, at, buffer, len).copy_from(data);
        self.word(at + LENGTH).store((buffer << 32 | told) as u64, Relaxed);
        self.word(at).store(stamp, Release);
        tutti_abi::prepare_to_write(
            self.memory.segment.base().wrapping_add(slot_at(self.rank, stamp + 1)),
        );
        self.wake_others();
        Ok(())
    }

    /// As [`crate::protocol::Steps::claim_next_flag`].
    #[inline(always)]
    pub fn claim_slot(&self, stamp: u64) {
        if self.slots[stamp as usize % SLOTS].get() <= self.all_finished.get() {
            self.word(slot_at(self.rank, stamp) + LENGTH).store(0, Relaxed);
        }
    }

    fn have_readers_finished(&self, last_use: u64, stamp: u64) -> bool {
        let finished = self.others.iter().map(|&(rank, _)| self.finished(rank).load(Acquire));
        self.all_finished.set(finished.fold(stamp - 1, u64::min));
        self.all_finished.get() >= last_use
    }

    #[cold]
    pub async fn until_finished(&self, call: &Call<'_>, last_use: u64, stamp: u64) -> Ended {
        // Calls that this rank has passed over hold nobody up meanwhile.
        self.finish(stamp - 1);
        for &(rank, _) in &self.others {
            call.until_rank(rank, || self.finished(rank).load(Acquire) >= last_use).await?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn has_posted(&self, rank: usize, stamp: u64) -> bool {
        self.word(slot_at(rank, stamp)).load(Acquire) == stamp
    }

    /// Waits for the post of `rank`.
    #[inline(always)]
    pub fn until_posted(
        &self,
        call: &Call<'_>,
        rank: usize,
        stamp: u64,
    ) -> impl Future<Output = Ended> {
        self.finished(self.rank).store(stamp - 1, Release);
        call.until_rank(rank, move || self.has_posted(rank, stamp))
    }

    /// Of a post that this rank has seen.
    #[inline(always)]
    pub fn length_of(&self, rank: usize, stamp: u64) -> usize {
        self.word(slot_at(rank, stamp) + LENGTH).load(Relaxed) as u32 as usize
    }

    /// The start of the pair buffer that this rank holds.
    pub fn pair_buffer(&self, len: usize) -> Target<'_> {
        assert!(len <= self.pair_bytes);
        let first = self.buffers_at + 2 * BUFFERS * self.capacity;
        self.memory.segment.bytes(first + self.held.get() * self.pair_bytes, len)
    }

    /// For when both ranks have posted, or have answered.
    pub fn swap_pair_buffers(&self) {
        self.held.update(|held| 1 - held);
    }

    /// A second step of both ranks within one call.
    pub async fn answer(&self, call: &Call<'_>, other: usize, stamp: u64) -> Ended {
        let answered = |rank| self.word(region_at(rank) + ANSWERED);
        answered(self.rank).store(stamp, Release);
        self.wake_others();
        call.until_rank(other, || answered(other).load(Acquire) >= stamp).await
    }

    /// A post that this rank has seen.
    #[inline(always)]
    pub fn read(&self, rank: usize, stamp: u64) -> Source<'_> {
        let at = slot_at(rank, stamp);
        let word = self.word(at + LENGTH).load(Relaxed);
        self.data(rank, at, (word >> 32) as usize, word as u32 as usize).source()
    }

    /// Notes that all ranks have posted in that call, and so have finished those before.
    #[inline(always)]
    pub fn all_have_posted(&self, stamp: u64) {
        self.all_finished.set(stamp - 1);
    }

    /// This rank will read no post up to `stamp` again.
    #[inline(always)]
    pub fn finish(&self, stamp: u64) {
        self.finished(self.rank).store(stamp, Release);
        self.wake_others();
    }

    #[inline(always)]
    fn wake_others(&self) {
        self.others.iter().for_each(|(_, doorbell)| doorbell.ring());
    }

    #[inline(always)]
    fn finished(&self, rank: usize) -> &AtomicU64 {
        self.word(region_at(rank))
    }

    #[inline(always)]
    fn word(&self, at: usize) -> &AtomicU64 {
        self.memory.segment.word(at)
    }

    #[inline(always)]
    fn data(&self, rank: usize, slot_at: usize, buffer: usize, len: usize) -> Target<'_> {
        let at = match len {
            ..=SHORT => slot_at + DATA,
            _ => self.buffers_at + (rank * BUFFERS + buffer) * self.capacity,
        };
        self.memory.segment.bytes(at, len)
    }
}

#[inline(always)]
fn region_at(rank: usize) -> usize {
    LINE_SPACING + rank * (LINE_SPACING + SLOTS * CELL)
}

#[inline(always)]
fn slot_at(rank: usize, stamp: u64) -> usize {
    region_at(rank) + LINE_SPACING + CELL * (stamp as usize % SLOTS)
}
