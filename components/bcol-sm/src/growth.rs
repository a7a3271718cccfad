//! A team gets its segment once it has shown that it is worth one, and a larger one once its calls have
//! shown that it needs that. Where the budget is ample, the first has the full size.

use crate::protocol::ABSTAINED;
use crate::segment::ControlSegment;
use crate::{Module, SharedMemory, layout};
use std::cell::Cell;
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Collective, Ended};
use tutti_abi::raw::RawCall;

/// The part of what is left of the budget that a team may take at first, and for long calls.
const MODEST_PART: u64 = 32;
const GREEDY_PART: u64 = 8;
/// Calls between two reviews of a segment that is not full: at first, and at most. A review is a barrier,
/// which stops ranks that run ahead.
const FIRST_REVIEW: usize = 4;
const LONGEST_INTERVAL: usize = 4096;

/// All ranks count alike, those that abstain too.
#[derive(Default)]
pub struct Growth {
    /// Until the team has a segment of the full size, or has done without.
    pub is_over: Cell<bool>,
    calls: Cell<usize>,
    next_review: Cell<usize>,
    /// Whether a call since the last review has been longer than a chunk.
    is_cramped: Cell<bool>,
}

impl SharedMemory {
    /// Comes before each call while the segment may still grow. An error is the outcome of a call that
    /// is not this component's to carry out.
    #[cold]
    pub fn grow(&self, module: &Module, call: &Call<'_>) -> Ended {
        let (growth, len) = (&module.growth, length_of(call));
        let chunk = module.segment.borrow().as_ref().map(|segment| segment.tuning.chunk);
        if let Some(chunk) = chunk {
            growth.is_cramped.update(|before| before || len > chunk);
            let is_wanted = self.review(module, call, || growth.is_cramped.take().into());
            return if is_wanted { self.resize(module, call, GREEDY_PART, chunk) } else { Ok(()) };
        }
        let reduces = [Collective::REDUCE, Collective::ALLREDUCE, Collective::REDUCE_SCATTER]
            .contains(&call.collective());
        let is_long = reduces && len >= self.params.warm_up_limit;
        if growth.calls.replace(growth.calls.get() + 1) < self.params.warm_up_calls && !is_long {
            // A reduction must give the same bits before and after the warm-up.
            return Err(if reduces {
                call.delegate(RawCall::BRACKETED).into()
            } else {
                Outcome::DECLINED
            });
        }
        self.resize(module, call, if is_long { GREEDY_PART } else { MODEST_PART }, 0)
    }

    /// In place of [`Self::grow`], on a rank that abstains.
    pub fn stay_as_is(&self, module: &Module, call: &Call<'_>) {
        match module.segment.borrow().is_some() {
            true => _ = self.review(module, call, || ABSTAINED),
            false => module.growth.calls.update(|calls| calls + 1),
        }
    }

    /// Counts the call. If a review is due, returns whether every rank's `wish` is 1.
    fn review(&self, module: &Module, call: &Call<'_>, wish: impl FnOnce() -> usize) -> bool {
        let (Growth { calls, next_review, .. }, segment) =
            (&module.growth, module.segment.borrow());
        calls.update(|calls| calls + 1);
        let Some(segment) = segment.as_ref().filter(|_| calls.get() == next_review.get()) else {
            return false;
        };
        next_review.update(|due| due + due.min(LONGEST_INTERVAL));
        let wish = wish();
        let agreed = match &segment.tree {
            Some(tree) => tree.agree(segment, call, wish),
            None => segment.agree(call, wish),
        };
        agreed.is_ok() && wish == 1
    }

    /// Gives the team a segment, if it can afford chunks of more than `before`.
    fn resize(&self, module: &Module, call: &Call<'_>, part: u64, before: usize) -> Ended {
        let (size, growth) = (call.team().size(), &module.growth);
        let tunings = |crowded| self.params.tuning(size, crowded).and_smaller(size).enumerate();
        let shared = call.block_on(async {
            let ([left, _], crowded) = (self.survey(call, 0).await?, self.is_crowded());
            let len = |&(_, tuning): &(usize, _)| layout::total_bytes(size, tuning);
            let fits = |it: &(usize, _), part: u64| (len(it) / size) as u64 <= left / part;
            let least = || tunings(crowded).last().filter(|it| fits(it, 1));
            let chosen = tunings(crowded).find(|it| fits(it, part)).or_else(least);
            let order = chosen.filter(|(_, tuning)| tuning.chunk > before);
            self.share(call, order.map(|it| (len(&it), [it.0 as u64, crowded.into()]))).await
        })?;
        let Some((memory, [halvings, crowded])) = shared else {
            growth.is_over.set(before == 0);
            return Ok(());
        };
        let (_, tuning) =
            tunings(crowded == 1).nth(halvings as usize).expect("rank 0 has the same");
        module.segment.replace(Some(ControlSegment::new(self, call.team(), memory, tuning)));
        if before == 0 { self.used.boards } else { self.used.growths }.add(1);
        growth.is_over.set(halvings == 0);
        growth.calls.set(0);
        growth.next_review.set(FIRST_REVIEW);
        Ok(())
    }
}

/// What each rank would post if a chunk were long enough. Zero where ranks know different lengths.
fn length_of(call: &Call<'_>) -> usize {
    let size = call.team().size();
    match call.collective() {
        Collective::BCAST => call.receive_block(0).len(),
        Collective::REDUCE | Collective::ALLREDUCE | Collective::ALLGATHER => {
            call.send_block(0).len()
        }
        Collective::ALLGATHERV => {
            (0..size).map(|rank| call.receive_block(rank).len()).fold(0, usize::max)
        }
        Collective::ALLTOALL => call.send_block(0).len() * size,
        Collective::REDUCE_SCATTER => call.send_span(0, size).map_or(0, |all| all.len()),
        _ => 0,
    }
}
