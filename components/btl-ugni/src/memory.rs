//! Registered memory: blocks of the component's own, and the program's buffers.

use crate::gni::{Device, Failure, Queue, Registration, Result};
use std::rc::Rc;
use tutti_abi::btl::Region;
use tutti_abi::raw::Buffer;
use tutti_abi::{Host, Outcome, Target};
use tutti_support::{CacheLimits, FreeList, Pin, Refusal, Registry};
use ugni_sys::{
    MEM_READ_ONLY, MEM_READWRITE, MEM_RELAXED_PI_ORDERING, MemHandle, RC_ERROR_RESOURCE,
};

const LINE: usize = 64;

/// Registered bytes of the component's own, which are never freed.
#[derive(Clone, Copy)]
pub struct Piece {
    pub address: u64,
    pub len: usize,
    pub handle: MemHandle,
}

impl Piece {
    pub fn bytes(&self) -> Target<'_> {
        // SAFETY: it lies within a leaked block, to which there are no references.
        unsafe { Target::from_raw(Buffer::contiguous(self.address as *mut u8, self.len)) }
    }
}

pub struct Memory {
    registry: Registry<Registration>,
    blocks: Vec<Registration>,
    /// Registrations of both kinds.
    most: usize,
    device: Rc<Device>,
}

impl Memory {
    pub fn new(host: &Host, device: Rc<Device>, most: usize) -> Self {
        let registry = Registry::new(host, CacheLimits { entries: most, bytes: usize::MAX });
        Self { registry, blocks: Vec::new(), most, device }
    }

    /// The next of `list`, which grows by one zeroed block if it must and may. `made` hears of how
    /// many pieces that adds. `events` is for mailboxes.
    pub fn take(
        &mut self,
        list: &mut FreeList<Piece>,
        len: usize,
        events: Option<Queue>,
        made: impl FnOnce(usize),
    ) -> Result<Option<Piece>> {
        let (count, stride) = (list.next_batch(), len.next_multiple_of(LINE));
        if let found @ Some(_) = list.take() {
            return Ok(found);
        }
        if count > 0 {
            let start = (vec![0u8; count * stride + LINE].leak().as_mut_ptr() as u64)
                .next_multiple_of(LINE as u64);
            let flags = if events.is_some() { MEM_READWRITE } else { MEM_RELAXED_PI_ORDERING };
            // SAFETY: a block lasts for ever.
            let attempt = |_| unsafe { self.device.register(start, count * stride, flags, events) };
            let block = self.registry.making_room(attempt)?;
            let handle = block.handle;
            list.add((0..count).map(|index| Piece {
                address: start + (index * stride) as u64,
                len,
                handle,
            }));
            self.blocks.push(block);
            made(count);
        }
        Ok(list.take())
    }

    /// Fills in a region's key: the handle, and the registry's number for it.
    pub fn open(&mut self, region: &mut Region) -> Outcome {
        let (start, len) = (region.address, region.len as usize);
        // SAFETY: peers learn of the memory only from the PML, which keeps it until they are done.
        let attempt = |flags| unsafe {
            self.device.register(start, len, flags | MEM_RELAXED_PI_ORDERING, None)
        };
        let pin = |held| match self.blocks.len() + held < self.most {
            // Whether the buffer is written is not known, and it may be a constant.
            true => (attempt(MEM_READWRITE).map(Pin::Reusable)).or_else(|failure| {
                match failure.is_shortage() {
                    true => Err(failure),
                    false => attempt(MEM_READ_ONLY).map(Pin::Limited),
                }
            }),
            false => Err(Failure("register memory", RC_ERROR_RESOURCE)),
        };
        let Ok(number) = self.registry.acquire(region, pin) else { return Outcome::DECLINED };
        let MemHandle([first, second]) = self.registry.get(number).handle;
        region.key = [first, second, number as u64, 0];
        Outcome::DONE
    }

    pub fn close(&mut self, region: &Region) {
        self.registry.release(region.key[2] as usize);
    }
}

impl Refusal for Failure {
    fn is_shortage(&self) -> bool {
        self.1 == RC_ERROR_RESOURCE
    }
}

pub fn handle_of(region: &Region) -> MemHandle {
    MemHandle([region.key[0], region.key[1]])
}
