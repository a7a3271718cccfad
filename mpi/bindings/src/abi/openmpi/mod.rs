//! Open MPI's interface. A predefined handle is the address of an exported [`Object`], or of the
//! program's copy of it. Any other is the engine's number, made odd so that it is no such address.

mod cxx;

use super::{CHandle, Form, facts};
use std::sync::{Mutex, PoisonError};

/// Every predefined handle has a lower number in the engine, and no other has.
const PREDEFINED: u32 = 0x400;

#[repr(C, align(32))]
pub struct Object<const REST: usize>(u32, [u8; REST]);

impl<const REST: usize> Object<REST> {
    pub const fn new(number: u32) -> Self {
        Self(number, [0; REST])
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Word(*const u32);

impl Form for Word {
    #[inline(always)]
    fn number(self) -> u32 {
        match self.0.addr() {
            // SAFETY: the program's word that this is a handle, as Open MPI itself takes it.
            address if address & 1 == 0 && address != 0 => unsafe { self.0.read() },
            tagged => (tagged >> 1) as u32,
        }
    }

    #[inline(always)]
    fn of(number: u32) -> Self {
        match number < PREDEFINED {
            true => Self(facts::object_of(number)),
            false => Self(std::ptr::without_provenance((number as usize) << 1 | 1)),
        }
    }
}

/// An argument that the call may ignore, and the program may have left unset.
#[inline]
pub fn harmless(handle: CHandle) -> CHandle {
    let pointer = handle.0.0;
    // From the end, where the datatypes are.
    let is_sound = pointer.addr() & 1 == 1 || facts::OBJECTS.iter().rev().any(|&it| it == pointer);
    if is_sound { handle } else { CHandle(Word(std::ptr::null())) }
}

#[inline(always)]
pub fn buffer(address: *mut u8) -> *mut u8 {
    address
}

static FORTRAN_CALLBACKS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Called by the Fortran library before it passes a reduction or an error handler on.
#[unsafe(no_mangle)]
extern "C" fn tutti_fortran_callback(callback: usize) {
    let mut known = FORTRAN_CALLBACKS.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains(&callback) {
        known.push(callback);
    }
}

/// How a callback that takes a handle by address gets it. Fortran's read the lower half.
pub fn handles_for(callback: usize) -> impl Fn(u32) -> CHandle {
    let known = FORTRAN_CALLBACKS.lock().unwrap_or_else(PoisonError::into_inner);
    let is_fortran = known.contains(&callback);
    move |number| match is_fortran {
        true => CHandle(Word(std::ptr::without_provenance(facts::integer_of(number) as usize))),
        false => CHandle::of(number),
    }
}

pub type CStatus = super::plain_status::PlainStatus<0>;

/// The predefined callbacks of attributes are real functions here.
macro_rules! attribute_callbacks {
    ($($kind:literal)*) => {$(const _: () = {
        #[unsafe(export_name = concat!("OMPI_C_MPI_", $kind, "DUP_FN"))]
        extern "C" fn duplicate(
            _: Word, _: i32, _: usize, value: usize, copy: &mut usize, flag: &mut i32,
        ) -> i32 {
            (*copy, *flag) = (value, 1);
            0
        }

        #[unsafe(export_name = concat!("OMPI_C_MPI_", $kind, "NULL_COPY_FN"))]
        extern "C" fn omit(_: Word, _: i32, _: usize, _: usize, _: usize, flag: &mut i32) -> i32 {
            *flag = 0;
            0
        }

        #[unsafe(export_name = concat!("OMPI_C_MPI_", $kind, "NULL_DELETE_FN"))]
        extern "C" fn forget(_: Word, _: i32, _: usize, _: usize) -> i32 {
            0
        }
    };)*};
}
attribute_callbacks!("" "COMM_" "TYPE_" "WIN_");
