//! When a program that polls in a loop of its own gives up a core that it shares.
//!
//! One that only waits should do so at once. One that works between its tests should keep the core for
//! longer than a switch of processes takes. It shows that it works by sending after a fruitless test.

use std::cell::Cell;

/// Fruitless polls that take about as long as a switch of processes.
const FULL_TURN: u32 = 64;
/// So many streaks of fruitless polls get full turns, once the program has been seen to work.
const TRUSTED_STREAKS: u32 = 16;

#[derive(Default)]
pub struct TestLoop {
    /// Fruitless polls in a row.
    streak: Cell<u32>,
    trust: Cell<u32>,
}

impl TestLoop {
    /// Counts a poll, and returns how many in a row have been fruitless.
    #[inline(always)]
    pub fn note_poll(&self, is_active: bool) -> u32 {
        if !is_active {
            self.streak.update(|streak| streak.wrapping_add(1));
        } else if self.streak.take() > 0 {
            self.trust.update(|trust| trust.saturating_sub(1));
        }
        self.streak.get()
    }

    #[inline(always)]
    pub fn note_send(&self) {
        if self.streak.get() > 0 {
            self.trust.set(TRUSTED_STREAKS);
        }
    }

    /// The gaps grow, since a program may also work without sending.
    #[inline(always)]
    pub fn should_yield(&self) -> bool {
        match self.streak.get() {
            0 => false,
            streak if streak < FULL_TURN => self.trust.get() == 0 && streak.is_power_of_two(),
            streak => streak.is_multiple_of(FULL_TURN),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_waits_yields_at_once_and_one_that_works_after_a_full_turn() {
        let tests = TestLoop::default();
        let yields = || {
            tests.note_poll(true);
            let polls = (0..130).map(|_| tests.note_poll(false));
            polls.filter(|_| tests.should_yield()).collect::<Vec<_>>()
        };
        assert_eq!(yields(), [1, 2, 4, 8, 16, 32, 64, 128]);
        tests.note_send();
        (1..TRUSTED_STREAKS).for_each(|_| assert_eq!(yields(), [64, 128]));
        assert_eq!(yields()[0], 1);
    }
}
