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
#[cfg(interface = "mpich")]
mod mpich_extensions;
mod output;
mod profiled;
mod staging;

/// Each entry trusts the pointers that the standard tells the program to pass.
#[allow(non_snake_case, unused, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod entries {
    use crate::abi::{self, Family, facts};
    use crate::enter::*;
    use crate::input;
    use crate::output::{Absent, InOut, Out};
    use crate::profiled::{Given, exported, profiled, profiled_inline};
    use std::ffi::c_int;
    use tutti_engine::profile::{Arguments, End, Function, Role};
    use tutti_engine::{self as engine, Handle, Subject, Text, constants};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}

/// A ThreadSanitizer that is only preloaded starts at the first `malloc`, and crashes if a library's
/// thread-local storage is used before that, as it is by the first MPI call.
#[used]
#[unsafe(link_section = ".init_array")]
static ALLOCATE_AT_LOAD: extern "C" fn() = {
    extern "C" fn allocate() {
        drop(std::hint::black_box(Box::new(0_u8)));
    }
    allocate
};
