//! A rank's post is its one block, and ranks agree on the length.

use super::ring::Ring;
use crate::fold::Fold;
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

#[inline(always)]
pub async fn perform<'a>(ring: &Ring, call: &Call<'a>, stamp: u64, mine: Source<'a>) -> Ended {
    let (rank, size, is_root) =
        (call.team().rank(), call.team().size(), call.team().rank() == call.root());
    let (is_read, posters) = match call.collective() {
        C::BCAST => (is_root, call.root()..call.root() + 1),
        C::REDUCE => (!is_root, 0..if is_root { size } else { 0 }),
        _ => (true, 0..size),
    };
    if is_read {
        ring.post(call, stamp, mine.len(), |post| post.copy_from(mine)).await?;
    }
    for poster in posters.clone().filter(|&poster| poster != rank) {
        if ring.wait_for(call, poster, stamp).await?.len() != mine.len() {
            return Err(Outcome::TRUNCATED);
        }
    }
    if posters.len() == size {
        ring.all_have_posted(stamp);
    }
    let operand = |other| if other == rank { mine } else { ring.read(other, stamp) };
    let (start, out) = match call.collective() {
        C::BARRIER => return Ok(()),
        C::BCAST | C::REDUCE if is_read => return Ok(()),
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
            |other| operand(other).slice(start, out.len()),
            out,
        );
    }
    Ok(())
}
