//! The part of CUDA's driver interface that Tutti and its model use. Names are C's.
//!
//! `cuda.h` renames many calls, and the plain name stays exported with an older meaning. So the names here
//! are those of the symbols.

#![allow(missing_docs, non_snake_case)]

use std::ffi::{c_char, c_int, c_uint, c_void};

/// A context, stream, module or function.
pub type Handle = usize;
/// `CUresult`.
pub type Status = c_int;
/// `CUdeviceptr`.
pub type Address = usize;

tutti_loader::constants! {
    CUDA_SUCCESS: Status = 0;
    CUDA_ERROR_INVALID_VALUE: Status = 1;
    CUDA_ERROR_NOT_INITIALIZED: Status = 3;
    CUDA_ERROR_DEINITIALIZED: Status = 4;
    CUDA_ERROR_STUB_LIBRARY: Status = 34;
    CUDA_ERROR_NO_DEVICE: Status = 100;
    CU_POINTER_ATTRIBUTE_CONTEXT: c_int = 1;
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE: c_int = 2;
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER: c_int = 3;
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: c_int = 6;
    CU_POINTER_ATTRIBUTE_BUFFER_ID: c_int = 7;
    CU_POINTER_ATTRIBUTE_IS_MANAGED: c_int = 8;
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: c_int = 9;
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: c_int = 10;
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: c_int = 11;
    CU_POINTER_ATTRIBUTE_RANGE_SIZE: c_int = 12;
    CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES: c_int = 14;
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: c_int = 17;
    CU_MEMORYTYPE_HOST: c_uint = 1;
    CU_MEMORYTYPE_DEVICE: c_uint = 2;
    CU_MEMORYTYPE_UNIFIED: c_uint = 4;
    CU_STREAM_DEFAULT: c_uint = 0;
    CU_STREAM_NON_BLOCKING: c_uint = 1;
    CU_STREAM_WAIT_VALUE_EQ: c_uint = 1;
    CU_MEMHOSTALLOC_PORTABLE: c_uint = 1;
    CU_MEMHOSTALLOC_DEVICEMAP: c_uint = 2;
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
    CU_IPC_HANDLE_SIZE: usize = size_of::<IpcMemHandle>();
}

/// `CUipcMemHandle`.
pub type IpcMemHandle = tutti_loader::Opaque<8>;

tutti_loader::structs! {
    #[derive(Default)]
    Memcpy2D = "CUDA_MEMCPY2D" {
        srcXInBytes: usize,
        srcY: usize,
        srcMemoryType: c_uint,
        srcHost: Address,
        srcDevice: Address,
        srcArray: Handle,
        srcPitch: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstMemoryType: c_uint,
        dstHost: Address,
        dstDevice: Address,
        dstArray: Handle,
        dstPitch: usize,
        WidthInBytes: usize,
        Height: usize,
    }
}

tutti_loader::functions! {
    /// The functions of `cuda.h`.
    pub struct Cuda, opened RTLD_LAZY | RTLD_LOCAL;
    cuInit(c_uint) -> Status;
    cuGetErrorName(Status, *mut *const c_char) -> Status;
    cuGetErrorString(Status, *mut *const c_char) -> Status;
    cuPointerGetAttributes(c_uint, *const c_int, *const *mut c_void, Address) -> Status;
    cuDeviceGet(*mut c_int, c_int) -> Status;
    cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int) -> Status;
    cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> Status;
    cuDevicePrimaryCtxRelease_v2(c_int) -> Status;
    cuCtxGetCurrent(*mut Handle) -> Status;
    cuCtxGetDevice(*mut c_int) -> Status;
    cuCtxPushCurrent_v2(Handle) -> Status;
    cuCtxPopCurrent_v2(*mut Handle) -> Status;
    cuStreamCreate(*mut Handle, c_uint) -> Status;
    cuStreamGetFlags(Handle, *mut c_uint) -> Status;
    cuStreamGetCtx(Handle, *mut Handle) -> Status;
    cuStreamSynchronize(Handle) -> Status;
    cuMemcpyAsync(Address, Address, usize, Handle) -> Status;
    cuMemcpy2DAsync_v2(*const Memcpy2D, Handle) -> Status;
    cuMemAlloc_v2(*mut Address, usize) -> Status;
    cuMemFree_v2(Address) -> Status;
    cuMemHostAlloc(*mut *mut u8, usize, c_uint) -> Status;
    cuMemFreeHost(*mut u8) -> Status;
    cuIpcGetMemHandle(*mut IpcMemHandle, Address) -> Status;
    cuIpcOpenMemHandle_v2(*mut Address, IpcMemHandle, c_uint) -> Status;
    cuIpcCloseMemHandle(Address) -> Status;
    cuModuleLoadData(*mut Handle, *const c_char) -> Status;
    cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> Status;
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *mut c_void,
        *const *mut c_void
    ) -> Status;
    {
        optional
        cuCtxGetId(Handle, *mut u64) -> Status;
        cuStreamWriteValue32_v2(Handle, Address, u32, c_uint) -> Status;
        cuStreamWaitValue32_v2(Handle, Address, u32, c_uint) -> Status;
    }
}
