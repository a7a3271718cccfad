//! What the ABI's queries tell of Fortran. The library's Fortran datatypes have the sizes that
//! gfortran and most other compilers give them by default, so a program cannot set these.

use crate::info::{Hints, Info};
use crate::{Engine, Error, Handle, Result, fail, not_null};
use tutti_datatype::{Basic, TypeClass};

/// As in `mpi_double_precision_size`.
fn key(basic: Basic, property: &str) -> String {
    format!("{}_{property}", basic.name().to_lowercase())
}

pub fn get_info(mpi: &Engine) -> Result<Handle<Info>> {
    use TypeClass::*;
    let info = Info::default();
    for basic in [Basic::Logical, Basic::Integer, Basic::Real, Basic::DoublePrecision] {
        info.put(&key(basic, "size"), basic.size());
    }
    let sized = |class| [1, 2, 4, 8, 16, 32].map(|size| Basic::matching(class, size));
    let optional = [Logical, Integer, Real, Complex].into_iter().flat_map(sized).flatten();
    optional.chain([Basic::DoubleComplex]).for_each(|it| info.put(&key(it, "supported"), true));
    Ok(mpi.infos.insert(info))
}

/// # Safety
/// Each place is null, or has room for `size` bytes.
pub unsafe fn get_booleans(_: &Engine, size: i32, yes: *mut u8, no: *mut u8) -> Result<bool> {
    if Basic::matching(TypeClass::Logical, size as usize).is_none() {
        return Err(fail!(ERR_ARG, "logical_size is {size}; it must be 1, 2, 4, 8 or 16"));
    }
    for (place, name, value) in [(yes, "logical_true", 1_u128), (no, "logical_false", 0)] {
        not_null(place, name)?;
        // SAFETY: the caller's promise.
        unsafe { place.copy_from(value.to_le_bytes().as_ptr(), size as usize) };
    }
    Ok(true)
}

fn fixed(query: &'static str) -> Error {
    fail!(ERR_ABI, "the library has set Fortran's properties already; {query} tells them")
}

pub fn set_info(_: &Engine, _: Hints) -> Result<()> {
    Err(fixed("MPI_Abi_get_fortran_info"))
}

pub fn set_booleans(_: &Engine, _: i32, _: *mut u8, _: *mut u8) -> Result<()> {
    Err(fixed("MPI_Abi_get_fortran_booleans"))
}
