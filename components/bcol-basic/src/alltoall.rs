//! All-to-all. `n` is the length of one block.

use crate::{Basic, powers, rank_and_size, receive_block};
use tutti_abi::bcol::{Call, Collective, Ended};

impl Basic {
    pub async fn alltoall(&self, call: &Call<'_>) -> Ended {
        if call.collective() == Collective::ALLTOALL
            && call.team().size() >= self.params.alltoall_bruck_ranks
            && call.receive_block(0).len() <= self.params.alltoall_bruck_limit
        {
            self.used.alltoall_bruck.add(1);
            call.choose_algorithm(2);
            return bruck(call).await;
        }
        call.choose_algorithm(1);
        self.pairwise(call).await
    }

    /// Every block goes straight to its rank, `w` at a time: `(p − 1)(α/w + nβ)`. Empty blocks are
    /// not sent, so a sparse exchange costs only what it moves.
    async fn pairwise(&self, call: &Call<'_>) -> Ended {
        let ((rank, size), window) = (rank_and_size(call), self.params.alltoall_window);
        // Only a rank whose length is wrong has empty blocks among full ones.
        let skips_empty = call.collective() == Collective::ALLTOALLV;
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
            // A block that only one end takes for empty is never matched. That is found out when the
            // other end leaves the call, for which it may need this rank's later windows.
            match skips_empty && first + window < size {
                true => call.pace().await?,
                false => call.wait_all().await?,
            }
        }
        Ok(())
    }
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
