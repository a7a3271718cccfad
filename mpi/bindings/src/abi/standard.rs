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

pub type CStatus = super::plain_status::PlainStatus<2>;
