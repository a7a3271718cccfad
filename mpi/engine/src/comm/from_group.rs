//! Making communicators out of groups alone, as sessions do.
//!
//! The processes meet on a communicator of the whole job that the program never sees, under a hash
//! of their string tag. Only threads that make several at once depend on the hashes differing.

use super::create::New;
use super::{Comm, Groups, Side};
use crate::constants::MAX_STRINGTAG_LEN;
use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::info::Hints;
use crate::{Engine, Error, Handle, Result, fail};
use std::rc::Rc;
use tutti_abi::Peer;
use tutti_core::Contexts;

/// The other group and its leader, which matter only at this group's leader.
#[derive(Clone, Copy)]
pub struct Leader {
    group: Handle<Group>,
    rank: i32,
}

impl Leader {
    pub fn new(group: Handle<Group>, rank: i32, _: &[&str; 2]) -> Self {
        Self { group, rank }
    }
}

fn tag_of(mpi: &Engine, text: &[u8]) -> Result<i32> {
    let (len, most) = (text.len(), MAX_STRINGTAG_LEN as usize - 1);
    if len > most {
        return Err(fail!(ERR_ARG, "stringtag has {len} characters; the most is {most}"));
    }
    // FNV-1a, which is the same in every build.
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    Ok((text.iter().fold(0x811c_9dc5, mix) % mpi.max_tag() as u32) as i32)
}

fn peer_of(group: &Group, rank: i32, name: &'static str) -> Result<Peer> {
    let size = group.members.len();
    let peer = ((rank as usize) < size).then(|| group.members.peer(rank as usize));
    peer.ok_or_else(|| fail!(ERR_RANK, "{name} is {rank}, but its group has {size} ranks"))
}

fn foreign(name: &'static str) -> Error {
    fail!(ERR_GROUP, "{name} has a process of another job; start from a communicator that has both")
}

impl Comm {
    /// [`Self::gather_group`], on the communicator of the whole job.
    fn gather_in_job(&self, mpi: &Engine, group: &Group, tag: i32) -> Result<Groups> {
        let ranks = super::ranks_in(self, group).map_err(|_| foreign("group"))?;
        let me = group.members.rank_of(self.runtime.me());
        me.ok_or_else(|| fail!(ERR_GROUP, "this process is not in the group"))?;
        if ranks.len() == 1 {
            let context = mpi.contexts.take(self.runtime)?;
            let (record, contexts) = (context.record(), Contexts::Same(context.number()));
            let local = Side { members: group.members.clone(), contexts };
            return Ok(Groups { context: context.begin([record]), local, remote: None });
        }
        self.runtime.await_peers();
        self.gather_group(mpi, group, &ranks, tag)
    }
}

pub fn create_from_group(
    mpi: &Engine,
    group: &Group,
    tag: &[u8],
    hints: Hints,
    handler: &Rc<Errhandler>,
) -> New {
    let (job, tag) = (&mpi.lifetime.comms().meeting, tag_of(mpi, tag)?);
    let errhandler = handler.slot_for::<Comm>()?;
    if group.members.is_empty() {
        return Ok(Handle::NULL);
    }
    Ok(job.publish(mpi, job.gather_in_job(mpi, group, tag)?, |child| {
        (child.errhandler, child.session) = (errhandler, group.session.clone());
        child.hints.adopt(hints);
    }))
}

pub fn intercomm_create_from_groups(
    mpi: &Engine,
    group: &Group,
    leader: i32,
    remote: Leader,
    tag: &[u8],
    hints: Hints,
    handler: &Rc<Errhandler>,
) -> New {
    let (job, tag) = (&mpi.lifetime.comms().meeting, tag_of(mpi, tag)?);
    let errhandler = handler.slot_for::<Comm>()?;
    let is_empty = mpi.object(remote.group, "remote_group").is_ok_and(|it| it.members.is_empty());
    if group.members.is_empty() || is_empty {
        return Ok(Handle::NULL);
    }
    peer_of(group, leader, "local_leader")?;
    let local = Comm::new(job.runtime, Handle::NULL, job.gather_in_job(mpi, group, tag)?);
    let local = Comm { errhandler, session: group.session.clone(), ..local };
    let handle = local.meet(mpi, leader, &mut |ours| {
        let others = mpi.object(remote.group, "remote_group")?;
        let other = job.members().rank_of(peer_of(&others, remote.rank, "remote_leader")?);
        job.swap_bytes(other.ok_or_else(|| foreign("remote_group"))? as i32, tag, ours)
    })?;
    mpi.object(handle, "newintercomm")?.hints.adopt(hints);
    Ok(handle)
}
