//! How handles, constants, statuses and callbacks look in C. What is particular to one binary
//! interface is in its own file, or in [`facts`].

#[cfg(not(interface = "standard"))]
pub mod amend;
pub mod callback;

mod family;
mod handle;
#[cfg(not(interface = "mpich"))]
mod plain_status;
mod status;

#[cfg_attr(interface = "standard", path = "standard.rs")]
#[cfg_attr(interface = "mpich", path = "mpich.rs")]
#[cfg_attr(interface = "openmpi", path = "openmpi/mod.rs")]
pub mod interface;

/// The interface's constants and exported variables, as the generator writes them.
#[allow(dead_code, non_upper_case_globals, clippy::all)]
pub mod facts {
    pub use super::family::Code;
    include!(concat!(env!("OUT_DIR"), "/facts.rs"));
}

pub use callback::Callback;
pub use family::{Family, Member};
pub use handle::{CHandle, Form, RequestArray, ToolHandle, from_fortran, handle};
pub use status::{CStatus, StatusArray};

use crate::input;
use tutti_engine::{Array, constants};

/// `int`, `MPI_Aint` or `MPI_Count`.
pub trait Number: Copy {
    fn to_i64(self) -> i64;
    /// `MPI_UNDEFINED` stands for a value that does not fit.
    fn or_undefined(value: i64) -> Self;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            #[inline(always)]
            fn to_i64(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn or_undefined(value: i64) -> Self {
                value.try_into().unwrap_or(constants::UNDEFINED as Self)
            }
        }
    )*};
}
numbers!(i32, i64, isize);

/// `None` for `MPI_UNWEIGHTED`.
///
/// # Safety
/// As for [`input::array`].
pub unsafe fn weights(first: *mut i32, name: &'static str) -> Option<Array> {
    let first = match first.addr() {
        facts::UNWEIGHTED => return None,
        facts::WEIGHTS_EMPTY => std::ptr::null_mut(),
        _ => first,
    };
    // SAFETY: the caller's promise.
    Some(unsafe { input::array(first, name) })
}
