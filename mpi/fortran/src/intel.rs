//! Intel's compiler passes a `TYPE(C_PTR), VALUE` argument by the address of a copy. So `mpi_f08`'s
//! callbacks that have such arguments are called through a thunk. A reduction has no extra state, so
//! each procedure needs a thunk of its own.

use crate::entries::facts::ERR_OTHER;
use crate::{Address, callback, error};
use std::sync::OnceLock;

/// The procedure of each thunk. A procedure keeps its thunk, however often it is passed.
static PROCEDURES: [OnceLock<usize>; 256] = [const { OnceLock::new() }; 256];

/// `$thunk::<$index>`, as an address.
macro_rules! pick {
    ($thunk:ident, $index:expr) => {
        pick!($thunk, $index, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($thunk:ident, $index:expr, $($digit:literal)*) => {{
        fn row<const HIGH: usize>(low: usize) -> Address {
            [$($thunk::<HIGH, $digit> as Address),*][low]
        }
        [$(row::<$digit> as fn(usize) -> Address),*][$index / 16]($index % 16)
    }};
}

/// `None` if all thunks are taken.
fn index_of(procedure: Address) -> Option<usize> {
    let procedure = procedure.expose_provenance();
    PROCEDURES.iter().position(|it| *it.get_or_init(|| procedure) == procedure)
}

/// # Safety
/// `F` is the type of the procedure that has this thunk.
unsafe fn procedure<F>(high: usize, low: usize) -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(PROCEDURES[16 * high + low].wait()) }
}

pub fn reduction(given: Address) -> Option<Address> {
    unsafe extern "C" fn thunk<const HIGH: usize, const LOW: usize>(
        mut input: Address,
        mut inout: Address,
        len: Address,
        datatype: Address,
    ) {
        type F = extern "C" fn(&mut Address, &mut Address, Address, Address);
        // SAFETY: the program's word.
        unsafe { procedure::<F>(HIGH, LOW)(&mut input, &mut inout, len, datatype) }
    }
    index_of(given).map(|index| pick!(thunk, index))
}

pub fn conversion(given: Address) -> Option<Address> {
    unsafe extern "C" fn thunk<const HIGH: usize, const LOW: usize>(
        mut memory: Address,
        datatype: Address,
        count: Address,
        mut file: Address,
        position: Address,
        state: Address,
        ierror: Address,
    ) {
        type F =
            extern "C" fn(&mut Address, Address, Address, &mut Address, Address, Address, Address);
        // SAFETY: the program's word.
        let convert = unsafe { procedure::<F>(HIGH, LOW) };
        convert(&mut memory, datatype, count, &mut file, position, state, ierror)
    }
    if callback::no_conversion().contains(&given) {
        return Some(given);
    }
    index_of(given).map(|index| pick!(thunk, index))
}

#[cold]
pub fn too_many() -> i32 {
    let most = PROCEDURES.len();
    let text = format!(
        "with Intel's compiler, at most {most} different procedures can be operations or \
         conversions; let one serve several datatypes"
    );
    error::raise(ERR_OTHER, &text)
}
