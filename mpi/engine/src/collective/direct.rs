//! Collectives in which each block goes straight to the rank that it is for.
//!
//! # Safety
//! For both entries: all that the call points to stays valid, and the future is polled to its end.

use super::extras::{Scratch, block};
use crate::p2p::{Exchange, Occasion};
use crate::{Comm, Result};
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_core::Turn;

type Transfers = Vec<(i32, Buffer)>;

/// The block for the `index`th rank, where a single block serves all.
fn block_for(blocks: &Blocks, index: usize) -> Buffer {
    block(blocks, if blocks.count == 1 { 0 } else { index })
}

pub(super) async unsafe fn with_neighbors(comm: &Comm, call: &RawCall, turn: &Turn) -> Result<()> {
    let topology = comm.topology()?;
    let (sources, destinations) = (topology.sources(comm.rank), topology.destinations(comm.rank));
    let receives = (0..sources.len()).map(|place| topology.receive_order(place));
    let receives = receives.map(|index| (sources[index], block(&call.receive, index)));
    let sends = destinations.iter().enumerate();
    let sends = sends.map(|(index, &rank)| (rank, block_for(&call.send, index)));
    // SAFETY: the caller's promise.
    unsafe { Exchange::start(comm, Occasion::Collective(turn), receives, sends) }.finished().await
}

/// Costs a message for each pair of ranks that have data for one another.
pub(super) async unsafe fn with_remote_group(
    comm: &Comm,
    call: &RawCall,
    turn: &Turn,
) -> Result<()> {
    let RawCall { collective, ref send, ref receive, .. } = *call;
    let everyone = |blocks: &Blocks| -> Transfers {
        let ranks = if blocks.count == 0 { 0 } else { comm.peer_count() };
        (0..ranks).map(|rank| (rank as i32, block_for(blocks, rank))).collect()
    };
    let root = |blocks: &Blocks| -> Transfers {
        (0..blocks.count).map(|index| (call.root as i32, block(blocks, index))).collect()
    };
    let nothing = Blocks::one(Buffer::EMPTY);
    let (receives, sends) = match collective {
        Collective::BARRIER => (everyone(&nothing), everyone(&nothing)),
        Collective::BCAST if !comm.has_peer(call.root as i32) => (Vec::new(), everyone(receive)),
        Collective::BCAST | Collective::SCATTER | Collective::SCATTERV => {
            (root(receive), everyone(send))
        }
        Collective::GATHER | Collective::GATHERV => (everyone(receive), root(send)),
        Collective::REDUCE => (Vec::new(), root(send)),
        Collective::ALLREDUCE => (Vec::new(), everyone(send)),
        _ => (everyone(receive), everyone(send)),
    };
    // SAFETY: the caller's promise.
    unsafe {
        let exchange = Exchange::start(comm, Occasion::Collective(turn), receives, sends);
        let reduces = !call.reduction.is_null() && receive.count > 0;
        let folded = if reduces { fold(comm, call, turn).await } else { Ok(()) };
        exchange.finished().await.and(folded)
    }
}

/// Receives the remote ranks' operands one by one, and combines them in rank order.
async unsafe fn fold(comm: &Comm, call: &RawCall, turn: &Turn) -> Result<()> {
    let total = block(&call.receive, 0);
    let next = Scratch::new(total.len)?;
    for rank in 0..comm.peer_count() as i32 {
        let room = if rank == 0 { total } else { next.buffer };
        // SAFETY: the caller's promise; both operands are packed, and equally long.
        unsafe {
            Exchange::start(comm, Occasion::Collective(turn), [(rank, room)], [])
                .exactly()
                .finished()
                .await?;
            if rank > 0 && total.len > 0 {
                let combine = (*call.reduction).combine;
                combine(call.reduction, total.base, room.base, total.base, total.len);
            }
        }
    }
    Ok(())
}
