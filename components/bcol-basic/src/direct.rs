//! Collectives in which each rank sends to every other: one step, of `p − 1` messages each way.

use crate::{rank_and_size, receive_block};
use tutti_abi::Target;
use tutti_abi::bcol::{Brackets, Call, Ended};

/// The other ranks, starting with the next, so that not all send to one at once.
fn others(call: &Call<'_>) -> impl Iterator<Item = usize> + use<> {
    let (rank, size) = rank_and_size(call);
    (rank + 1..size).chain(0..rank)
}

pub fn barrier(call: &Call<'_>) {
    others(call).for_each(|to| _ = call.send(to, &[][..]));
    others(call).for_each(|from| _ = call.receive(from, Target::from(&mut [][..])));
}

pub fn allgather(call: &Call<'_>) {
    let mine = call.send_block(0);
    others(call).for_each(|to| _ = call.send(to, mine));
    others(call).for_each(|from| receive_block(call, from, mine));
    call.copy(mine, call.receive_block(call.team().rank()));
}

pub async fn allreduce(call: &Call<'_>) -> Ended {
    let ((rank, size), mine, reducer) = (rank_and_size(call), call.send_block(0), call.reducer());
    others(call).for_each(|to| _ = call.send(to, mine));
    let (all, brackets) = (call.scratch(size * mine.len())?, Brackets::new(size));
    let operand = |rank: usize| all.slice(rank * mine.len(), mine.len());
    others(call).for_each(|from| _ = call.receive(from, operand(from)));
    operand(rank).copy_from(mine);
    call.wait_all().await?;
    // Each partial result takes the place of its lowest rank's operand.
    let absorb = |left, right| {
        reducer.combine(operand(left).source(), operand(right).source(), operand(left))
    };
    let pairs = (0..brackets.leaves()).map(|leaf| brackets.ranks(leaf)).filter(|it| it.len() == 2);
    pairs.for_each(|pair| absorb(pair.start, pair.start + 1));
    for width in crate::powers(2, brackets.leaves()) {
        for leaf in (0..brackets.leaves()).step_by(2 * width) {
            absorb(brackets.ranks(leaf).start, brackets.ranks(leaf + width).start);
        }
    }
    call.copy(operand(0).source(), call.receive_block(0));
    Ok(())
}
