//! Whether something that computes shares this core.
//!
//! A yield then loses a whole time slice, however soon the message comes, whereas a sleeper is let in
//! when it is woken.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A second lost turn within so many times its length shows a rival, rather than a hiccup.
const SOON: u32 = 4;
/// Yields are tried again after so many times a lost turn, which bounds what trying costs.
const SHUNNED_FOR: u32 = 32;
const LONGEST_SHUNNING: Duration = Duration::from_millis(250);
/// Until a turn is lost, one yield in so many is timed: the clock would be a tenth of a short one.
const SAMPLING: u32 = 8;

pub struct Rivalry {
    /// A yield this long is a lost turn.
    lost_from: Duration,
    last_lost: Cell<Option<Instant>>,
    until: Cell<Option<Instant>>,
    untimed_left: Cell<u32>,
}

impl Rivalry {
    pub fn new(lost_from: Duration) -> Self {
        Self {
            lost_from,
            last_lost: Cell::new(None),
            until: Cell::new(None),
            untimed_left: Cell::new(0),
        }
    }

    /// Whether the next yield may be made without asking [`Self::is_on`] or being noted.
    #[inline]
    pub fn excuses_yield(&self) -> bool {
        self.untimed_left.replace(self.untimed_left.get().saturating_sub(1)) > 0
    }

    #[inline]
    pub fn note_yield(&self, start: Instant, end: Instant) {
        let taken = end - start;
        if taken < self.lost_from {
            let is_calm = self.last_lost.get().is_none_or(|last| end > last + LONGEST_SHUNNING);
            self.untimed_left.set(if is_calm { SAMPLING - 1 } else { 0 });
            return;
        }
        self.untimed_left.set(0);
        if self.last_lost.replace(Some(end)).is_some_and(|last| last + taken * SOON >= start) {
            self.until.set(Some(end + LONGEST_SHUNNING.min(taken * SHUNNED_FOR)));
        }
    }

    #[inline]
    pub fn is_on(&self, now: Instant) -> bool {
        self.until.get().is_some_and(|until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_two_lost_turns_close_together_and_wears_off() {
        let (rivalry, zero) = (Rivalry::new(Duration::from_millis(2)), Instant::now());
        let at = |millis| zero + Duration::from_millis(millis);
        for (start, end, is_on) in [(0, 3, false), (3, 4, false), (50, 53, false), (55, 58, true)] {
            rivalry.note_yield(at(start), at(end));
            assert_eq!(rivalry.is_on(at(end)), is_on, "after {start} to {end}");
        }
        assert!(rivalry.is_on(at(150)) && !rivalry.is_on(at(160)));
        assert!(!rivalry.excuses_yield());
        rivalry.note_yield(at(900), at(901));
        assert_eq!((0..20).take_while(|_| rivalry.excuses_yield()).count(), 7);
    }
}
