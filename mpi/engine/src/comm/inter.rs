//! Making inter-communicators, and merging them.

use super::create::New;
use super::share::Records;
use super::{Comm, Groups, Side};
use crate::{Engine, Handle, Result, fail};
use tutti_abi::Peer;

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
    let context = mpi.contexts.take(comm.runtime)?;
    // All processes of one job number their peers alike.
    let mut ours = comm.share_now([comm.runtime.me().0 as i32, context.number() as i32])?.local;
    let theirs = match comm.rank == leader {
        true => meet(mpi, bridge, remote_leader, tag, ours.as_flattened_mut()),
        false => Ok(Vec::new()),
    };
    // No group is empty, so a length of zero tells the others that their leader failed.
    let mut len = [theirs.as_ref().map_or(0, |theirs| theirs.len() as i32)];
    comm.broadcast(&mut len, leader)?;
    let mut theirs = theirs?;
    if len == [0] {
        return Err(fail!(ERR_OTHER, "the leader, rank {leader}, could not reach the other group"));
    }
    theirs.resize(len[0] as usize, 0);
    comm.broadcast(&mut theirs, leader)?;
    let side = |records: &[[i32; 2]]| -> Side {
        records.iter().map(|&[peer, context]| (Peer(peer as u32), context as u32)).collect()
    };
    let (local, remote) = (side(&ours), side(theirs.as_chunks().0));
    if remote.members.iter().any(|peer| local.members.rank_of(peer).is_some()) {
        return Err(fail!(ERR_COMM, "the two groups overlap; no process can be in both"));
    }
    Ok(comm.publish(mpi, Groups { context, local, remote: Some(remote) }, |_| {}))
}

fn require_rank(comm: &Comm, rank: i32, name: &'static str) -> Result<()> {
    let last = comm.peer_count() - 1;
    match comm.has_peer(rank) {
        true => Ok(()),
        false => Err(fail!(ERR_RANK, "{name} is {rank}; it must be from 0 to {last}")),
    }
}

/// Swaps lists with the other group's leader.
fn meet(
    mpi: &Engine,
    bridge: Handle<Comm>,
    other: i32,
    tag: i32,
    ours: &mut [i32],
) -> Result<Vec<i32>> {
    let bridge = mpi.object(bridge, "peer_comm")?;
    require_rank(&bridge, other, "remote_leader")?;
    let mut len = [0];
    bridge.pass(tag, (other, &mut [ours.len() as i32]), (other, &mut len))?;
    let mut theirs = vec![0; len[0] as usize];
    bridge.pass(tag, (other, ours), (other, &mut theirs)).map(|()| theirs)
}

pub fn intercomm_merge(mpi: &Engine, comm: &Comm, high: bool) -> New {
    comm.require_inter()?;
    let context = mpi.contexts.take(comm.runtime)?;
    let Records { local, remote } = comm.share_now([high.into(), context.number() as i32])?;
    let mut sides = [(&comm.local.members, local), (&comm.peers.members, remote)];
    sides.sort_by_key(|(members, records)| (records[0][0], members.peer(0)));
    let ranks = sides.iter().flat_map(|(members, records)| members.iter().zip(records));
    let local = ranks.map(|(peer, &[_, context])| (peer, context as u32)).collect();
    Ok(comm.publish(mpi, Groups { context, local, remote: None }, |_| {}))
}
