//! `MPI_Comm_disconnect`: freeing a communicator, and the ways to processes that only it had.

use super::Comm;
use super::collect::Records;
use crate::{Engine, Handle, Result};

pub fn disconnect(mpi: &Engine, handle: &mut Handle<Comm>) -> Result<()> {
    let comm = mpi.freeable(*handle, "comm")?;
    super::free(mpi, handle)?;
    let runtime = comm.runtime;
    runtime.wait_until(|| !mpi.requests.any_abandoned_on(&comm));
    mpi.requests.sweep();
    let on_comm = |error: crate::Error| error.on(Some(comm.clone()));
    // Once all are here the rest cannot be held up, and other threads may have to wait for it.
    comm.allgather_both_now([0]).map_err(on_comm)?;
    if comm.ties.visitors().is_empty() {
        return Ok(());
    }
    let offers = runtime.offer_to_part(&comm.ties);
    let shared = comm.allgather_both_now([offers.into()]);
    let mut willing = Vec::new();
    if let (true, Ok(Records { local, remote })) = (offers, &shared) {
        let all = comm.local.members.iter().zip(local).chain(comm.peers.members.iter().zip(remote));
        willing.extend(all.filter(|it| runtime.is_visitor(it.0) && *it.1 == [1]).map(|it| it.0));
    }
    if offers {
        runtime.part(&comm.ties, willing);
    }
    shared.map(drop).map_err(on_comm)
}
