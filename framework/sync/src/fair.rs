//! One channel's lock. A thread that is running may overtake those that wait, which saves a switch
//! of threads for each call; but one that has waited a while takes a ticket, and tickets come first.

use crate::atomic::{AtomicBool, AtomicU32, constructor, pause};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Attempts before a thread takes a ticket.
const PATIENCE: u32 = if cfg!(feature = "loom") { 1 } else { 70 };

#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
pub struct FairLock {
    is_taken: AtomicBool,
    next_ticket: AtomicU32,
    now_serving: AtomicU32,
    /// Threads that are trying to get in.
    pub queued: AtomicU32,
    /// How often it has been taken.
    pub holds: AtomicU32,
}

impl FairLock {
    constructor! {
        pub fn new() -> Self {
            Self {
                is_taken: AtomicBool::new(false),
                next_ticket: AtomicU32::new(0),
                now_serving: AtomicU32::new(0),
                queued: AtomicU32::new(0),
                holds: AtomicU32::new(0),
            }
        }
    }

    #[inline]
    pub fn acquire(&self) {
        if !self.overtake() {
            self.queue();
        }
        self.holds.store(self.holds.load(Relaxed).wrapping_add(1), Relaxed);
    }

    #[inline]
    pub fn release(&self) {
        self.is_taken.store(false, Release);
    }

    pub fn is_taken(&self) -> bool {
        self.is_taken.load(Relaxed)
    }

    /// For a forked child, which lacks the threads that were waiting.
    pub fn forget_waiters(&self) {
        self.queued.store(0, Relaxed);
        self.now_serving.store(self.next_ticket.load(Relaxed), Relaxed);
    }

    #[inline]
    fn overtake(&self) -> bool {
        self.next_ticket.load(Relaxed) == self.now_serving.load(Relaxed) && self.take()
    }

    #[inline]
    fn take(&self) -> bool {
        !self.is_taken() && self.is_taken.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn queue(&self) {
        self.queued.fetch_add(1, Relaxed);
        if !(0..PATIENCE).map(pause).any(|()| self.overtake()) {
            let ticket = self.next_ticket.fetch_add(1, Relaxed);
            retry(|| self.now_serving.load(Relaxed) == ticket && self.take());
            self.now_serving.store(ticket.wrapping_add(1), Relaxed);
        }
        self.queued.fetch_sub(1, Relaxed);
    }
}

pub fn retry(mut has_worked: impl FnMut() -> bool) {
    let mut attempts = 0u32;
    while !has_worked() {
        pause(attempts);
        attempts = attempts.saturating_add(1);
    }
}
