//! Work in the order of one of the program's streams.
//!
//! The stream itself copies a buffer to pinned memory, signals, and waits to be let go before it copies
//! back. So a message needs no driver call while the stream is held, which might wait for that stream.

use crate::copies::Way;
use crate::{Accelerator, Device, Result, Staged};
use parking_lot::Mutex;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Acquire, Ordering::Release, Ordering::SeqCst};
use tutti_abi::accelerator::{Copy2D, Stream};
use tutti_abi::raw::{Buffer, Instance};

/// Pinned blocks that are not in use, each with its length, which is a power of two.
pub(crate) type Spares = Vec<(*mut u8, usize)>;

const SHORTEST_BLOCK: usize = 4 << 10;

/// Pinned memory. Whoever drops it has seen its stream pass the last use.
struct Block {
    device: Arc<Device>,
    address: *mut u8,
    len: usize,
}

// SAFETY: any thread may use pinned memory.
unsafe impl Send for Block {}
// SAFETY: a shared block is used only as atomics.
unsafe impl Sync for Block {}

impl Block {
    fn take(device: &Arc<Device>, len: usize) -> Result<Self> {
        let len = len.next_power_of_two().max(SHORTEST_BLOCK);
        let mut spares = device.spares.lock();
        let spare = spares.iter().position(|it| it.1 == len).map(|at| spares.swap_remove(at).0);
        drop(spares);
        // SAFETY: the context is the component's.
        let allocate = || unsafe { device.driver.allocate_pinned(device.context, len) };
        Ok(Self { device: device.clone(), address: spare.map_or_else(allocate, Ok)?, len })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.device.spares.lock().push((self.address, self.len));
    }
}

/// A stream that the program owns, and keeps for as long as this.
pub struct ProgramStream {
    device: Arc<Device>,
    stream: Stream,
    /// How many gates the stream has reached.
    reached: Arc<Block>,
    gates: AtomicU32,
    holds_default_stream: bool,
}

/// A point in a stream's order.
pub struct Gate {
    reached: Arc<Block>,
    number: u32,
    /// The word that holds the stream there, if one does.
    latch: Option<Block>,
    hold: Mutex<Option<Hold>>,
}

/// One of [`Device::holds`].
struct Hold(Arc<Device>);

impl Hold {
    fn new(device: &Arc<Device>) -> Self {
        device.holds.fetch_add(1, SeqCst);
        Self(device.clone())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holds.fetch_sub(1, SeqCst);
    }
}

/// A buffer's packed bytes in pinned memory.
pub struct Mirror {
    bytes: Block,
    len: usize,
    /// The copies there and back.
    ways: [Copies; 2],
}

enum Copies {
    Plain(Vec<Copy2D>),
    InKernel(Instance, Block, usize),
}

// SAFETY: its pointers are the driver's memory and handles, which any thread may use.
unsafe impl Send for Mirror {}
// SAFETY: as for `Send`, and it does not change.
unsafe impl Sync for Mirror {}

fn word(block: &Block) -> &AtomicU32 {
    // SAFETY: it is aligned, and the device stores whole words.
    unsafe { AtomicU32::from_ptr(block.address.cast()) }
}

fn zeroed_word(device: &Arc<Device>) -> Result<Block> {
    Block::take(device, 4).inspect(|block| word(block).store(0, Release))
}

impl Accelerator {
    /// `None` unless `type_name` is that of this driver's streams.
    ///
    /// # Safety
    /// `stream` is a handle of that type.
    pub unsafe fn adopt(&self, type_name: &str, stream: Stream) -> Result<Option<ProgramStream>> {
        // SAFETY: the caller's promise.
        let Some(context) = (unsafe { self.driver.context_of_stream(type_name, stream) })? else {
            return Ok(None);
        };
        let device = self.device(context);
        // Loading them waits for all streams, which must not be held by then.
        device.kernels();
        // SAFETY: the stream is of that context.
        let holds_default_stream = unsafe { self.driver.holds_default_stream(context, stream) }?;
        if holds_default_stream && device.apart.get().is_none() {
            // SAFETY: the context is the component's.
            _ = device.apart.set(unsafe { self.driver.create_stream(context, true) }?);
        }
        Ok(Some(ProgramStream {
            holds_default_stream,
            reached: zeroed_word(&device)?.into(),
            device,
            stream,
            gates: 0.into(),
        }))
    }
}

