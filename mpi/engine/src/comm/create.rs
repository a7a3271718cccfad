//! Making communicators out of others, and freeing them.

use super::collect::{Records, buffer, each};
use super::context::Record;
use super::hints::CommHints;
use super::{Comm, Context, Groups, Side};
use crate::attribute::Attributes;
use crate::constants::*;
use crate::group::Group;
use crate::info::Hints;
use crate::request::{self, Request};
use crate::tool::event::{self, Event};
use crate::topology::Topology;
use crate::{Engine, Handle, Result, fail};
use std::rc::Rc;
use tutti_abi::Peer;
use tutti_abi::raw::{Blocks, Collective, RawCall};

pub(super) type New = Result<Handle<Comm>>;

impl Comm {
    /// Gives the program a communicator that was made out of this one.
    pub(super) fn publish(
        &self,
        mpi: &Engine,
        groups: Groups,
        finish: impl FnOnce(&mut Comm),
    ) -> Handle<Comm> {
        let handle = mpi.comms.reserve();
        let mut child = Comm::new(self.runtime, handle, groups);
        child.errhandler = self.errhandler.clone();
        child.session = self.session.clone();
        finish(&mut child);
        child.give_to_program(mpi)
    }

    /// Makes its handle valid.
    pub(crate) fn give_to_program(self, mpi: &Engine) -> Handle<Comm> {
        let (handle, place) = (self.handle, self.size_and_rank());
        mpi.comms.replace(handle, Some(Rc::new(self)));
        event::raise(mpi, Event::CommCreated, &place);
        handle
    }

    fn size_and_rank(&self) -> [i64; 2] {
        [self.size() as i64, self.rank.into()]
    }

    /// Gives `handle` to those of each group who are left, with the context that each has chosen.
    pub(crate) fn publish_survivors(
        &self,
        mpi: &Engine,
        handle: Handle<Comm>,
        context: Context,
        sides: [Vec<(Peer, i32)>; 2],
    ) {
        let [local, remote] =
            sides.map(|side| side.into_iter().map(|(peer, at)| (peer, at as u32)).collect());
        // An agreement has no room for the ranks' wishes.
        let groups =
            Groups { context: context.begin([]), local, remote: self.is_inter.then_some(remote) };
        let mut child = Comm::new(self.runtime, handle, groups);
        child.errhandler = self.errhandler.clone();
        child.session = self.session.clone();
        child.give_to_program(mpi);
    }

    /// A number that the members on this process's host have in common, and no others.
    pub(crate) fn host_color(&self) -> i32 {
        let (runtime, here) = (self.runtime, self.runtime.place(self.runtime.me()).host);
        if self.ties.visitors().is_empty() {
            return here as i32;
        }
        // Each job numbers hosts in its own way.
        let all = || self.local.members.iter().chain(self.peers.members.iter());
        let first =
            all().filter(|&it| runtime.place(it).host == here).map(|it| runtime.identity(it)).min();
        let mut before: Vec<_> = all().filter(|&it| Some(runtime.identity(it)) < first).collect();
        before.sort_unstable();
        before.dedup();
        before.len() as i32
    }

    /// `MPI_Comm_split`, with a say in the result before the program gets it.
    fn split_and(&self, mpi: &Engine, color: i32, key: i32, finish: impl FnOnce(&mut Comm)) -> New {
        let context = mpi.contexts.take(self.runtime)?;
        if self.is_large() {
            let groups = request::block_on(self.runtime, self.split_large(context, color, key))?;
            return Ok(groups.map_or(Handle::NULL, |groups| self.publish(mpi, groups, finish)));
        }
        let [number, high, low, channel] = context.record();
        let Records { local, remote } =
            self.allgather_both_now([color, key, number, high, low, channel])?;
        let context = context.begin(local.iter().chain(&remote).map(|&[_, _, rest @ ..]| rest));
        let pick = |side: &Side, records: &[[i32; 6]]| -> Side {
            let mut ranks: Vec<_> =
                (0..records.len()).filter(|&it| records[it][0] == color).collect();
            ranks.sort_by_key(|&rank| records[rank][1]);
            ranks
                .into_iter()
                .map(|rank| (side.members.peer(rank), records[rank][2] as u32))
                .collect()
        };
        let remote = self.is_inter.then(|| pick(&self.peers, &remote));
        if color == UNDEFINED || remote.as_ref().is_some_and(|side| side.members.is_empty()) {
            return Ok(Handle::NULL);
        }
        Ok(self.publish(mpi, Groups { context, local: pick(&self.local, &local), remote }, finish))
    }

