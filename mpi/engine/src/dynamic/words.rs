//! Strings that only the root of a call has to give, and that so are read only there.
//!
//! # Safety
//! For each `new`: if the engine reads the value, which it does only at the root and during the
//! call, the pointer is null or leads to what the standard says.
#![allow(clippy::missing_safety_doc)]

use crate::{Result, not_null};
use std::ffi::{CStr, c_char};

/// One string.
pub struct Word(*const c_char);

/// An array of strings.
pub struct Words(*const *const c_char);

/// An array of [`Words`].
pub struct WordLists(*const *const *const c_char);

impl Word {
    pub unsafe fn new<T>(first: *mut T) -> Self {
        Self(first.cast())
    }

    pub(super) fn read(&self, name: &'static str) -> Result<Vec<u8>> {
        not_null(self.0, name)?;
        // SAFETY: promised to `new`.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes().to_vec())
    }
}

impl Words {
    pub unsafe fn new<T>(first: *mut T) -> Self {
        Self(first.cast())
    }

    pub(super) fn get(&self, index: usize, name: &'static str) -> Result<Vec<u8>> {
        not_null(self.0, name)?;
        // SAFETY: promised to `new`.
        Word(unsafe { *self.0.add(index) }).read(name)
    }

    /// Up to the null pointer that ends them. There are none in `MPI_ARGV_NULL`.
    pub(super) fn all(&self) -> Vec<Vec<u8>> {
        (0..).map_while(|index| self.get(index, "argv").ok()).collect()
    }
}

impl WordLists {
    pub unsafe fn new<T>(first: *mut T) -> Self {
        Self(first.cast())
    }

    /// Each is empty in `MPI_ARGVS_NULL`.
    pub(super) fn get(&self, index: usize) -> Words {
        // SAFETY: promised to `new`.
        Words(if self.0.is_null() { std::ptr::null() } else { unsafe { *self.0.add(index) } })
    }
}
