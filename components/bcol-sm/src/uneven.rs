//! Collectives whose blocks differ in length, though every rank knows all the lengths.

use crate::board::{Board, LINE, SHORT};
use crate::exchange::{clipped, pieces};
use crate::fold::Fold;
use crate::{SharedMemory, exceeds};
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Ended};

impl SharedMemory {
    /// Ranks that disagree all leave the call to messages, which forgive a block that is too short.
    #[inline(never)]
    pub fn allgatherv(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (longest, label) = survey(board, |rank| call.receive_block(rank).len());
        if exceeds(longest, self.params.allgather_limit) {
            return board.decline(call, label).map_err(forgive);
        }
        let (mine, own) = (call.send_block(0), call.receive_block(board.rank));
        if mine.len() != own.len() {
            return board.disagree(call).map_err(forgive);
        }
        for (at, most) in pieces(longest, board.tuning.chunk) {
            let (start, len) = clipped(mine.len(), at, most);
            let piece = mine.slice(start, len);
            let is_in_trays = board.size == 2 && longest > SHORT;
            let met = if is_in_trays {
                board.tray(1 - board.rank, len).copy_from(piece);
                board.swap_trays(call, label)
            } else {
                board.post_copy(call, label, piece);
                board.meet(call, label)
            };
            met.map_err(forgive)?;
            own.slice(start, len).copy_from(piece);
            for (from, block) in board.others().map(|from| (from, call.receive_block(from))) {
                let (start, len) = clipped(block.len(), at, most);
                block.slice(start, len).copy_from(match is_in_trays {
                    true => board.tray(from, len).source(),
                    false => board.read(from, len),
                });
            }
            if !is_in_trays {
                board.finish();
            }
        }
        self.used.allgatherv.add(1);
        Ok(())
    }

    /// Short blocks share a post, and longer ones go in trays.
    #[inline(never)]
    pub fn reduce_scatter(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (longest, label) = survey(board, |rank| call.send_block(rank).len());
        let all = call.send_span(0, board.size).expect("the blocks lie side by side");
        let (mine, out) = (call.send_block(board.rank), call.receive_block(0));
        if longest < LINE {
            self.used.reduce_scatter.add(1);
            let fold = Fold::new(call, board.size, mine.len())?;
            board.post_copy(call, label, all);
            board.meet(call, label)?;
            let start = (0..board.rank).map(|lower| call.send_block(lower).len()).sum();
            let operand = |rank| board.read(rank, all.len()).slice(start, mine.len());
            if !mine.is_empty() {
                fold.all(board.size, operand, out);
            }
            board.finish();
            return Ok(());
        }
        let width = board.tray - board.tray % call.reducer().facts().element_bytes;
        if width == 0 {
            return board.decline(call, label);
        }
        self.used.reduce_scatter.add(1);
        let fold = Fold::new(call, board.size, width.min(mine.len()))?;
        for (at, most) in pieces(longest, width) {
            for (to, block) in board.others().map(|to| (to, call.send_block(to))) {
                let (start, len) = clipped(block.len(), at, most);
                board.tray(to, len).copy_from(block.slice(start, len));
            }
            board.swap_trays(call, label)?;
            let (start, len) = clipped(mine.len(), at, most);
            let operand = |rank| match rank == board.rank {
                true => mine.slice(start, len),
                false => board.tray(rank, len).source(),
            };
            if len > 0 {
                fold.all(board.size, operand, out.slice(start, len));
            }
        }
        Ok(())
    }
}

/// Leaves to messages a call on whose lengths ranks disagree.
fn forgive(outcome: Outcome) -> Outcome {
    if outcome == Outcome::TRUNCATED { Outcome::DECLINED } else { outcome }
}

/// The longest block, and a label that stands for all the lengths.
#[inline(always)]
fn survey(board: &Board, length: impl Fn(usize) -> usize) -> (usize, usize) {
    const ODD: usize = 0x9e37_79b9_7f4a_7c15;
    let take_in = |(longest, digest): (usize, usize), len: usize| {
        (longest.max(len), (digest.rotate_left(29) ^ len).wrapping_mul(ODD))
    };
    let (longest, digest) = (0..board.size).map(length).fold((0, 0), take_in);
    // Well short of the labels that mean disagreement.
    (longest, digest >> 4)
}
