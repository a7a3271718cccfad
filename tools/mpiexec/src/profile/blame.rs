//! Who was waiting for whom at each tick, as logic with no I/O.
//!
//! A rank in a call *waits* if a rank that it needs was outside MPI, or in a call of its own such as a write,
//! and came out of that before the call ended. Of several, the last to come is to blame. A rank that waits
//! passes the blame on. Any other time in a call is spent moving data.

use std::collections::{BTreeMap, HashMap};
use tutti_launch_protocol::profile::{Doing, Interval, Record, Run};

/// Nanoseconds by which the clocks of two ranks may differ beyond their known errors, and the part of a wait that drift may add.
const SKEW: u64 = 5000;
const DRIFT: u64 = 100;
/// Up to so many members, a group is searched afresh for each rank.
const SMALL_GROUP: u32 = 32;
/// Each pass follows a chain of waits over one more link whose ends are out of order.
const MOST_PASSES: usize = 32;

/// All figures count ticks.
#[derive(Default)]
pub struct Blame {
    pub period: u64,
    /// By which the clocks of two ranks may differ.
    skew: u64,
    /// By the site of the wait, and what the late rank was doing, wherever it began to compute.
    pub waits: BTreeMap<(u32, Doing), Parties>,
    /// By site: those in it, and those of them spent waiting.
    pub in_sites: HashMap<u32, [u64; 2]>,
}

#[derive(Default)]
pub struct Parties {
    /// By rank.
    pub waiting: BTreeMap<u32, u64>,
    pub late: BTreeMap<u32, u64>,
    pub doings: BTreeMap<Doing, u64>,
}

/// When a late rank came, which it is, and what it was doing.
type Cause = (u64, u32, Doing);

impl Blame {
    pub fn of(records: &[Record], groups: &[Vec<Run>]) -> Self {
        let ticks = records.iter().map(|record| record.ticks).max().unwrap_or_default();
        let all = || records.iter().flat_map(|record| &record.intervals);
        let (mut time, last) =
            (all().map(|it| it.start).min().unwrap_or(0), all().map(|it| it.end).max());
        let skew = SKEW + 2 * records.iter().map(|record| record.clock_error).max().unwrap_or(0);
        let mut blame = Self { period: ticks.period(), skew, ..Self::default() };
        let mut rest: Vec<_> =
            records.iter().map(|it| (it.rank, it.intervals.as_slice())).collect();
        while Some(ticks.after(time)) <= last {
            time = ticks.after(time);
            let at_tick = rest.iter_mut().filter_map(|(rank, intervals)| {
                *intervals = &intervals[intervals.iter().take_while(|it| it.end < time).count()..];
                intervals.first().filter(|it| it.start < time).map(|it| (*rank, *it))
            });
            blame.add_tick(at_tick.collect(), groups);
        }
        blame
    }

    fn add_tick(&mut self, ranks: Vec<(u32, Interval)>, groups: &[Vec<Run>]) {
        // A rank can be a cause from its end on, and looks for its own a little later, since clocks differ.
        let mut events = Vec::new();
        let mut causes = Vec::new();
        for (index, (rank, interval)) in ranks.iter().enumerate() {
            let end = if interval.is_open { u64::MAX } else { interval.end };
            let is_in_call = matches!(interval.doing, Doing::Together { .. });
            let slack = self.skew + (interval.end - interval.start) / DRIFT;
            events.push((end, Event::Ends, index));
            events.extend(is_in_call.then_some((end.saturating_add(slack), Event::Looks, index)));
            causes.push((!is_in_call).then_some((interval.end, *rank, interval.doing)));
        }
        events.sort_unstable();
        for _ in 0..MOST_PASSES {
            let (mut known, mut has_changed) = (Causes::default(), false);
            for &(_, event, index) in &events {
                let ((rank, interval), cause) = (ranks[index], &mut causes[index]);
                if let (Event::Looks, Doing::Together { group, .. }) = (event, interval.doing) {
                    let found = known.latest_in(group, groups).max(*cause);
                    has_changed |= std::mem::replace(cause, found) != found;
                }
                cause.iter().for_each(|&cause| known.add(rank, cause));
            }
            if !has_changed {
                break;
            }
        }
        for ((rank, interval), cause) in ranks.into_iter().zip(causes) {
            if let Doing::Together { site, .. } = interval.doing {
                self.add(rank, site, cause);
            }
        }
    }

