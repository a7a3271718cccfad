//! Short prefix reductions: each rank posts its operand, and reads those of the lower ranks.
//!
//! The operands are bracketed as recursive doubling does it, so the bits are those that messages give.

use crate::SharedMemory;
use crate::segment::{ControlSegment, failure};
use tutti_abi::bcol::{Call, Collective, Ended};
use tutti_abi::{Outcome, Source, Target};

impl SharedMemory {
    #[inline(never)]
    pub fn scan(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let (mine, tuning) = (call.send_block(0), &segment.tuning);
        let suits = mine.len() * (segment.size - 1) <= tuning.whole_limit.min(tuning.chunk);
        // A rank that disagrees with a lower one sees so here, or waits in vain for its message.
        let is_read = suits && segment.rank + 1 < segment.size;
        segment.post_copy(call, mine.len(), if is_read { mine } else { mine.slice(0, 0) });
        (segment.rank + 1..segment.size).for_each(|higher| segment.wake(higher));
        let ended = if suits { combine_lower(segment, call, mine) } else { Err(Outcome::DECLINED) };
        self.used.scan.add(suits.into());
        segment.finish();
        ended
    }
}

#[inline(always)]
fn combine_lower<'a>(segment: &ControlSegment, call: &Call<'a>, mine: Source<'a>) -> Ended {
    let (rank, len) = (segment.rank, mine.len());
    for lower in 0..rank {
        let signature = segment.wait_for_leader(call, lower, len);
        if signature != len {
            return Err(failure(signature));
        }
    }
    let (reducer, out) = (call.reducer(), call.receive_block(0));
    match (call.collective() == Collective::SCAN, rank) {
        (true, 0) => out.copy_from(mine),
        (false, 0) => {}
        (true, _) => reducer.combine(segment.read(rank - 1, len), mine, out),
        (false, _) => out.copy_from(segment.read(rank - 1, len)),
    }
    if rank >= 2 { combine_pairs(segment, call) } else { Ok(()) }
}

/// Counting down from this rank, the operands form pairs, and those a balanced tree. The first pair is in the
/// receive block already.
#[inline(never)]
fn combine_pairs(segment: &ControlSegment, call: &Call<'_>) -> Ended {
    let (reducer, out) = (call.reducer(), call.receive_block(0));
    let (rank, len, mut on_stack) = (segment.rank, call.send_block(0).len(), [0; 64]);
    let last = rank / 2;
    let spare = match on_stack.get_mut(..last * len) {
        Some(room) => Target::from(room),
        None => call.scratch(last * len)?,
    };
    let value = |pair: usize| spare.slice((pair - 1) * len, len);
    for pair in 1..=last {
        let right = segment.read(rank - 2 * pair, len);
        match (rank - 2 * pair).checked_sub(1) {
            Some(left) => reducer.combine(segment.read(left, len), right, value(pair)),
            None => value(pair).copy_from(right),
        }
    }
    let mut width = 1;
    while width <= last {
        reducer.combine(value(width).source(), out.source(), out);
        let mut pair = 2 * width;
        while pair + width <= last {
            reducer.combine(value(pair + width).source(), value(pair).source(), value(pair));
            pair += 2 * width;
        }
        width *= 2;
    }
    Ok(())
}
