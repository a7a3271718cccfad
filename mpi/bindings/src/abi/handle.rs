//! Handles, between the interface's forms and the engine's numbers.

use super::{facts, interface};
use crate::output::{Load, Store};
use tutti_engine::request::{Request, Requests};
use tutti_engine::{Handle, Result, constants, not_null};

/// A way to hold a handle.
pub trait Form: Copy {
    fn number(self) -> u32;
    fn of(number: u32) -> Self;
}

impl Form for u32 {
    #[inline(always)]
    fn number(self) -> u32 {
        self
    }

    fn of(number: u32) -> Self {
        number
    }
}

/// The default form is as wide as a pointer, and can pass a handle of any kind to a callback.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct CHandle<F = interface::Word>(pub(super) F);

impl<F: Form> CHandle<F> {
    #[inline(always)]
    pub fn of(number: u32) -> Self {
        Self(F::of(number))
    }

    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0.number()
    }

    #[cfg(not(interface = "standard"))]
    #[inline(always)]
    pub fn translated(self) -> CHandle<u32> {
        CHandle(self.number())
    }

    #[inline(always)]
    pub fn to_fortran(self) -> i32 {
        facts::integer_of(self.number())
    }
}

/// `null` is the null handle of the kind that is meant.
#[inline(always)]
pub fn from_fortran<F: Form>(null: u32, integer: i32) -> CHandle<F> {
    CHandle::of(facts::number_of(null, integer))
}

#[inline(always)]
pub fn handle<T>(handle: CHandle<impl Form>) -> Handle<T> {
    Handle::new(handle.number())
}

impl<T, F: Form> Load<CHandle<F>> for Handle<T> {
    #[inline(always)]
    fn load(from: CHandle<F>) -> Self {
        handle(from)
    }
}

impl<T, F: Form> Store<CHandle<F>> for Handle<T> {
    #[inline(always)]
    fn stored(self) -> Option<CHandle<F>> {
        Some(CHandle::of(self.number()))
    }
}

pub type ToolHandle = CHandle<OfTools>;

/// The form of the tool interface's handles.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct OfTools(usize);

impl Form for OfTools {
    fn number(self) -> u32 {
        match self.0 {
            facts::T_PVAR_ALL_HANDLES => constants::T_PVAR_ALL_HANDLES,
            number => number as u32,
        }
    }

    fn of(number: u32) -> Self {
        Self(number as usize)
    }
}

/// The program's array of requests.
#[derive(Clone, Copy)]
pub struct RequestArray {
    first: *mut facts::Request,
    len: usize,
}

impl RequestArray {
    /// # Safety
    /// `first` is null, or leads to `len` handles for as long as the result lives.
    #[inline(always)]
    pub unsafe fn new(first: *mut facts::Request, len: usize, name: &'static str) -> Result<Self> {
        if len > 0 {
            not_null(first, name)?;
        }
        Ok(Self { first, len })
    }
}

impl Requests for RequestArray {
    #[inline(always)]
    fn get(self, index: usize) -> Handle<Request> {
        assert!(index < self.len);
        // SAFETY: promised to `new`.
        handle(unsafe { self.first.add(index).read() })
    }

    #[inline(always)]
    fn clear(self, index: usize) {
        assert!(index < self.len);
        // SAFETY: promised to `new`.
        unsafe { self.first.add(index).write(CHandle::of(constants::REQUEST_NULL)) }
    }
}
