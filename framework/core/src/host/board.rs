//! Near the start of the host's memory: a record for each local rank, with its doorbell. Each job that uses
//! the memory, the first and those that are spawned from it, also has a board with its cards.

use super::cores::{self, MASK_WORDS};
use super::memory::{HostMemory, whole_pages};
use super::random_word;
use crate::error::{Error, Result};
use rustix::thread::{CpuSet, futex};
use std::ops::Range;
use std::slice::from_raw_parts;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

/// Only the pages that are written cost memory.
const CARD_BYTES: usize = (28 << 10) - 4;

/// For a job and all that it spawns on one host, over its whole life.
const MOST_LOCAL_RANKS: usize = 1 << 16;
const COMMON_BYTES: usize = size_of::<Common>() + MOST_LOCAL_RANKS * size_of::<Resident>();

/// Tells spawned processes where their board is: the nonce, its key, and their first local rank.
pub const ANNEX_VARIABLE: &str = "TUTTI_ANNEX";

/// What all jobs in this memory share. All zeros is the right state to begin with, here and below.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
struct Common {
    /// Names this memory, and sets its socket names apart from others'.
    nonce: AtomicU64,
    local_ranks_taken: AtomicU32,
    cores: [Core; CpuSet::MAX_CPU],
}

/// What the ranks that wait on one core tell of it.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
pub struct Core {
    /// The time at which one last gave the core up.
    pub last_offer: AtomicU64,
    pub ranks: AtomicU32,
    /// Grows with their yields, and wraps around.
    pub yields: AtomicU32,
}

/// What the processes of one job share.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
struct Head {
    /// The union of all processes' affinity masks.
    cores: [AtomicU64; MASK_WORDS],
    /// Zero for none.
    quota: AtomicU32,
    /// Processes that have joined.
    joined: AtomicU32,
    /// One more than whether the job is crowded, once some process has asked.
    crowding: AtomicU32,
    /// Arrivals at all the meetings of start-up.
    arrivals: AtomicU32,
    finishers: AtomicU32,
    /// Finishers that may go on with sessions.
    stayers: AtomicU32,
}

/// On lines of its own, since every sender keeps it in cache.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
struct Resident {
    bell: AtomicU32,
    process: AtomicU32,
    has_finished: AtomicU32,
}

#[repr(C)]
struct CardRoom {
    len: AtomicU32,
    bytes: [AtomicU8; CARD_BYTES],
}

pub struct Board {
    common: &'static Common,
    all: &'static [Resident],
    head: &'static Head,
    /// The job's, in the order of its local ranks.
    cards: &'static [CardRoom],
    /// For a copy of the card of rank 0.
    first_card: &'static CardRoom,
    /// Whether ranks that cannot reach one another's sockets would have a memory each.
    pub may_be_split: bool,
    first_local_rank: usize,
    /// This process among the job's.
    index: usize,
}

impl Board {
    /// As one of the job's `count` processes here. It does not wait for the others.
    pub fn join(memory: &HostMemory, index: usize, count: usize) -> Result<Self> {
        if count > MOST_LOCAL_RANKS {
            return Err(Error::TooManyLocalRanks(MOST_LOCAL_RANKS));
        }
        let start = memory.map_for_good(HostMemory::first_free(), COMMON_BYTES)?;
        // SAFETY: each part lies aligned within a mapping that is never unmapped, and holds only
        // atomics, for which any bits are valid.
        let (common, all): (&Common, &[Resident]) = unsafe {
            (
                &*start.cast(),
                from_raw_parts(start.add(size_of::<Common>()).cast(), MOST_LOCAL_RANKS),
            )
        };
        let (key, first_local_rank) =
            given_annex(common.nonce.load(Relaxed)).unwrap_or_else(|| {
                let key = HostMemory::first_free() + whole_pages(COMMON_BYTES);
                memory.keep_first(key + whole_pages(bytes_for(count)));
                common.local_ranks_taken.fetch_max(count as u32, Relaxed);
                _ = common.nonce.compare_exchange(0, random_word().max(1), Relaxed, Relaxed);
                (key, 0)
            });
        let own = memory.map_for_good(key, bytes_for(count))?;
        // SAFETY: as above.
        let (head, rooms): (&Head, &[CardRoom]) =
            unsafe { (&*own.cast(), from_raw_parts(own.add(size_of::<Head>()).cast(), count + 1)) };
        for (union, own) in head.cores.iter().zip(cores::allowed()) {
            union.fetch_or(own, Relaxed);
        }
        if head.joined.load(Relaxed) == 0 && count > 1 {
            head.quota.store(cores::quota().unwrap_or(0), Relaxed);
        }
        let (cards, first_card, may_be_split) = (&rooms[..count], &rooms[count], false);
        let board =
            Self { common, all, head, cards, first_card, may_be_split, first_local_rank, index };
        all[board.local_rank()].process.store(std::process::id(), Relaxed);
        if head.joined.fetch_add(1, AcqRel) + 1 == board.count() {
            let _ = futex::wake(&head.joined, futex::Flags::empty(), i32::MAX as u32);
        }
        Ok(board)
    }

