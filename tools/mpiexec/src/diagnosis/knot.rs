//! Which waits can never end, as logic with no I/O.

use std::collections::{BTreeMap, BTreeSet};
use tutti_launch_protocol::diagnosis::{Needs, Wait};

/// The largest set of waiting ranks that only its own members could free, with nothing on its way
/// between them. Empty unless some member waits for more than the end of the job.
pub fn find<F>(
    size: usize,
    exited: &BTreeSet<u32>,
    mut waits: BTreeMap<u32, &Wait<F>>,
) -> BTreeSet<u32> {
    // Ranks that may yet act. Each is taken out in turn, which frees those that need it.
    let mut free: Vec<u32> = (0..size as u32).collect();
    free.retain(|rank| !waits.contains_key(rank) && !exited.contains(rank));
    for (&rank, wait) in &waits {
        let exchanging = wait.in_flight.iter().filter(|&peer| waits.contains_key(peer));
        free.extend(exchanging.flat_map(|&peer| [rank, peer]));
        free.extend(matches!(wait.needs, Needs::Unknown | Needs::OneAcrossJobs(_)).then_some(rank));
    }
    while !free.is_empty() {
        free.sort_unstable();
        free.iter().for_each(|rank| _ = waits.remove(rank));
        let any_within = |&(first, last): &(u32, u32)| {
            free.get(free.partition_point(|&rank| rank < first)).is_some_and(|&rank| rank <= last)
        };
        let is_freed = |wait: &Wait<F>| match &wait.needs {
            Needs::OneOf(ranges) => ranges.iter().any(any_within),
            needs => *needs != Needs::TheEnd,
        };
        free = waits.iter().filter(|(_, wait)| is_freed(wait)).map(|(&rank, _)| rank).collect();
    }
    let is_knot = waits.values().any(|wait| wait.needs != Needs::TheEnd);
    waits.into_keys().filter(|_| is_knot).collect()
}

/// Whether some moment after `earliest` lies in all of those spans, of which there is at least one.
pub fn were_at_once(spans: impl Iterator<Item = (u64, u64)>, earliest: u64) -> bool {
    let shared = spans.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)));
    shared.is_some_and(|(start, end)| start.max(earliest) < end)
}

/// A chain of members of a knot, each waiting for the next, whose last is one of those before it, is
/// in `MPI_Finalize` or has exited. `differ` says whether two are in different calls.
pub fn chain<F>(waits: &BTreeMap<u32, &Wait<F>>, differ: impl Fn(u32, u32) -> bool) -> Vec<u32> {
    let first = waits.iter().find(|(_, wait)| wait.needs != Needs::TheEnd).map(|(&rank, _)| rank);
    let (mut chain, mut seen, mut next) = (Vec::new(), BTreeSet::new(), first);
    while let Some(rank) = next {
        chain.push(rank);
        let awaited: Vec<u32> = match waits.get(&rank).map_or(&Needs::TheEnd, |wait| &wait.needs) {
            _ if !seen.insert(rank) => break,
            Needs::OneOf(ranges) => ranges.iter().flat_map(|&(first, last)| first..=last).collect(),
            Needs::AnyRank => waits.keys().copied().collect(),
            Needs::Unknown | Needs::OneAcrossJobs(_) | Needs::TheEnd => break,
        };
        // In a collective, the rank that is missing tells the story.
        let telling =
            awaited.iter().max_by_key(|&&other| (other != rank, differ(rank, other), !other));
        next = telling.copied();
    }
    chain
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn on(ranks: &[u32]) -> Needs {
        Needs::OneOf(ranks.iter().map(|&rank| (rank, rank)).collect())
    }

    pub fn wait(needs: Needs) -> Wait<crate::diagnosis::Frame> {
        Wait {
            calls: Vec::new(),
            pending: Default::default(),
            held: Default::default(),
            near_miss: None,
            needs,
            doubt: None,
            in_flight: Vec::new(),
            is_unbuffered: false,
            connections: None,
        }
    }

    /// Ranks beyond those given are running.
    fn knot(size: usize, needs: Vec<Needs>, in_flight_from_0: &[u32]) -> Vec<u32> {
        let mut waits: Vec<_> = needs.into_iter().map(wait).collect();
        waits[0].in_flight = in_flight_from_0.to_vec();
        find(size, &BTreeSet::new(), (0..).zip(&waits).collect()).into_iter().collect()
    }

    #[test]
    fn a_cycle_is_found_while_others_run_and_takes_in_those_behind_it() {
        assert_eq!(knot(5, vec![on(&[1]), on(&[0]), on(&[1]), on(&[1, 4])], &[4]), [0, 1, 2]);
        assert_eq!(knot(3, vec![on(&[1]), Needs::TheEnd], &[]), [0, 1]);
        assert_eq!(knot(2, vec![Needs::AnyRank, on(&[0])], &[]), [0, 1]);
    }

    #[test]
    fn nothing_is_found_that_anything_could_still_free() {
        assert_eq!(knot(4, vec![on(&[1]), on(&[2]), on(&[0, 3])], &[]), [0; 0]);
        assert_eq!(knot(2, vec![on(&[1]), on(&[0])], &[1]), [0; 0]);
        assert_eq!(knot(2, vec![on(&[1]), Needs::Unknown], &[]), [0; 0]);
        assert_eq!(knot(3, vec![Needs::AnyRank, on(&[0])], &[]), [0; 0]);
        assert_eq!(knot(3, vec![Needs::TheEnd, Needs::TheEnd], &[]), [0; 0]);
    }
}
