//! All-to-all. `n` is the length of one block.

use crate::choice::Algorithm;
use crate::{Basic, powers, rank_and_size, receive_block};
use tutti_abi::bcol::{Call, Collective, Ended};
use tutti_abi::{Outcome, Target};

/// Among so few ranks, sending empty blocks costs less than making sure that they can be left out.
const FEW_RANKS: usize = 8;

impl Basic {
    pub async fn alltoall(&self, call: &Call<'_>) -> Ended {
        if self.choose(call, call.receive_block(0).len()) == Algorithm::Bruck {
            self.used.alltoall_bruck.add(1);
            call.choose_algorithm(2);
            return bruck(call).await;
        }
        call.choose_algorithm(1);
        self.pairwise(call).await
    }

    /// Every block goes straight to its rank, `w` at a time: `(p − 1)(α/w + nβ)`. Among many ranks
    /// the empty blocks of a `v` form are not sent, so a sparse exchange costs `α log p` and what it moves.
    async fn pairwise(&self, call: &Call<'_>) -> Ended {
        let ((rank, size), window) = (rank_and_size(call), self.params.alltoall_window);
        let may_be_sparse = call.collective() == Collective::ALLTOALLV && size > FEW_RANKS;
        let skips_empty = may_be_sparse && agree_on_empty_blocks(call).await?;
        for first in (1..size).step_by(window) {
            let distances = first..size.min(first + window);
            // Sends come first, so that posting the receives overlaps their flight.
            for to in distances.clone().map(|distance| (rank + distance) % size) {
                if !(skips_empty && call.send_block(to).is_empty()) {
                    call.send(to, call.send_block(to));
                }
            }
            for from in distances.map(|distance| (rank + size - distance) % size) {
                if !(skips_empty && call.receive_block(from).is_empty()) {
                    receive_block(call, from, call.send_block(rank));
                }
            }
            if first == 1 {
                call.copy(call.send_block(rank), call.receive_block(rank));
            }
            self.used.alltoall_windows.add(1);
            call.wait_all().await?;
        }
        Ok(())
    }
}

/// Whether each block is empty at both of its ends or at neither. Each end of a block that is not
/// empty puts the same mark into a sum over all ranks, so only unpaired marks are left.
async fn agree_on_empty_blocks(call: &Call<'_>) -> Result<bool, Outcome> {
    let (rank, size) = rank_and_size(call);
    let sent = (0..size).filter(|&to| to != rank && !call.send_block(to).is_empty());
    let expected = (0..size).filter(|&from| from != rank && !call.receive_block(from).is_empty());
    let marks = sent.map(|to| mark(rank, to)).chain(expected.map(|from| mark(from, rank)));
    let mut sum = marks.fold(0, |sum, mark| sum ^ mark);
    let (outgoing, incoming) = (call.scratch(8)?, call.scratch(8)?);
    let swap = async |to: Option<usize>, from: Option<usize>, sum: u64| {
        let mut theirs = [0; 8];
        outgoing.write(&sum.to_ne_bytes());
        to.map(|to| call.send(to, outgoing));
        from.map(|from| call.receive(from, incoming));
        call.wait_all().await?;
        from.inspect(|_| Target::from(&mut theirs[..]).copy_from(incoming.source()));
        Ok::<_, Outcome>(u64::from_ne_bytes(theirs))
    };
    // Recursive doubling among a power of two of ranks, each of which may stand for one more.
    let cube = 1 << size.ilog2();
    let partner = Some(rank ^ cube).filter(|&partner| partner < size);
    if rank >= cube {
        return Ok(swap(partner, partner, sum).await? == 0);
    }
    sum ^= swap(None, partner, sum).await?;
    for edge in powers(2, cube) {
        sum ^= swap(Some(rank ^ edge), Some(rank ^ edge), sum).await?;
    }
    swap(partner, None, sum).await.map(|_| sum == 0)
}

/// The finaliser of SplitMix64, which gives every pair another number, and none zero.
fn mark(from: usize, to: usize) -> u64 {
    let stir = |bits: u64, shift: u32| bits ^ bits >> shift;
    let bits = stir((from as u64) << 32 | to as u64, 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    stir(stir(bits, 27).wrapping_mul(0x94d0_49bb_1331_11eb), 31)
}

/// Bruck's algorithm: a block that has `d` ranks to go makes one hop for each bit of `d`.
/// `⌈log p⌉ (α + p/2 nβ)`.
async fn bruck(call: &Call<'_>) -> Ended {
    let ((rank, size), len) = (rank_and_size(call), call.receive_block(0).len());
    let (held, half) = (call.scratch(size * len)?, size / 2 * len);
    let (outgoing, incoming) = (call.scratch(half)?, call.scratch(half)?);
    for distance in 0..size {
        call.copy(call.send_block((rank + distance) % size), held.slice(distance * len, len));
    }
    for hop in powers(2, size) {
        let starts = (hop..size).step_by(2 * hop);
        let runs = starts.map(|first| held.slice(first * len, hop.min(size - first) * len));
        let mut bundled = 0;
        for run in runs.clone() {
            outgoing.slice(bundled, run.len()).copy_from(run.source());
            bundled += run.len();
        }
        call.receive((rank + size - hop) % size, incoming.slice(0, bundled));
        call.send((rank + hop) % size, outgoing.slice(0, bundled));
        call.wait_all().await?;
        for (index, run) in runs.enumerate() {
            run.copy_from(incoming.source().slice(index * hop * len, run.len()));
        }
    }
    for distance in 0..size {
        let block = held.source().slice(distance * len, len);
        call.receive_block((rank + size - distance) % size).copy_from(block);
    }
    Ok(())
}