    pub fn have_all_joined(&self) -> bool {
        self.head.joined.load(Acquire) == self.count()
    }

    /// Sleeps until all have joined, or for about `patience`.
    pub fn await_others(&self, patience: Duration) {
        let (start, timeout) = (Instant::now(), futex::Timespec { tv_sec: 1, tv_nsec: 0 });
        let mut seen = self.head.joined.load(Acquire);
        while seen < self.count() && start.elapsed() < patience {
            let _ = futex::wait(&self.head.joined, futex::Flags::empty(), seen, Some(&timeout));
            seen = self.head.joined.load(Acquire);
        }
    }

    /// Makes room for a job of `count` processes, and returns the value of [`ANNEX_VARIABLE`].
    pub fn annex(&self, memory: &HostMemory, count: usize) -> Option<String> {
        let add = |taken: u32| Some(taken as usize + count).filter(|&all| all <= MOST_LOCAL_RANKS);
        let taken = &self.common.local_ranks_taken;
        let first = taken.fetch_update(Relaxed, Relaxed, |it| Some(add(it)? as u32)).ok()?;
        Some(format!("{} {} {first}", self.nonce(), memory.set_aside(bytes_for(count)).ok()?))
    }

    pub fn nonce(&self) -> u64 {
        self.common.nonce.load(Relaxed)
    }

    pub fn local_rank(&self) -> usize {
        self.first_local_rank + self.index
    }

    /// The local ranks of this job.
    pub fn own_local_ranks(&self) -> Range<usize> {
        self.first_local_rank..self.first_local_rank + self.cards.len()
    }

    /// The cores that the job may use. Until all have joined, the launcher's stand for the rest.
    fn cores(&self) -> u32 {
        let guess = if self.have_all_joined() { 0 } else { cores::of_parent() };
        let known: u32 = self.head.cores.iter().map(|word| word.load(Relaxed).count_ones()).sum();
        let quota = Some(self.head.quota.load(Relaxed)).filter(|&quota| quota > 0);
        known.max(guess).min(quota.unwrap_or(u32::MAX))
    }

    /// Whether the job and `others` are more processes than there are cores for.
    pub fn is_crowded_with(&self, others: usize) -> bool {
        self.count() + others as u32 > self.cores()
    }

    /// The same for the job alone, as the first to ask has found it.
    pub fn is_crowded(&self) -> bool {
        let decide = |known| (known == 0).then(|| 1 + u32::from(self.is_crowded_with(0)));
        _ = self.head.crowding.fetch_update(Relaxed, Relaxed, decide);
        self.head.crowding.load(Relaxed) == 2
    }

    /// How many cores this process can count on: its share of the job's, within its own mask.
    pub fn own_cores(&self) -> usize {
        let own = cores::allowed().iter().map(|word| word.count_ones()).sum();
        (self.cores() / self.count()).min(own) as usize
    }

    /// Sleeps until every process of the board has called this as often. Nothing is progressed.
    pub fn meet(&self) {
        let arrivals = &self.head.arrivals;
        let mut seen = arrivals.fetch_add(1, AcqRel) + 1;
        let everyone = seen.next_multiple_of(self.count());
        if seen == everyone {
            let _ = futex::wake(arrivals, futex::Flags::empty(), i32::MAX as u32);
        }
        while seen < everyone {
            let _ = futex::wait(arrivals, futex::Flags::empty(), seen, None);
            seen = arrivals.load(Acquire);
        }
    }

