//! Reduction operations.

use crate::constants::{self, OP_NULL, OPS};
use crate::datatype::Type;
use crate::handle::{Object, Table, kind};
use crate::{Engine, Handle, Result, fail};
use std::rc::Rc;
use tutti_abi::raw::Reduction;
use tutti_datatype::{Op as BuiltIn, UserReduction};

/// Called with the input, the input and result, a count, and their datatype.
pub type Callback = Box<dyn Fn(*const u8, *mut u8, usize, Handle<Type>)>;

pub enum Op {
    BuiltIn(BuiltIn),
    User { function: Rc<Callback>, commutative: bool },
}

kind!(Op, Op, OP_NULL + 32, "operation", ERR_OP);

impl Object for Op {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.ops
    }

    fn predefined(handle: Handle<Self>) -> Option<Self> {
        built_in(handle).map(Self::BuiltIn)
    }
}

#[inline(always)]
fn built_in(handle: Handle<Op>) -> Option<BuiltIn> {
    const BY_NUMBER: [Option<BuiltIn>; 32] = {
        let (mut ops, mut index) = ([None; 32], 0);
        while index < BuiltIn::ALL.len() {
            let op = BuiltIn::ALL[index];
            ops[(constants::number_of(op.name(), OPS) - OP_NULL) as usize] = Some(op);
            index += 1;
        }
        ops
    };
    *BY_NUMBER.get(handle.number().wrapping_sub(OP_NULL) as usize)?
}

/// An operation on one datatype.
pub(crate) enum Reducer {
    BuiltIn(&'static Reduction),
    User(Box<UserReduction>),
}

impl Reducer {
    /// A built-in operation on a predefined type, if that is what they are and it is allowed.
    #[inline(always)]
    pub fn plain(op: Handle<Op>, datatype: Handle<Type>) -> Option<&'static Reduction> {
        built_in(op).filter(|&op| !is_one_sided(op))?.on(datatype.basic()?).ok()
    }

    pub fn new(mpi: &Engine, op: Handle<Op>, handle: Handle<Type>) -> Result<Self> {
        let datatype = Type::usable(mpi, handle, "datatype")?;
        match &*mpi.object(op, "op")? {
            &Op::BuiltIn(op) if is_one_sided(op) => {
                Err(fail!(ERR_OP, "op is {}, which is for one-sided calls only", op.name()))
            }
            Op::BuiltIn(op) => Ok(Self::BuiltIn(op.on_datatype(&datatype)?)),
            Op::User { function, commutative } => {
                let (function, named) = (function.clone(), mpi.object(handle, "datatype")?);
                let may_release = mpi.runtime()?.may_release_in_reductions();
                let call = move |input: *mut u8, inout, count| {
                    named.with_live_handle(|handle| {
                        let combine = || function(input, inout, count, handle);
                        if may_release { crate::call_program(combine) } else { combine() }
                    })
                };
                Ok(Self::User(UserReduction::new(datatype, *commutative, call)))
            }
        }
    }

    /// Valid while `self` lives, wherever it moves.
    #[inline(always)]
    pub fn raw(&self) -> *const Reduction {
        match self {
            Self::BuiltIn(reduction) => *reduction,
            Self::User(reduction) => reduction.raw(),
        }
    }
}

#[inline(always)]
fn is_one_sided(op: BuiltIn) -> bool {
    matches!(op, BuiltIn::Replace | BuiltIn::NoOp)
}

pub fn create(mpi: &Engine, function: Callback, commutative: bool) -> Result<Handle<Op>> {
    Ok(mpi.ops.insert(Op::User { function: Rc::new(function), commutative }))
}

pub fn free(mpi: &Engine, handle: &mut Handle<Op>) -> Result<()> {
    mpi.freeable(*handle, "op").map(|_| mpi.ops.remove(handle))
}

pub fn commutative(_: &Engine, op: &Op) -> Result<bool> {
    Ok(match *op {
        Op::BuiltIn(op) => !is_one_sided(op),
        Op::User { commutative, .. } => commutative,
    })
}
