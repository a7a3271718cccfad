//! Short prefix reductions: each rank posts its operand, and reads those of the lower ranks.
//!
//! The operands are bracketed as recursive doubling does it, so the bits are those that messages give.

use crate::SharedMemory;
use crate::segment::{ControlSegment, failure};
use tutti_abi::bcol::{Call, Collective, Ended, Reducer};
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
    let (runs, out) = (Runs { segment, reducer: call.reducer(), len }, call.receive_block(0));
    match (call.collective() == Collective::SCAN, rank) {
        (true, 0) => out.copy_from(mine),
        (false, 0) => {}
        (true, _) => runs.reducer.combine(segment.read(rank - 1, len), mine, out),
        (false, _) => out.copy_from(segment.read(rank - 1, len)),
    }
    if rank >= 2 {
        let spare = call.scratch(rank.ilog2() as usize * len)?;
        for width in (1..=rank.ilog2()).map(|level| 1 << level) {
            runs.reducer.combine(runs.value(rank - width, width, spare), out.source(), out);
        }
    }
    Ok(())
}

struct Runs<'s, 'a> {
    segment: &'s ControlSegment,
    reducer: Reducer<'a>,
    len: usize,
}

impl<'s> Runs<'s, '_> {
    /// What up to `width` ranks that end with `last` come to: at the start of `spare`, unless that is
    /// a single operand.
    fn value(&self, last: usize, width: usize, spare: Target<'s>) -> Source<'s> {
        match width / 2 {
            0 => self.segment.read(last, self.len),
            half if last < half => self.value(last, half, spare),
            half => {
                let (out, rest) =
                    (spare.slice(0, self.len), spare.slice(self.len, spare.len() - self.len));
                let left = self.value(last - half, half, spare);
                self.reducer.combine(left, self.value(last, half, rest), out);
                out.source()
            }
        }
    }
}