impl ProgramStream {
    /// Marks the present end of the stream. If it `holds`, later work waits for [`Gate::open`].
    pub fn gate(&self, holds: bool) -> Result<Gate> {
        let (Device { driver, context, .. }, stream) = (&*self.device, self.stream);
        let latch = holds.then(|| zeroed_word(&self.device)).transpose()?;
        let hold = (holds && self.holds_default_stream).then(|| Hold::new(&self.device)).into();
        let number = self.gates.fetch_add(1, Release).wrapping_add(1);
        // SAFETY: both words are pinned, and stay so for good.
        unsafe {
            driver.write_word(*context, stream, self.reached.address.cast(), number)?;
            if let Some(latch) = &latch {
                driver.await_word(*context, stream, latch.address.cast(), 1)?;
            }
        }
        Ok(Gate { reached: self.reached.clone(), number, latch, hold })
    }

    /// Room for a copy of all of `staged`.
    pub fn mirror(&self, staged: &Staged) -> Result<Mirror> {
        let pipeline = &staged.state.lock().pipeline;
        let (len, place) = (pipeline.data.len, &pipeline.place);
        let bytes = Block::take(&self.device, len)?;
        let prepare = |way| {
            let copies = pipeline.plan(0..len, bytes.address, way);
            let is_here = Arc::ptr_eq(&place.device, &self.device);
            let Some(kernels) = is_here.then(|| place.kernels_for(&copies, false)).flatten() else {
                return Ok(Copies::Plain(copies));
            };
            let list = Block::take(&self.device, size_of_val(&copies[..]))?;
            // SAFETY: the block has room for them.
            unsafe { list.address.cast::<Copy2D>().copy_from(copies.as_ptr(), copies.len()) };
            Result::Ok(Copies::InKernel(kernels, list, copies.len()))
        };
        Ok(Mirror { ways: [prepare(Way::Pack)?, prepare(Way::Unpack)?], bytes, len })
    }

    /// Queues the copy to the mirror, or the one back.
    ///
    /// # Safety
    /// The mirror and the program's buffer are kept until a later gate is reached.
    pub unsafe fn copy(&self, mirror: &Mirror, way: Way) -> Result<()> {
        let (Device { driver, context, .. }, stream) = (&*self.device, self.stream);
        // SAFETY: the caller's promise, and a kernel's list is in its block.
        unsafe {
            match &mirror.ways[way as usize] {
                Copies::Plain(copies) => driver.copy(*context, stream, copies, false),
                Copies::InKernel(kernels, list, count) => {
                    let copies = slice::from_raw_parts(list.address.cast(), *count);
                    driver.copy_in_kernel(*context, stream, *kernels, copies)
                }
            }
        }
    }

    /// Gives back the context's pinned blocks that are not in use. It may wait for all streams.
    pub fn trim(&self) -> Result<()> {
        let Device { driver, context, spares, .. } = &*self.device;
        let spares = std::mem::take(&mut *spares.lock());
        // SAFETY: no stream uses them.
        spares
            .into_iter()
            .try_for_each(|(address, _)| unsafe { driver.free_pinned(*context, address) })
    }
}

impl Gate {
    /// Whether all that the stream had before it is done.
    pub fn is_reached(&self) -> bool {
        word(&self.reached).load(Acquire).wrapping_sub(self.number) as i32 >= 0
    }

    /// Lets the stream go on. The gate is then kept until a later one is reached.
    pub fn open(&self) {
        self.latch.as_ref().inspect(|latch| word(latch).store(1, Release));
        self.hold.lock().take();
    }
}

impl Mirror {
    /// It is valid while `self` is, and the CPU's while the stream is at a gate.
    pub fn buffer(&self) -> Buffer {
        Buffer::contiguous(self.bytes.address, self.len)
    }
}
