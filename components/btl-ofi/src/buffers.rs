//! Memory that is lent to the provider: buffers for packets, and the contexts of operations.

use crate::port::{Local, Port};
use ofi_sys::Handle;
use slab::Slab;
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::{NonNull, null_mut};
use tutti_abi::Target;
use tutti_abi::raw;
use tutti_support::{FreeList, Growth};

const BATCH: usize = 16;
const PAGE: usize = 4096;

/// One of a [`Pool`]'s, which outlives it.
pub struct Buffer(Local);

impl Buffer {
    /// Its first `len` bytes, for the provider.
    pub fn lend(&self, len: usize) -> Local {
        assert!(len <= self.0.len);
        Local { len, ..self.0 }
    }

    #[inline]
    pub fn target(&mut self) -> Target<'_> {
        // SAFETY: an operation holds its buffer, so the provider has none that can be reached here.
        unsafe { Target::from_raw(raw::Buffer::contiguous(self.0.base, self.0.len)) }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: as above, and it began as zeros.
        unsafe { std::slice::from_raw_parts(self.0.base, self.0.len) }
    }
}

pub struct Pool {
    pub free: FreeList<Buffer>,
    pub each: usize,
    batches: Vec<(NonNull<u8>, Layout)>,
}

impl Pool {
    pub fn new(each: usize, most: usize) -> Self {
        Self {
            free: FreeList::new(Growth { first: BATCH, step: BATCH, most }),
            each,
            batches: Vec::new(),
        }
    }

    /// `None` if all that there may be are in use.
    #[inline]
    pub fn take(&mut self, port: &mut Port) -> Result<Option<Buffer>, String> {
        self.free.take().map_or_else(|| self.grow(port), |buffer| Ok(Some(buffer)))
    }

    #[cold]
    fn grow(&mut self, port: &mut Port) -> Result<Option<Buffer>, String> {
        let (count @ 1.., stride) = (self.free.next_batch(), self.each.next_multiple_of(64)) else {
            return Ok(None);
        };
        // With no more alignment than the allocator's own, pages are not touched before their use.
        let layout =
            Layout::from_size_align(count * stride + PAGE, 16).map_err(|why| why.to_string())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })
            .ok_or("there is no memory for its buffers")?;
        self.batches.push((start, layout));
        let base = start.as_ptr().wrapping_add(start.align_offset(PAGE));
        // SAFETY: the port is dropped before the pool.
        let number = port
            .facts
            .registers_buffers
            .then(|| unsafe { port.register(base, count * stride, false, None) });
        let descriptor =
            number.transpose()?.map_or(null_mut(), |number| port.registration(number).0);
        let buffer = |index| {
            Buffer(Local { base: base.wrapping_add(index * stride), len: self.each, descriptor })
        };
        self.free.add((0..count).rev().map(buffer));
        Ok(self.free.take())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: each was allocated so.
        self.batches.iter().for_each(|&(start, layout)| unsafe { dealloc(start.as_ptr(), layout) });
    }
}

/// Begins with a `fi_context2`, which is the provider's.
#[repr(C)]
struct Context([usize; 8], usize);

/// Operations that the provider has, each known to it by a context that does not move.
pub struct Pending<T> {
    operations: Slab<T>,
    contexts: Vec<NonNull<Context>>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self { operations: Slab::new(), contexts: Vec::new() }
    }
}

impl<T> Pending<T> {
    /// The context that the next [`Self::add`] will stand for.
    #[inline]
    pub fn next_context(&mut self) -> Handle {
        let key = self.operations.vacant_key();
        if key == self.contexts.len() {
            self.contexts.push(Box::leak(Box::new(Context([0; 8], key))).into());
        }
        self.contexts[key].as_ptr().cast()
    }

    #[inline]
    pub fn add(&mut self, operation: T) {
        self.operations.insert(operation);
    }

    /// # Safety
    /// It is from [`Self::next_context`].
    #[inline]
    pub unsafe fn take(&mut self, context: Handle) -> T {
        // SAFETY: the caller's promise.
        self.operations.remove(unsafe { (*context.cast::<Context>()).1 })
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        // SAFETY: each was leaked from a box, and the port is dropped first.
        self.contexts.iter().for_each(|context| drop(unsafe { Box::from_raw(context.as_ptr()) }));
    }
}
