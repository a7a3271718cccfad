//! Whether something that computes for whole time slices shares this core.
//!
//! A yield then loses a slice, however soon the message comes, whereas a sleeper is let in when it is
//! woken. Ranks that compute for less, and then offer the core in their turn, are no rivals: sleeping
//! among them would only add the cost of waking.

use crate::host::Board;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A second lost turn within so many times its length shows a rival, rather than a hiccup.
const SOON: u32 = 4;
/// Yields are tried again after so many times a lost turn, which bounds what trying costs.
const SHUNNED_FOR: u32 = 32;
const LONGEST_SHUNNING: Duration = Duration::from_millis(250);
/// While yields are short, one in so many is timed: the clock would be a tenth of each.
const SAMPLING: u32 = 8;

pub struct Rivalry {
    /// A turn is lost if the core was kept this long, and not offered back.
    lost_from: Duration,
    last_long: Cell<Option<Instant>>,
    last_lost: Cell<Option<Instant>>,
    until: Cell<Option<Instant>>,
    untimed_left: Cell<u32>,
}

impl Rivalry {
    pub fn new(lost_from: Duration) -> Self {
        let (last_long, last_lost, until, untimed_left) = Default::default();
        Self { lost_from, last_long, last_lost, until, untimed_left }
    }

    /// Whether the next yield may be made without asking [`Self::is_on`] or being noted.
    #[inline]
    pub fn excuses_yield(&self) -> bool {
        self.untimed_left.replace(self.untimed_left.get().saturating_sub(1)) > 0
    }

    /// `kept` says how long ago a rank last offered this core.
    #[inline]
    pub fn note_yield(&self, start: Instant, end: Instant, kept: impl FnOnce() -> Duration) {
        let taken = end - start;
        if taken < self.lost_from {
            let is_calm = self.last_long.get().is_none_or(|last| end > last + LONGEST_SHUNNING);
            self.untimed_left.set(if is_calm { SAMPLING - 1 } else { 0 });
            return;
        }
        self.untimed_left.set(0);
        self.last_long.set(Some(end));
        if kept() >= self.lost_from
            && self.last_lost.replace(Some(end)).is_some_and(|last| last + taken * SOON >= start)
        {
            self.until.set(Some(end + LONGEST_SHUNNING.min(taken * SHUNNED_FOR)));
        }
    }

    #[inline]
    pub fn is_on(&self, now: Instant) -> bool {
        self.until.get().is_some_and(|until| now < until)
    }
}

/// When each core was last offered by a rank of this host. Yields that are not timed are left out.
pub struct Offers {
    board: &'static Board,
    /// One moment, as this process tells it and as all do.
    epoch: (Instant, Duration),
}

impl Offers {
    pub fn new(board: &'static Board) -> Self {
        let common = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        Self { board, epoch: (Instant::now(), common.try_into().unwrap_or_default()) }
    }

    pub fn note(&self, now: Instant) {
        self.word().store(self.nanoseconds(now), Relaxed);
    }

    pub fn time_since_last(&self, now: Instant) -> Duration {
        Duration::from_nanos(self.nanoseconds(now).abs_diff(self.word().load(Relaxed)))
    }

    fn word(&self) -> &AtomicU64 {
        self.board.last_offer_of(rustix::thread::sched_getcpu())
    }

    fn nanoseconds(&self, now: Instant) -> u64 {
        (self.epoch.1 + (now - self.epoch.0)).as_nanos() as u64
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
            rivalry.note_yield(at(start), at(end), || at(end) - at(start));
            assert_eq!(rivalry.is_on(at(end)), is_on, "after {start} to {end}");
        }
        assert!(rivalry.is_on(at(150)) && !rivalry.is_on(at(160)));
        assert!(!rivalry.excuses_yield());
        rivalry.note_yield(at(900), at(901), || Duration::ZERO);
        assert_eq!((0..20).take_while(|_| rivalry.excuses_yield()).count(), 7);
    }

    #[test]
    fn ranks_that_hand_the_core_back_are_no_rivals() {
        let (rivalry, zero) = (Rivalry::new(Duration::from_millis(2)), Instant::now());
        let at = |millis| zero + Duration::from_millis(millis);
        for start in [0, 3, 6] {
            rivalry.note_yield(at(start), at(start + 3), || Duration::from_micros(5));
            assert!(!rivalry.is_on(at(start + 3)) && !rivalry.excuses_yield());
        }
    }
}
