//! What the rank was doing at each tick. The ticks thin out as the job goes on, so the memory is fixed.

use super::clock::Clock;
use rustc_hash::FxHashMap;
use tutti_launch_protocol::profile::{Doing, Interval, Record, Run, Ticks};

/// The most ticks of one rank, of which half are left after thinning, and of all together.
const MOST_TICKS: (u64, u64) = (256, 8192);
const TICKS_OF_A_JOB: u64 = 4 << 20;
/// The counter's rate is not known exactly, so a tick is looked for so many nanoseconds early.
const MARGIN: u64 = 1000;

pub struct Timeline {
    pub clock: Clock,
    /// Until the counter has reached this, no interval holds a tick.
    pub next_tick: u64,
    ticks: Ticks,
    most_ticks: u64,
    start: u64,
    intervals: Vec<Interval>,
    /// The number of each.
    groups: FxHashMap<Vec<Run>, u32>,
}

impl Timeline {
    pub fn new(clock: Clock, now: u64, ranks: u32) -> Self {
        let most_ticks = (TICKS_OF_A_JOB / u64::from(ranks)).clamp(MOST_TICKS.0, MOST_TICKS.1);
        let (ticks, intervals, groups) = Default::default();
        Self {
            start: clock.time_at(now),
            clock,
            next_tick: now,
            ticks,
            most_ticks,
            intervals,
            groups,
        }
    }

    /// Keeps the interval between those readings of the counter if it holds a tick, and says whether it does.
    #[cold]
    pub fn note(&mut self, (start, end): (u64, u64), doing: Doing) -> bool {
        let interval = self.interval((start, end), doing);
        let ticks = Ticks::at_most(self.most_ticks, interval.end.saturating_sub(self.start));
        let holds_tick = |it: &Interval| ticks.after(it.start) <= it.end;
        if ticks > std::mem::replace(&mut self.ticks, ticks) {
            self.intervals.retain(holds_tick);
        }
        self.next_tick = self.clock.cycles_at(ticks.after(interval.end) - MARGIN);
        self.intervals.extend(Some(interval).filter(holds_tick));
        holds_tick(&interval)
    }

    /// Has the interval that was last kept go on until then.
    pub fn extend(&mut self, end: u64) {
        if end >= self.next_tick {
            self.clock.refresh();
            self.next_tick =
                self.clock.cycles_at(self.ticks.after(self.clock.time_at(end)) - MARGIN);
        }
        self.intervals.last_mut().into_iter().for_each(|last| last.end = self.clock.time_at(end));
    }

    pub fn interval(&mut self, (start, end): (u64, u64), doing: Doing) -> Interval {
        self.clock.refresh();
        let last = self.intervals.last().map_or(0, |last| last.end);
        let [start, end] = [start, end].map(|it| self.clock.time_at(it).max(last));
        Interval { start, end, is_open: false, doing }
    }

    pub fn group_of(&mut self, runs: Vec<Run>) -> u32 {
        let next = self.groups.len() as u32;
        *self.groups.entry(runs).or_insert(next)
    }

    /// `open` is what the rank is doing now.
    pub fn fill_in(&self, record: &mut Record, open: Option<Interval>) {
        let open = open.map(|it| Interval { is_open: true, ..it });
        let time = open.map_or(0, |it| it.end.saturating_sub(self.start));
        record.ticks = self.ticks.max(Ticks::at_most(self.most_ticks, time));
        record.intervals = self.intervals.iter().copied().chain(open).collect();
        record.groups = vec![Vec::new(); self.groups.len()];
        self.groups
            .iter()
            .for_each(|(runs, &number)| record.groups[number as usize] = runs.clone());
    }
}
