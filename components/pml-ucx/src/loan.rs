//! Who may enter a worker: the holder of the core's lock, unless it is lent to a thread on an errand.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

const HOME: u8 = 0;
/// Home, with something left by the borrower.
const RETURNED: u8 = 1;
const LENT: u8 = 2;
const RECALLED: u8 = 3;

/// Fruitless polls in a row after which the borrower gives the worker back.
const IDLE_POLLS: u32 = 64;

/// `T` is what a borrower leaves to be done under the lock. Only [`Self::borrow`] and [`Self::leave`]
/// are called without it.
pub struct Loan<T> {
    state: AtomicU8,
    left: Mutex<Vec<T>>,
}

impl<T> Loan<T> {
    pub fn new() -> Self {
        Self { state: AtomicU8::new(HOME), left: Mutex::default() }
    }

    /// Whether it is home, with nothing left to be done.
    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.state.load(Acquire) == HOME
    }

    #[inline(always)]
    pub fn is_out(&self) -> bool {
        self.state.load(Acquire) >= LENT
    }

    /// If this returns true, [`Self::borrow`] must follow.
    pub fn lend(&self) -> bool {
        self.state.compare_exchange(HOME, LENT, Acquire, Relaxed).is_ok()
    }

    /// Polls until something is left, the worker is recalled or nothing happens, and gives it back.
    /// Returns whether anything happened.
    pub fn borrow(&self, mut poll: impl FnMut() -> bool) -> bool {
        let (mut active, mut idle) = (false, 0);
        while idle < IDLE_POLLS && self.state.load(Relaxed) == LENT {
            (active, idle) = if poll() { (true, 0) } else { (active, idle + 1) };
        }
        let has_left = !self.left().is_empty();
        self.state.store(if has_left { RETURNED } else { HOME }, Release);
        active || has_left
    }

    /// For the borrower, whose loan then ends with the current poll.
    #[cold]
    pub fn leave(&self, item: T) {
        self.left().push(item);
        self.state.store(RECALLED, Relaxed);
    }

    /// Waits for the borrower's current poll to end, if there is a borrower.
    #[inline(always)]
    pub fn recall(&self) {
        if self.is_out() {
            self.await_return();
        }
    }

    /// What the borrower left, or `None` while the worker is out.
    #[cold]
    pub fn settle(&self) -> Option<Vec<T>> {
        (!self.is_out()).then(|| {
            self.state.store(HOME, Relaxed);
            std::mem::take(&mut *self.left())
        })
    }

    #[cold]
    fn await_return(&self) {
        let _ = self.state.compare_exchange(LENT, RECALLED, Relaxed, Relaxed);
        while self.is_out() {
            std::thread::yield_now();
        }
    }

    fn left(&self) -> MutexGuard<'_, Vec<T>> {
        self.left.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_ends_the_loan_and_is_settled_once() {
        let (loan, mut polls) = (Loan::new(), 0);
        assert!(loan.lend() && !loan.lend() && loan.settle().is_none());
        assert!(loan.borrow(|| {
            polls += 1;
            loan.leave(7);
            false
        }));
        assert!(polls == 1 && !loan.is_settled() && !loan.lend());
        assert_eq!((loan.settle(), loan.settle()), (Some(vec![7]), Some(vec![])));
        assert!(loan.lend() && !loan.borrow(|| false) && loan.is_settled());
    }

    #[test]
    fn a_recall_gets_the_worker_from_a_borrower_that_is_never_idle() {
        let loan = Loan::<()>::new();
        assert!(loan.lend());
        std::thread::scope(|scope| {
            scope.spawn(|| loan.borrow(|| true));
            loan.recall();
            assert!(loan.is_settled());
        });
    }
}
