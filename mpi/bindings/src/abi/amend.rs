//! The few values that no parameter's kind translates.
//!
//! # Safety
//! Each function that takes pointers follows a call that has just written through them.

use super::Family;
use super::facts::{self, BlockSize, Code, Distribution, Flavor, Model, Order, Rank};
use std::sync::{Mutex, PoisonError};
use tutti_engine::constants::*;
use tutti_engine::datatype::{Type, get_envelope};
use tutti_engine::{Engine, Handle};

pub fn displacement(given: i64) -> i64 {
    match given {
        facts::DISPLACEMENT_CURRENT => DISPLACEMENT_CURRENT,
        DISPLACEMENT_CURRENT => facts::DISPLACEMENT_CURRENT,
        _ => given,
    }
}

/// This is not the standard ABI, and programs that probe a library rely on being told so.
pub unsafe fn abi_version(major: *mut i32, minor: *mut i32) {
    // SAFETY: the caller's promise.
    unsafe { (*major, *minor) = (-1, -1) }
}

pub unsafe fn detached(address: *mut *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        if address.read_unaligned().addr() == BUFFER_AUTOMATIC {
            address.write_unaligned(std::ptr::without_provenance_mut(facts::BUFFER_AUTOMATIC));
        }
    }
}

/// Some predefined attributes point to a constant.
pub unsafe fn attribute(key: i32, value: *mut *mut u8, is_set: bool) {
    static VALUES: Mutex<Vec<&i32>> = Mutex::new(Vec::new());
    let to_c = match key {
        _ if !is_set => return,
        IO | HOST => Rank::to_c,
        LASTUSEDCODE => Code::to_c,
        WIN_CREATE_FLAVOR => Flavor::to_c,
        WIN_MODEL => Model::to_c,
        _ => return,
    };
    let value = value.cast::<&i32>();
    // SAFETY: the caller's promise; each of those attributes points to an `int`.
    let constant = to_c(*unsafe { value.read_unaligned() });
    let mut values = VALUES.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = values.iter().copied().find(|&&kept| kept == constant).unwrap_or_else(|| {
        values.push(Box::leak(Box::new(constant)));
        values[values.len() - 1]
    });
    // SAFETY: the caller's promise.
    unsafe { value.write_unaligned(kept) }
}

/// The integers of an array's type end with its order. A distributed one has, before that, a
/// distribution, a block size and a number of processes for each dimension.
pub unsafe fn contents(datatype: Handle<Type>, integers: *mut i32) {
    let envelope = Engine::with(|mpi| get_envelope(mpi, &*mpi.object(datatype, "datatype")?));
    let Ok((len, .., combiner @ (COMBINER_SUBARRAY | COMBINER_DARRAY))) = envelope else { return };
    // SAFETY: the caller's promise.
    let integers = unsafe { std::slice::from_raw_parts_mut(integers, len) };
    let Some((order, rest)) = integers.split_last_mut() else { return };
    *order = Order::to_c(*order);
    if combiner == COMBINER_DARRAY {
        let dimensions = rest[2] as usize;
        let first = rest.len() - 3 * dimensions;
        for axis in first..first + dimensions {
            rest[axis] = Distribution::to_c(rest[axis]);
            rest[axis + dimensions] = BlockSize::to_c(rest[axis + dimensions]);
        }
    }
}
