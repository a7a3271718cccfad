//! The start of the host's memory: a seat for each process, with its doorbell and its card.

use super::cores::{self, MASK_WORDS};
use super::memory::{HostMemory, whole_pages};
use rustix::thread::futex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use tutti_abi::raw::Mapping;

const CARD_BYTES: usize = 8192 - 4;

/// All zeros is the right state to begin with.
#[repr(C, align(128))]
struct Head {
    /// Bytes beyond the board that have been handed out as segments.
    handed_out: AtomicU64,
    /// Sets this job's socket names apart from other jobs'.
    nonce: AtomicU64,
    /// The union of all processes' affinity masks.
    cores: [AtomicU64; MASK_WORDS],
    /// Zero for none.
    quota: AtomicU32,
    /// Arrivals at all the meetings of start-up.
    arrivals: AtomicU32,
    finishers: AtomicU32,
}

/// On lines of its own, since every sender keeps it in cache.
#[repr(C, align(128))]
struct Bell(AtomicU32);

#[repr(C)]
struct CardRoom {
    len: AtomicU32,
    bytes: [AtomicU8; CARD_BYTES],
}

pub struct Board {
    head: &'static Head,
    bells: &'static [Bell],
    cards: &'static [CardRoom],
    seat: usize,
    end: u64,
}

impl Board {
    /// Waits until all `seats` processes have joined.
    pub fn join(memory: &HostMemory, seat: usize, seats: usize) -> Result<Self, String> {
        let cards_at = size_of::<Head>() + seats * size_of::<Bell>();
        let len = cards_at + seats * size_of::<CardRoom>();
        let base = memory.map(0, len)?.base;
        // SAFETY: the three lie aligned within a mapping that is never unmapped, and hold only
        // atomics, for which any bits are valid.
        let board = unsafe {
            Self {
                head: &*base.cast(),
                bells: std::slice::from_raw_parts(base.add(size_of::<Head>()).cast(), seats),
                cards: std::slice::from_raw_parts(base.add(cards_at).cast(), seats),
                seat,
                end: whole_pages(len),
            }
        };
        for (all, own) in board.head.cores.iter().zip(cores::allowed()) {
            all.fetch_or(own, Relaxed);
        }
        if seat == 0 && seats > 1 {
            board.head.quota.store(cores::quota().unwrap_or(0), Relaxed);
        }
        if seat == 0 {
            board.head.nonce.store(super::random_word(), Relaxed);
        }
        board.meet();
        Ok(board)
    }

    pub fn seat(&self) -> usize {
        self.seat
    }

    /// Whether there are more processes than cores for them.
    pub fn is_crowded(&self) -> bool {
        let cores: u32 = self.head.cores.iter().map(|word| word.load(Relaxed).count_ones()).sum();
        let quota = self.head.quota.load(Relaxed);
        self.seats() > cores || (quota > 0 && self.seats() > quota)
    }

    /// Sleeps until every process of the host has called this as often. Nothing is progressed.
    pub fn meet(&self) {
        let arrivals = &self.head.arrivals;
        let mut seen = arrivals.fetch_add(1, AcqRel) + 1;
        let everyone = seen.next_multiple_of(self.seats());
        if seen == everyone {
            let _ = futex::wake(arrivals, futex::Flags::empty(), i32::MAX as u32);
        }
        while seen < everyone {
            let _ = futex::wait(arrivals, futex::Flags::empty(), seen, None);
            seen = arrivals.load(Acquire);
        }
    }

    /// Counts this process as finished, and returns whether it was the last.
    pub fn finish(&self) -> bool {
        self.head.finishers.fetch_add(1, AcqRel) + 1 == self.seats()
    }

    pub fn all_have_finished(&self) -> bool {
        self.head.finishers.load(Acquire) == self.seats()
    }

    pub fn doorbells(&self) -> impl Iterator<Item = &'static AtomicU32> {
        self.bells.iter().map(|bell| &bell.0)
    }

    pub fn doorbell(&self, seat: usize) -> &'static AtomicU32 {
        &self.bells[seat].0
    }

    /// The name of the socket that wakes the owner of `doorbell` from `poll`.
    pub fn socket_name(&self, doorbell: &AtomicU32) -> String {
        let seat = (doorbell.as_ptr().addr() - self.bells.as_ptr().addr()) / size_of::<Bell>();
        format!("tutti-bell-{:016x}-{seat}", self.head.nonce.load(Relaxed))
    }

    /// Others may read the card after the next [`Self::meet`].
    pub fn post_card(&self, card: &[u8]) -> Result<(), String> {
        let room = &self.cards[self.seat];
        if card.len() > CARD_BYTES {
            return Err(format!(
                "the components' addresses come to {} bytes, and {CARD_BYTES} fit. Leave out a \
                 transport or some of its interfaces",
                card.len()
            ));
        }
        room.bytes.iter().zip(card).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
        room.len.store(card.len() as u32, Relaxed);
        Ok(())
    }

    pub fn card(&self, seat: usize) -> Vec<u8> {
        let room = &self.cards[seat];
        let bytes = room.bytes.iter().take(room.len.load(Relaxed) as usize);
        bytes.map(|cell| cell.load(Relaxed)).collect()
    }

    pub fn create_segment(&self, memory: &HostMemory, len: usize) -> Result<Mapping, String> {
        let offset = self.head.handed_out.fetch_add(whole_pages(len), Relaxed);
        memory.map(self.end.saturating_add(offset), len)
    }

    fn seats(&self) -> u32 {
        self.bells.len() as u32
    }
}
