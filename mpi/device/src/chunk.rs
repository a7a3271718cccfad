//! The pinned buffers, each with a stream of its own, so that waiting for one is a single call.

use crate::{Device, Result};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use tutti_abi::accelerator::{Copy2D, Stream};
use tutti_abi::raw::Instance;

/// Most copies of one launch of a kernel.
const LIST_LEN: usize = 16 << 10;

#[derive(Clone, Copy)]
struct Parts {
    bytes: *mut u8,
    stream: Stream,
    /// Pinned room for a kernel's copies. Null until one needs it.
    list: *mut Copy2D,
}

#[derive(Default)]
pub(crate) struct Pool {
    free: Vec<Parts>,
    in_use: usize,
}

/// It goes back to its pool when dropped, once its stream is idle.
pub(crate) struct Chunk {
    device: Arc<Device>,
    parts: Parts,
    /// The stream that has its latest copies, unless it is idle.
    busy: Option<Stream>,
}

impl Device {
    /// How many more chunks may be held on to. Any call gets one for its own duration.
    pub(crate) fn spare_chunks(&self) -> isize {
        self.settings.chunks as isize - self.pool.lock().in_use as isize
    }
}

impl Chunk {
    pub fn take(device: &Arc<Device>) -> Result<Self> {
        let Device { driver, context, settings, pool, .. } = &**device;
        let free = pool.lock().free.pop();
        // SAFETY: the context is the component's.
        let make = || unsafe {
            let stream = driver.create_stream(*context, false)?;
            let bytes = driver.allocate_pinned(*context, settings.chunk)?;
            Result::Ok(Parts { bytes, stream, list: null_mut() })
        };
        let parts = free.map_or_else(make, Ok)?;
        pool.lock().in_use += 1;
        Ok(Self { device: device.clone(), parts, busy: None })
    }

    /// Of its bytes, which are the CPU's only while it is idle.
    pub fn address(&self) -> *mut u8 {
        self.parts.bytes
    }

    /// Makes `copies` on its stream, in `kernels` if there are any.
    ///
    /// # Safety
    /// Their memory stays valid until the chunk is idle.
    pub unsafe fn queue(
        &mut self,
        mut copies: &[Copy2D],
        kernels: Option<Instance>,
        waits: bool,
    ) -> Result<()> {
        if let Some(kernels) = kernels {
            for batch in std::mem::take(&mut copies).chunks(LIST_LEN) {
                // SAFETY: the caller's promise.
                unsafe { self.launch(batch, kernels) }?;
            }
        }
        let Device { driver, context, .. } = *self.device;
        let stream = self.occupy();
        // SAFETY: the caller's promise.
        unsafe { driver.copy(context, stream, copies, waits) }?;
        self.busy.take_if(|_| waits);
        Ok(())
    }

    /// The stream for its next copies. Its own may wait for the default one, and so for an enqueued call.
    fn occupy(&mut self) -> Stream {
        let Device { holds, apart, .. } = &*self.device;
        let apart = apart.get().filter(|_| holds.load(SeqCst) > 0);
        *self.busy.get_or_insert(*apart.unwrap_or(&self.parts.stream))
    }

    unsafe fn launch(&mut self, copies: &[Copy2D], kernels: Instance) -> Result<()> {
        self.wait()?;
        let stream = self.occupy();
        let (Device { driver, context, .. }, list) = (&*self.device, &mut self.parts.list);
        // SAFETY: no launch is reading the list, which has room. The rest is as in `queue`.
        unsafe {
            if list.is_null() {
                *list = driver.allocate_pinned(*context, LIST_LEN * size_of::<Copy2D>())?.cast();
            }
            list.copy_from_nonoverlapping(copies.as_ptr(), copies.len());
            let copies = std::slice::from_raw_parts(*list, copies.len());
            driver.copy_in_kernel(*context, stream, kernels, copies)
        }
    }

    /// Returns once it is idle.
    pub fn wait(&mut self) -> Result<()> {
        // SAFETY: nothing is queued.
        if self.busy.is_some() { unsafe { self.queue(&[], None, true) } } else { Ok(()) }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // After a failure, a copy may still be on its way into it.
        let is_idle = self.wait().is_ok();
        let mut pool = self.device.pool.lock();
        pool.in_use -= 1;
        pool.free.extend(is_idle.then_some(self.parts));
    }
}
