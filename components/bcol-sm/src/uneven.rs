//! Collectives whose blocks differ in length, though every rank knows all the lengths.

use crate::exchange::{clipped, pieces};
use crate::fold::Fold;
use crate::layout::{LINE, SHORT};
use crate::segment::ControlSegment;
use crate::{SharedMemory, exceeds};
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Ended};

impl SharedMemory {
    /// Ranks that disagree all leave the call to messages, which forgive a block that is too short.
    #[inline(never)]
    pub fn allgatherv(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let (longest, signature) =
            longest_and_signature(segment, |rank| call.receive_block(rank).len());
        if exceeds(longest, self.params.allgather_limit) {
            return segment.decline(call, signature).map_err(forgive);
        }
        let (mine, own) = (call.send_block(0), call.receive_block(segment.rank));
        if mine.len() != own.len() {
            return segment.disagree(call).map_err(forgive);
        }
        let is_in_pair_buffers = segment.size == 2 && longest > SHORT;
        let most =
            if is_in_pair_buffers { segment.pair_buffer_bytes } else { segment.tuning.chunk };
        for (at, most) in pieces(longest, most) {
            let (start, len) = clipped(mine.len(), at, most);
            let piece = mine.slice(start, len);
            let keep_own = || own.slice(start, len).copy_from(piece);
            let met = if is_in_pair_buffers {
                segment.pair_buffer(1 - segment.rank, len).copy_from(piece);
                segment.swap_pair_buffers_during(call, signature, keep_own)
            } else {
                segment.post_copy(call, signature, piece);
                keep_own();
                segment.wait_for_all(call, signature)
            };
            met.map_err(forgive)?;
            for (from, block) in segment.others().map(|from| (from, call.receive_block(from))) {
                let (start, len) = clipped(block.len(), at, most);
                block.slice(start, len).copy_from(match is_in_pair_buffers {
                    true => segment.pair_buffer(from, len).source(),
                    false => segment.read(from, len),
                });
            }
            if !is_in_pair_buffers {
                segment.finish();
            }
        }
        self.used.allgatherv.add(1);
        Ok(())
    }

    /// Short blocks share a post, and longer ones go in pair buffers.
    #[inline(never)]
    pub fn reduce_scatter(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let (longest, signature) =
            longest_and_signature(segment, |rank| call.send_block(rank).len());
        let all = call.send_span(0, segment.size).expect("the blocks are contiguous");
        let (mine, out) = (call.send_block(segment.rank), call.receive_block(0));
        if longest < LINE {
            self.used.reduce_scatter.add(1);
            let fold = Fold::new(call, segment.size, mine.len())?;
            segment.post_copy(call, signature, all);
            segment.wait_for_all(call, signature)?;
            let start = (0..segment.rank).map(|lower| call.send_block(lower).len()).sum();
            let operand = |rank| segment.read(rank, all.len()).slice(start, mine.len());
            if !mine.is_empty() {
                fold.all(segment.size, operand, out);
            }
            segment.finish();
            return Ok(());
        }
        let width = segment.pair_buffer_bytes
            - segment.pair_buffer_bytes % call.reducer().facts().element_bytes;
        if width == 0 {
            return segment.decline(call, signature);
        }
        self.used.reduce_scatter.add(1);
        let fold = Fold::new(call, segment.size, width.min(mine.len()))?;
        for (at, most) in pieces(longest, width) {
            for (to, block) in segment.others().map(|to| (to, call.send_block(to))) {
                let (start, len) = clipped(block.len(), at, most);
                segment.pair_buffer(to, len).copy_from(block.slice(start, len));
            }
            segment.swap_pair_buffers(call, signature)?;
            let (start, len) = clipped(mine.len(), at, most);
            let operand = |rank| match rank == segment.rank {
                true => mine.slice(start, len),
                false => segment.pair_buffer(rank, len).source(),
            };
            if len > 0 {
                fold.all(segment.size, operand, out.slice(start, len));
            }
        }
        Ok(())
    }
}

/// Leaves to messages a call on whose lengths ranks disagree.
pub fn forgive(outcome: Outcome) -> Outcome {
    if outcome == Outcome::TRUNCATED { Outcome::DECLINED } else { outcome }
}

/// The longest block, and a signature that stands for all the lengths.
#[inline(always)]
pub fn longest_and_signature(
    segment: &ControlSegment,
    length: impl Fn(usize) -> usize,
) -> (usize, usize) {
    const ODD: usize = 0x9e37_79b9_7f4a_7c15;
    let take_in = |(longest, digest): (usize, usize), len: usize| {
        (longest.max(len), (digest.rotate_left(29) ^ len).wrapping_mul(ODD))
    };
    let (longest, digest) = (0..segment.size).map(length).fold((0, 0), take_in);
    // Well short of the signatures that mean disagreement.
    (longest, digest >> 4)
}
