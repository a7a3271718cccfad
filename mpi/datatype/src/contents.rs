//! How a type was made, for `MPI_Type_get_envelope` and `MPI_Type_get_contents`.

use crate::{Datatype, Distribution, Order};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The constructor that made a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
}

/// The numbers by which a C interface spells the constants among a constructor's arguments.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    pub undefined: i32,
    pub order_c: i32,
    pub order_fortran: i32,
    pub distribute_none: i32,
    pub distribute_block: i32,
    pub distribute_cyclic: i32,
    pub distribute_default_darg: i32,
}

/// A constructor's arguments, in the standard's order. Their lengths are the envelope.
#[derive(Debug, Default)]
pub struct Contents {
    pub integers: Vec<i32>,
    pub addresses: Vec<i64>,
    /// Empty unless the type [is large](Datatype::is_large).
    pub large_counts: Vec<i64>,
    pub datatypes: Vec<Arc<Datatype>>,
}

#[derive(Debug)]
pub(crate) struct Recipe {
    combiner: Combiner,
    arguments: Vec<Argument>,
    pub datatypes: Vec<Arc<Datatype>>,
    large: AtomicBool,
}

#[derive(Debug)]
pub(crate) enum Argument {
    /// An `int` in either form of the constructor.
    Int(i64),
    /// `None` is `MPI_UNDEFINED`.
    Optional(Option<i32>),
    Counts(Vec<i64>),
    Addresses(Vec<i64>),
    /// Counts or, if they are in bytes, addresses.
    Places {
        given: Arc<Vec<i64>>,
        are_bytes: bool,
    },
    Order(Order),
    Distribution(Distribution),
    Darg(Distribution),
}

impl Recipe {
    pub fn new(combiner: Combiner, arguments: Vec<Argument>, of: &[Arc<Datatype>]) -> Self {
        Self { combiner, arguments, datatypes: of.to_vec(), large: AtomicBool::new(false) }
    }

    /// For predefined types, and for the inner ones that no program sees.
    pub fn named() -> Self {
        Self::new(Combiner::Named, Vec::new(), &[])
    }
}

impl Datatype {
    /// Which constructor made it.
    pub fn combiner(&self) -> Combiner {
        self.recipe.combiner
    }

    /// Which predefined type it is, if it is a named one.
    pub fn as_basic(&self) -> Option<crate::Basic> {
        self.uniform.filter(|_| self.combiner() == Combiner::Named)
    }

    /// Notes that a large-count (`_c`) constructor made it, which changes its [`Self::contents`].
    pub fn mark_large(&self) {
        self.recipe.large.store(true, Relaxed);
    }

    /// See [`Self::mark_large`].
    pub fn is_large(&self) -> bool {
        self.recipe.large.load(Relaxed)
    }

    /// The arguments that it was made with.
    pub fn contents(&self, codes: &Codes) -> Contents {
        let mut all = Contents { datatypes: self.recipe.datatypes.clone(), ..Contents::default() };
        for argument in &self.recipe.arguments {
            match argument {
                Argument::Counts(values) | Argument::Addresses(values) if self.is_large() => {
                    all.large_counts.extend(values)
                }
                Argument::Counts(values) => all.integers.extend(values.iter().map(|&n| n as i32)),
                Argument::Addresses(values) => all.addresses.extend(values),
                Argument::Places { given, .. } if self.is_large() => {
                    all.large_counts.extend(&**given)
                }
                Argument::Places { given, are_bytes: true } => all.addresses.extend(&**given),
                Argument::Places { given, .. } => {
                    all.integers.extend(given.iter().map(|&n| n as i32))
                }
                Argument::Int(value) => all.integers.push(*value as i32),
                Argument::Optional(value) => all.integers.push(value.unwrap_or(codes.undefined)),
                Argument::Order(Order::C) => all.integers.push(codes.order_c),
                Argument::Order(Order::Fortran) => all.integers.push(codes.order_fortran),
                Argument::Distribution(how) => all.integers.push(match how {
                    Distribution::None(_) => codes.distribute_none,
                    Distribution::Block(_) => codes.distribute_block,
                    Distribution::Cyclic(_) => codes.distribute_cyclic,
                }),
                Argument::Darg(
                    Distribution::None(given)
                    | Distribution::Block(given)
                    | Distribution::Cyclic(given),
                ) => all.integers.push(given.unwrap_or(codes.distribute_default_darg)),
            }
        }
        all
    }
}