    /// Splits in rank order, and gives the parts a topology.
    pub(crate) fn split_with_topology(&self, mpi: &Engine, color: i32, topology: Topology) -> New {
        self.split_and(mpi, color, 0, |child| child.topology = Some(Rc::new(topology)))
    }

    pub(crate) fn split_with_hints(&self, mpi: &Engine, color: i32, key: i32, hints: Hints) -> New {
        self.split_and(mpi, color, key, |child| child.hints.adopt(hints))
    }

    /// New contexts for `group`, whose members have `ranks` here and are alone in calling.
    pub(super) fn gather_group(
        &self,
        mpi: &Engine,
        group: &Group,
        ranks: &[i32],
        tag: i32,
    ) -> Result<Groups> {
        const MISSING: Record = [-1; 4];
        let context = mpi.contexts.take(self.runtime)?;
        let (mut mine, mut contexts) = (context.record(), vec![MISSING; ranks.len()]);
        let call = RawCall::new(
            Collective::ALLGATHER,
            Blocks::one(buffer(&mut mine)),
            each(&mut contexts),
        );
        let team = self.group_team(ranks);
        // SAFETY: the records outlive the collective.
        let gathered = unsafe { team.perform_with_tag(RawCall { tag, ..call }) };
        self.conclude(request::block_on(self.runtime, gathered))?;
        if contexts.contains(&MISSING) {
            return Err(fail!(X_ERR_PROC_FAILED, "a member of group has failed"));
        }
        let context = context.begin(contexts.iter().copied());
        let contexts = contexts.into_iter().map(|[context, ..]| context as u32).collect();
        Ok(Groups {
            context,
            local: Side { members: group.members.clone(), contexts },
            remote: None,
        })
    }

    /// The same groups in new contexts.
    async fn same_groups(&self, context: Context) -> Result<Groups> {
        if self.is_large() {
            return Box::pin(self.copy_large(context)).await;
        }
        let Records { local, remote } = self.allgather_both(context.record()).await?;
        let context = context.begin(local.iter().chain(&remote).copied());
        let side = |Side { members, .. }: &Side, records: Vec<Record>| Side {
            members: members.clone(),
            contexts: records.into_iter().map(|[context, ..]| context as u32).collect(),
        };
        let remote = self.is_inter.then(|| side(&self.peers, remote));
        Ok(Groups { context, local: side(&self.local, local), remote })
    }

    /// A duplicate for the engine's own use, which has no handle and inherits only the session.
    pub(crate) fn private_duplicate(&self, mpi: &Engine) -> Result<Rc<Self>> {
        let context = mpi.contexts.take(self.runtime)?;
        let groups = request::block_on(self.runtime, self.same_groups(context))?;
        Ok(Rc::new(Self {
            session: self.session.clone(),
            ..Self::new(self.runtime, Handle::NULL, groups)
        }))
    }

