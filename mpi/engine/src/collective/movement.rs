//! Collectives that only move data.

use super::extras::{Extras, block};
use super::{Plan, Role};
use crate::{Comm, Engine, Error, Region, Regions, Result, fail};
use std::rc::Rc;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};

/// The side of a call that has a block for each rank.
pub(super) trait PerRank: Copy {
    /// Whether the blocks may differ in length.
    const VARYING: bool;

    fn in_place(self) -> bool;

    fn blocks(self, mpi: &Engine, extras: &mut Extras, count: usize) -> Result<Blocks>;
}

impl PerRank for Region {
    const VARYING: bool = false;

    #[inline(always)]
    fn in_place(self) -> bool {
        self.is_in_place()
    }

    #[inline(always)]
    fn blocks(self, mpi: &Engine, extras: &mut Extras, count: usize) -> Result<Blocks> {
        extras.each(mpi, self, count)
    }
}

impl PerRank for Regions {
    const VARYING: bool = true;

    #[inline(always)]
    fn in_place(self) -> bool {
        self.is_in_place()
    }

    #[inline(always)]
    fn blocks(self, mpi: &Engine, extras: &mut Extras, count: usize) -> Result<Blocks> {
        match self.strided(mpi, count) {
            Some(blocks) => Ok(blocks),
            None => crate::out_of_line(move || extras.listed(mpi, self, count)).map(Blocks::listed),
        }
    }
}

/// The error of a rank that sends itself more than it can receive, which no message would show.
#[cold]
fn misfit(sent: usize, capacity: usize) -> Error {
    fail!(
        ERR_TRUNCATE,
        "this rank's own block has {sent} bytes by the send count and type, but only {capacity} by the \
         receive count and type"
    )
}

/// Whether a rank's own block is the same on both sides. The standard forbids that, but old programs
/// mean `MPI_IN_PLACE` by it, and other MPIs run them.
#[inline(always)]
fn is_aliased(mpi: &Engine, one: Buffer, other: Buffer) -> bool {
    let is_aliased = match one.memory {
        0 => one.base == other.base && one.layout == other.layout && one.len > 0,
        _ => crate::out_of_line(move || {
            let start = |it: &Buffer| crate::device::staged(it).map(|staged| staged.start_of(it));
            start(&one) == start(&other)
        }),
    };
    if is_aliased {
        mpi.checks.note_aliasing(mpi);
    }
    is_aliased
}

#[inline(always)]
pub fn barrier<'a>(_: &Engine, comm: &'a Rc<Comm>) -> Result<Plan<'a>> {
    let call = RawCall::new(Collective::BARRIER, Blocks::NONE, Blocks::NONE);
    Ok(Plan::new(comm, call, Extras::default()))
}

#[inline(always)]
pub fn bcast<'a>(mpi: &Engine, data: Region, root: i32, comm: &'a Rc<Comm>) -> Result<Plan<'a>> {
    let (Role { is_root, is_member, root }, mut extras) =
        (Role::new(comm, root)?, Extras::default());
    let blocks =
        if is_root || is_member { Blocks::one(extras.one(mpi, data)?) } else { Blocks::NONE };
    let call = RawCall { root, ..RawCall::new(Collective::BCAST, Blocks::NONE, blocks) };
    Ok(Plan::new(comm, call, extras))
}

/// The two sides of a gather or a scatter: this rank's own block, and the root's block per rank.
#[inline(always)]
fn own_and_all(
    mpi: &Engine,
    comm: &Comm,
    role: Role,
    extras: &mut Extras,
    own: Region,
    all: impl PerRank,
) -> Result<(Blocks, Blocks)> {
    let all = if role.is_root { all.blocks(mpi, extras, comm.peer_count())? } else { Blocks::NONE };
    let own = match role {
        Role { is_member: false, .. } => Blocks::NONE,
        Role { is_root: true, .. } if own.is_in_place() && !comm.is_inter => {
            Blocks::one(block(&all, comm.rank as usize))
        }
        _ => {
            let own = extras.one(mpi, own)?;
            if role.is_root && !comm.is_inter {
                // A BCOL takes equal blocks as being in place, and copies others onto themselves.
                is_aliased(mpi, own, block(&all, comm.rank as usize));
            }
            Blocks::one(own)
        }
    };
    Ok((own, all))
}

