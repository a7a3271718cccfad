//! Making inter-communicators, and merging them.

use super::collect::Records;
use super::create::New;
use super::{Comm, Groups};
use crate::{Engine, Handle, Result, fail};

pub fn intercomm_create(
    mpi: &Engine,
    comm: &Comm,
    leader: i32,
    bridge: Handle<Comm>,
    remote_leader: i32,
    tag: i32,
) -> New {
    comm.require_intra()?;
    require_rank(comm, leader, "local_leader")?;
    comm.meet(mpi, leader, &mut |ours| swap(mpi, bridge, remote_leader, tag, ours))
}

fn require_rank(comm: &Comm, rank: i32, name: &'static str) -> Result<()> {
    let last = comm.peer_count() - 1;
    match comm.has_peer(rank) {
        true => Ok(()),
        false => Err(fail!(ERR_RANK, "{name} is {rank}; it must be from 0 to {last}")),
    }
}

/// Swaps lists with the other group's leader.
fn swap(
    mpi: &Engine,
    bridge: Handle<Comm>,
    other: i32,
    tag: i32,
    ours: Vec<u8>,
) -> Result<Vec<u8>> {
    let bridge = mpi.object(bridge, "peer_comm")?;
    require_rank(&bridge, other, "remote_leader")?;
    bridge.swap_bytes(other, tag, ours)
}

pub fn intercomm_merge(mpi: &Engine, comm: &Comm, high: bool) -> New {
    comm.require_inter()?;
    let context = mpi.contexts.take(comm.runtime)?;
    let [number, upper, lower, channel] = context.record();
    let Records { local, remote } =
        comm.allgather_both_now([high.into(), number, upper, lower, channel])?;
    let context = context.begin(local.iter().chain(&remote).map(|&[_, rest @ ..]| rest));
    let mut sides = [(&comm.local.members, local), (&comm.peers.members, remote)];
    sides.sort_by_key(|(members, records)| (records[0][0], comm.runtime.identity(members.peer(0))));
    let ranks = sides.iter().flat_map(|(members, records)| members.iter().zip(records));
    let local = ranks.map(|(peer, &[_, context, ..])| (peer, context as u32)).collect();
    Ok(comm.publish(mpi, Groups { context, local, remote: None }, |_| {}))
}
