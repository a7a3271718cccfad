//! All-gather, of blocks of any lengths. `n` is their total.

use crate::choice::Algorithm;
use crate::{Basic, direct, powers, rank_and_size, receive_block};
use tutti_abi::Target;
use tutti_abi::bcol::{Call, Ended};

impl Basic {
    pub async fn allgather(&self, call: &Call<'_>) -> Ended {
        let (rank, size) = rank_and_size(call);
        let total = bytes(call, 0, size);
        let algorithm = self.choose(call, total);
        if algorithm == Algorithm::Ring {
            self.used.allgather_ring.add(1);
            call.choose_algorithm(1);
            // The first step sends from the program's buffer, so as not to wait for the copy.
            let previous = (rank + size - 1) % size;
            receive_block(call, previous, call.send_block(0));
            call.send((rank + 1) % size, call.send_block(0));
            call.copy(call.send_block(0), call.receive_block(rank));
            call.wait_all().await?;
            ring(call, 1, |owner| call.receive_block(owner)).await
        } else if algorithm == Algorithm::Direct {
            self.used.allgather_direct.add(1);
            call.choose_algorithm(2);
            direct::allgather(call);
            Ok(())
        } else if size.is_power_of_two() {
            self.used.allgather_doubling.add(1);
            call.choose_algorithm(3);
            doubling(call, total).await
        } else {
            self.used.allgather_bruck.add(1);
            call.choose_algorithm(3);
            bruck(call, total).await
        }
    }
}

/// Passes each rank's block round a ring, from step `first` on: `(p − 1) α + nβ`.
pub async fn ring<'a>(call: &Call<'a>, first: usize, block: impl Fn(usize) -> Target<'a>) -> Ended {
    let (rank, size) = rank_and_size(call);
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    for step in first..size - 1 {
        let arrival = call.receive(previous, block((previous + size - step) % size));
        call.send(next, block((rank + size - step) % size));
        call.wait(arrival).await?;
    }
    Ok(())
}

/// Recursive doubling, for a power of two of ranks: `α log p + nβ`.
async fn doubling(call: &Call<'_>, total: usize) -> Ended {
    let (rank, size) = rank_and_size(call);
    let direct = call.receive_span(0, size);
    let all = direct.map_or_else(|| call.scratch(total), Ok)?;
    let (mut start, mut len) = (bytes(call, 0, rank), bytes(call, rank, 1));
    call.copy(call.send_block(0), all.slice(start, len));
    for width in powers(2, size) {
        let partner = rank ^ width;
        let more = bytes(call, partner & !(width - 1), width);
        let at = if partner < rank { start - more } else { start + len };
        let arrival = call.receive(partner, all.slice(at, more));
        call.send(partner, all.slice(start, len));
        call.wait(arrival).await?;
        (start, len) = (start.min(at), len + more);
    }
    if direct.is_none() {
        unpack(call, 0, all);
    }
    Ok(())
}

/// Bruck's algorithm, for any number of ranks: `α ⌈log p⌉ + nβ`, and a copy.
async fn bruck(call: &Call<'_>, total: usize) -> Ended {
    let (rank, size) = rank_and_size(call);
    let (all, mut len) = (call.scratch(total)?, bytes(call, rank, 1));
    call.copy(call.send_block(0), all.slice(0, len));
    for held in powers(2, size) {
        let count = held.min(size - held);
        let more = bytes(call, rank + held, count);
        let arrival = call.receive((rank + held) % size, all.slice(len, more));
        call.send((rank + size - held) % size, all.slice(0, bytes(call, rank, count)));
        call.wait(arrival).await?;
        len += more;
    }
    unpack(call, rank, all);
    Ok(())
}

/// Bytes in the blocks of `count` ranks from `first` on, wrapping round.
fn bytes(call: &Call<'_>, first: usize, count: usize) -> usize {
    (first..first + count).map(|rank| call.receive_block(rank % call.team().size()).len()).sum()
}

/// Copies out `all` the blocks, which start with that of rank `first`.
fn unpack(call: &Call<'_>, first: usize, all: Target<'_>) {
    let mut at = 0;
    for block in (first..call.team().size()).chain(0..first).map(|rank| call.receive_block(rank)) {
        block.copy_from(all.source().slice(at, block.len()));
        at += block.len();
    }
}
