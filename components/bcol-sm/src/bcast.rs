//! Broadcast.

use crate::protocol::DISAGREED;
use crate::segment::{ControlSegment, failure};
use crate::{SharedMemory, exceeds};
use tutti_abi::bcol::{Call, Ended};
use tutti_abi::{Outcome, Source, Target};

/// Shorter pieces cost more in flags than they gain in overlap.
pub const SHORTEST_PIECE: usize = 4 << 10;
/// Pieces that a broadcast is cut into if it can be, so that readers start while the root writes.
const OVERLAP: usize = 4;

impl SharedMemory {
    /// The root posts piece after piece, waiting only for space, and all others read each one.
    /// They go by the root's length, so one that disagrees stays in step.
    #[inline]
    pub fn bcast(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        self.follow_root(segment, call, call.root(), Some(call.receive_block(0)))
    }

    /// Copies a piece of a broadcast of `total` bytes to the program's buffer.
    #[inline(always)]
    pub fn deliver_piece(&self, to: Target<'_>, piece: Source<'_>, total: usize) {
        if total < self.streaming_min { to.copy_from(piece) } else { self.stream_piece(to, piece) }
    }

    #[inline(never)]
    fn stream_piece(&self, to: Target<'_>, piece: Source<'_>) {
        to.stream_from(piece);
        self.used.streamed_bytes.add(to.address().map_or(0, |_| piece.len()));
    }

    #[inline(always)]
    pub fn follow_root(
        &self,
        segment: &ControlSegment,
        call: &Call<'_>,
        root: usize,
        data: Option<Target<'_>>,
    ) -> Ended {
        let own = data.filter(|_| segment.rank == root);
        let expected = data.map_or(0, |data| data.len());
        let total =
            if own.is_some() { expected } else { segment.wait_for_leader(call, root, expected) };
        if total >= DISAGREED {
            segment.finish();
            return Err(failure(total));
        }
        // A reader may well post in its next step, and has made no post here to prepare for that.
        if own.is_none() {
            segment.prepare_next_post(0);
        }
        let destination = data.filter(|data| data.len() == total);
        if exceeds(total, self.params.bcast_limit) {
            if segment.rank == root {
                segment.post(call, total, 0, |_| {});
                segment.wake_all();
            }
            segment.finish();
            return Err(Outcome::DECLINED);
        }
        self.used.bcast.add(1);
        let piece = match segment.tuning.crowded {
            true => segment.tuning.chunk,
            false => (total / OVERLAP / 64 * 64).max(SHORTEST_PIECE).min(segment.tuning.chunk),
        };
        let mut at = 0;
        loop {
            let len = piece.min(total - at);
            if let Some(own) = own {
                segment.post_bcast(call, total, own.source().slice(at, len));
                segment.wake_all();
            } else {
                segment.wait_for(call, root);
                let posted = segment.read_bcast(root, len);
                if let Some(destination) = destination {
                    self.deliver_piece(destination.slice(at, len), posted, total);
                }
            }
            segment.finish();
            at += len;
            if at == total {
                return destination.map(drop).ok_or(Outcome::TRUNCATED);
            }
        }
    }
}
