//! Registered buffers, and pools of them.

use crate::wire::{Keys, MOST_PORTS};
use std::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use std::ops::Range;
use std::rc::Rc;
use tutti_support::{FreeList, Growth, Refusal};
use tutti_verbs::{Access, Device, MemoryRegion, Result, Span};

/// By port.
pub type Devices = Rc<[Rc<Device>]>;

/// Memory that is registered on every port.
pub struct Pinned {
    pub local_keys: Keys,
    pub remote_keys: Keys,
    regions: Vec<MemoryRegion>,
}

impl Pinned {
    /// # Safety
    /// As for [`Device::register`].
    pub unsafe fn new(
        devices: &Devices,
        base: *mut u8,
        len: usize,
        access: Access,
    ) -> Result<Self> {
        let mut pinned = Self::nowhere();
        for (port, device) in devices.iter().enumerate() {
            // SAFETY: the caller's promise.
            let region = unsafe { device.register(base, len, access) }?;
            (pinned.local_keys[port], pinned.remote_keys[port]) =
                (region.local_key, region.remote_key);
            pinned.regions.push(region);
        }
        Ok(pinned)
    }

    fn nowhere() -> Self {
        Self { local_keys: [0; MOST_PORTS], remote_keys: [0; MOST_PORTS], regions: Vec::new() }
    }
}

pub struct NotPinned(pub tutti_verbs::Error);

impl Refusal for NotPinned {
    fn is_shortage(&self) -> bool {
        self.0.is_lack_of_memory()
    }
}

/// Whole pages, so that on a kernel that withholds pinned pages from a child, it loses only these.
struct Block {
    base: *mut u8,
    layout: Layout,
    pinned: Pinned,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.pinned.regions.clear();
        // SAFETY: it was allocated so, and no device has it any more.
        unsafe { dealloc(self.base, self.layout) }
    }
}

/// A part of a block that no other buffer shares. It starts at a cache line.
pub struct Buffer {
    base: *mut u8,
    len: usize,
    block: Rc<Block>,
}

impl Buffer {
    /// Makes `count` zeroed buffers of at least `len` bytes, with one registration.
    pub fn batch(devices: &Devices, count: usize, len: usize, access: Access) -> Result<Vec<Self>> {
        let len = len.next_multiple_of(64);
        let layout = Layout::from_size_align(count * len, rustix::param::page_size());
        let layout = layout.expect("the parameters bound the size").pad_to_align();
        assert!(layout.size() > 0);
        // SAFETY: the size is not zero.
        let base = unsafe { alloc_zeroed(layout) };
        if base.is_null() {
            handle_alloc_error(layout);
        }
        let mut block = Block { base, layout, pinned: Pinned::nowhere() };
        // SAFETY: the block is deregistered before it is freed.
        block.pinned = unsafe { Pinned::new(devices, base, layout.size(), access) }?;
        let block = Rc::new(block);
        let buffer =
            |index| Self { base: base.wrapping_add(index * len), len, block: block.clone() };
        Ok((0..count).map(buffer).collect())
    }

    #[inline]
    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is within the buffer.
        unsafe { std::slice::from_raw_parts(self.base.add(range.start), range.len()) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: no other buffer overlaps this one.
        unsafe { std::slice::from_raw_parts_mut(self.base, self.len) }
    }

    /// Reads a word that a device may be writing. The compiler moves no later read before it; to
    /// keep the processor from that too, call [`tutti_abi::acquire_from_adapter`].
    #[inline]
    pub fn peek(&self, offset: usize) -> u64 {
        assert!(offset.is_multiple_of(8) && offset < self.len);
        // SAFETY: the word is aligned and within the buffer.
        let word = unsafe { self.base.add(offset).cast::<u64>().read_volatile() };
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Acquire);
        word
    }

    #[inline]
    pub fn span(&self, port: usize, range: Range<usize>) -> Span {
        let (addr, length) = (self.bytes(range.clone()).as_ptr() as u64, range.len() as u32);
        Span { addr, length, lkey: self.block.pinned.local_keys[port] }
    }

    pub fn whole(&self, port: usize) -> Span {
        self.span(port, 0..self.len)
    }

    pub fn address(&self) -> u64 {
        self.base as u64
    }

    pub fn remote_keys(&self) -> Keys {
        self.block.pinned.remote_keys
    }
}

/// Buffers of one size.
pub struct Pool {
    pub free: FreeList<Buffer>,
    len: usize,
    access: Access,
    devices: Devices,
}

impl Pool {
    pub fn new(devices: &Devices, len: usize, access: Access, growth: Growth) -> Self {
        Self { free: FreeList::new(growth), len, access, devices: devices.clone() }
    }

    /// Returns whether the limit let it grow.
    #[cold]
    pub fn grow(&mut self) -> Result<bool> {
        let count = self.free.next_batch();
        if count > 0 {
            self.free.add(Buffer::batch(&self.devices, count, self.len, self.access)?.into_iter());
        }
        Ok(count > 0)
    }

    /// For a pool that has no limit.
    #[inline]
    pub fn take(&mut self) -> Result<Buffer> {
        loop {
            if let Some(buffer) = self.free.take() {
                return Ok(buffer);
            }
            assert!(self.grow()?);
        }
    }
}
