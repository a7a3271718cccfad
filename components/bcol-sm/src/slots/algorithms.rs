//! A rank's post is its one block, and ranks agree on the length.

use super::ring::Ring;
use crate::fold::Fold;
use std::ops::Range;
use tutti_abi::bcol::{Call, Collective as C, Ended};
use tutti_abi::{Outcome, Source};

/// Those that were measured to gain. For the rest, messages are as fast.
pub const SERVED: [C; 6] =
    [C::BARRIER, C::BCAST, C::REDUCE, C::ALLREDUCE, C::REDUCE_SCATTER, C::ALLGATHER];

/// What each rank that posts does.
#[inline(always)]
pub fn block_of<'a>(call: &Call<'a>) -> Source<'a> {
    match call.collective() {
        C::BARRIER => Source::from(&[][..]),
        C::BCAST => call.receive_block(0).source(),
        C::REDUCE_SCATTER => {
            call.send_span(0, call.team().size()).expect("the blocks are contiguous")
        }
        _ => call.send_block(0),
    }
}

/// Whether this rank posts.
#[inline(always)]
pub fn is_read(call: &Call<'_>) -> bool {
    let is_root = call.team().rank() == call.root();
    match call.collective() {
        C::BCAST => is_root,
        C::REDUCE => !is_root,
        _ => true,
    }
}

/// The ranks whose blocks this rank needs, which may include itself.
#[inline(always)]
fn posters(call: &Call<'_>) -> Range<usize> {
    match call.collective() {
        C::BCAST => call.root()..call.root() + 1,
        C::REDUCE if is_read(call) => 0..0,
        _ => 0..call.team().size(),
    }
}

/// The first rank from `start` on whose post this rank still awaits.
#[inline(always)]
pub fn first_missing(
    ring: &Ring,
    call: &Call<'_>,
    stamp: u64,
    start: usize,
) -> Result<Option<usize>, Outcome> {
    let (all, len) = (posters(call), block_of(call).len());
    for poster in (start.max(all.start)..all.end).filter(|&poster| poster != call.team().rank()) {
        if !ring.has_posted(poster, stamp) {
            return Ok(Some(poster));
        }
        if ring.length_of(poster, stamp) != len {
            return Err(Outcome::TRUNCATED);
        }
    }
    Ok(None)
}

/// Once no post is missing.
#[inline(always)]
pub fn combine(ring: &Ring, call: &Call<'_>, stamp: u64) -> Ended {
    let (rank, size, mine) = (call.team().rank(), call.team().size(), block_of(call));
    if posters(call).len() == size {
        ring.all_have_posted(stamp);
    }
    let operand = |other| if other == rank { mine } else { ring.read(other, stamp) };
    let (start, out) = match call.collective() {
        C::BARRIER => return Ok(()),
        C::BCAST | C::REDUCE if is_read(call) => return Ok(()),
        C::BCAST => {
            call.receive_block(0).copy_from(operand(call.root()));
            return Ok(());
        }
        C::ALLGATHER => {
            (0..size).for_each(|other| call.copy(operand(other), call.receive_block(other)));
            return Ok(());
        }
        C::REDUCE_SCATTER => {
            ((0..rank).map(|it| call.send_block(it).len()).sum(), call.receive_block(0))
        }
        _ => (0, call.receive_block(0)),
    };
    if !out.is_empty() {
        Fold::new(call, size, out.len())?.all(
            size,
            #[inline(always)]
            |other| operand(other).slice(start, out.len()),
            out,
        );
    }
    Ok(())
}
