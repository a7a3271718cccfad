//! Collectives that combine data. They work on packed elements.

use super::extras::Extras;
use super::{Plan, Role, aliased};
use crate::constants::IN_PLACE;
use crate::datatype::{Data, Names, Type};
use crate::op::{Op, Reducer};
use crate::{Array, Comm, Engine, Handle, Region, Result, Subject, fail};
use std::rc::Rc;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};

/// A reduction's arguments, not yet checked. `C` is a count, or an array of them.
#[derive(Clone, Copy)]
pub struct Operands<C> {
    send: *mut u8,
    receive: *mut u8,
    count: C,
    datatype: Handle<Type>,
    op: Handle<Op>,
    names: &'static [&'static str; 5],
    subject: Subject,
}

impl<C> Operands<C> {
    /// # Safety
    /// As for [`Region::new`].
    #[inline(always)]
    pub unsafe fn new(
        send: *mut u8,
        receive: *mut u8,
        count: C,
        datatype: Handle<Type>,
        op: Handle<Op>,
        names: &'static [&'static str; 5],
        subject: Subject,
    ) -> Self {
        Self { send, receive, count, datatype, op, names, subject }
    }

    #[inline(always)]
    fn input(&self, count: i64) -> Region {
        let names = Names { all: self.names, address: 0, count: 2, datatype: 3 };
        Region { address: self.send, count, datatype: self.datatype, names, subject: self.subject }
    }

    #[inline(always)]
    fn output(&self, count: i64) -> Region {
        let names = Names { all: self.names, address: 1, count: 2, datatype: 3 };
        Region {
            address: self.receive,
            count,
            datatype: self.datatype,
            names,
            subject: self.subject,
        }
    }

    #[inline(always)]
    fn is_in_place(&self, comm: &Comm) -> bool {
        self.send.addr() == IN_PLACE && !comm.is_inter
    }

    /// `either` is one of the buffers, checked, at a rank that has both.
    #[inline(always)]
    fn require_apart(&self, either: Buffer) -> Result<()> {
        if self.send == self.receive && either.len > 0 {
            return Err(aliased(self.names[0], self.names[1]));
        }
        Ok(())
    }
}

/// A reduction with at most one block on each side.
#[inline(always)]
fn reducing<'a>(
    mpi: &Engine,
    collective: Collective,
    operands: Operands<i64>,
    Role { is_root, is_member, root }: Role,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let (mut extras, count) = (Extras::default(), operands.count);
    let mut call = RawCall { root, ..RawCall::new(collective, Blocks::NONE, Blocks::NONE) };
    if is_member {
        let in_place = is_root && operands.is_in_place(comm);
        let input = if in_place { operands.output(count) } else { operands.input(count) };
        let input = extras.one(mpi, input)?;
        if is_root && operands.send == operands.receive && input.len > 0 {
            // Open MPI runs the rest, as if in place.
            let is_long = collective == Collective::ALLREDUCE && count > 1;
            if is_long || collective == Collective::REDUCE || comm.is_inter {
                operands.require_apart(input)?;
            }
            mpi.checks.note_aliasing(mpi);
        }
        call.send = Blocks::one(extras.packed_input(input)?);
    }
    if collective == Collective::EXSCAN && comm.rank == 0 {
        // It gets no result, so its receive buffer need not exist.
        call.receive = call.send;
    } else if is_root {
        let output = extras.one(mpi, operands.output(count))?;
        call.receive = Blocks::one(extras.packed_output(output)?);
    }
    if is_root || is_member {
        call.reduction = extras.reduction(mpi, operands.op, operands.datatype)?;
    }
    Ok(Plan::new(comm, call, extras))
}

#[inline(always)]
pub fn reduce<'a>(
    mpi: &Engine,
    operands: Operands<i64>,
    root: i32,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    reducing(mpi, Collective::REDUCE, operands, Role::new(comm, root)?, comm)
}

#[inline(always)]
pub fn allreduce<'a>(
    mpi: &Engine,
    operands: Operands<i64>,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    reducing(mpi, Collective::ALLREDUCE, operands, Role::EVERYONE, comm)
}

/// The input, the output and the operation of an all-reduce that is made later, by [`allreduce_checked`].
pub(crate) fn check_allreduce(
    mpi: &Engine,
    operands: Operands<i64>,
    comm: &Comm,
) -> Result<(Option<Data>, Data, Reducer)> {
    let Operands { count, op, datatype, .. } = operands;
    let input = (!operands.is_in_place(comm)).then(|| operands.input(count).check(mpi));
    let (input, output) = (input.transpose()?, operands.output(count).check(mpi)?);
    operands.require_apart(output.buffer)?;
    Ok((input, output, Reducer::new(mpi, op, datatype)?))
}

