//! How often to ask the kernel. Every question is a system call, which a rank that is busy over
//! shared memory should not pay for in each poll.

use std::time::{Duration, Instant};

/// Fruitless polls after which the network counts as quiet.
const PATIENCE: u32 = 2000;
/// While it is quiet, polls between looks at the clock, and the time between questions.
const POLLS_PER_LOOK: u64 = 8;
const QUIET_INTERVAL: Duration = Duration::from_micros(50);
/// While one connection has all the traffic, it is read directly, which saves a call for each
/// message, and the others are asked after only so often.
const POLLS_PER_SURVEY: u64 = 8;
/// Reads in a row from one connection that outweigh the two calls to unwatch it and watch it again.
const LONG_STREAK: u32 = 32;

pub enum Ask {
    Nothing,
    Connection(usize),
    Everyone,
}

pub struct Pace {
    pub polls: u64,
    surveys: u8,
    patience: u32,
    /// The last connection heard from, and how many times in a row.
    favourite: Option<(usize, u32)>,
    last_question: Instant,
    /// Polls are far apart when each gives up the core, so none may be wasted.
    crowded: bool,
}

impl Pace {
    pub fn new(crowded: bool) -> Self {
        Self {
            polls: 0,
            surveys: 0,
            patience: 0,
            favourite: None,
            last_question: Instant::now(),
            crowded,
        }
    }

    #[inline]
    pub fn next(&mut self) -> Ask {
        self.polls = self.polls.wrapping_add(1);
        if self.crowded {
            return Ask::Everyone;
        }
        if self.patience > 0 {
            self.patience -= 1;
            return match self.favourite {
                Some((connection, 2..)) if !self.polls.is_multiple_of(POLLS_PER_SURVEY) => {
                    Ask::Connection(connection)
                }
                _ => Ask::Everyone,
            };
        }
        if !self.polls.is_multiple_of(POLLS_PER_LOOK)
            || self.last_question.elapsed() < QUIET_INTERVAL
        {
            return Ask::Nothing;
        }
        self.last_question = Instant::now();
        Ask::Everyone
    }

    /// Counts a question to everyone, and says whether it is time for a look at the clock.
    pub fn count_survey(&mut self) -> bool {
        self.surveys = self.surveys.wrapping_add(1);
        self.surveys == 0
    }

    #[inline]
    pub fn expect_traffic(&mut self) {
        self.patience = PATIENCE;
    }

    /// After a sleep, whatever woke the process must be found at once.
    pub fn ask_everyone_next(&mut self) {
        self.patience = self.patience.max(1);
        self.favourite = None;
    }

    #[inline]
    pub fn heard_from(&mut self, connection: usize) {
        let streak = self.favourite.filter(|&(last, _)| last == connection).map_or(0, |(_, it)| it);
        self.favourite = Some((connection, streak.saturating_add(1)));
        self.expect_traffic();
    }

    /// The connection that has long had all the traffic, and is still read directly.
    pub fn long_favourite(&self) -> Option<usize> {
        let (connection, streak) = self.favourite.filter(|_| self.patience > 0 && !self.crowded)?;
        (streak >= LONG_STREAK).then_some(connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn surveys_and_health_checks_go_on_across_the_wrap_of_their_counters() {
        let favourite = Some((3, u32::MAX - 1));
        let mut pace = Pace { polls: u64::MAX - 7, surveys: 254, favourite, ..Pace::new(false) };
        (0..3).for_each(|_| pace.heard_from(3));
        assert_eq!(pace.long_favourite(), Some(3));
        let surveys = (0..16).filter(|_| matches!(pace.next(), Ask::Everyone)).count();
        assert_eq!(surveys, 16 / POLLS_PER_SURVEY as usize);
        assert_eq!([(); 3].map(|()| pace.count_survey()), [false, true, false]);
    }
}
