//! Working copies of a collective's operands.

use crate::{Result, fail};
use tutti_abi::raw::Buffer;

/// Of x86, and of Arm with pages of 4 KiB. It is a multiple of any base page.
const HUGE_PAGE: usize = 2 << 20;

/// So much is kept between calls. The allocator would give it back to the kernel, and the next call
/// would spend most of its time on page faults.
const KEPT_BYTES: usize = 8 << 20;

/// The working copies of one call after another.
#[derive(Default)]
pub(super) struct Scratches {
    /// The first `in_use` belong to the call.
    all: Vec<Scratch>,
    in_use: usize,
}

impl Scratches {
    /// It stays in place until [`Self::release`].
    pub fn take(&mut self, len: usize) -> Result<Buffer> {
        let fits = |spare: &Scratch| (len..=len.saturating_mul(2)).contains(&spare.buffer.len);
        if !self.all.get(self.in_use).is_some_and(fits) {
            self.free_spares();
            self.all.push(Scratch::new(len)?);
        }
        self.in_use += 1;
        Ok(self.all[self.in_use - 1].buffer.part(0, len))
    }

    #[inline]
    pub fn free_spares(&mut self) {
        self.all.truncate(self.in_use);
    }

    #[inline]
    pub fn release(&mut self) {
        let bytes = || self.all.iter().map(|scratch| scratch.buffer.len).sum::<usize>();
        if std::mem::take(&mut self.in_use) > 0 && bytes() > KEPT_BYTES {
            self.all.clear();
        }
    }
}

/// Memory that suits every type, and is not initialized.
struct Scratch {
    _memory: Vec<u128>,
    buffer: Buffer,
}

impl Scratch {
    fn new(len: usize) -> Result<Self> {
        let mut memory = Vec::<u128>::new();
        memory.try_reserve_exact(len.div_ceil(size_of::<u128>())).map_err(|_| {
            fail!(ERR_NO_MEM, "there is no memory for a working copy of {len} bytes")
        })?;
        let start = memory.as_mut_ptr().cast::<u8>();
        if len >= 2 * HUGE_PAGE {
            // Such memory may be fresh in every call, and faults of small pages would take half its time.
            let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
            let whole = (len - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: those pages lie within `memory`, and the advice changes no byte.
            unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { _memory: memory, buffer: Buffer::contiguous(start, len) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_reused_if_they_fit_and_no_more_than_the_limit_is_kept() {
        let mut scratches = Scratches::default();
        let held = |it: &Scratches| Vec::from_iter(it.all.iter().map(|it| it.buffer.len));
        let first = [1000, 1000].map(|len| scratches.take(len).ok().unwrap().base);
        assert_ne!(first[0], first[1]);
        scratches.release();
        let again = scratches.take(500).ok().unwrap();
        assert_eq!((again.base, again.len, held(&scratches)), (first[0], 500, vec![1000, 1000]));
        scratches.free_spares();
        assert_eq!(held(&scratches), [1000]);
        for (len, kept) in [(499, vec![499]), (500, vec![500]), (KEPT_BYTES + 1, vec![])] {
            scratches.release();
            scratches.take(len).ok().unwrap();
            scratches.release();
            assert_eq!(held(&scratches), kept);
        }
    }
}