/// All that it is given outlives the plan.
pub(crate) fn allreduce_checked<'a>(
    (input, output): (Buffer, Buffer),
    reducer: &'a Reducer,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    let mut extras = Extras::default();
    let [send, receive] =
        [extras.packed_input(input)?, extras.packed_output(output)?].map(Blocks::one);
    let call = RawCall::new(Collective::ALLREDUCE, send, receive);
    Ok(Plan::new(comm, RawCall { reduction: reducer.raw(), ..call }, extras))
}

#[inline(always)]
pub fn scan<'a>(mpi: &Engine, operands: Operands<i64>, comm: &'a Rc<Comm>) -> Result<Plan<'a>> {
    comm.require_intra()?;
    reducing(mpi, Collective::SCAN, operands, Role::EVERYONE, comm)
}

#[inline(always)]
pub fn exscan<'a>(mpi: &Engine, operands: Operands<i64>, comm: &'a Rc<Comm>) -> Result<Plan<'a>> {
    comm.require_intra()?;
    reducing(mpi, Collective::EXSCAN, operands, Role::EVERYONE, comm)
}

pub fn reduce_scatter<'a>(
    mpi: &Engine,
    operands: Operands<Array>,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    scattering(mpi, &operands, &operands.count.read(comm.size())?, comm)
}

pub fn reduce_scatter_block<'a>(
    mpi: &Engine,
    operands: Operands<i64>,
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    scattering(mpi, &operands, &vec![operands.count; comm.size()], comm)
}

fn scattering<'a, C>(
    mpi: &Engine,
    operands: &Operands<C>,
    counts: &[i64],
    comm: &'a Rc<Comm>,
) -> Result<Plan<'a>> {
    if let Some(&count) = counts.iter().find(|&&count| count < 0) {
        let name = operands.names[2];
        return Err(fail!(ERR_COUNT, "{name} has {count}; a count cannot be negative"));
    }
    let (mut extras, rank) = (Extras::default(), comm.rank as usize);
    let total = counts.iter().fold(0, |total: i64, &count| total.saturating_add(count));
    let is_aliased = operands.send == operands.receive && total > 0;
    let input = if operands.is_in_place(comm) || is_aliased {
        let input = extras.one(mpi, operands.output(total))?;
        extras.copy_of(input)?
    } else {
        let input = extras.one(mpi, operands.input(total))?;
        extras.packed_input(input)?
    };
    let output = extras.one(mpi, operands.output(counts[rank]))?;
    if is_aliased && output.len > 0 {
        mpi.checks.note_aliasing(mpi);
    }
    let each = input.len.checked_div(total as usize).unwrap_or(0);
    let pieces = |whole: Buffer| {
        counts.iter().scan(0, move |offset, &count| {
            let piece = whole.part(*offset, count as usize * each);
            *offset += piece.len;
            Some(piece)
        })
    };
    let mut call = if comm.is_inter {
        // A rank does not know how the other group divides the result, so all get all of it.
        let whole = extras.scratch(input.len)?;
        extras.deliver(pieces(whole).nth(rank).expect("each rank has a count"), output);
        RawCall::new(Collective::ALLREDUCE, Blocks::one(input), Blocks::one(whole))
    } else {
        let send = Blocks::listed(extras.list(pieces(input).collect()));
        RawCall::new(Collective::REDUCE_SCATTER, send, Blocks::one(extras.packed_output(output)?))
    };
    call.reduction = extras.reduction(mpi, operands.op, operands.datatype)?;
    Ok(Plan::new(comm, call, extras))
}

pub fn reduce_local(mpi: &Engine, operands: Operands<i64>) -> Result<()> {
    let (mut extras, count) = (Extras::default(), operands.count);
    let (left, inout) =
        (extras.one(mpi, operands.input(count))?, extras.one(mpi, operands.output(count))?);
    operands.require_apart(inout)?;
    let (left, right) = (extras.packed_input(left)?, extras.packed_input(inout)?);
    let out = extras.packed_output(inout)?;
    let reduction = extras.reduction(mpi, operands.op, operands.datatype)?;
    extras.begin()?;
    if out.len > 0 {
        // SAFETY: all three are packed and equally long, and `extras` keeps the reduction.
        unsafe { ((*reduction).combine)(reduction, left.base, right.base, out.base, out.len) };
    }
    extras.end()
}
