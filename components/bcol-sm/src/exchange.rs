//! Collectives in which every rank reads from every other, at one step for each chunk.

use crate::board::Board;
use crate::{SharedMemory, exceeds};
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Ended};

impl SharedMemory {
    #[inline(never)]
    pub fn allgather(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (mine, total) = (call.send_block(0), call.receive_block(0).len());
        if exceeds(total, self.params.allgather_limit) {
            return Err(Outcome::DECLINED);
        }
        self.used.allgather.add(1);
        if mine.len() != total {
            return board.disagree(call);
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

    /// A post holds a piece for each other rank, in the order of [`Board::others`].
    #[inline(never)]
    pub fn alltoall(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (mine, total) = (call.send_block(board.rank), call.receive_block(0).len());
        if exceeds(total, self.params.alltoall_limit) {
            return Err(Outcome::DECLINED);
        }
        self.used.alltoall.add(1);
        if mine.len() != total {
            return board.disagree(call);
        }
        let others = board.size - 1;
        let most = match total.next_multiple_of(64) * others <= board.tuning.chunk {
            true => board.tuning.chunk,
            false => board.tuning.chunk / others / 64 * 64,
        };
        for (at, len) in pieces(total, most) {
            // Pieces of a cache line or more start on one, so that each line has one reader.
            let pitch = if len < 64 { len } else { len.next_multiple_of(64) };
            let posted = pitch * (others - 1) + len;
            board.post(call, total, posted, |room| {
                for (index, to) in board.others().enumerate() {
                    board.copy_in(
                        room.slice(index * pitch, len),
                        call.send_block(to).slice(at, len),
                    );
                }
            });
            call.receive_block(board.rank).slice(at, len).copy_from(mine.slice(at, len));
            board.meet(call, total)?;
            for (index, from) in board.others().enumerate() {
                let piece = board.read(from, posted).slice((others - 1 - index) * pitch, len);
                call.receive_block(from).slice(at, len).copy_from(piece);
            }
            board.finish();
        }
        Ok(())
    }
}

/// Offsets and lengths that cover `total` bytes. Even no bytes are a piece, so that ranks compare
/// their lengths.
#[inline(always)]
pub fn pieces(total: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |at| Some(at + most).filter(|&at| at < total));
    starts.map(move |at| (at, most.min(total - at)))
}
