//! Noticing that a collective has long been waiting.

use std::cell::Cell;

/// Ticks of the stall clock between which a whole period lies.
const LONG: u32 = 2;

/// Says when to report a collective's pending messages: see [`crate::raw::HostTable::stalled`].
#[derive(Default)]
pub struct StallTimer {
    /// The reading of the clock at which the next report is due, once the call has had to wait.
    due: Cell<Option<u32>>,
}

impl StallTimer {
    /// Asked whenever the call finds that it has to go on waiting.
    #[inline(always)]
    pub fn is_due(&self, clock: u32) -> bool {
        let Some(due) = self.due.get() else {
            self.due.set(Some(clock.wrapping_add(LONG)));
            return false;
        };
        let is_due = clock.wrapping_sub(due) as i32 >= 0;
        if is_due {
            self.due.set(Some(clock.wrapping_add(1)));
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_due_once_a_tick_after_two_ticks_even_as_the_clock_wraps() {
        let timer = StallTimer::default();
        let due =
            [0, 0, 1, 2, 2, 3, 5].map(|ticks| timer.is_due((u32::MAX - 1).wrapping_add(ticks)));
        assert_eq!(due, [false, false, false, true, false, true, true]);
    }
}
