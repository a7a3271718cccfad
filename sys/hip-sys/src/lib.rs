//! The part of AMD's HIP runtime that Tutti and its model use. Names are C's, and values those of ROCm 6.

#![allow(missing_docs, non_snake_case, non_upper_case_globals)]

use std::ffi::{c_char, c_int, c_uint};

/// `hipStream_t`.
pub type Stream = usize;
/// `hipError_t`.
pub type Status = c_int;
/// `hipIpcMemHandle_t`.
pub type IpcMemHandle = tutti_loader::Opaque<8>;

/// As `hipRuntimeGetVersion` gives it.
pub const ROCM_6: c_int = 60_000_000;
/// `hipMemoryTypeDevice` before that.
pub const OLD_MEMORY_TYPE_DEVICE: c_int = 1;
/// `hipIpcMemLazyEnablePeerAccess` in the first releases of ROCm 5.
pub const OLD_LAZY_ENABLE_PEER_ACCESS: c_uint = 0;

tutti_loader::constants! {
    hipSuccess: Status = 0;
    hipErrorInvalidValue: Status = 1;
    hipErrorNotInitialized: Status = 3;
    hipErrorNoDevice: Status = 100;
    hipErrorInvalidDevice: Status = 101;
    hipMemoryTypeUnregistered: c_int = 0;
    hipMemoryTypeHost: c_int = 1;
    hipMemoryTypeDevice: c_int = 2;
    hipMemoryTypeManaged: c_int = 3;
    hipMemcpyDefault: c_int = 4;
    hipStreamDefault: c_uint = 0;
    hipStreamNonBlocking: c_uint = 1;
    hipStreamWaitValueEq: c_uint = 1;
    hipHostMallocPortable: c_uint = 1;
    hipHostMallocMapped: c_uint = 2;
    hipHostMallocCoherent: c_uint = 0x4000_0000;
    hipIpcMemLazyEnablePeerAccess: c_uint = 1;
    HIP_IPC_HANDLE_SIZE: usize = size_of::<IpcMemHandle>();
}

tutti_loader::structs! {
    #[derive(Default)]
    PointerAttributes = "hipPointerAttribute_t" {
        r#type: c_int,
        device: c_int,
        devicePointer: usize,
        hostPointer: usize,
        isManaged: c_int,
        allocationFlags: c_uint,
    }
}

tutti_loader::functions! {
    /// The functions of `hip_runtime_api.h`.
    pub struct Hip, opened RTLD_LAZY | RTLD_LOCAL;
    hipRuntimeGetVersion(*mut c_int) -> Status;
    hipGetErrorName(Status) -> *const c_char;
    hipGetErrorString(Status) -> *const c_char;
    hipGetLastError() -> Status;
    hipPointerGetAttributes(*mut PointerAttributes, *const u8) -> Status;
    hipMemGetAddressRange(*mut usize, *mut usize, usize) -> Status;
    hipGetDevice(*mut c_int) -> Status;
    hipSetDevice(c_int) -> Status;
    hipStreamCreateWithFlags(*mut Stream, c_uint) -> Status;
    hipStreamGetFlags(Stream, *mut c_uint) -> Status;
    hipStreamSynchronize(Stream) -> Status;
    hipStreamWriteValue32(Stream, *mut u32, u32, c_uint) -> Status;
    hipStreamWaitValue32(Stream, *mut u32, u32, c_uint, u32) -> Status;
    hipMemcpyAsync(*mut u8, *const u8, usize, c_int, Stream) -> Status;
    hipMemcpy2DAsync(*mut u8, usize, *const u8, usize, usize, usize, c_int, Stream) -> Status;
    hipMalloc(*mut *mut u8, usize) -> Status;
    hipFree(*mut u8) -> Status;
    hipHostMalloc(*mut *mut u8, usize, c_uint) -> Status;
    hipHostFree(*mut u8) -> Status;
    hipIpcGetMemHandle(*mut IpcMemHandle, *mut u8) -> Status;
    hipIpcOpenMemHandle(*mut *mut u8, IpcMemHandle, c_uint) -> Status;
    hipIpcCloseMemHandle(*mut u8) -> Status;
    {
        optional
        hipStreamGetDevice(Stream, *mut c_int) -> Status;
    }
}
