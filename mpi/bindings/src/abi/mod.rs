//! The standard ABI: how handles, statuses and callbacks look in C. Its constants are the engine's
//! own, so they pass unchanged.

pub mod callback;
mod status;

pub use callback::Callback;
pub use status::{CStatus, StatusArray};

use crate::input;
use crate::output::{Load, Store};
use tutti_engine::request::{Request, Requests};
use tutti_engine::{Array, Handle, Result, constants, not_null};

/// A handle of any kind: the engine's number, as wide as a pointer.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct CHandle(usize);

impl CHandle {
    #[inline(always)]
    pub fn from_int(number: i32) -> Self {
        Self(number as u32 as usize)
    }

    #[inline(always)]
    pub fn to_int(self) -> i32 {
        self.0 as i32
    }
}

#[inline(always)]
pub fn handle<T>(handle: CHandle) -> Handle<T> {
    Handle::new(handle.0 as u32)
}

impl<T> Load<CHandle> for Handle<T> {
    #[inline(always)]
    fn load(from: CHandle) -> Self {
        handle(from)
    }
}

impl<T> Store<CHandle> for Handle<T> {
    #[inline(always)]
    fn stored(self) -> Option<CHandle> {
        Some(CHandle(self.number() as usize))
    }
}

/// `int`, `MPI_Aint` or `MPI_Count`.
pub trait Number: Copy {
    fn to_i64(self) -> i64;
    /// `MPI_UNDEFINED` stands for a value that does not fit.
    fn or_undefined(value: i64) -> Self;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            #[inline(always)]
            fn to_i64(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn or_undefined(value: i64) -> Self {
                value.try_into().unwrap_or(constants::UNDEFINED as Self)
            }
        }
    )*};
}
numbers!(i32, i64, isize);

/// `None` for `MPI_UNWEIGHTED`.
///
/// # Safety
/// As for [`input::array`].
pub unsafe fn weights(first: *mut i32, name: &'static str) -> Option<Array> {
    let first = match first.addr() {
        constants::UNWEIGHTED => return None,
        constants::WEIGHTS_EMPTY => std::ptr::null_mut(),
        _ => first,
    };
    // SAFETY: the caller's promise.
    Some(unsafe { input::array(first, name) })
}

/// The program's array of requests.
#[derive(Clone, Copy)]
pub struct RequestArray {
    first: *mut CHandle,
    len: usize,
}

impl RequestArray {
    /// # Safety
    /// `first` is null, or leads to `len` handles for as long as the result lives.
    #[inline(always)]
    pub unsafe fn new(first: *mut CHandle, len: usize, name: &'static str) -> Result<Self> {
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
        unsafe { self.first.add(index).write(CHandle(constants::REQUEST_NULL as usize)) }
    }
}
