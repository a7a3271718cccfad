//! What Fortran's modules have and C has not.

use crate::{Address, report};

/// `MPI_F_sync_reg` does its work by being a call that the compiler cannot see into.
pub extern "C" fn nothing() {}

/// `MPI_Sizeof`.
pub unsafe extern "C" fn size<const BYTES: i32>(_: Address, size: &mut i32, ierror: Address) {
    *size = BYTES;
    // SAFETY: the program's word.
    unsafe { report(ierror, 0) }
}

/// `==` of handles.
pub extern "C" fn same(a: &i32, b: &i32) -> i32 {
    (a == b).into()
}

/// `/=` of handles.
pub extern "C" fn different(a: &i32, b: &i32) -> i32 {
    (a != b).into()
}

/// gfortran's description of a derived type that is made of `LEN` integers.
#[repr(C)]
pub struct TypeTable<const LEN: usize> {
    hash: u32,
    size: usize,
    parent: usize,
    initial_value: *const [i32; LEN],
    copy: unsafe extern "C" fn(*const [i32; LEN], *mut [i32; LEN]),
    finalizers: [usize; 2],
}

impl<const LEN: usize> TypeTable<LEN> {
    pub const fn new(hash: u32, initial_value: *const [i32; LEN]) -> Self {
        unsafe extern "C" fn copy<T>(from: *const T, to: *mut T) {
            // SAFETY: gfortran passes two values of the type.
            unsafe { to.copy_from(from, 1) }
        }
        Self { hash, size: 4 * LEN, parent: 0, initial_value, copy, finalizers: [0; 2] }
    }
}
