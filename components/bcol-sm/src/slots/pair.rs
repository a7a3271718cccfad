//! All-reduces of two ranks that are too long for a slot. As the blocking ones do, they go in two buffers
//! that change hands at each step.
//!
//! A call takes one step or two, as it would by messages. Every further step would need both programs to
//! be in MPI again, so longer vectors are left to the messages.

use super::ring::Ring;
use crate::SharedMemory;
use crate::fold::Fold;
use crate::reduce::halves_of;
use std::pin::Pin;
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Collective, Ended};

impl SharedMemory {
    /// The call, if it suits the pair buffers. Boxed, or every short call's future would be as large.
    #[inline(never)]
    pub(super) fn in_pair_buffers(
        &self,
        ring: &Ring,
        call: &Call<'_>,
        stamp: u64,
    ) -> Option<Pin<Box<impl Future<Output = Ended>>>> {
        (call.collective() == Collective::ALLREDUCE).then_some(())?;
        let len = call.send_block(0).len();
        let is_whole = len <= self.params.pair_limit.min(ring.pair_bytes);
        let shares = if is_whole { [(0, len); 2] } else { halves_of(call, len) };
        let fits = shares.iter().all(|&(_, share)| share <= ring.pair_bytes);
        fits.then(|| Box::pin(allreduce(ring, call, stamp, shares)))
    }
}

/// `shares` has the offset and length of what each rank combines.
async fn allreduce(ring: &Ring, call: &Call<'_>, stamp: u64, shares: [(usize, usize); 2]) -> Ended {
    let (mine, out, other) = (call.send_block(0), call.receive_block(0), 1 - call.team().rank());
    let ((at, share), (other_at, other_share)) = (shares[1 - other], shares[other]);
    ring.pair_buffer(other_share).copy_from(mine.slice(other_at, other_share));
    while let Err(last_use) = ring.post_length(stamp, mine.len()) {
        ring.until_finished(call, last_use, stamp).await?;
    }
    ring.until_posted(call, other, stamp).await?;
    // Both ranks see a difference, so neither swaps.
    if ring.length_of(other, stamp) != mine.len() {
        return Err(Outcome::TRUNCATED);
    }
    ring.all_have_posted(stamp);
    ring.swap_pair_buffers();
    let (theirs, result) = (ring.pair_buffer(share), out.slice(at, share));
    let operand = |rank| if rank == other { theirs.source() } else { mine.slice(at, share) };
    Fold::new(call, 2, share)?.all(2, operand, result);
    if shares[0] != shares[1] {
        theirs.copy_from(result.source());
        ring.answer(call, other, stamp).await?;
        ring.swap_pair_buffers();
        out.slice(other_at, other_share).copy_from(ring.pair_buffer(other_share).source());
    }
    Ok(())
}
