//! Tells the program how a datatype was made.

use super::Type;
use crate::constants::*;
use crate::{Array, Engine, Result, fail};
use tutti_datatype::{Codes, Combiner};

const CODES: Codes = Codes {
    undefined: UNDEFINED,
    order_c: ORDER_C,
    order_fortran: ORDER_FORTRAN,
    distribute_none: DISTRIBUTE_NONE,
    distribute_block: DISTRIBUTE_BLOCK,
    distribute_cyclic: DISTRIBUTE_CYCLIC,
    distribute_default_darg: DISTRIBUTE_DFLT_DARG,
};

/// The numbers of integers, addresses, large counts and datatypes, and the combiner.
pub fn get_envelope(_: &Engine, datatype: &Type) -> Result<(usize, usize, usize, usize, i32)> {
    let combiner = match datatype.inner.combiner() {
        Combiner::Named => COMBINER_NAMED,
        Combiner::Dup => COMBINER_DUP,
        Combiner::Contiguous => COMBINER_CONTIGUOUS,
        Combiner::Vector => COMBINER_VECTOR,
        Combiner::Hvector => COMBINER_HVECTOR,
        Combiner::Indexed => COMBINER_INDEXED,
        Combiner::Hindexed => COMBINER_HINDEXED,
        Combiner::IndexedBlock => COMBINER_INDEXED_BLOCK,
        Combiner::HindexedBlock => COMBINER_HINDEXED_BLOCK,
        Combiner::Struct => COMBINER_STRUCT,
        Combiner::Subarray => COMBINER_SUBARRAY,
        Combiner::Darray => COMBINER_DARRAY,
        Combiner::F90Real => COMBINER_F90_REAL,
        Combiner::F90Complex => COMBINER_F90_COMPLEX,
        Combiner::F90Integer => COMBINER_F90_INTEGER,
        Combiner::Resized => COMBINER_RESIZED,
    };
    let it = datatype.inner.contents(&CODES);
    Ok((it.integers.len(), it.addresses.len(), it.large_counts.len(), it.datatypes.len(), combiner))
}

#[allow(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn get_contents(
    mpi: &Engine,
    datatype: &Type,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: Option<usize>,
    max_datatypes: usize,
    integers: Array,
    addresses: Array,
    large_counts: Option<Array>,
    datatypes: Array,
) -> Result<()> {
    if datatype.inner.combiner() == Combiner::Named {
        return Err(fail!(ERR_TYPE, "datatype is predefined, so it has no contents"));
    }
    let contents = datatype.inner.contents(&CODES);
    if large_counts.is_none() && !contents.large_counts.is_empty() {
        return Err(fail!(ERR_TYPE, "datatype was made with large counts; call the _c form"));
    }
    for (name, room, needed) in [
        ("max_integers", max_integers, contents.integers.len()),
        ("max_addresses", max_addresses, contents.addresses.len()),
        ("max_large_counts", max_large_counts.unwrap_or(0), contents.large_counts.len()),
        ("max_datatypes", max_datatypes, contents.datatypes.len()),
    ] {
        if room < needed {
            return Err(fail!(ERR_ARG, "{name} is {room}; this datatype needs {needed}"));
        }
    }
    integers.write(contents.integers)?;
    addresses.write(contents.addresses)?;
    large_counts.map_or(Ok(()), |array| array.write(contents.large_counts))?;
    datatypes.write(contents.datatypes.into_iter().map(|inner| Type::hand_out(mpi, inner).number()))
}
