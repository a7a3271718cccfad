//! The kinds of GPU memory whose addresses UCX is given. All others go through [`crate::scattered`].

use std::ffi::c_int;
use tutti_abi::{MemoryKind, Source};
use ucx_sys::*;

/// An older UCX copies only on a thread that has the buffer's context, which the progress thread has not.
const OLDEST: (u32, u32) = (1, 19);

const TYPES: [(MemoryKind, c_int); 4] = [
    (MemoryKind::CUDA_DEVICE, UCS_MEMORY_TYPE_CUDA),
    (MemoryKind::CUDA_MANAGED, UCS_MEMORY_TYPE_CUDA_MANAGED),
    (MemoryKind::ROCM_DEVICE, UCS_MEMORY_TYPE_ROCM),
    (MemoryKind::ROCM_MANAGED, UCS_MEMORY_TYPE_ROCM_MANAGED),
];

/// A bit for each of UCX's types.
#[derive(Clone, Copy, Default)]
pub struct DeviceTypes(u64);

impl DeviceTypes {
    /// # Safety
    /// The context is live.
    pub unsafe fn of(ucp: &Ucp, context: Handle) -> Self {
        let mut found =
            ContextAttributes { field_mask: UCP_ATTR_FIELD_MEMORY_TYPES, ..Default::default() };
        // SAFETY: the caller's promise, and it stores only what the mask names.
        let is_known = ucp.version() >= OLDEST
            && unsafe { (ucp.ucp_context_query)(context, &mut found) } == UCS_OK;
        Self(if is_known { found.memory_types } else { 0 })
    }

    /// The address of `data` and UCX's type for it, if UCX takes it where it lies.
    #[inline(never)]
    pub fn take(self, ucp: &Ucp, data: Source<'_>, may_write: bool) -> Option<(*mut u8, c_int)> {
        let (_, number) =
            TYPES.into_iter().find(|it| it.0 == data.memory_kind() && self.0 >> it.1 & 1 != 0)?;
        let address = data.device_address(may_write)?;
        is_known_as_device(ucp, address, data.len()).then_some((address, number))
    }
}

/// UCX trusts its cache of allocations over the type that it is given. Where its hooks have missed one, it
/// would have the CPU touch that memory.
fn is_known_as_device(ucp: &Ucp, address: *mut u8, len: usize) -> bool {
    let mut found = [0; _];
    // SAFETY: any range may be looked up, and there is room for the answer.
    let status = ucp.ucs_memtype_cache_lookup.map(|ask| unsafe { ask(address, len, &mut found) });
    // With no cache, UCX asks the driver.
    status == Some(UCS_ERR_UNSUPPORTED)
        || status == Some(UCS_OK) && found[0] != UCS_MEMORY_TYPE_HOST
}
