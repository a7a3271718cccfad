//! Packing by the program's own request.
//!
//! # Safety
//! The packed side of each call is null, or has the `size` bytes that the call says.

#![allow(clippy::missing_safety_doc)]

use super::{Data, Region, Type};
use crate::constants::BYTE;
use crate::{Comm, Engine, Handle, Result, Subject, fail};
use std::slice;

/// What a communicator asserts of memory is about its messages.
#[inline(always)]
fn checked(mpi: &Engine, region: Region) -> Result<Data> {
    Region { subject: Subject::NONE, ..region }.check(mpi)
}

/// [`claim`], as data that may be on a device.
#[inline(always)]
unsafe fn claimed(
    mpi: &Engine,
    (packed, size): (*mut u8, i64),
    position: &mut i64,
    len: usize,
) -> Result<Data> {
    let (first, names) = (claim(packed, size, position, len)?, &["the packed buffer", "", ""]);
    // SAFETY: the bytes claimed lie within the packed buffer.
    unsafe { Region::new(first, len as i64, Handle::new(BYTE), names, Subject::NONE) }.check(mpi)
}

#[inline(always)]
fn copy(from: &Data, to: &Data) -> Result<()> {
    to.target().copy_from(from.source());
    from.settle().and(to.settle())
}

/// Takes the next `len` bytes of a packed buffer, and moves the position past them.
#[inline(always)]
fn claim(packed: *mut u8, size: i64, position: &mut i64, len: usize) -> Result<*mut u8> {
    let at = *position;
    if size < 0 || at < 0 {
        return Err(fail!(ERR_ARG, "position is {at} in {size} bytes; neither can be negative"));
    }
    if len == 0 {
        return Ok(std::ptr::dangling_mut());
    }
    if len as i64 > size - at {
        return Err(fail!(
            ERR_TRUNCATE,
            "{len} bytes from position {at} reach beyond the packed buffer's {size}"
        ));
    }
    if packed.is_null() {
        return Err(fail!(ERR_BUFFER, "the packed buffer is a null pointer"));
    }
    *position += len as i64;
    Ok(packed.wrapping_add(at as usize))
}

fn bytes(count: usize, each: usize) -> Result<usize> {
    let bytes = count.checked_mul(each).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| fail!(ERR_COUNT, "{count} elements are more than memory can hold"))
}

fn require_external32(datarep: &[u8]) -> Result<()> {
    match datarep {
        b"external32" => Ok(()),
        _ => Err(fail!(
            ERR_UNSUPPORTED_DATAREP,
            "datarep is \"{}\"; only \"external32\" can be packed",
            datarep.escape_ascii()
        )),
    }
}

#[inline(always)]
pub unsafe fn pack(
    mpi: &Engine,
    from: Region,
    packed: *mut u8,
    size: i64,
    position: &mut i64,
    _: &Comm,
) -> Result<()> {
    let data = checked(mpi, from)?;
    // SAFETY: the caller's promise.
    copy(&data, &unsafe { claimed(mpi, (packed, size), position, data.buffer.len) }?)
}

#[inline(always)]
pub unsafe fn unpack(
    mpi: &Engine,
    packed: *mut u8,
    size: i64,
    position: &mut i64,
    to: Region,
    _: &Comm,
) -> Result<()> {
    let data = checked(mpi, to)?;
    // SAFETY: the caller's promise.
    copy(&unsafe { claimed(mpi, (packed, size), position, data.buffer.len) }?, &data)
}

pub fn pack_size(_: &Engine, count: usize, datatype: &Type, _: &Comm) -> Result<usize> {
    bytes(count, datatype.inner.size())
}

pub unsafe fn pack_external(
    mpi: &Engine,
    datarep: &[u8],
    from: Region,
    packed: *mut u8,
    size: i64,
    position: &mut i64,
) -> Result<()> {
    let (data, datatype) = (from.check(mpi)?, mpi.object(from.datatype, "datatype")?);
    let len = pack_external_size(mpi, datarep, from.count as usize, &datatype)?;
    // SAFETY: the caller's promise.
    let to = unsafe { claimed(mpi, (packed, size), position, len) }?;
    let Some(first) = to.source().address() else {
        let mut bytes = vec![0; len];
        datatype.inner.pack_external(data.source(), &mut bytes);
        return data.settle().and_then(|()| copy(&Data::of(&mut bytes), &to));
    };
    // SAFETY: as above.
    datatype.inner.pack_external(data.source(), unsafe { slice::from_raw_parts_mut(first, len) });
    data.settle()
}

pub unsafe fn unpack_external(
    mpi: &Engine,
    datarep: &[u8],
    packed: *mut u8,
    size: i64,
    position: &mut i64,
    to: Region,
) -> Result<()> {
    let (data, datatype) = (to.check(mpi)?, mpi.object(to.datatype, "datatype")?);
    let len = pack_external_size(mpi, datarep, to.count as usize, &datatype)?;
    // SAFETY: the caller's promise.
    let from = unsafe { claimed(mpi, (packed, size), position, len) }?;
    let bytes = match from.source().address() {
        // SAFETY: as above.
        Some(first) => unsafe { slice::from_raw_parts(first, len) },
        None => &from.copy(mpi)?,
    };
    datatype.inner.unpack_external(bytes, data.target());
    data.settle()
}

pub fn pack_external_size(_: &Engine, datarep: &[u8], count: usize, of: &Type) -> Result<usize> {
    require_external32(datarep)?;
    bytes(count, of.inner.external_size())
}
