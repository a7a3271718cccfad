//! Reduction of which each rank gets a block. `n` is the length of them all.

use crate::allreduce::{Exchange, on_hypercube};
use crate::choice::Algorithm;
use crate::{Basic, rank_and_size};
use tutti_abi::bcol::{Call, Ended};

impl Basic {
    pub async fn reduce_scatter(&self, call: &Call<'_>) -> Ended {
        let (rank, size) = rank_and_size(call);
        let all = call.send_span(0, size).expect("the blocks of a reduction are contiguous");
        let exchange = match self.choose(call, all.len()) {
            Algorithm::Pairwise => {
                self.used.reduce_scatter_pairwise.add(1);
                call.choose_algorithm(1);
                return pairwise(call).await;
            }
            Algorithm::Halving => {
                self.used.reduce_scatter_halving.add(1);
                call.choose_algorithm(3);
                Exchange::Halves
            }
            _ => {
                self.used.reduce_scatter_doubling.add(1);
                call.choose_algorithm(2);
                Exchange::Whole
            }
        };
        let result = call.scratch(all.len())?;
        on_hypercube(call, exchange, all, result).await?;
        let start = (0..rank).map(|lower| call.send_block(lower).len()).sum();
        call.copy(result.source().slice(start, call.send_block(rank).len()), call.receive_block(0));
        Ok(())
    }
}

/// Every block goes straight to its rank: `(p − 1) α + nβ`. Operands come in falling order, wrapping
/// round, so those of lower and of higher ranks are combined apart and joined at the end.
async fn pairwise(call: &Call<'_>) -> Ended {
    let ((rank, size), reducer, out) = (rank_and_size(call), call.reducer(), call.receive_block(0));
    let (spare, higher) = (call.scratch(out.len())?, call.scratch(out.len())?);
    let mut lower = call.send_block(rank);
    for distance in 1..size {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        call.receive(from, if from == size - 1 { higher } else { spare });
        call.send(to, call.send_block(to));
        call.wait_all().await?;
        if from < rank {
            reducer.combine(spare.source(), lower, out);
            lower = out.source();
        } else if from < size - 1 {
            reducer.combine(spare.source(), higher.source(), higher);
        }
    }
    if rank < size - 1 {
        reducer.combine(lower, higher.source(), out);
    }
    Ok(())
}