    /// Copies now what a duplicate inherits, and returns the work that makes its handle valid.
    fn duplicate(
        self: &Rc<Self>,
        mpi: &Engine,
        given: Hints,
    ) -> Result<(Handle<Comm>, impl Future<Output = Result<()>> + use<>)> {
        let context = mpi.contexts.take(self.runtime)?;
        let (attributes, hints) = (Attributes::default(), CommHints::default());
        // A callback that fails on some ranks must not leave the others waiting.
        let copied = self.attributes.copy_to(self.handle.number(), &attributes);
        hints.adopt(given);
        let (parent, handle) = (self.clone(), mpi.comms.reserve());
        mpi.early_errhandlers.borrow_mut().insert(handle.number(), self.errhandler.clone());
        let work = async move {
            let groups = parent.same_groups(context).await;
            let early = |mpi: &Engine| mpi.early_errhandlers.borrow_mut().remove(&handle.number());
            let errhandler = Engine::with(early).unwrap_or_default();
            let groups = groups.inspect_err(|_| Engine::with(|mpi| mpi.comms.unreserve(handle)))?;
            let child = Comm::new(parent.runtime, handle, groups);
            let (topology, session) = (parent.topology.clone(), parent.session.clone());
            let child = Comm { errhandler, attributes, hints, topology, session, ..child };
            Engine::with(|mpi| child.give_to_program(mpi));
            copied
        };
        Ok((handle, work))
    }
}

pub fn dup(mpi: &Engine, comm: &Rc<Comm>) -> New {
    dup_with_info(mpi, comm, None)
}

pub fn dup_with_info(mpi: &Engine, comm: &Rc<Comm>, hints: Hints) -> New {
    let (mut handle, work) = comm.duplicate(mpi, hints)?;
    let result = request::block_on(comm.runtime, work);
    if result.is_err() {
        // The first failure is the one to report.
        let _ = free(mpi, &mut handle);
    }
    result.map(|()| handle)
}

pub fn idup(mpi: &Engine, comm: &Rc<Comm>) -> Result<(Handle<Comm>, Handle<Request>)> {
    idup_with_info(mpi, comm, None)
}

pub fn idup_with_info(
    mpi: &Engine,
    comm: &Rc<Comm>,
    hints: Hints,
) -> Result<(Handle<Comm>, Handle<Request>)> {
    let (handle, work) = comm.duplicate(mpi, hints)?;
    Ok((handle, request::spawn(mpi, Some(comm), work)?))
}

pub fn split(mpi: &Engine, comm: &Comm, color: i32, key: i32) -> New {
    if color < 0 && color != UNDEFINED {
        return Err(fail!(ERR_ARG, "color is {color}; it must be MPI_UNDEFINED or not negative"));
    }
    comm.split_and(mpi, color, key, |_| {})
}

/// The ranks in `comm` of the members of `group`.
pub(crate) fn ranks_in(comm: &Comm, group: &Group) -> Result<Vec<i32>> {
    let rank_in_comm = |(rank, peer)| {
        let found = comm.local.members.rank_of(peer).map(|found| found as i32);
        found.ok_or_else(|| fail!(ERR_GROUP, "rank {rank} of group is not in the communicator"))
    };
    group.members.iter().enumerate().map(rank_in_comm).collect()
}

pub fn create(mpi: &Engine, comm: &Comm, group: &Group) -> New {
    let ranks = ranks_in(comm, group)?;
    // Ranks may pass different groups, if those do not overlap.
    let (color, key) = match group.members.rank_of(comm.runtime.me()) {
        Some(rank) => (if comm.is_inter { 0 } else { ranks[0] }, rank as i32),
        None => (UNDEFINED, 0),
    };
    split(mpi, comm, color, key)
}

pub fn create_group(mpi: &Engine, comm: &Comm, group: &Group, tag: i32) -> New {
    comm.require_intra()?;
    let ranks = ranks_in(comm, group)?;
    if group.members.rank_of(comm.runtime.me()).is_none() {
        return Ok(Handle::NULL);
    }
    Ok(comm.publish(mpi, comm.gather_group(mpi, group, &ranks, tag)?, |_| {}))
}

pub fn free(mpi: &Engine, handle: &mut Handle<Comm>) -> Result<()> {
    let comm = mpi.freeable(*handle, "comm")?;
    comm.attributes.delete_all(mpi, handle.number())?;
    comm.send_buffer.detach(mpi)?;
    comm.health.as_ref().inspect(|health| health.forget_handle());
    mpi.comms.remove(handle);
    event::raise(mpi, Event::CommFreed, &comm.size_and_rank());
    Ok(())
}
