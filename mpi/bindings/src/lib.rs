//! The MPI C library.
//!
//! `functions/` lists the functions, and `generator/` writes an entry point for each: it takes
//! the lock, checks and converts the arguments by their kinds, calls the engine, and stores the
//! results. Only [`abi`] knows how handles, constants, statuses and callbacks look in C.
//!
//! The packages in `mpich/` and `openmpi/` build this same source with those binary interfaces.

mod abi;
mod accelerators;
mod enter;
mod input;
mod output;

/// Each entry trusts the pointers that the standard tells the program to pass.
#[allow(non_snake_case, unused, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod entries {
    use crate::abi::{self, Family, facts};
    use crate::enter::{enter, enter_inline, enter_tool};
    use crate::input;
    use crate::output::{Absent, InOut, Out};
    use std::ffi::c_int;
    use tutti_engine::{self as engine, Handle, Subject, Text, constants};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