    /// Counts this process as finished, and returns whether it was the last.
    pub fn finish(&self, stays: bool) -> bool {
        self.head.stayers.fetch_add(stays.into(), Relaxed);
        self.all[self.local_rank()].has_finished.store(1, Release);
        self.head.finishers.fetch_add(1, AcqRel) + 1 == self.count()
    }

    pub fn any_stays(&self) -> bool {
        self.head.stayers.load(Relaxed) != 0
    }

    pub fn all_have_finished(&self) -> bool {
        self.head.finishers.load(Acquire) == self.count()
    }

    pub fn has_finished(&self, local_rank: usize) -> bool {
        self.all[local_rank].has_finished.load(Acquire) != 0
    }

    pub fn process_in(&self, local_rank: usize) -> u32 {
        self.all[local_rank].process.load(Relaxed)
    }

    /// The doorbells of the job's own processes.
    pub fn doorbells(&self) -> impl Iterator<Item = &'static AtomicU32> {
        self.all[self.own_local_ranks()].iter().map(|resident| &resident.bell)
    }

    pub fn doorbell(&self, local_rank: usize) -> &'static AtomicU32 {
        &self.all[local_rank].bell
    }

    pub fn core(&self, core: usize) -> &Core {
        &self.common.cores[core % CpuSet::MAX_CPU]
    }

    /// The name of the socket that wakes the owner of `doorbell` from `poll`.
    pub fn socket_name(&self, doorbell: &AtomicU32) -> String {
        let local_rank =
            (doorbell.as_ptr().addr() - self.all.as_ptr().addr()) / size_of::<Resident>();
        format!("tutti-bell-{:016x}-{local_rank}", self.nonce())
    }

    /// Others may read the card after the next [`Self::meet`].
    pub fn post_card(&self, card: &[u8]) -> Result<()> {
        self.cards[self.index].write(card)
    }

    pub fn card(&self, local_rank: usize) -> Vec<u8> {
        self.cards[local_rank - self.first_local_rank].read()
    }

    /// As [`Self::post_card`], for that of rank 0.
    pub fn post_first_card(&self, card: &[u8]) -> Result<()> {
        self.first_card.write(card)
    }

    pub fn first_card(&self) -> Vec<u8> {
        self.first_card.read()
    }

    fn count(&self) -> u32 {
        self.cards.len() as u32
    }
}

impl CardRoom {
    fn write(&self, card: &[u8]) -> Result<()> {
        if card.len() > CARD_BYTES {
            return Err(Error::AddressesTooLong { len: card.len(), most: CARD_BYTES });
        }
        self.bytes.iter().zip(card).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
        self.len.store(card.len() as u32, Relaxed);
        Ok(())
    }

    fn read(&self) -> Vec<u8> {
        let bytes = self.bytes.iter().take(self.len.load(Relaxed) as usize);
        bytes.map(|cell| cell.load(Relaxed)).collect()
    }
}

fn bytes_for(count: usize) -> usize {
    size_of::<Head>() + (count + 1) * size_of::<CardRoom>()
}

/// The variable is inherited, so it counts only in the memory that it was made for.
fn given_annex(nonce: u64) -> Option<(u64, usize)> {
    let text = std::env::var(ANNEX_VARIABLE).ok()?;
    let words: Option<Vec<u64>> = text.split(' ').map(|word| word.parse().ok()).collect();
    let [made_for, key, first_local_rank] = words?.try_into().ok()?;
    (made_for == nonce).then_some((key, first_local_rank as usize))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{MemfdFlags, memfd_create};

    #[test]
    fn spawned_jobs_get_the_last_local_ranks_and_then_none_that_another_has() {
        let memory = HostMemory::new(memfd_create("test", MemfdFlags::CLOEXEC).unwrap()).unwrap();
        let board = Board::join(&memory, 0, 1).unwrap();
        board.common.local_ranks_taken.store(MOST_LOCAL_RANKS as u32 - 3, Relaxed);
        let first_local_rank =
            |count| board.annex(&memory, count)?.rsplit(' ').next()?.parse().ok();
        let last = MOST_LOCAL_RANKS - 1;
        assert_eq!([2, 2, 1, 1].map(first_local_rank), [Some(last - 2), None, Some(last), None]);
    }
}
