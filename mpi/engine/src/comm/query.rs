//! What a rank can ask or set on its own.

use super::Comm;
use crate::arguments::object_name;
use crate::constants::{CONGRUENT, IDENT, UNEQUAL};
use crate::group::{self, Group};
use crate::info::{Hints, Info};
use crate::{Engine, Handle, OrNull, Result, Text};

#[inline(always)]
pub fn size(_: &Engine, comm: &Comm) -> Result<usize> {
    Ok(comm.size())
}

#[inline(always)]
pub fn rank(_: &Engine, comm: &Comm) -> Result<i32> {
    Ok(comm.rank)
}

pub fn group(mpi: &Engine, comm: &Comm) -> Result<Handle<Group>> {
    Ok(Group::publish(mpi, comm.session.as_ref(), comm.local.members.clone()))
}

pub fn test_inter(_: &Engine, comm: &Comm) -> Result<bool> {
    Ok(comm.is_inter)
}

pub fn remote_size(_: &Engine, comm: &Comm) -> Result<usize> {
    comm.require_inter().map(|()| comm.peer_count())
}

pub fn remote_group(mpi: &Engine, comm: &Comm) -> Result<Handle<Group>> {
    comm.require_inter()
        .map(|()| Group::publish(mpi, comm.session.as_ref(), comm.peers.members.clone()))
}

pub fn compare(_: &Engine, first: &Comm, second: &Comm) -> Result<i32> {
    if std::ptr::eq(first, second) {
        return Ok(IDENT);
    }
    let local = group::likeness(&first.local.members, &second.local.members);
    let remote = group::likeness(&first.peers.members, &second.peers.members);
    // The constants rise from the most alike to the least.
    Ok(if first.is_inter == second.is_inter { local.max(remote).max(CONGRUENT) } else { UNEQUAL })
}

pub fn get_name(mpi: &Engine, comm: OrNull<Comm>, name: Text) -> Result<usize> {
    name.write(comm.get(mpi)?.map_or(b"MPI_COMM_NULL".into(), |it| it.name.borrow().clone()))
}

pub fn set_name(_: &Engine, comm: &Comm, name: &[u8]) -> Result<()> {
    comm.name.replace(object_name(name));
    Ok(())
}

pub fn set_info(_: &Engine, comm: &Comm, hints: Hints) -> Result<()> {
    comm.hints.adopt(hints);
    Ok(())
}

pub fn get_info(mpi: &Engine, comm: &Comm) -> Result<Handle<Info>> {
    let info = comm.memory_hints();
    comm.hints.report(&info);
    Ok(mpi.infos.insert(info))
}
