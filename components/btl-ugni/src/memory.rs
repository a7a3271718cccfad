//! Registered memory: blocks of the component's own, and the program's buffers.

use crate::counters::Counters;
use crate::gni::{Device, Queue, Registration, Result};
use std::rc::Rc;
use tutti_abi::btl::Region;
use tutti_abi::raw::Buffer;
use tutti_abi::{Outcome, Target};
use tutti_support::{CacheLimits, FreeList, RegistrationCache};
use tutti_unmap_watch::Watch;
use ugni_sys::{MEM_READ_ONLY, MEM_READWRITE, MEM_RELAXED_PI_ORDERING, MemHandle};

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
    cache: RegistrationCache<Registration>,
    /// Started by the first long message, since it has a thread. Without it, nothing is cached.
    watch: Option<Option<Watch>>,
    blocks: Vec<Registration>,
    /// Registrations of both kinds.
    most: usize,
    device: Rc<Device>,
}

impl Memory {
    pub fn new(device: Rc<Device>, most: usize) -> Self {
        let cache = RegistrationCache::new(CacheLimits { entries: most, bytes: usize::MAX });
        Self { cache, watch: None, blocks: Vec::new(), most, device }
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
            let block = self.register(start, count * stride, flags, events)?;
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

    /// Makes room in the library, if it has none, by giving up what is cached.
    fn register(
        &mut self,
        start: u64,
        len: usize,
        flags: u32,
        events: Option<Queue>,
    ) -> Result<Registration> {
        loop {
            // SAFETY: a block lasts for ever, and peers learn of the program's memory only from the
            // PML, which keeps it until they are done.
            match unsafe { self.device.register(start, len, flags, events) } {
                Err(_) if self.cache.evict() => {}
                result => return result,
            }
        }
    }

    /// Fills in a region's key: the handle, and the cache's number for it.
    pub fn open(&mut self, region: &mut Region, counters: &Counters) -> Outcome {
        let range = region.address as usize..(region.address + region.len) as usize;
        if let Some(watch) = self.watch.get_or_insert_with(|| Watch::start().ok()) {
            watch.changes(|changed| _ = self.cache.invalidate(changed));
        }
        let found = self.cache.find(&range).inspect(|_| counters.cache_hits.add(1));
        let Some(number) = found.or_else(|| {
            while self.blocks.len() + self.cache.count() >= self.most {
                self.cache.evict().then_some(())?;
            }
            // The watch comes first, so that no change falls between the two.
            let watched = self.watch.iter().flatten().any(|watch| watch.add(range.clone()));
            // Whether the buffer is written is not known, and it may be a constant.
            let mut attempt = |flags| {
                self.register(region.address, range.len(), flags | MEM_RELAXED_PI_ORDERING, None)
                    .ok()
            };
            let writable = attempt(MEM_READWRITE).map(|registration| (registration, watched));
            let (registration, reusable) =
                writable.or_else(|| Some((attempt(MEM_READ_ONLY)?, false)))?;
            counters.registrations.add(1);
            Some(self.cache.insert(range, registration, reusable))
        }) else {
            counters.registrations_refused.add(1);
            return Outcome::DECLINED;
        };
        let MemHandle([first, second]) = self.cache.get(number).handle;
        region.key = [first, second, number as u64, 0];
        Outcome::DONE
    }

    pub fn close(&mut self, region: &Region) {
        self.cache.release(region.key[2] as usize);
    }
}

pub fn handle_of(region: &Region) -> MemHandle {
    MemHandle([region.key[0], region.key[1]])
}
