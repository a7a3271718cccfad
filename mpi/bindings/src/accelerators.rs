//! The questions that Open MPI and MPICH let a program ask about GPU buffers.

use tutti_engine::device::is_supported;
use tutti_engine::{Engine, Result, fail};

pub fn has_cuda() -> bool {
    is_supported("cuda")
}

pub fn has_rocm() -> bool {
    is_supported("rocm")
}

pub fn has_level_zero() -> bool {
    is_supported("level_zero")
}

/// `kind` is one of the `MPIX_GPU_SUPPORT_` constants.
pub fn supports(_: &Engine, kind: i32) -> Result<bool> {
    let ask = [has_cuda, has_level_zero, has_rocm].get(kind as usize).copied();
    let unknown =
        || fail!(ERR_ARG, "gpu_type is {kind}; it must be MPIX_GPU_SUPPORT_CUDA, _ZE or _HIP");
    ask.map(|ask| ask()).ok_or_else(unknown)
}
