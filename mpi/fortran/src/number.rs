//! C's copies of numbers that Fortran counts or sizes otherwise. Dropping one stores the result.

use crate::{Address, read, write};

const UNSET: i32 = i32::MIN;

/// A position in an array of requests, which Fortran counts from 1.
pub struct Index(Address, i32);

impl Index {
    pub unsafe fn new(place: Address) -> Self {
        Self(place, UNSET)
    }

    pub fn address(&mut self) -> Address {
        (&raw mut self.1).cast()
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        if self.1 != UNSET {
            // SAFETY: promised to `new`.
            unsafe { write(self.0, self.1 + i32::from(self.1 >= 0)) }
        }
    }
}

/// Several such, and their number.
pub struct Indices {
    first: Address,
    count: Address,
}

impl Indices {
    pub unsafe fn new(first: Address, count: Address) -> Self {
        // SAFETY: the program's word. A call that fails early leaves it alone.
        unsafe { write(count, 0_i32) };
        Self { first, count }
    }

    pub fn address(&mut self) -> Address {
        self.first
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: promised to `new`; the call has written that many.
        unsafe {
            for place in (0..read::<i32>(self.count)).map(|it| self.first.add(4 * it as usize)) {
                write(place, read::<i32>(place) + 1);
            }
        }
    }
}

/// An address that an MPI-1 call returns as an `INTEGER`. Differences survive the loss.
pub struct Narrowed(Address, i64);

impl Narrowed {
    pub unsafe fn new(place: Address) -> Self {
        Self(place, 0)
    }

    pub fn address(&mut self) -> Address {
        (&raw mut self.1).cast()
    }
}

impl Drop for Narrowed {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { write(self.0, self.1 as i32) }
    }
}

/// Displacements that an MPI-1 call takes as `INTEGER`s.
pub struct Widened(Vec<i64>);

impl Widened {
    pub unsafe fn new(first: Address, len: i32) -> Self {
        // SAFETY: the program's word.
        Self((0..len).map(|it| unsafe { read::<i32>(first.add(4 * it as usize)) }.into()).collect())
    }

    pub fn address(&mut self) -> Address {
        self.0.as_mut_ptr().cast()
    }
}

/// A pointer that Fortran has no place for.
#[derive(Default)]
pub struct Unwanted(usize);

impl Unwanted {
    pub fn address(&mut self) -> Address {
        (&raw mut self.0).cast()
    }
}
