//! Broadcast.

use crate::board::{Board, DISAGREED, failure};
use crate::{SharedMemory, exceeds};
use tutti_abi::bcol::{Call, Ended};
use tutti_abi::{Outcome, Target};

/// Shorter pieces cost more in notes than they gain in overlap.
const SHORTEST_PIECE: usize = 4 << 10;
/// Pieces that a broadcast is cut into if it can be, so that readers start while the root writes.
const OVERLAP: usize = 4;

impl SharedMemory {
    /// The root posts piece after piece, waiting only for room, and all others read each one.
    /// They go by the root's length, so one that disagrees stays in step.
    #[inline]
    pub fn bcast(&self, board: &Board, call: &Call<'_>) -> Ended {
        self.follow_root(board, call, call.root(), Some(call.receive_block(0)))
    }

    #[inline(always)]
    pub fn follow_root(
        &self,
        board: &Board,
        call: &Call<'_>,
        root: usize,
        data: Option<Target<'_>>,
    ) -> Ended {
        let own = data.filter(|_| board.rank == root);
        let total = own.map_or_else(|| board.wait_for(call, root), |own| own.len());
        if total >= DISAGREED {
            board.finish();
            return Err(failure(total));
        }
        let room = data.filter(|data| data.len() == total);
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
            if let Some(own) = own {
                board.announce(call, total, own.source().slice(at, len));
                board.ring_all();
            } else {
                board.wait_for(call, root);
                let announced = board.announced(root, len);
                if let Some(room) = room {
                    room.slice(at, len).copy_from(announced);
                }
            }
            board.finish();
            at += len;
            if at == total {
                return room.map(drop).ok_or(Outcome::TRUNCATED);
            }
        }
    }
}
