//! An accelerator for a made-up device, whose memory is a few blocks of the heap and whose copies end at
//! once. Put your driver's calls in their place. The trait has further methods, all optional, for kernels,
//! for copies between processes, and for the program's streams.

use std::ops::Range;
use std::sync::RwLock;
use tutti_abi::accelerator::{Accelerator, Context, Copy2D, Residence, Stream};
use tutti_abi::{Error, Host, MemoryKind};

tutti_abi::params! {
    pub struct Params {
        /// The number of the made-up device.
        device: Count = "0";
    }
}

tutti_abi::export! {
    accelerator "example": Example, params Params,
    about "A made-up device",
    priority "10",
    // Name your driver here: a process that has not loaded it never loads this component.
    follows_library "libc.so.6",
}

struct Example {
    context: Context,
    blocks: RwLock<Vec<Range<usize>>>,
}

unsafe extern "C" {
    safe fn malloc(len: usize) -> *mut u8;
    fn free(address: *mut u8);
}

fn allocate(len: usize) -> Result<*mut u8, Error> {
    let address = Some(malloc(len)).filter(|address| !address.is_null());
    Ok(address.ok_or_else(|| format!("malloc failed: there is no room for {len} bytes"))?)
}

impl Accelerator for Example {
    fn open(host: Host) -> Result<Self, Error> {
        let context = Context { device: Params::read(&host).device as u32, ..Context::default() };
        Ok(Self { context, blocks: RwLock::default() })
    }

    fn locate(&self, address: *mut u8) -> Result<Option<Residence>, Error> {
        let is_ours = self.blocks.read().unwrap().iter().any(|it| it.contains(&address.addr()));
        Ok(is_ours.then_some(Residence { kind: MemoryKind::OTHER_DEVICE, context: self.context }))
    }

    unsafe fn create_stream(&self, _: Context, _: bool) -> Result<Stream, Error> {
        Ok(Stream(0))
    }

    unsafe fn copy(&self, _: Context, _: Stream, copies: &[Copy2D], _: bool) -> Result<(), Error> {
        for row in copies.iter().flat_map(|copy| copy.each_row()) {
            // SAFETY: Tutti passes valid memory, and this device's is the CPU's too.
            unsafe { row.to.copy_from(row.from, row.width) };
        }
        Ok(())
    }

    unsafe fn allocate_pinned(&self, _: Context, len: usize) -> Result<*mut u8, Error> {
        allocate(len)
    }

    unsafe fn free_pinned(&self, _: Context, address: *mut u8) -> Result<(), Error> {
        // SAFETY: it came from `allocate_pinned`.
        unsafe { free(address) };
        Ok(())
    }

    fn allocate_as_program(&self, len: usize) -> Result<*mut u8, Error> {
        let address = allocate(len)?;
        self.blocks.write().unwrap().push(address.addr()..address.addr() + len);
        Ok(address)
    }
}
