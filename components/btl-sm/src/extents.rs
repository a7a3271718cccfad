//! The parts of a segment that a rank holds.
//!
//! They are handed out lowest first. So the same few lines serve again and again, and payloads that are
//! sent one after another lie one after another, where the reader's processor fetches ahead.

use std::ops::Range;

/// Highest first, and none empty or touching another.
#[derive(Default)]
pub struct Extents(Vec<Range<u32>>);

impl Extents {
    #[inline(always)]
    pub fn lowest(&self) -> Option<u32> {
        self.0.last().map(|it| it.start)
    }

    pub fn has_room_for(&self, len: u32) -> bool {
        self.0.iter().any(|it| it.end - it.start >= len)
    }

    /// Gives up the lowest `len` bytes that lie side by side, and returns where they begin.
    #[inline(always)]
    pub fn remove(&mut self, len: u32) -> Option<u32> {
        let index = self.0.iter().rposition(|it| it.end - it.start >= len)?;
        let Range { start, end } = self.0[index];
        self.0[index].start += len;
        if start + len == end {
            self.forget(index);
        }
        Some(start)
    }

    /// `new` must not be empty, or overlap what is held.
    #[inline(always)]
    pub fn insert(&mut self, new: Range<u32>) {
        let below = self.0.iter().rposition(|it| it.start >= new.end).map_or(0, |above| above + 1);
        let (higher, lower) = self.0.split_at_mut(below);
        let higher = higher.last_mut().filter(|it| it.start == new.end);
        match (lower.first_mut().filter(|it| it.end == new.start), higher) {
            (Some(lower), Some(higher)) => {
                higher.start = lower.start;
                self.forget(below);
            }
            (Some(lower), None) => lower.end = new.end,
            (None, Some(higher)) => higher.start = new.start,
            (None, None) => self.0.insert(below, new),
        }
    }

    /// `Vec::remove` would call `memmove` for the last one too.
    #[inline(always)]
    fn forget(&mut self, index: usize) {
        _ = if index + 1 == self.0.len() { self.0.pop() } else { Some(self.0.remove(index)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_lowest_room_is_given_up_and_what_comes_back_joins_its_neighbours(
            steps in prop::collection::vec((1..30usize, prop::option::weighted(0.7, 0..64usize)), 0..100),
        ) {
            let (mut extents, mut is_held, mut lent) = (Extents::default(), [true; 200], Vec::new());
            extents.insert(0..200);
            for (len, returned) in steps {
                let lowest = is_held.windows(len).position(|run| run.iter().all(|&it| it));
                prop_assert_eq!(extents.has_room_for(len as u32), lowest.is_some());
                prop_assert_eq!(extents.remove(len as u32), lowest.map(|at| at as u32));
                lowest.inspect(|&at| is_held[at..at + len].fill(false));
                lent.extend(lowest.map(|at| at..at + len));
                if let Some(choice) = returned {
                    let back = lent.swap_remove(choice % lent.len());
                    extents.insert(back.start as u32..back.end as u32);
                    is_held[back].fill(true);
                }
                prop_assert_eq!(extents.lowest(), is_held.iter().position(|&it| it).map(|at| at as u32));
            }
        }
    }
}
