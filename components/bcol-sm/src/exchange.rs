//! Collectives in which every rank reads from every other, at one step for each chunk.

use crate::board::{Board, LINE, SHORT};
use crate::{SharedMemory, exceeds};
use tutti_abi::Source;
use tutti_abi::bcol::{Call, Ended};

impl SharedMemory {
    #[inline(never)]
    pub fn allgather(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (mine, total) = (call.send_block(0), call.receive_block(0).len());
        if exceeds(total, self.params.allgather_limit) {
            return board.decline(call, total);
        }
        self.used.allgather.add(1);
        if mine.len() != total {
            return board.disagree(call);
        }
        if board.size == 2 && total > SHORT {
            return in_trays(board, call, total, |_| mine);
        }
        for (at, len) in pieces(total, board.tuning.chunk) {
            board.post_copy(call, total, mine.slice(at, len));
            call.receive_block(board.rank).slice(at, len).copy_from(mine.slice(at, len));
            board.meet(call, total)?;
            for from in board.others() {
                call.receive_block(from).slice(at, len).copy_from(board.read(from, len));
            }
            board.finish();
        }
        Ok(())
    }

    /// Short blocks share a post, in the order of [`Board::others`].
    #[inline(never)]
    pub fn alltoall(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (mine, total) = (call.send_block(board.rank), call.receive_block(0).len());
        if exceeds(total, self.params.alltoall_limit) {
            return board.decline(call, total);
        }
        self.used.alltoall.add(1);
        if mine.len() != total {
            return board.disagree(call);
        }
        let others = board.size - 1;
        if total >= LINE && total * others > SHORT {
            return in_trays(board, call, total, |to| call.send_block(to));
        }
        board.post(call, total, total * others, |room| {
            for (index, to) in board.others().enumerate() {
                room.slice(index * total, total).copy_from(call.send_block(to));
            }
        });
        call.receive_block(board.rank).copy_from(mine);
        board.meet(call, total)?;
        for (index, from) in board.others().enumerate() {
            let piece = board.read(from, total * others).slice((others - 1 - index) * total, total);
            call.receive_block(from).copy_from(piece);
        }
        board.finish();
        Ok(())
    }
}

/// Each rank gets the block of `total` bytes that each has for it.
#[inline(never)]
fn in_trays<'a>(
    board: &Board,
    call: &Call<'a>,
    total: usize,
    block_for: impl Fn(usize) -> Source<'a>,
) -> Ended {
    for (at, len) in pieces(total, board.tray) {
        for to in board.others() {
            board.tray(to, len).copy_from(block_for(to).slice(at, len));
        }
        let own = block_for(board.rank).slice(at, len);
        call.receive_block(board.rank).slice(at, len).copy_from(own);
        board.swap_trays(call, total)?;
        for from in board.others() {
            call.receive_block(from).slice(at, len).copy_from(board.tray(from, len).source());
        }
    }
    Ok(())
}

/// Offsets and lengths that cover `total` bytes. Even no bytes are a piece, so that ranks compare
/// their lengths.
#[inline(always)]
pub fn pieces(total: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |at| Some(at + most).filter(|&at| at < total));
    starts.map(move |at| (at, most.min(total - at)))
}

/// The offset and length of what a block of `len` bytes has of the `most` bytes from `at` on.
#[inline(always)]
pub fn clipped(len: usize, at: usize, most: usize) -> (usize, usize) {
    (at.min(len), len.saturating_sub(at).min(most))
}
