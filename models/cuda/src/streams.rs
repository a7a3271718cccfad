//! Streams, events and kernels.

use cuda_sys::*;
use gpu_model::{Error, Launch, Op, call, entries, put, text};
use std::ffi::{c_char, c_uint};

entries! { call;
    cuStreamCreate(made: *mut Handle, flags: c_uint) = |gpu| {
        put(made, gpu.create_stream(flags & CU_STREAM_NON_BLOCKING == 0)?)
    };
    cuStreamDestroy_v2(stream: Handle) = |gpu| gpu.destroy_stream(stream);
    cuStreamGetCtx(stream: Handle, context: *mut Handle) = |gpu| put(context, gpu.context_of_stream(stream)?);
    cuStreamGetFlags(stream: Handle, flags: *mut c_uint) = |gpu| put(flags, (!gpu.is_blocking(stream)?).into());
    cuStreamQuery(stream: Handle) = |gpu| gpu.query_stream(stream);
    cuStreamSynchronize(stream: Handle) = |gpu| gpu.drain(stream);
    cuStreamWaitEvent(stream: Handle, event: Handle, _flags: c_uint) = |gpu| gpu.queue_wait(stream, event);
    cuStreamWriteValue32_v2(stream: Handle, word: Address, value: u32, _flags: c_uint) = |gpu| {
        gpu.queue(stream, Op::WriteWord(word, value))
    };
    cuStreamWaitValue32_v2(stream: Handle, word: Address, value: u32, flags: c_uint) = |gpu| match flags {
        CU_STREAM_WAIT_VALUE_EQ => gpu.queue(stream, Op::AwaitWord(word, value)),
        _ => Err(Error::NotSupported),
    };
    cuLaunchHostFunc(stream: Handle, function: extern "C" fn(usize), state: usize) = |gpu| {
        gpu.queue(stream, Op::HostFunction(Some(Box::new(move || function(state)))))
    };
    cuStreamAddCallback(stream: Handle, function: extern "C" fn(Handle, Status, usize), state: usize, _flags: c_uint) = |gpu| {
        gpu.queue(stream, Op::HostFunction(Some(Box::new(move || function(stream, CUDA_SUCCESS, state)))))
    };

    cuEventCreate(made: *mut Handle, _flags: c_uint) = |gpu| put(made, gpu.create_event()?);
    cuEventDestroy_v2(event: Handle) = |gpu| gpu.destroy_event(event);
    cuEventRecord(event: Handle, stream: Handle) = |gpu| gpu.record(event, stream);
    cuEventQuery(event: Handle) = |gpu| gpu.query_event(event);
    cuEventSynchronize(event: Handle) = |gpu| gpu.await_event(event);

    cuModuleLoadData(made: *mut Handle, image: *const c_char) = |gpu| put(made, gpu.load_module(text(image))?);
    cuModuleGetFunction(found: *mut Handle, module: Handle, name: *const c_char) = |gpu| {
        put(found, gpu.function(module, text(name))?)
    };
    cuLaunchKernel(
        function: Handle, across: c_uint, down: c_uint, deep: c_uint, threads: c_uint, rows: c_uint, planes: c_uint,
        _shared_bytes: c_uint, stream: Handle, arguments: *const *const u64, _extra: usize
    ) = |gpu| {
        ([deep, rows, planes] == [1; 3]).then_some(()).ok_or(Error::NotSupported)?;
        gpu.launch(stream, Launch { function, blocks: [across, down], threads, arguments: Vec::new() }, arguments)
    };
}