    fn add(&mut self, rank: u32, site: u32, cause: Option<Cause>) {
        let figures = self.in_sites.entry(site).or_default();
        figures[0] += 1;
        if let Some((_, late, doing)) = cause {
            figures[1] += 1;
            let key = match doing {
                Doing::Computing { before: before @ Some(_), .. } => {
                    Doing::Computing { after: 0, before }
                }
                doing => doing,
            };
            let parties = self.waits.entry((site, key)).or_default();
            *parties.doings.entry(doing).or_default() += 1;
            *parties.waiting.entry(rank).or_default() += 1;
            *parties.late.entry(late).or_default() += 1;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ends,
    Looks,
}

/// What has held up each of the ranks that have been looked at.
#[derive(Default)]
struct Causes {
    by_rank: HashMap<u32, Cause>,
    in_order: Vec<(u32, Cause)>,
    /// For each large group, how far that list has been searched, and with what result.
    searches: HashMap<u32, (usize, Option<Cause>)>,
}

impl Causes {
    fn add(&mut self, rank: u32, cause: Cause) {
        self.by_rank.insert(rank, cause);
        self.in_order.push((rank, cause));
    }

    fn latest_in(&mut self, group: u32, groups: &[Vec<Run>]) -> Option<Cause> {
        let runs = &groups[group as usize];
        if runs.iter().map(|run| run.len).sum::<u32>() <= SMALL_GROUP {
            let members = runs.iter().flat_map(|run| run.ranks());
            return members.filter_map(|rank| self.by_rank.get(&rank)).max().copied();
        }
        let (searched, latest) = self.searches.entry(group).or_default();
        let is_member = |rank| {
            runs[..runs.partition_point(|it| it.first <= rank)]
                .last()
                .is_some_and(|it| it.has(rank))
        };
        let news = self.in_order[*searched..].iter().filter(|it| is_member(it.0));
        (*latest, *searched) = (news.map(|it| it.1).max().max(*latest), self.in_order.len());
        *latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORK: Doing = Doing::Computing { after: 0, before: None };

    /// Each rank has the end of its interval in milliseconds, and the ranks that it needs if it is in a call.
    fn blamed(ranks: &[(u64, &[u32])], is_open: bool) -> Vec<(u32, u32)> {
        let groups = Vec::from_iter(ranks.iter().map(|it| Run::holding(it.1.iter().copied())));
        let interval = |(rank, &(end, needs)): (u32, &(u64, &[u32]))| {
            let doing =
                if needs.is_empty() { WORK } else { Doing::Together { site: rank, group: rank } };
            (rank, Interval { start: 0, end: end * 1_000_000, is_open, doing })
        };
        let mut blame = Blame { skew: 2_500_000, ..Blame::default() };
        blame.add_tick((0..).zip(ranks).map(interval).collect(), &groups);
        blame
            .waits
            .iter()
            .map(|(key, parties)| (key.0, *parties.late.keys().next().unwrap()))
            .collect()
    }

    #[test]
    fn the_last_to_come_is_to_blame_but_not_one_that_comes_after_the_call_has_ended() {
        for all in [Vec::from_iter(0..4), Vec::from_iter(0..99)] {
            assert_eq!(blamed(&[(9, &all), (3, &[]), (8, &[]), (20, &[])], false), [(0, 2)]);
        }
        assert_eq!(blamed(&[(9, &[1]), (20, &[]), (5, &[])], false), []);
    }

    #[test]
    fn a_chain_of_waits_leads_to_its_first_rank_even_if_none_has_ended() {
        let chain: [(u64, &[u32]); 4] = [(12, &[1]), (11, &[2]), (10, &[3]), (9, &[])];
        for is_open in [false, true] {
            assert_eq!(blamed(&chain, is_open), [(0, 3), (1, 3), (2, 3)]);
        }
    }

    #[test]
    fn a_chain_is_followed_though_the_clocks_put_its_ends_out_of_order() {
        let chain: [(u64, &[u32]); 4] = [(8, &[1]), (9, &[2]), (10, &[3]), (11, &[])];
        assert_eq!(blamed(&chain, false), [(0, 3), (1, 3), (2, 3)]);
    }
}
