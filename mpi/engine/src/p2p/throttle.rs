//! Holds back a program that starts sends, and lets go of them, faster than they end.
//!
//! The calls that do so are local, and the receiver may be waiting for a later message. So a call
//! waits only for a while, and the bound then rises.

use std::cell::Cell;
use std::time::{Duration, Instant};
use tutti_core::Runtime;

const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Throttle {
    usual: usize,
    allowed: Cell<usize>,
}

impl Throttle {
    pub const fn new(usual: usize) -> Self {
        Self { usual, allowed: Cell::new(usual) }
    }

    #[inline]
    pub fn is_exceeded_by(&self, backlog: usize) -> bool {
        backlog >= self.allowed.get()
    }

    /// Which of `count` sends, oldest first, is worth waiting for.
    pub fn marker(count: usize) -> usize {
        count / 8
    }

    /// Waits for the send that is the [`Self::marker`]. `sweep` then says what backlog is left.
    #[cold]
    pub fn hold(
        &self,
        runtime: &Runtime,
        marker_is_done: impl Fn() -> bool,
        sweep: impl FnOnce() -> usize,
    ) {
        let start = Instant::now();
        runtime.wait_until(|| marker_is_done() || start.elapsed() > PATIENCE);
        let is_stuck = !marker_is_done();
        let (left, allowed) = (sweep(), self.allowed.get());
        if left < self.usual / 2 {
            self.allowed.set(self.usual);
        } else if is_stuck && left > allowed - allowed / 16 {
            self.allowed.set(left.max(allowed) + allowed / 4);
        }
    }
}
