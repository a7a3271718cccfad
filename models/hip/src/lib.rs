//! A strict software model of `libamdhip64.so.6`. `gpu-model` has its rules.
//!
//! With `GPU_MODEL_ROCM=5` it has the numbers and the errors of that release.

use gpu_model::{
    Copy, DEVICES, Error, Gpu, Kind, Op, Result, STATUSES, current, entries, put, set_current,
};
use hip_sys::*;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::LazyLock;

static IS_ROCM_5: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("GPU_MODEL_ROCM").is_some_and(|it| it == "5"));

thread_local! {
    static DEVICE: Cell<c_int> = const { Cell::new(0) };
    static LAST_FAILURE: Cell<Status> = const { Cell::new(hipSuccess) };
}

/// For a call that needs no device.
fn ask(name: &'static str, mut body: impl FnMut(&mut Gpu) -> Result<()>) -> Status {
    let status = gpu_model::call(name, |gpu| {
        (gpu.is_started, gpu.takes_any_pitch) = (true, true);
        body(gpu)
    });
    LAST_FAILURE.set(if status == hipSuccess { LAST_FAILURE.get() } else { status });
    status
}

/// The thread's device gets its context at the first call that needs one.
fn call(name: &'static str, mut body: impl FnMut(&mut Gpu) -> Result<()>) -> Status {
    ask(name, |gpu| {
        let (handle, is_live) = gpu.primary(DEVICE.get())?;
        if !is_live {
            gpu.retain_primary(DEVICE.get())?;
        }
        set_current(handle);
        body(gpu)
    })
}

fn describe(gpu: &Gpu, address: usize) -> Result<PointerAttributes> {
    let Some(found) = gpu.allocation(address) else {
        let unknown = PointerAttributes {
            r#type: hipMemoryTypeUnregistered,
            device: -2,
            ..Default::default()
        };
        return if *IS_ROCM_5 { Err(Error::InvalidValue) } else { Ok(unknown) };
    };
    let memory_type = match found.kind {
        kind if *IS_ROCM_5 => OLD_MEMORY_TYPE_DEVICE * c_int::from(kind.is_on_device()),
        Kind::Managed => hipMemoryTypeManaged,
        Kind::Pinned | Kind::Registered => hipMemoryTypeHost,
        _ => hipMemoryTypeDevice,
    };
    let (device, is_managed) = (found.device as c_int, (found.kind == Kind::Managed).into());
    Ok(PointerAttributes {
        r#type: memory_type,
        device,
        devicePointer: address,
        isManaged: is_managed,
        ..Default::default()
    })
}

