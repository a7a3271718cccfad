//! Collectives in which every rank reads from every other, at one step for each chunk.

use crate::layout::{LINE, SHORT};
use crate::segment::ControlSegment;
use crate::{SharedMemory, exceeds};
use tutti_abi::Source;
use tutti_abi::bcol::{Call, Ended};

impl SharedMemory {
    #[inline(never)]
    pub fn allgather(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let (mine, total) = (call.send_block(0), call.receive_block(0).len());
        if exceeds(total, self.params.allgather_limit) {
            return segment.decline(call, total);
        }
        self.used.allgather.add(1);
        if mine.len() != total {
            return segment.disagree(call);
        }
        if segment.size == 2 && total > SHORT {
            return in_pair_buffers(segment, call, total, |_| mine);
        }
        for (at, len) in pieces(total, segment.tuning.chunk) {
            segment.post_copy(call, total, mine.slice(at, len));
            call.receive_block(segment.rank).slice(at, len).copy_from(mine.slice(at, len));
            segment.wait_for_all(call, total)?;
            for from in segment.others() {
                call.receive_block(from).slice(at, len).copy_from(segment.read(from, len));
            }
            segment.finish();
        }
        Ok(())
    }

    /// Short blocks share a post, in the order of [`Steps::others`](crate::protocol::Steps::others).
    #[inline(never)]
    pub fn alltoall(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let (mine, total) = (call.send_block(segment.rank), call.receive_block(0).len());
        if exceeds(total, self.params.alltoall_limit) {
            return segment.decline(call, total);
        }
        self.used.alltoall.add(1);
        if mine.len() != total {
            return segment.disagree(call);
        }
        let others = segment.size - 1;
        if total >= LINE && total * others > SHORT {
            return in_pair_buffers(segment, call, total, |to| call.send_block(to));
        }
        segment.post(call, total, total * others, |post| {
            for (index, to) in segment.others().enumerate() {
                post.slice(index * total, total).copy_from(call.send_block(to));
            }
        });
        call.receive_block(segment.rank).copy_from(mine);
        segment.wait_for_all(call, total)?;
        for (index, from) in segment.others().enumerate() {
            let piece =
                segment.read(from, total * others).slice((others - 1 - index) * total, total);
            call.receive_block(from).copy_from(piece);
        }
        segment.finish();
        Ok(())
    }
}

/// Each rank gets the block of `total` bytes that each has for it.
#[inline(never)]
fn in_pair_buffers<'a>(
    segment: &ControlSegment,
    call: &Call<'a>,
    total: usize,
    block_for: impl Fn(usize) -> Source<'a>,
) -> Ended {
    for (at, len) in pieces(total, segment.pair_buffer_bytes) {
        for to in segment.others() {
            segment.pair_buffer(to, len).copy_from(block_for(to).slice(at, len));
        }
        let own = block_for(segment.rank).slice(at, len);
        let keep_own = || call.receive_block(segment.rank).slice(at, len).copy_from(own);
        segment.swap_pair_buffers_during(call, total, keep_own)?;
        for from in segment.others() {
            call.receive_block(from)
                .slice(at, len)
                .copy_from(segment.pair_buffer(from, len).source());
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

/// [`pieces`], last to first. Most programs write and read a buffer first to last, so its end is what
/// the caches hold, and its start is what they should hold afterwards.
#[inline(always)]
pub fn pieces_backwards(total: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let last = total.saturating_sub(1) / most * most;
    let starts = std::iter::successors(Some(last), move |at| at.checked_sub(most));
    starts.map(move |at| (at, most.min(total - at)))
}

/// The offset and length of what a block of `len` bytes has of the `most` bytes from `at` on.
#[inline(always)]
pub fn clipped(len: usize, at: usize, most: usize) -> (usize, usize) {
    (at.min(len), len.saturating_sub(at).min(most))
}
