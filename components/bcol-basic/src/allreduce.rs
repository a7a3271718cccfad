//! Reduction to all ranks.

use crate::choice::Algorithm;
use crate::hypercube::Hypercube;
use crate::pieces::Pieces;
use crate::{Basic, allgather, direct, rank_and_size};
use tutti_abi::bcol::{Call, Ended};
use tutti_abi::{Source, Target};

/// How much of the vector crosses each edge of the hypercube.
#[derive(Clone, Copy)]
pub enum Exchange {
    /// Recursive doubling: `log p (α + nβ)`.
    Whole,
    /// Recursive halving, and then doubling (Rabenseifner): `2α log p + 2nβ`.
    Halves,
}

impl Basic {
    pub async fn allreduce(&self, call: &Call<'_>) -> Ended {
        let (operand, out) = (call.send_block(0), call.receive_block(0));
        let exchange = match self.choose(call, out.len()) {
            // The first two share a tag: both send whole vectors, so unequal lengths show either way.
            Algorithm::Direct => {
                self.used.allreduce_direct.add(1);
                call.choose_algorithm(1);
                return direct::allreduce(call).await;
            }
            Algorithm::Doubling => {
                self.used.allreduce_doubling.add(1);
                call.choose_algorithm(1);
                Exchange::Whole
            }
            Algorithm::Ring => {
                self.used.allreduce_ring.add(1);
                call.choose_algorithm(3);
                return ring(call, operand, out).await;
            }
            _ => {
                self.used.allreduce_halving.add(1);
                call.choose_algorithm(2);
                Exchange::Halves
            }
        };
        on_hypercube(call, exchange, operand, out).await
    }
}

pub async fn on_hypercube<'a>(
    call: &Call<'a>,
    exchange: Exchange,
    operand: Source<'a>,
    out: Target<'a>,
) -> Ended {
    let mut cube = Hypercube::new(call, operand, out)?;
    if let Some(partner) = cube.enter().await? {
        return call.wait(call.receive(partner, out)).await;
    }
    match exchange {
        Exchange::Whole => {
            for edge in cube.edges() {
                cube.absorb(cube.neighbor(edge), Some(cube.partial)).await?;
            }
        }
        Exchange::Halves => {
            cube.halve().await?;
            for edge in cube.edges().rev() {
                let arrival =
                    call.receive(cube.neighbor(edge), cube.slice_of(cube.leaf ^ edge, edge));
                call.send(cube.neighbor(edge), cube.slice_of(cube.leaf, edge));
                call.wait(arrival).await?;
            }
        }
    }
    if let Some(partner) = cube.partner {
        call.send(partner, out);
    }
    Ok(())
}

/// Each piece is reduced on one trip round a ring, and shared on another: `2(p − 1) α + 2nβ`.
/// A piece starts after its owner, so the operation must commute.
async fn ring<'a>(call: &Call<'a>, operand: Source<'a>, out: Target<'a>) -> Ended {
    let ((rank, size), reducer) = (rank_and_size(call), call.reducer());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let pieces = Pieces::new(out.len(), reducer.facts().element_bytes, size);
    let spare = call.scratch(pieces.longest())?;
    let mut outgoing = pieces.source(operand, previous..previous + 1);
    for step in 1..size {
        let piece = (previous + size - step) % size;
        let result = pieces.target(out, piece..piece + 1);
        let theirs = spare.slice(0, result.len());
        call.receive(previous, theirs);
        call.send(next, outgoing);
        call.wait_all().await?;
        reducer.combine(theirs.source(), pieces.source(operand, piece..piece + 1), result);
        outgoing = result.source();
    }
    allgather::ring(call, 0, |owner| pieces.target(out, owner..owner + 1)).await
}
