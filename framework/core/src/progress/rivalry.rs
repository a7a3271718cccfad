//! Whether something that computes for whole time slices shares this core.
//!
//! A yield then loses a slice, however soon the message comes, whereas a sleeper is let in when it is
//! woken. Ranks that compute for less, and then offer the core in their turn, are no rivals: sleeping
//! among them would only add the cost of waking. A rank that computes for longer is a rival only until it
//! is done, and short exchanges often follow. So yields are shunned briefly at first, and for longer each
//! time that they are tried in vain.

use crate::host::Board;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A second lost turn within so many times its length shows a rival, rather than a hiccup.
const SOON: u32 = 4;
/// Yields are tried again after so many times a lost turn. The last bounds what trying costs.
const SHUNNED_FOR: [f32; 5] = [0.0625, 0.25, 1.0, 8.0, 32.0];
/// So many short yields in a row show that the rival has gone.
const PEACE: u32 = 64;
const LONGEST_SHUNNING: Duration = Duration::from_millis(250);
/// While yields are short, one in so many is timed: the clock would be a tenth of each.
const SAMPLING: u32 = 8;

pub struct Rivalry {
    /// A turn is lost if the core was kept this long, and not offered back.
    lost_from: Duration,
    last_long: Cell<Option<Instant>>,
    last_lost: Cell<Option<Instant>>,
    until: Cell<Option<Instant>>,
    /// How often yields have been shunned since there was last peace.
    shunnings: Cell<usize>,
    short_in_a_row: Cell<u32>,
    untimed_left: Cell<u32>,
}

impl Rivalry {
    pub fn new(lost_from: Duration) -> Self {
        let (last_long, last_lost, until, shunnings, short_in_a_row, untimed_left) =
            Default::default();
        Self { lost_from, last_long, last_lost, until, shunnings, short_in_a_row, untimed_left }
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
            self.short_in_a_row.update(|count| count.saturating_add(1));
            return;
        }
        if self.short_in_a_row.take() >= PEACE {
            self.shunnings.set(0);
        }
        self.untimed_left.set(0);
        self.last_long.set(Some(end));
        if kept() >= self.lost_from
            && self.last_lost.replace(Some(end)).is_some_and(|last| last + taken * SOON >= start)
        {
            let shunnings = self.shunnings.get();
            self.shunnings.set((shunnings + 1).min(SHUNNED_FOR.len() - 1));
            self.until.set(Some(end + LONGEST_SHUNNING.min(taken.mul_f32(SHUNNED_FOR[shunnings]))));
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
        &self.board.core(rustix::thread::sched_getcpu()).last_offer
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
        assert!(!rivalry.is_on(at(59)) && !rivalry.excuses_yield());
        rivalry.note_yield(at(900), at(901), || Duration::ZERO);
        assert_eq!((0..20).take_while(|_| rivalry.excuses_yield()).count(), 7);
    }

    #[test]
    fn yields_are_shunned_for_longer_while_the_rival_stays_and_briefly_again_after_peace() {
        let (rivalry, now) = (Rivalry::new(Duration::from_millis(2)), Cell::new(Instant::now()));
        let yield_for = |micros| {
            let taken = Duration::from_micros(micros);
            let start = now.replace(now.get() + taken);
            rivalry.note_yield(start, now.get(), || taken);
        };
        // Returns the milliseconds for which the rank then sleeps in its waits.
        let meet_rival = || {
            while !rivalry.is_on(now.get()) {
                yield_for(4000);
            }
            let until = rivalry.until.get().unwrap();
            ((until - now.replace(until)).as_secs_f32() * 1e3).round() as u32
        };
        assert_eq!([(); 6].map(|()| meet_rival()), [0, 1, 4, 32, 128, 128]);
        (1..PEACE).for_each(|_| yield_for(5));
        assert_eq!(meet_rival(), 128);
        (0..PEACE).for_each(|_| yield_for(5));
        assert_eq!(meet_rival(), 0);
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
