//! The standard ABI, whose constants are the engine's own.

use super::{CHandle, Form};

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Word(usize);

impl Form for Word {
    #[inline(always)]
    fn number(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    fn of(number: u32) -> Self {
        Self(number as usize)
    }
}

/// How a callback that takes a handle by address gets it. Fortran's read the lower half.
pub fn handles_for(_callback: usize) -> impl Fn(u32) -> CHandle {
    CHandle::of
}

#[repr(C, packed(4))]
#[derive(Clone, Copy, Default)]
pub struct CStatus {
    pub(super) source: i32,
    pub(super) tag: i32,
    pub(super) error: i32,
    cancelled: i32,
    bytes: usize,
    unused: [i32; 2],
}

impl CStatus {
    /// The bytes received, and whether the operation was cancelled.
    pub(super) fn outcome(&self) -> (usize, bool) {
        (self.bytes, self.cancelled != 0)
    }

    #[inline(always)]
    pub(super) fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes, cancelled.into());
    }
}
