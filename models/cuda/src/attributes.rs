//! What the driver says of devices and pointers.

use cuda_sys::*;
use gpu_model::{Allocation, Error, Kind, Result, call, entries, put};
use std::ffi::{c_int, c_uint};

const MAX_PITCH: c_int = 11;
const PCI_BUS_ID: c_int = 33;
const UNIFIED_ADDRESSING: c_int = 41;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const MANAGED_MEMORY: c_int = 83;

/// Zero for a feature that the model lacks.
pub fn of_device(name: c_int, device: usize) -> c_int {
    match name {
        MAX_PITCH => c_int::MAX,
        PCI_BUS_ID => 0xf0 + device as c_int,
        UNIFIED_ADDRESSING | MANAGED_MEMORY => 1,
        COMPUTE_CAPABILITY_MAJOR => 9,
        _ => 0,
    }
}

/// Zero for memory that the driver does not know.
unsafe fn of_pointer(
    room: *mut u8,
    name: c_int,
    address: usize,
    found: Option<Allocation>,
) -> Result<()> {
    let value = |of: fn(Allocation) -> usize| found.map_or(0, of);
    // SAFETY: the caller gives room for the attribute's type.
    let (long, short) = unsafe {
        (|value: usize| put(room.cast(), value), |value| put(room.cast(), value as c_uint))
    };
    match name {
        CU_POINTER_ATTRIBUTE_CONTEXT => long(value(|it| it.context)),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => short(value(|it| match it.kind {
            Kind::Pinned | Kind::Registered => CU_MEMORYTYPE_HOST as usize,
            _ => CU_MEMORYTYPE_DEVICE as usize,
        })),
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => long(found.map_or(0, |_| address)),
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS => short(0),
        CU_POINTER_ATTRIBUTE_BUFFER_ID => long(value(|it| it.id)),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => short(value(|it| (it.kind == Kind::Managed).into())),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => short(value(|it| it.device)),
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE => {
            short(value(|it| (it.kind == Kind::Device).into()))
        }
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => long(value(|it| it.start)),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => long(value(|it| it.len)),
        CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES => long(0),
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            long(value(|it| usize::from(it.kind == Kind::Pool) * (it.device + 1)))
        }
        _ => Err(Error::InvalidValue),
    }
}

entries! { call;
    cuPointerGetAttributes(count: c_uint, names: *const c_int, rooms: *const *mut u8, address: usize) = |gpu| {
        let found = gpu.device(0).map(|_| gpu.allocation(address))?;
        (0..count as usize).try_for_each(|at| of_pointer(*rooms.add(at), *names.add(at), address, found))
    };
    cuPointerGetAttribute(room: *mut u8, name: c_int, address: usize) = |gpu| {
        let found = gpu.device(0).and_then(|_| gpu.allocation(address).ok_or(Error::InvalidValue))?;
        of_pointer(room, name, address, Some(found))
    };
    // It asks for synchronous copies, which may still return early here.
    cuPointerSetAttribute(_value: usize, name: c_int, address: usize) = |gpu| {
        let found = gpu.allocation(address).filter(|_| name == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
        found.map(drop).ok_or(Error::InvalidValue)
    };
    cuMemGetAddressRange_v2(start: *mut usize, len: *mut usize, address: usize) = |gpu| {
        let found = gpu.context().and_then(|_| gpu.allocation(address).ok_or(Error::NotFound))?;
        _ = (put(start, found.start), put(len, found.len));
        Ok(())
    };
}
