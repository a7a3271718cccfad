//! Allocations and copies.

use cuda_sys::*;
use gpu_model::{CAPACITY, Copy, DEVICES, Kind, Op, PITCH_ALIGNMENT, call, entries, put};
use std::ffi::c_uint;

fn copy_of(it: &Memcpy2D) -> Copy {
    let pick = |kind, host, device| if kind == CU_MEMORYTYPE_HOST { host } else { device };
    Copy {
        to: pick(it.dstMemoryType, it.dstHost, it.dstDevice)
            + it.dstY * it.dstPitch
            + it.dstXInBytes,
        from: pick(it.srcMemoryType, it.srcHost, it.srcDevice)
            + it.srcY * it.srcPitch
            + it.srcXInBytes,
        width: it.WidthInBytes,
        rows: it.Height,
        pitches: [it.dstPitch, it.srcPitch],
    }
}

entries! { call;
    cuMemAlloc_v2(made: *mut Address, len: usize) = |gpu| put(made, gpu.allocate(Kind::Device, len)?);
    cuMemAllocPitch_v2(made: *mut Address, pitch: *mut usize, width: usize, rows: usize, _unit: c_uint) = |gpu| {
        let step = width.next_multiple_of(PITCH_ALIGNMENT);
        put(made, gpu.allocate(Kind::Device, step * rows)?).and(put(pitch, step))
    };
    cuMemAllocAsync(made: *mut Address, len: usize, _stream: Handle) = |gpu| put(made, gpu.allocate(Kind::Pool, len)?);
    cuMemAllocManaged(made: *mut Address, len: usize, _flags: c_uint) = |gpu| {
        put(made, gpu.allocate(Kind::Managed, len)?)
    };
    cuMemAllocHost_v2(made: *mut Address, len: usize) = |gpu| put(made, gpu.allocate(Kind::Pinned, len)?);
    cuMemHostAlloc(made: *mut Address, len: usize, _flags: c_uint) = |gpu| put(made, gpu.allocate(Kind::Pinned, len)?);
    cuMemHostRegister_v2(start: Address, len: usize, _flags: c_uint) = |gpu| gpu.register(start, len);
    cuMemFree_v2(start: Address) = |gpu| if start == 0 { Ok(()) } else { gpu.free(start, Kind::OF_DEVICES) };
    cuMemFreeAsync(start: Address, _stream: Handle) = |gpu| gpu.free(start, Kind::OF_DEVICES);
    cuMemFreeHost(start: Address) = |gpu| gpu.free(start, &[Kind::Pinned]);
    cuMemHostUnregister(start: Address) = |gpu| gpu.free(start, &[Kind::Registered]);
    cuMemGetInfo_v2(free: *mut usize, all: *mut usize) = |gpu| {
        put(free, gpu.free_bytes()?).and(put(all, CAPACITY / DEVICES))
    };

    cuIpcGetMemHandle(handle: *mut [u64; 8], address: Address) = |gpu| put(handle, gpu.export(address)?);
    cuIpcOpenMemHandle_v2(made: *mut Address, handle: IpcMemHandle, _flags: c_uint) = |gpu| {
        put(made, gpu.import(handle.0)?)
    };
    cuIpcCloseMemHandle(start: Address) = |gpu| gpu.close_import(start);

    cuMemcpy2D_v2(it: &Memcpy2D) = |gpu| gpu.copy(0, copy_of(it), false);
    cuMemcpy2DAsync_v2(it: &Memcpy2D, stream: Handle) = |gpu| gpu.copy(stream, copy_of(it), true);
    cuMemsetD8_v2(start: Address, byte: u8, len: usize) = |gpu| gpu.queue(0, Op::Fill(start, byte, len));
    cuMemsetD8Async(start: Address, byte: u8, len: usize, stream: Handle) = |gpu| {
        gpu.queue(stream, Op::Fill(start, byte, len))
    };
}

/// Addresses say which way a copy goes.
macro_rules! copies {
    ($($name:ident $queued:ident)*) => { entries! { call; $(
        $name(to: Address, from: Address, len: usize) = |gpu| gpu.copy(0, Copy::run(to, from, len), false);
        $queued(to: Address, from: Address, len: usize, stream: Handle) = |gpu| {
            gpu.copy(stream, Copy::run(to, from, len), true)
        };
    )* } };
}

copies! {
    cuMemcpy cuMemcpyAsync
    cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2
    cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2
    cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2
}
