//! Broadcast.

use crate::board::Board;
use crate::{SharedMemory, exceeds};
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Ended};

/// Shorter pieces cost more in notes than they gain in overlap.
const SHORTEST_PIECE: usize = 4 << 10;
/// Pieces that a broadcast is cut into if it can be, so that readers start while the root writes.
const OVERLAP: usize = 4;

impl SharedMemory {
    /// The root posts piece after piece, waiting only for room, and all others read each one.
    /// They go by the root's length, so one that disagrees stays in step.
    #[inline]
    pub fn bcast(&self, board: &Board, call: &Call<'_>) -> Ended {
        let (data, root) = (call.receive_block(0), call.root());
        let total = if board.rank == root { data.len() } else { board.wait_for(call, root) };
        if exceeds(total, self.params.bcast_limit) {
            if board.rank == root {
                board.post(call, total, 0, |_| {});
                board.ring_all();
            }
            board.finish();
            return Err(Outcome::DECLINED);
        }
        self.used.bcast.add(1);
        let piece = match board.tuning.crowded {
            true => board.tuning.chunk,
            false => (total / OVERLAP / 64 * 64).max(SHORTEST_PIECE).min(board.tuning.chunk),
        };
        let mut at = 0;
        loop {
            let len = piece.min(total - at);
            if board.rank == root {
                board.announce(call, total, data.source().slice(at, len));
                board.ring_all();
            } else {
                board.wait_for(call, root);
                let announced = board.announced(root, len);
                if total == data.len() {
                    data.slice(at, len).copy_from(announced);
                }
            }
            board.finish();
            at += len;
            if at == total {
                return if total == data.len() { Ok(()) } else { Err(Outcome::TRUNCATED) };
            }
        }
    }
}
