//! Allocations. Device memory has addresses that nothing can touch, and keeps its bytes in a file.

use crate::ipc::{Export, Store};
use crate::{DEVICES, Error, Gpu, Result, current};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ptr::{null_mut, with_exposed_provenance_mut};

/// Of both devices together.
pub const CAPACITY: usize = 16 << 30;
const ALIGNMENT: usize = 256;
/// New memory starts with so many bytes of rubbish, and a longer one gives its pages back when it is freed.
const RUBBISH_BYTES: usize = 1 << 20;
const LARGEST_PAGE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Device,
    /// Of `cuMemAllocAsync`. It has no context, and no handle for other processes.
    Pool,
    /// Another process's.
    Imported,
    Managed,
    Pinned,
    /// The program's own, and pinned.
    Registered,
}

impl Kind {
    /// Those that `cuMemFree` and `hipFree` take.
    pub const OF_DEVICES: &[Self] = &[Self::Device, Self::Pool, Self::Managed];

    pub fn is_on_device(self) -> bool {
        matches!(self, Self::Device | Self::Pool | Self::Imported)
    }
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: usize,
    pub len: usize,
    pub kind: Kind,
    pub context: usize,
    pub device: usize,
    /// No other has had it.
    pub id: usize,
    /// Where its bytes are.
    pub(crate) view: *mut u8,
    pub(crate) export: Option<&'static Export>,
    /// Of an imported one.
    pub(crate) opens: usize,
}

#[derive(Default)]
pub struct Memory {
    pub allocations: BTreeMap<usize, Allocation>,
    /// The first of the devices' addresses, and the file of their bytes.
    arena: OnceCell<(usize, Store)>,
}

pub fn map(len: usize, protection: i32, (flags, file): (i32, i32)) -> Result<*mut u8> {
    // SAFETY: it replaces no mapping.
    let address =
        unsafe { libc::mmap(null_mut(), len, protection, flags | libc::MAP_NORESERVE, file, 0) };
    if address == libc::MAP_FAILED { Err(Error::OutOfMemory) } else { Ok(address.cast()) }
}

const PRIVATE: (i32, i32) = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1);
pub const READ_AND_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

impl Memory {
    pub fn arena(&self) -> &(usize, Store) {
        let reserve = || map(CAPACITY, libc::PROT_NONE, PRIVATE).expect("there is address space");
        self.arena.get_or_init(|| (reserve().expose_provenance(), Store::create()))
    }

    pub fn holding(&self, address: usize) -> Option<&Allocation> {
        let (_, before) = self.allocations.range(..=address).next_back()?;
        (address < before.start + before.len).then_some(before)
    }

    /// Where the bytes are, and their kind unless they are pageable.
    pub fn resolve(&self, address: usize, len: usize) -> Result<(*mut u8, Option<Kind>)> {
        match self.holding(address) {
            Some(it) if len <= it.start + it.len - address => {
                Ok((it.view.wrapping_add(address - it.start), Some(it.kind)))
            }
            None if address != 0
                && self.arena.get().is_none_or(|it| address.wrapping_sub(it.0) >= CAPACITY) =>
            {
                Ok((with_exposed_provenance_mut(address), None))
            }
            _ => Err(Error::InvalidValue),
        }
    }

    /// The lowest addresses that are free. A gap follows each allocation, so that overruns show.
    pub fn vacancy(&self, len: usize) -> Result<usize> {
        let (first, mut start) = (self.arena().0, self.arena().0);
        for taken in self.allocations.range(first..first + CAPACITY).map(|it| it.1) {
            if len < taken.start - start {
                break;
            }
            start = (taken.start + taken.len + 1).next_multiple_of(ALIGNMENT);
        }
        (len < first + CAPACITY - start).then_some(start).ok_or(Error::OutOfMemory)
    }

    pub fn remove(&mut self, start: usize) {
        let Some(Allocation { kind, view, len, export, opens, .. }) =
            self.allocations.remove(&start)
        else {
            return;
        };
        export.inspect(
            |export| if kind == Kind::Imported { export.close(opens) } else { export.end() },
        );
        // SAFETY: the memory is the model's own, and is forgotten.
        unsafe {
            match kind {
                Kind::Managed | Kind::Pinned => _ = libc::munmap(view.cast(), len),
                Kind::Device | Kind::Pool if len > RUBBISH_BYTES => {
                    let skipped = view.align_offset(LARGEST_PAGE);
                    let whole_pages = (len - skipped) / LARGEST_PAGE * LARGEST_PAGE;
                    libc::madvise(view.add(skipped).cast(), whole_pages, libc::MADV_REMOVE);
                }
                _ => {}
            }
        }
    }

    pub fn free_all_of(&mut self, context: usize) {
        let doomed =
            self.allocations.values().filter(|it| it.context == context).map(|it| it.start);
        Vec::from_iter(doomed).into_iter().for_each(|start| self.remove(start));
    }
}

impl Gpu {
    pub fn allocation(&self, address: usize) -> Option<Allocation> {
        self.memory.holding(address).copied()
    }

    /// Of the thread's device.
    pub fn free_bytes(&self) -> Result<usize> {
        let (device, _) = self.describe(current())?;
        let is_here =
            |it: &&Allocation| matches!(it.kind, Kind::Device | Kind::Pool) && it.device == device;
        Ok((CAPACITY / DEVICES).saturating_sub(
            self.memory.allocations.values().filter(is_here).map(|it| it.len).sum(),
        ))
    }

    pub(crate) fn add(
        &mut self,
        kind: Kind,
        (start, len): (usize, usize),
        view: *mut u8,
    ) -> Result<&mut Allocation> {
        let (context, id) = (self.context()?, self.next_number());
        let (device, context) =
            (self.describe(context)?.0, if kind == Kind::Pool { 0 } else { context });
        let made =
            Allocation { start, len, kind, context, device, id, view, export: None, opens: 0 };
        Ok(self.memory.allocations.entry(start).or_insert(made))
    }

    pub fn allocate(&mut self, kind: Kind, len: usize) -> Result<usize> {
        self.context()?;
        (len > 0).then_some(()).ok_or(Error::InvalidValue)?;
        let (start, view) = if kind.is_on_device() {
            let (start, (first, store)) = (self.memory.vacancy(len)?, self.memory.arena());
            (start, store.at(start - first))
        } else {
            map(len, READ_AND_WRITE, PRIVATE).map(|view| (view.expose_provenance(), view))?
        };
        // SAFETY: it is new, and that long.
        unsafe { view.write_bytes(0xd7, len.min(RUBBISH_BYTES)) };
        self.add(kind, (start, len), view).map(|it| it.start)
    }

    pub fn register(&mut self, start: usize, len: usize) -> Result<()> {
        let before_end = self.memory.allocations.range(..start + len).next_back();
        if before_end.is_some_and(|(_, it)| it.start + it.len > start) {
            return Err(Error::AlreadyRegistered);
        }
        self.add(Kind::Registered, (start, len), self.memory.resolve(start, len)?.0).map(drop)
    }

    /// Frees an allocation of one of `kinds`, once the context's work has ended.
    pub fn free(&mut self, start: usize, kinds: &[Kind]) -> Result<()> {
        let found = self.memory.allocations.get(&start).filter(|it| kinds.contains(&it.kind));
        let unknown =
            if kinds == [Kind::Registered] { Error::NotRegistered } else { Error::InvalidValue };
        if found.ok_or(unknown)?.export.is_some_and(Export::is_open) {
            crate::undefined("memory is freed while another process has it open");
        }
        self.drain_context(self.context()?)?;
        self.memory.remove(start);
        Ok(())
    }
}
