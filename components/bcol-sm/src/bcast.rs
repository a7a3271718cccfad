//! Broadcast.

use crate::protocol::DISAGREED;
use crate::segment::{ControlSegment, failure};
use crate::{SharedMemory, exceeds};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use tutti_abi::bcol::{Call, Ended};
use tutti_abi::{Outcome, Source, Target};

/// Shorter pieces cost more in flags than they gain in overlap.
pub const SHORTEST_PIECE: usize = 4 << 10;
/// Pieces that a broadcast is cut into if it can be, so that readers start while the root writes.
pub const OVERLAP: usize = 4;

/// In a signature: the pieces come last to first, for the reason that [`pieces_backwards`] gives.
///
/// [`pieces_backwards`]: crate::exchange::pieces_backwards
const BACKWARDS: usize = 1 << 60;
/// The caches hold all of a shorter broadcast anyway, and too little of a longer one.
const BACKWARD_LENGTHS: RangeInclusive<usize> = 128 << 10..=8 << 20;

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
        let signature = match own {
            Some(own) if BACKWARD_LENGTHS.contains(&expected) && !meets_device(segment, own) => {
                expected | BACKWARDS
            }
            Some(_) => expected,
            None => segment.wait_for_leader(call, root, expected),
        };
        if signature >= DISAGREED {
            segment.finish();
            return Err(failure(signature));
        }
        let (total, goes_backwards) = (signature & !BACKWARDS, signature & BACKWARDS != 0);
        // A reader may well post in its next step, and has made no post here to prepare for that.
        if own.is_none() {
            segment.prepare_next_post(expected);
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
        if goes_backwards {
            self.used.bcast_backwards.add(1);
            if destination.is_some_and(|it| it.is_on_device()) {
                segment.has_seen_device().store(1, Relaxed);
            }
        }
        let mut left = total;
        loop {
            let len = piece.min(left);
            let at = if goes_backwards { left - len } else { total - left };
            if let Some(own) = own {
                segment.post_bcast(call, signature, own.source().slice(at, len));
                segment.wake_all();
            } else {
                segment.wait_for(call, root);
                let posted = segment.read_bcast(root, len);
                if let Some(destination) = destination {
                    self.deliver_piece(destination.slice(at, len), posted, total);
                }
            }
            segment.finish();
            left -= len;
            if left == 0 {
                return destination.map(drop).ok_or(Outcome::TRUNCATED);
            }
        }
    }
}

/// A GPU's buffer is staged faster in rising order. The root knows of the readers' only from earlier calls.
#[inline(always)]
fn meets_device(segment: &ControlSegment, own: Target<'_>) -> bool {
    own.is_on_device() || segment.has_seen_device().load(Relaxed) != 0
}
