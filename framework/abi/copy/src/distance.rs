//! Whether a reader of shared memory is behind another last-level cache.

use crate::processor;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// Shorter data is always written through the caches.
const SHORTEST_STREAM: usize = 2 << 10;
/// Bytes written between two samples, each of which costs a few cache misses.
const BYTES_PER_SAMPLE: usize = 256 << 10;
const VOTES: u8 = 15;

/// Decides how long data is written for another core to read.
///
/// Within one last-level cache, the caches are the quickest way. Between two, taking each line back
/// from the reader costs more than going through memory. A virtual machine's cores move, and its
/// topology is fiction, so the distance is measured as the job runs: by the time that it takes to
/// fetch a word which the reader has written.
#[derive(Debug)]
pub struct Distance {
    far_from: Duration,
    /// Rises with each slow sample, and falls less with each quick one, which a prefetch may explain.
    votes: Cell<u8>,
    last_seen: Cell<u64>,
    unsampled: Cell<usize>,
}

impl Distance {
    /// A reader counts as far if a line takes at least `far_from` to come from it. On Intel's
    /// processors, where a line is slower even within one cache, it must take half as long again. On
    /// Zen 5, whose chiplets are quicker through their caches than through memory, three times as long.
    pub fn new(far_from: Duration) -> Self {
        let far_from = if processor::is_intel() {
            far_from.saturating_add(far_from / 2)
        } else if processor::is_zen5_or_later() {
            far_from.saturating_mul(3)
        } else {
            far_from
        };
        let votes = Cell::new(if far_from.is_zero() { VOTES } else { 0 });
        Self { far_from, votes, last_seen: Cell::new(0), unsampled: Cell::new(0) }
    }

    /// Whether `len` bytes are best streamed. `word` is one that the reader changes now and then.
    #[inline]
    pub fn favours_streaming(&self, len: usize, word: &AtomicU64) -> bool {
        if len < SHORTEST_STREAM {
            return false;
        }
        self.unsampled.set(self.unsampled.get() + len);
        if self.unsampled.get() >= BYTES_PER_SAMPLE {
            self.sample(word);
        }
        self.votes.get() > VOTES / 2
    }

    /// Whether the reader is far, after one more sample of `word`.
    pub fn is_far(&self, word: &AtomicU64) -> bool {
        self.sample(word);
        self.votes.get() > VOTES / 2
    }

    /// Notes that this core has read `value` from the word, so that it may be in the cache.
    #[inline]
    pub fn saw(&self, value: u64) {
        self.last_seen.set(value);
    }

    #[inline(never)]
    fn sample(&self, word: &AtomicU64) {
        self.unsampled.set(0);
        let (start, before) = (Instant::now(), Instant::now());
        // Or the load could start before the clock is read.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE2.
        unsafe {
            std::arch::x86_64::_mm_lfence()
        };
        let value = word.load(Ordering::Relaxed);
        let taken = before.elapsed().saturating_sub(before - start);
        if self.last_seen.replace(value) != value {
            let votes = self.votes.get();
            self.votes.set(if taken >= self.far_from {
                VOTES.min(votes + 3)
            } else {
                votes.saturating_sub(1)
            });
        }
    }
}