fn text_of(
    status: Status,
    pick: fn(&'static CStr, &'static CStr) -> &'static CStr,
) -> *const c_char {
    STATUSES
        .iter()
        .find(|it| it.0 == status)
        .map_or(c"hipErrorUnknown", |it| pick(it.2, it.3))
        .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(status: Status) -> *const c_char {
    text_of(status, |name, _| name)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(status: Status) -> *const c_char {
    text_of(status, |_, words| words)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> Status {
    LAST_FAILURE.replace(hipSuccess)
}

entries! { ask;
    hipInit(_flags: c_uint) = |_| Ok(());
    hipRuntimeGetVersion(version: *mut c_int) = |_| put(version, if *IS_ROCM_5 { 50_200_000 } else { 60_400_000 });
    hipGetDeviceCount(count: *mut c_int) = |_| put(count, DEVICES as c_int);
    hipGetDevice(device: *mut c_int) = |_| put(device, DEVICE.get());
    hipSetDevice(device: c_int) = |gpu| gpu.device(device).map(|_| DEVICE.set(device));
    hipMemGetAddressRange(start: *mut usize, len: *mut usize, address: usize) = |gpu| {
        let found = gpu.allocation(address).ok_or(Error::NotFound)?;
        put(start, found.start).and(put(len, found.len))
    };
    hipPointerGetAttributes(found: *mut PointerAttributes, address: usize) = |gpu| put(found, describe(gpu, address)?);
}

entries! { call;
    hipDeviceSynchronize() = |gpu| gpu.drain_context(current());

    hipMalloc(made: *mut usize, len: usize) = |gpu| put(made, gpu.allocate(Kind::Device, len)?);
    hipMallocAsync(made: *mut usize, len: usize, _stream: Stream) = |gpu| put(made, gpu.allocate(Kind::Pool, len)?);
    hipMallocManaged(made: *mut usize, len: usize, _flags: c_uint) = |gpu| put(made, gpu.allocate(Kind::Managed, len)?);
    hipHostMalloc(made: *mut usize, len: usize, _flags: c_uint) = |gpu| put(made, gpu.allocate(Kind::Pinned, len)?);
    hipHostRegister(start: usize, len: usize, _flags: c_uint) = |gpu| gpu.register(start, len);
    hipFree(start: usize) = |gpu| if start == 0 { Ok(()) } else { gpu.free(start, Kind::OF_DEVICES) };
    hipFreeAsync(start: usize, _stream: Stream) = |gpu| gpu.free(start, Kind::OF_DEVICES);
    hipHostFree(start: usize) = |gpu| gpu.free(start, &[Kind::Pinned]);
    hipHostUnregister(start: usize) = |gpu| gpu.free(start, &[Kind::Registered]);
    hipDeviceReset() = |gpu| gpu.reset_primary(DEVICE.get());

    hipIpcGetMemHandle(handle: *mut [u64; 8], address: usize) = |gpu| put(handle, gpu.export(address)?);
    hipIpcOpenMemHandle(made: *mut usize, handle: IpcMemHandle, flags: c_uint) = |gpu| {
        let lazy = if *IS_ROCM_5 { OLD_LAZY_ENABLE_PEER_ACCESS } else { hipIpcMemLazyEnablePeerAccess };
        if flags == lazy { put(made, gpu.import(handle.0)?) } else { Err(Error::InvalidValue) }
    };
    hipIpcCloseMemHandle(start: usize) = |gpu| gpu.close_import(start);

    hipMemcpy(to: usize, from: usize, len: usize, _way: c_int) = |gpu| gpu.copy(0, Copy::run(to, from, len), false);
    hipMemcpyAsync(to: usize, from: usize, len: usize, _way: c_int, stream: Stream) = |gpu| {
        gpu.copy(stream, Copy::run(to, from, len), true)
    };
    hipMemcpy2DAsync(
        to: usize, to_pitch: usize, from: usize, from_pitch: usize, width: usize, rows: usize, _way: c_int, stream: Stream
    ) = |gpu| gpu.copy(stream, Copy { to, from, width, rows, pitches: [to_pitch, from_pitch] }, true);
    hipMemset(start: usize, byte: c_int, len: usize) = |gpu| gpu.queue(0, Op::Fill(start, byte as u8, len));
    hipMemsetAsync(start: usize, byte: c_int, len: usize, stream: Stream) = |gpu| {
        gpu.queue(stream, Op::Fill(start, byte as u8, len))
    };

    hipStreamCreate(made: *mut Stream) = |gpu| put(made, gpu.create_stream(true)?);
    hipStreamCreateWithFlags(made: *mut Stream, flags: c_uint) = |gpu| {
        put(made, gpu.create_stream(flags & hipStreamNonBlocking == 0)?)
    };
    hipStreamDestroy(stream: Stream) = |gpu| gpu.destroy_stream(stream);
    hipStreamGetDevice(stream: Stream, device: *mut c_int) = |gpu| {
        put(device, gpu.describe(gpu.context_of_stream(stream)?)?.0 as c_int)
    };
    hipStreamGetFlags(stream: Stream, flags: *mut c_uint) = |gpu| put(flags, (!gpu.is_blocking(stream)?).into());
    hipStreamQuery(stream: Stream) = |gpu| gpu.query_stream(stream);
    hipStreamSynchronize(stream: Stream) = |gpu| gpu.drain(stream);
    hipStreamWaitEvent(stream: Stream, event: usize, _flags: c_uint) = |gpu| gpu.queue_wait(stream, event);
    hipStreamWriteValue32(stream: Stream, word: usize, value: u32, _flags: c_uint) = |gpu| {
        gpu.queue(stream, Op::WriteWord(word, value))
    };
    hipStreamWaitValue32(stream: Stream, word: usize, value: u32, flags: c_uint, mask: u32) = |gpu| {
        ((flags, mask) == (hipStreamWaitValueEq, u32::MAX)).then_some(()).ok_or(Error::NotSupported)?;
        gpu.queue(stream, Op::AwaitWord(word, value))
    };
    hipLaunchHostFunc(stream: Stream, function: extern "C" fn(usize), state: usize) = |gpu| {
        gpu.queue(stream, Op::HostFunction(Some(Box::new(move || function(state)))))
    };

    hipEventCreate(made: *mut usize) = |gpu| put(made, gpu.create_event()?);
    hipEventDestroy(event: usize) = |gpu| gpu.destroy_event(event);
    hipEventRecord(event: usize, stream: Stream) = |gpu| gpu.record(event, stream);
    hipEventQuery(event: usize) = |gpu| gpu.query_event(event);
    hipEventSynchronize(event: usize) = |gpu| gpu.await_event(event);
}
