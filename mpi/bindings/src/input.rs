//! Checks and conversions of inputs.
//!
//! # Safety
//! The unsafe functions here take the program's word that a pointer which is not null leads to
//! what the standard says, until the call returns.

use crate::abi::{CHandle, Form, Number};
use crate::output::Load;
use std::ffi::CStr;
use tutti_engine::{Array, Codec, Engine, Result, constants, fail, not_null, p2p};

#[inline(always)]
pub fn count(value: i64, name: &'static str) -> Result<usize> {
    usize::try_from(value).map_err(|_| fail!(ERR_COUNT, "{name} is {value}; it cannot be negative"))
}

/// The length of an array.
#[inline(always)]
pub fn length(value: i64, name: &'static str) -> Result<usize> {
    match name {
        "count" | "incount" => count(value, name),
        _ if value >= 0 => Ok(value as usize),
        "ndims" => Err(fail!(ERR_DIMS, "{name} is {value}; it cannot be negative")),
        _ => Err(fail!(ERR_ARG, "{name} is {value}; it cannot be negative")),
    }
}

#[inline(always)]
pub fn tag(mpi: &Engine, value: i32, name: &'static str) -> Result<i32> {
    let highest = mpi.max_tag();
    if value as u32 > highest as u32 {
        return Err(fail!(ERR_TAG, "{name} is {value}; it must be from 0 to {highest}"));
    }
    Ok(value)
}

/// A tag or `MPI_ANY_TAG`.
#[inline(always)]
pub fn anytag(mpi: &Engine, value: i32, name: &'static str) -> Result<i32> {
    if value == constants::ANY_TAG { Ok(p2p::ANY_TAG) } else { tag(mpi, value, name) }
}

#[inline(always)]
pub unsafe fn read<C, T: Load<C>>(from: *const C, name: &'static str) -> Result<T> {
    not_null(from, name)?;
    // SAFETY: the program's word.
    Ok(T::load(unsafe { from.read() }))
}

pub unsafe fn string<'a>(text: *const u8, name: &'static str) -> Result<&'a [u8]> {
    not_null(text, name)?;
    // SAFETY: the program's word.
    Ok(unsafe { CStr::from_ptr(text.cast()) }.to_bytes())
}

/// The words of a command line, which may be absent.
pub unsafe fn strings<'a>(words: *mut *mut u8, count: i32) -> Vec<&'a [u8]> {
    let count = if words.is_null() { 0 } else { count.max(0) as usize };
    // SAFETY: the program's word.
    (0..count).map_while(|index| unsafe { string(*words.add(index), "argv").ok() }).collect()
}

/// What arrays are made of.
pub trait Element: Copy {
    const IS_INT: bool = false;
    const CODEC: Codec = Codec {
        is_int: Self::IS_INT,
        // SAFETY: an array uses its codec only within its bounds.
        read: |first, index| unsafe { first.cast::<Self>().add(index).read().widen() },
        read_all: |first, len| {
            // SAFETY: likewise.
            (0..len)
                .map(|index| unsafe { first.cast::<Self>().add(index).read().widen() })
                .collect()
        },
        // SAFETY: likewise.
        write: |first, index, value| unsafe {
            first.cast::<Self>().add(index).write(Self::narrow(value))
        },
    };

    fn widen(self) -> i64;
    fn narrow(value: i64) -> Self;
}

impl<T: Number> Element for T {
    const IS_INT: bool = size_of::<T>() == size_of::<i32>();

    fn widen(self) -> i64 {
        self.to_i64()
    }

    fn narrow(value: i64) -> Self {
        Self::or_undefined(value)
    }
}

impl<F: Form> Element for CHandle<F> {
    fn widen(self) -> i64 {
        self.number().into()
    }

    fn narrow(value: i64) -> Self {
        Self::of(value as u32)
    }
}

#[inline]
pub unsafe fn array<T: Element>(first: *mut T, name: &'static str) -> Array {
    // SAFETY: the program's word.
    unsafe { Array::new(first.cast(), const { &T::CODEC }, name) }
}
