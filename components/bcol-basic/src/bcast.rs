//! Broadcast. Ranks are numbered from the root here.

use crate::choice::Algorithm;
use crate::pieces::Pieces;
use crate::{Basic, powers, rank_and_size};
use tutti_abi::Target;
use tutti_abi::bcol::{Call, Ended, Ticket};

/// Receives that a link of a chain keeps posted.
const AHEAD: usize = 4;

impl Basic {
    pub async fn bcast<'a>(&self, call: &Call<'a>) -> Ended {
        let data = call.receive_block(0);
        let algorithm = self.choose(call, data.len());
        if algorithm == Algorithm::Tree {
            self.used.bcast_tree.add(1);
            call.choose_algorithm(1);
            self.tree(call, data).await
        } else if algorithm == Algorithm::Scatter {
            self.used.bcast_scatter.add(1);
            call.choose_algorithm(2);
            scatter_allgather(call, data).await
        } else {
            self.used.bcast_chain.add(1);
            call.choose_algorithm(3);
            chain(call, data, self.params.bcast_segment).await
        }
    }

    /// A k-nomial tree: `⌈log_k p⌉ (α + (k − 1) nβ)`.
    async fn tree<'a>(&self, call: &Call<'a>, data: Target<'a>) -> Ended {
        let ((me, size, rank_of), radix) = (from_root(call), self.params.bcast_radix);
        // The lowest digit that is set leads to the parent, and those below it to the children.
        let mut step = powers(radix, size).last().unwrap_or(1);
        if let Some(digit) = powers(radix, size).find(|digit| me % (digit * radix) != 0) {
            call.wait(call.receive(rank_of(me - me % (digit * radix)), data)).await?;
            step = digit / radix;
        }
        self.used.bcast_tree_parents.add(usize::from(step > 0 && me + 1 < size));
        while step > 0 {
            for child in (me + step..size).step_by(step).take(radix - 1) {
                call.send(rank_of(child), data);
            }
            step /= radix;
        }
        Ok(())
    }
}

/// A binomial scatter, and then a ring that brings each rank the pieces it lacks:
/// `(log p + p − 1) α + 2nβ`.
async fn scatter_allgather<'a>(call: &Call<'a>, data: Target<'a>) -> Ended {
    let (me, size, rank_of) = from_root(call);
    let pieces = Pieces::new(data.len(), 1, size);
    let subtree =
        |of: usize| of..if of == 0 { size } else { size.min(of + (1 << of.trailing_zeros())) };
    if me > 0 {
        call.wait(call.receive(rank_of(me & (me - 1)), pieces.target(data, subtree(me)))).await?;
    }
    for bit in (0..subtree(me).len().next_power_of_two().ilog2()).rev() {
        let child = me + (1 << bit);
        call.send(rank_of(child), pieces.target(data, subtree(child)));
    }
    let (next, previous) = ((me + 1) % size, (me + size - 1) % size);
    for step in 0..size - 1 {
        let (given, got) = ((me + size - step) % size, (previous + size - step) % size);
        if !subtree(next).contains(&given) {
            call.send(rank_of(next), pieces.target(data, given..given + 1));
        }
        if !subtree(me).contains(&got) {
            call.wait(call.receive(rank_of(previous), pieces.target(data, got..got + 1))).await?;
        }
    }
    Ok(())
}

/// Each rank relays segments of `s` bytes to the next: `(p − 2 + n/s)(α + sβ)`.
async fn chain<'a>(call: &Call<'a>, data: Target<'a>, segment: usize) -> Ended {
    let (me, size, rank_of) = from_root(call);
    // The last is short, or empty, so that a rank with fewer segments sees the difference.
    let count = data.len() / segment + 1;
    let part = |index| data.slice(index * segment, segment.min(data.len() - index * segment));
    let post = |index| match me > 0 && index < count {
        true => call.receive(rank_of(me - 1), part(index)),
        false => Ticket::DONE,
    };
    let mut receives: [Ticket; AHEAD] = std::array::from_fn(post);
    let mut sends = [Ticket::DONE; AHEAD];
    for index in 0..count {
        call.wait(receives[index % AHEAD]).await?;
        receives[index % AHEAD] = post(index + AHEAD);
        if me + 1 < size {
            call.wait(sends[index % AHEAD]).await?;
            sends[index % AHEAD] = call.send(rank_of(me + 1), part(index));
        }
    }
    Ok(())
}

/// This rank's number, how many there are, and the way back from a number to a rank.
fn from_root(call: &Call<'_>) -> (usize, usize, impl Fn(usize) -> usize + Copy + use<>) {
    let ((rank, size), root) = (rank_and_size(call), call.root());
    ((rank + size - root) % size, size, move |number| (number + root) % size)
}
