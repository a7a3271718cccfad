//! A strict software model of `libcuda.so.1`. `gpu-model` has its rules.

mod attributes;
mod memory;
mod streams;

use cuda_sys::Handle;
use gpu_model::{
    CAPACITY, DEVICES, Error, Gpu, Result, STATUSES, call, current, entries, pop, push, put,
    set_current,
};
use std::ffi::{CStr, c_char, c_int, c_uint};

const VERSION: c_int = 13000;

fn status(number: c_int) -> Result<(c_int, &'static CStr, &'static CStr, &'static CStr)> {
    STATUSES.into_iter().find(|it| it.0 == number).ok_or(Error::InvalidValue)
}

unsafe fn put_text(room: *mut u8, len: c_int, text: &str) -> Result<()> {
    let bytes = text.bytes().take(len.max(1) as usize - 1).chain([0]);
    // SAFETY: the caller gives `len` bytes.
    bytes.enumerate().try_for_each(|(at, byte)| unsafe { put(room.wrapping_add(at), byte) })
}

unsafe fn create_context(gpu: &mut Gpu, made: *mut Handle, device: c_int) -> Result<()> {
    // SAFETY: the caller gives room for it.
    unsafe { put(made, gpu.create_context(device).inspect(|&handle| push(handle))?) }
}

entries! { call;
    cuInit(_flags: c_uint) = |gpu| {
        gpu.is_started = true;
        Ok(())
    };
    cuDriverGetVersion(version: *mut c_int) = |_| put(version, VERSION);
    cuGetErrorName(number: c_int, name: *mut *const c_char) = |_| put(name, status(number)?.1.as_ptr());
    cuGetErrorString(number: c_int, words: *mut *const c_char) = |_| put(words, status(number)?.3.as_ptr());

    cuDeviceGetCount(count: *mut c_int) = |gpu| gpu.device(0).and_then(|_| put(count, DEVICES as c_int));
    cuDeviceGet(device: *mut c_int, ordinal: c_int) = |gpu| put(device, gpu.device(ordinal)? as c_int);
    cuDeviceGetName(room: *mut u8, len: c_int, device: c_int) = |gpu| {
        put_text(room, len, &format!("Tutti's model {}", gpu.device(device)?))
    };
    cuDeviceGetPCIBusId(room: *mut u8, len: c_int, device: c_int) = |gpu| {
        put_text(room, len, &format!("0000:f{}:00.0", gpu.device(device)?))
    };
    cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: c_int) = |gpu| put(uuid, [1 + gpu.device(device)? as u8; 16]);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int) = |gpu| {
        gpu.device(device).and_then(|_| put(bytes, CAPACITY / DEVICES))
    };
    cuDeviceGetAttribute(value: *mut c_int, name: c_int, device: c_int) = |gpu| {
        put(value, attributes::of_device(name, gpu.device(device)?))
    };
    cuDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int) = |gpu| {
        put(can, (gpu.device(device)? != gpu.device(peer)?).into())
    };

    cuDevicePrimaryCtxRetain(handle: *mut Handle, device: c_int) = |gpu| put(handle, gpu.retain_primary(device)?);
    cuDevicePrimaryCtxRelease_v2(device: c_int) = |gpu| gpu.release_primary(device);
    cuDevicePrimaryCtxReset_v2(device: c_int) = |gpu| gpu.reset_primary(device);
    cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, is_active: *mut c_int) = |gpu| {
        put(is_active, gpu.primary(device)?.1.into()).and(put(flags, 0))
    };
    cuCtxCreate_v2(made: *mut Handle, _flags: c_uint, device: c_int) = |gpu| create_context(gpu, made, device);
    cuCtxCreate_v4(made: *mut Handle, _parameters: usize, _flags: c_uint, device: c_int) = |gpu| {
        create_context(gpu, made, device)
    };
    cuCtxDestroy_v2(handle: Handle) = |gpu| {
        gpu.destroy_context(handle).inspect(|()| _ = (current() == handle).then(pop))
    };
    cuCtxGetCurrent(handle: *mut Handle) = |gpu| gpu.device(0).and_then(|_| put(handle, current()));
    cuCtxSetCurrent(handle: Handle) = |gpu| {
        let device = if handle == 0 { gpu.device(0) } else { gpu.describe(handle).map(|it| it.0) };
        device.map(|_| set_current(handle))
    };
    cuCtxPushCurrent_v2(handle: Handle) = |gpu| gpu.describe(handle).map(|_| push(handle));
    cuCtxPopCurrent_v2(handle: *mut Handle) = |_| pop().map(|popped| _ = put(handle, popped));
    cuCtxGetDevice(device: *mut c_int) = |gpu| put(device, gpu.describe(current())?.0 as c_int);
    cuCtxGetId(handle: Handle, id: *mut u64) = |gpu| {
        put(id, gpu.describe(if handle == 0 { current() } else { handle })?.1 as u64)
    };
    cuCtxSynchronize() = |gpu| gpu.drain_context(gpu.context()?);
    cuGetProcAddress_v2(_name: usize, found: *mut usize, _version: c_int, _flags: u64, why: *mut c_int) = |_| {
        _ = put(why, 1);
        put(found, 0).and(Err(Error::NotFound))
    };

    // No memory here is of `cuMemMap`.
    cuMemRetainAllocationHandle() = |_| Err(Error::InvalidValue);
}

/// Open MPI and UCX bind these as they are loaded.
macro_rules! unsupported {
    ($($name:ident)*) => { entries! { call; $($name() = |_| Err(Error::NotSupported);)* } };
}

unsupported! {
    cuIpcGetEventHandle cuMemAddressFree cuMemAddressReserve cuMemCreate cuMemExportToShareableHandle
    cuMemGetAccess cuMemGetAllocationGranularity cuMemGetAllocationPropertiesFromHandle
    cuMemImportFromShareableHandle cuMemMap cuMemPoolDestroy cuMemPoolExportPointer
    cuMemPoolExportToShareableHandle cuMemPoolGetAccess cuMemPoolImportFromShareableHandle
    cuMemPoolImportPointer cuMemPoolSetAccess cuMemRangeGetAttribute cuMemRelease cuMemSetAccess cuMemUnmap
}
