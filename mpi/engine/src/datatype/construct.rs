//! The constructors. `large` says that the program called the `_c` form.

use super::{Type, handle_of};
use crate::constants::*;
use crate::{Array, Engine, Handle, Result, fail};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use tutti_datatype::{Basic, Datatype, Dimension, Distribution, Order, TypeClass};

type Made = std::result::Result<Arc<Datatype>, tutti_datatype::Error>;
type New = Result<Handle<Type>>;

fn publish(mpi: &Engine, made: Made, large: bool) -> New {
    let inner = made?;
    if large {
        inner.mark_large();
    }
    Ok(Type::publish(mpi, inner, false))
}

pub fn contiguous(mpi: &Engine, count: usize, old: &Type, large: bool) -> New {
    publish(mpi, Datatype::contiguous(count as i64, &old.inner), large)
}

pub fn vector(mpi: &Engine, count: usize, len: i64, stride: i64, old: &Type, large: bool) -> New {
    publish(mpi, Datatype::vector(count as i64, len, stride, &old.inner), large)
}

pub fn hvector(mpi: &Engine, count: usize, len: i64, stride: i64, old: &Type, large: bool) -> New {
    publish(mpi, Datatype::hvector(count as i64, len, stride, &old.inner), large)
}

pub fn indexed(mpi: &Engine, count: usize, lens: Array, at: Array, old: &Type, large: bool) -> New {
    publish(mpi, Datatype::indexed(lens.read(count)?, at.read(count)?, &old.inner), large)
}

pub fn hindexed(
    mpi: &Engine,
    count: usize,
    lens: Array,
    at: Array,
    old: &Type,
    large: bool,
) -> New {
    publish(mpi, Datatype::hindexed(lens.read(count)?, at.read(count)?, &old.inner), large)
}

pub fn indexed_block(
    mpi: &Engine,
    count: usize,
    len: i64,
    at: Array,
    old: &Type,
    large: bool,
) -> New {
    publish(mpi, Datatype::indexed_block(len, at.read(count)?, &old.inner), large)
}

pub fn hindexed_block(
    mpi: &Engine,
    count: usize,
    len: i64,
    at: Array,
    old: &Type,
    large: bool,
) -> New {
    publish(mpi, Datatype::hindexed_block(len, at.read(count)?, &old.inner), large)
}

pub fn structure(
    mpi: &Engine,
    count: usize,
    lens: Array,
    at: Array,
    types: Array,
    large: bool,
) -> New {
    let inner = |handle| Ok(mpi.object::<Type>(handle, types.name)?.inner.clone());
    let members = types.handles(count)?.map(inner).collect::<Result<Vec<_>>>()?;
    publish(mpi, Datatype::structure(&lens.read(count)?, &at.read(count)?, &members), large)
}

pub fn resized(mpi: &Engine, old: &Type, lb: i64, extent: i64, large: bool) -> New {
    publish(mpi, Datatype::resized(lb, extent, &old.inner), large)
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn subarray(
    mpi: &Engine,
    ndims: usize,
    sizes: Array,
    subsizes: Array,
    starts: Array,
    order: i32,
    old: &Type,
    large: bool,
) -> New {
    let (sizes, subsizes, starts) =
        (sizes.read(ndims)?, subsizes.read(ndims)?, starts.read(ndims)?);
    publish(
        mpi,
        Datatype::subarray(&sizes, &subsizes, &starts, order_of(order)?, &old.inner),
        large,
    )
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn darray(
    mpi: &Engine,
    size: i32,
    rank: i32,
    ndims: usize,
    sizes: Array,
    distributions: Array,
    arguments: Array,
    grid: Array,
    order: i32,
    old: &Type,
    large: bool,
) -> New {
    let (sizes, grid) = (sizes.read(ndims)?, grid.ints(ndims)?);
    let (distributions, arguments) = (distributions.ints(ndims)?, arguments.ints(ndims)?);
    let dimension = |axis: usize| {
        let argument = Some(arguments[axis]).filter(|&given| given != DISTRIBUTE_DFLT_DARG);
        let distribution = match distributions[axis] {
            DISTRIBUTE_NONE => Distribution::None(argument),
            DISTRIBUTE_BLOCK => Distribution::Block(argument),
            DISTRIBUTE_CYCLIC => Distribution::Cyclic(argument),
            other => {
                return Err(fail!(
                    ERR_ARG,
                    "array_of_distribs[{axis}] is {other}, no MPI_DISTRIBUTE_"
                ));
            }
        };
        Ok(Dimension { size: sizes[axis], distribution, processes: grid[axis] })
    };
    let dimensions = (0..ndims).map(dimension).collect::<Result<Vec<_>>>()?;
    publish(mpi, Datatype::darray(size, rank, &dimensions, order_of(order)?, &old.inner), large)
}

fn order_of(order: i32) -> Result<Order> {
    match order {
        ORDER_C => Ok(Order::C),
        ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(fail!(ERR_ARG, "order is {order}; it must be MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

pub fn match_size(_: &Engine, typeclass: i32, size: i32) -> New {
    let class = match typeclass {
        TYPECLASS_INTEGER => TypeClass::Integer,
        TYPECLASS_REAL => TypeClass::Real,
        TYPECLASS_COMPLEX => TypeClass::Complex,
        _ => return Err(fail!(ERR_ARG, "typeclass is {typeclass}, which is no MPI_TYPECLASS_")),
    };
    let basic = Basic::matching(class, size as usize);
    basic.map(handle_of).ok_or_else(|| fail!(ERR_ARG, "size is {size}; no such type has that size"))
}

pub fn get_value_index(_: &Engine, value: &Type, index: &Type) -> New {
    let members = value.inner.as_basic().zip(index.inner.as_basic());
    let pair = members.and_then(|(value, index)| Basic::pair_of(value, index));
    Ok(pair.map_or(Handle::NULL, handle_of))
}

/// The types of Fortran's kinds by combiner, precision and range. Each is made once, and is never
/// freed.
pub(crate) struct FortranKinds(RefCell<BTreeMap<[i32; 3], Handle<Type>>>);

impl FortranKinds {
    pub const fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    /// The handle that `inner` already has, if it is such a type.
    pub(super) fn handle_of(&self, mpi: &Engine, inner: &Arc<Datatype>) -> Option<Handle<Type>> {
        let is_it =
            |&handle: &_| mpi.types.get(handle).is_some_and(|it| Arc::ptr_eq(&it.inner, inner));
        self.0.borrow().values().copied().find(is_it)
    }
}

fn fortran_kind(mpi: &Engine, key: [i32; 3], made: Made) -> New {
    let inner = made?;
    let mut known = mpi.fortran_kinds.0.borrow_mut();
    Ok(*known.entry(key).or_insert_with(|| Type::publish(mpi, inner, true)))
}

fn defined(value: i32) -> Option<i32> {
    (value != UNDEFINED).then_some(value)
}

pub fn create_f90_integer(mpi: &Engine, range: i32) -> New {
    fortran_kind(mpi, [COMBINER_F90_INTEGER, 0, range], Datatype::f90_integer(range))
}

pub fn create_f90_real(mpi: &Engine, precision: i32, range: i32) -> New {
    let made = Datatype::f90_real(defined(precision), defined(range));
    fortran_kind(mpi, [COMBINER_F90_REAL, precision, range], made)
}

pub fn create_f90_complex(mpi: &Engine, precision: i32, range: i32) -> New {
    let made = Datatype::f90_complex(defined(precision), defined(range));
    fortran_kind(mpi, [COMBINER_F90_COMPLEX, precision, range], made)
}
