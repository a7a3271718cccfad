//! This process's share of the host's budget for shared memory.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// What is left for transports, and for collectives. Each has its part, so neither starves the other.
pub struct Budget([AtomicIsize; 2]);

impl Budget {
    pub fn new(of_host: usize, local_ranks: usize) -> Self {
        Self([2, 1].map(|thirds| AtomicIsize::new((of_host / 3 * thirds / local_ranks) as isize)))
    }

    /// Returns what is left afterwards.
    pub fn charge(&self, is_for_collectives: bool, bytes: isize) -> isize {
        self.0[usize::from(is_for_collectives)].fetch_sub(bytes, Relaxed).wrapping_sub(bytes)
    }
}
