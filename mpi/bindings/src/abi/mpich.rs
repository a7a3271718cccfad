//! MPICH's interface, which Intel MPI and Cray MPICH share. A handle is an `int`, except a file's.
//! One that is not predefined is the engine's number, which no predefined one of its kind equals.

use super::{CHandle, Form, facts};
use tutti_engine::constants::{DATATYPE_NULL, FILE_NULL};

/// A handle of the kind whose null handle the engine calls `NULL`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Int<const NULL: u32>(i32);

/// The predefined datatypes by their lowest bytes, which few of them share.
static DATATYPES: [(i32, u32); 256] = {
    let (mut table, mut index) = ([(0, 0); 256], 0);
    while index < facts::DATATYPES.len() {
        let datatype = facts::DATATYPES[index];
        if datatype.0 > 0 {
            table[datatype.0 as u8 as usize] = datatype;
        }
        index += 1;
    }
    table
};

#[cold]
#[inline(never)]
fn other_datatype(handle: i32) -> u32 {
    facts::number_of(DATATYPE_NULL, handle)
}

impl<const NULL: u32> Form for Int<NULL> {
    #[inline(always)]
    fn number(self) -> u32 {
        match DATATYPES[usize::from(self.0 as u8)] {
            _ if NULL != DATATYPE_NULL => facts::number_of(NULL, self.0),
            (handle, number) if handle == self.0 => number,
            _ => other_datatype(self.0),
        }
    }

    #[inline(always)]
    fn of(number: u32) -> Self {
        Self(facts::integer_of(number))
    }
}

/// A file. Callbacks also get other handles in it, and read the lower half.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Word(usize);

impl Form for Word {
    fn number(self) -> u32 {
        facts::number_of(FILE_NULL, self.0 as i32)
    }

    fn of(number: u32) -> Self {
        Self(facts::integer_of(number) as u32 as usize)
    }
}

/// How a callback that takes a handle by address gets it.
pub fn handles_for(_callback: usize) -> impl Fn(u32) -> CHandle {
    CHandle::of
}

/// An argument that the call may ignore, and the program may have left unset.
#[inline(always)]
pub fn harmless<H>(handle: H) -> H {
    handle
}

/// `MPI_IN_PLACE` and `MPI_BUFFER_AUTOMATIC` are the engine's, negated. No real address is negative.
#[inline(always)]
pub fn buffer(address: *mut u8) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut((address.expose_provenance() as isize).unsigned_abs())
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CStatus {
    low_bytes: u32,
    high_bytes_and_cancelled: u32,
    pub(super) source: i32,
    pub(super) tag: i32,
    pub(super) error: i32,
}

impl CStatus {
    /// The bytes received, and whether the operation was cancelled.
    pub(super) fn outcome(&self) -> (usize, bool) {
        let high = self.high_bytes_and_cancelled as usize;
        (high >> 1 << 32 | self.low_bytes as usize, high & 1 != 0)
    }

    #[inline(always)]
    pub(super) fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        self.low_bytes = bytes as u32;
        self.high_bytes_and_cancelled = ((bytes >> 32) as u32) << 1 | u32::from(cancelled);
    }
}

// The header leaves these to the library.
#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = facts::UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = facts::WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = facts::T_PVAR_ALL_HANDLES;

/// `MPI_COMM_DUP_FN` and its kin.
#[unsafe(export_name = "MPIR_Dup_fn")]
extern "C" fn duplicate(
    _: i32,
    _: i32,
    _: usize,
    value: usize,
    copy: &mut usize,
    flag: &mut i32,
) -> i32 {
    (*copy, *flag) = (value, 1);
    0
}
