//! Working copies of a collective's operands.

use crate::{Result, fail};
use tutti_abi::raw::Buffer;

/// Of x86, and of Arm with pages of 4 KiB. It is a multiple of any base page.
const HUGE_PAGE: usize = 2 << 20;

/// Memory that suits every type, and is not initialized.
pub(super) struct Scratch {
    _memory: Vec<u128>,
    pub buffer: Buffer,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        let mut memory = Vec::<u128>::new();
        memory.try_reserve_exact(len.div_ceil(size_of::<u128>())).map_err(|_| {
            fail!(ERR_NO_MEM, "there is no memory for a working copy of {len} bytes")
        })?;
        let start = memory.as_mut_ptr().cast::<u8>();
        if len >= 2 * HUGE_PAGE {
            // Such memory is fresh in every call, and faults of small pages would take half its time.
            let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
            let whole = (len - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: those pages lie within `memory`, and the advice changes no byte.
            unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { _memory: memory, buffer: Buffer::contiguous(start, len) })
    }
}
