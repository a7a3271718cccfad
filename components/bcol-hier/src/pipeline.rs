//! Long broadcasts and reductions. The data is cut into segments, and each segment into a slice for each
//! lane. While the lanes carry one segment between hosts, each host works on the next and the last.

use crate::hierarchy::Hierarchy;
use crate::schedule::{Arguments, PHASES_OF_A_SHORT_CALL, Schedule};
use std::ops::Range;
use tutti_abi::bcol::{Call, Collective as C};
use tutti_abi::{Outcome, Source, Target};

const SEGMENTS: usize = 3;
/// The ranks of a host compare their lengths, and then each segment takes three steps.
pub const PHASES: u32 = PHASES_OF_A_SHORT_CALL + 1 + 3 * SEGMENTS as u32;

struct Pipeline<'c, 'a> {
    hierarchy: &'a Hierarchy,
    call: &'c Call<'a>,
    len: usize,
    element: usize,
    root_host: usize,
    local_root: usize,
}

/// The length that decides whether a call goes this way, if it can.
pub fn length_of(call: &Call<'_>) -> Option<usize> {
    match call.collective() {
        C::BCAST => Some(call.receive_block(0).len()),
        C::REDUCE | C::ALLREDUCE => Some(call.send_block(0).len()),
        _ => None,
    }
}

pub fn schedule<'a>(
    hierarchy: &'a Hierarchy,
    call: &Call<'a>,
    len: usize,
) -> Result<Schedule<'a>, Outcome> {
    let (collective, (root_host, local_root)) =
        (call.collective(), hierarchy.placement.locate(call.root()));
    let element = if collective == C::BCAST { 1 } else { call.reducer().facts().element_bytes };
    let pipeline = Pipeline { hierarchy, call, len, element, root_host, local_root };
    let mut schedule = Schedule::long(hierarchy, call, len)?;
    // A reduce-scatter's result must lie apart from its operands, which an in-place result does not.
    let slices = (0..SEGMENTS).map(|segment| match collective {
        C::BCAST => Ok(pipeline.part(call.receive_block(0), pipeline.own_slice(segment))),
        _ => call.scratch(pipeline.own_slice(segment).len()),
    });
    let slices = slices.collect::<Result<Vec<_>, _>>()?;
    for segment in 0..=SEGMENTS {
        if let Some(&slice) = slices.get(segment) {
            pipeline.inward(segment, slice, &mut schedule);
        }
        // One step at a time between hosts, so that the segments do not share the link.
        schedule.finish_in_lane();
        if let Some(&slice) = slices.get(segment) {
            schedule.start_in_lane(collective, pipeline.between_hosts(slice));
        }
        if let Some(segment) = segment.checked_sub(1) {
            pipeline.outward(segment, slices[segment], &mut schedule);
        }
    }
    Ok(schedule)
}

impl<'a> Pipeline<'_, 'a> {
    fn inward(&self, segment: usize, slice: Target<'a>, schedule: &mut Schedule<'a>) {
        let step = match self.call.collective() {
            C::BCAST => self.is_on_root_host().then(|| {
                let whole = self.part(
                    self.call.receive_block(0),
                    self.slices(segment, 0..self.hierarchy.lanes),
                );
                (C::BCAST, (self.local_root, vec![], vec![whole]))
            }),
            _ => {
                let own = self.call.send_block(0);
                let blocks = self.per_local_rank(segment).map(|it| own.slice(it.start, it.len()));
                Some((C::REDUCE_SCATTER, (0, blocks.collect(), vec![slice])))
            }
        };
        schedule.next_within_host(step);
    }

    fn between_hosts(&self, slice: Target<'a>) -> Arguments<'a> {
        let operand: Vec<Source<'a>> = vec![slice.source()];
        match self.call.collective() {
            C::BCAST => (self.root_host, vec![], vec![slice]),
            C::REDUCE => {
                (self.root_host, operand, Vec::from_iter(self.is_on_root_host().then_some(slice)))
            }
            _ => (0, operand, vec![slice]),
        }
    }

    fn outward(&self, segment: usize, slice: Target<'a>, schedule: &mut Schedule<'a>) {
        let blocks = || {
            Vec::from_iter(
                self.per_local_rank(segment).map(|it| self.part(self.call.receive_block(0), it)),
            )
        };
        let step = match self.call.collective() {
            C::BCAST if self.is_on_root_host() => None,
            C::REDUCE => self.is_on_root_host().then(|| {
                let is_root = self.call.team().rank() == self.call.root();
                let blocks = if is_root { blocks() } else { Vec::new() };
                (C::GATHERV, (self.local_root, vec![slice.source()], blocks))
            }),
            _ => Some((C::ALLGATHERV, (0, vec![slice.source()], blocks()))),
        };
        schedule.next_within_host(step);
    }

    /// What `lanes` have of a segment.
    fn slices(&self, segment: usize, lanes: Range<usize>) -> Range<usize> {
        let (elements, count) = (self.len / self.element, SEGMENTS * self.hierarchy.lanes);
        let start =
            |lane| elements * (segment * self.hierarchy.lanes + lane) / count * self.element;
        start(lanes.start)..start(lanes.end)
    }

    /// A segment's slices, which are empty for the ranks that have no lane.
    fn per_local_rank(&self, segment: usize) -> impl Iterator<Item = Range<usize>> {
        let Hierarchy { placement, host, lanes, local, .. } = self.hierarchy;
        let lanes_below = move |rank| {
            (0..*lanes)
                .take_while(|&it| placement.local_rank_of_lane(*host, it, *lanes) < rank)
                .count()
        };
        (0..local.size())
            .map(move |rank| self.slices(segment, lanes_below(rank)..lanes_below(rank + 1)))
    }

    fn own_slice(&self, segment: usize) -> Range<usize> {
        self.per_local_rank(segment).nth(self.hierarchy.local.rank()).unwrap_or_default()
    }

    fn part(&self, whole: Target<'a>, range: Range<usize>) -> Target<'a> {
        whole.slice(range.start, range.len())
    }

    fn is_on_root_host(&self) -> bool {
        self.hierarchy.host == self.root_host
    }
}
