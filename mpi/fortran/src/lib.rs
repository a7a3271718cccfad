//! MPI for Fortran, as a layer over the C library of the same binary interface.
//!
//! `generator/` writes a body for each procedure, which converts its arguments with the types here
//! and calls C. No Fortran compiler takes part. The packages in `mpich/` and `openmpi/` build this
//! same source as the libraries that those MPIs' programs name.
//!
//! # Safety
//! Fortran passes everything by address. Each unsafe function in this crate takes the program's
//! word that its addresses lead to what the standard says, for as long as the standard says.
#![allow(clippy::missing_safety_doc)]

mod attribute;
mod callback;
mod comm;
mod error;
mod handle;
mod intel;
mod intrinsic;
mod number;
mod section;
mod sentinel;
mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

type Address = *mut u8;

#[inline(always)]
unsafe fn read<T>(place: Address) -> T {
    // SAFETY: the program's word.
    unsafe { place.cast::<T>().read_unaligned() }
}

#[inline(always)]
unsafe fn write<T>(place: Address, value: T) {
    // SAFETY: the program's word.
    unsafe { place.cast::<T>().write_unaligned(value) }
}

/// `mpi_f08` lets a program leave `ierror` out.
#[inline(always)]
unsafe fn report(ierror: Address, code: i32) {
    if !ierror.is_null() {
        // SAFETY: the program's word.
        unsafe { write(ierror, code) }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives a function one more name, at the cost of a jump.
macro_rules! export {
    ($name:literal, $target:path) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn alias() {
                #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!("jmp {}", sym $target);
                #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!("b {}", sym $target);
            }
        };
    };
}

#[allow(non_snake_case, non_upper_case_globals, unused, clashing_extern_declarations, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod entries {
    use crate::comm::{is_root, neighbors, peers};
    use crate::handle::{Handle, Handles, Slot, handle};
    use crate::number::{Index, Indices, Narrowed, Unwanted, Widened};
    use crate::text::{Length, Room, Text, Words};
    use crate::{Address, attribute, callback, intel, intrinsic, read, report, section, sentinel};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