#[inline(always)]
fn gathering<'a>(
    mpi: &Engine,
    collective: Collective,
    (from, into): (Region, impl PerRank),
    role: Role,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let mut extras = Extras::default();
    let (mut own, all) = own_and_all(mpi, comm, role, &mut extras, from, into)?;
    if role.is_root && !comm.is_inter {
        let capacity = block(&all, comm.rank as usize).len;
        if own.first.len > capacity {
            extras.fail_at_end(misfit(std::mem::replace(&mut own.first.len, capacity), capacity));
        }
    }
    Ok(Plan::new(comm, RawCall { root: role.root, ..RawCall::new(collective, own, all) }, extras))
}

#[inline(always)]
fn scattering<'a>(
    mpi: &Engine,
    collective: Collective,
    (from, into): (impl PerRank, Region),
    role: Role,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let mut extras = Extras::default();
    let (mut own, all) = own_and_all(mpi, comm, role, &mut extras, into, from)?;
    if role.is_root && !comm.is_inter {
        let data = block(&all, comm.rank as usize);
        if data.len > own.first.len {
            extras.fail_at_end(misfit(data.len, own.first.len));
            own = Blocks::one(data);
        }
    }
    Ok(Plan::new(comm, RawCall { root: role.root, ..RawCall::new(collective, all, own) }, extras))
}

#[inline(always)]
pub fn gather<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    root: i32,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    gathering(mpi, Collective::GATHER, (from, into), Role::new(comm, root)?, comm)
}

#[inline(always)]
pub fn gatherv<'a>(
    mpi: &Engine,
    from: Region,
    into: Regions,
    root: i32,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    gathering(mpi, Collective::GATHERV, (from, into), Role::new(comm, root)?, comm)
}

#[inline(always)]
pub fn scatter<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    root: i32,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    scattering(mpi, Collective::SCATTER, (from, into), Role::new(comm, root)?, comm)
}

#[inline(always)]
pub fn scatterv<'a>(
    mpi: &Engine,
    from: Regions,
    into: Region,
    root: i32,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    scattering(mpi, Collective::SCATTERV, (from, into), Role::new(comm, root)?, comm)
}

#[inline(always)]
pub fn allgather<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    gathering(mpi, Collective::ALLGATHER, (from, into), Role::EVERYONE, comm)
}

pub fn allgatherv<'a>(
    mpi: &Engine,
    from: Region,
    into: Regions,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    gathering(mpi, Collective::ALLGATHERV, (from, into), Role::EVERYONE, comm)
}

#[inline(always)]
pub fn alltoall<'a>(
    mpi: &Engine,
    from: Region,
    into: Region,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    transposing(mpi, from, into, comm)
}

#[inline(always)]
pub fn alltoallv<'a>(
    mpi: &Engine,
    from: Regions,
    into: Regions,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    transposing(mpi, from, into, comm)
}

#[inline(always)]
fn transposing<'a, S: PerRank>(
    mpi: &Engine,
    from: S,
    into: S,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let (mut extras, count) = (Extras::default(), comm.peer_count());
    let receive = into.blocks(mpi, &mut extras, count)?;
    let mut send = match from.in_place() && !comm.is_inter {
        true => extras.copies_of(receive)?,
        false => from.blocks(mpi, &mut extras, count)?,
    };
    if !comm.is_inter {
        let (data, capacity) =
            (block(&send, comm.rank as usize), block(&receive, comm.rank as usize));
        if is_aliased(mpi, data, capacity) {
            send = extras.copies_of(send)?;
        }
        if data.len > capacity.len {
            extras.fail_at_end(misfit(data.len, capacity.len));
            // Equal blocks are all too long alike.
            let cut = move |index| match block(&send, index) {
                data if S::VARYING && index != comm.rank as usize => data,
                data => Buffer { len: capacity.len, ..data },
            };
            send = Blocks::listed(extras.list((0..count).map(cut).collect()));
        }
    }
    let collective = if S::VARYING { Collective::ALLTOALLV } else { Collective::ALLTOALL };
    Ok(Plan::new(comm, RawCall::new(collective, send, receive), extras))
}
