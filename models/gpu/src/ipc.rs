//! Device memory between processes. An importer maps the exporter's file.

use crate::memory::{CAPACITY, READ_AND_WRITE, map};
use crate::{Error, Gpu, Kind, Result};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The file starts with so many [`Export`]s, and then has the devices' bytes.
const EXPORTS: usize = 4096;
const HEADER_BYTES: usize = EXPORTS * size_of::<Export>();
const MAGIC: usize = usize::from_le_bytes(*b"GPUmodel");

#[repr(C)]
pub struct Export {
    /// The allocation's, or zero if this is unused.
    id: AtomicUsize,
    opens: AtomicUsize,
}

impl Export {
    pub fn is_open(&self) -> bool {
        self.opens.load(SeqCst) > 0
    }

    pub fn close(&self, opens: usize) {
        self.opens.fetch_sub(opens, SeqCst);
    }

    pub fn end(&self) {
        self.id.store(0, SeqCst);
    }
}

/// A process's file, mapped for good.
pub struct Store {
    file: File,
    base: *mut u8,
}

impl Store {
    pub fn create() -> Self {
        // SAFETY: the descriptor is new.
        let file = unsafe {
            File::from_raw_fd(libc::memfd_create(c"gpu-model".as_ptr(), libc::MFD_CLOEXEC))
        };
        file.set_len((HEADER_BYTES + CAPACITY) as u64).expect("a sparse file can be that long");
        Self::map(file).expect("there is address space")
    }

    fn map(file: File) -> Result<Self> {
        let base =
            map(HEADER_BYTES + CAPACITY, READ_AND_WRITE, (libc::MAP_SHARED, file.as_raw_fd()))?;
        Ok(Self { file, base })
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        self.base.wrapping_add(HEADER_BYTES + offset)
    }

    fn exports(&self) -> &'static [Export] {
        // SAFETY: they are atomics, and are never unmapped.
        unsafe { std::slice::from_raw_parts(self.base.cast(), EXPORTS) }
    }
}

impl Gpu {
    /// The handle of the whole allocation that has `address`.
    pub fn export(&mut self, address: usize) -> Result<[u64; 8]> {
        self.context()?;
        let it = self
            .allocation(address)
            .filter(|it| it.kind == Kind::Device)
            .ok_or(Error::InvalidValue)?;
        let (first, store) = self.memory.arena();
        let find = |id| {
            store
                .exports()
                .iter()
                .position(|it| it.id.load(SeqCst) == id && (id != 0 || !it.is_open()))
        };
        let slot = find(it.id).or_else(|| find(0)).ok_or(Error::OutOfMemory)?;
        let (export, process, file) =
            (&store.exports()[slot], std::process::id(), store.file.as_raw_fd());
        let handle =
            [MAGIC, process as usize, file as usize, slot, it.id, it.start - first, it.len, 0];
        export.id.store(it.id, SeqCst);
        self.memory.allocations.entry(it.start).and_modify(|it| it.export = Some(export));
        Ok(handle.map(|word| word as u64))
    }

    pub fn import(&mut self, handle: [u64; 8]) -> Result<usize> {
        let (context, [magic, process, file, slot, id, offset, len, _]) =
            (self.context()?, handle.map(|it| it as usize));
        (magic == MAGIC).then_some(()).ok_or(Error::InvalidValue)?;
        (process != std::process::id() as usize).then_some(()).ok_or(Error::InvalidContext)?;
        let (device, _) = self.describe(context)?;
        // An imported allocation's id is made of its process and its id there.
        let key = process << 40 | id;
        let mut all = self.memory.allocations.values_mut();
        if let Some(known) =
            all.find(|it| it.kind == Kind::Imported && (it.id, it.device) == (key, device))
        {
            (known.context == context).then_some(()).ok_or(Error::AlreadyMapped)?;
            known.export.inspect(|export| _ = export.opens.fetch_add(1, SeqCst));
            known.opens += 1;
            return Ok(known.start);
        }
        let file =
            File::options().read(true).write(true).open(format!("/proc/{process}/fd/{file}"));
        let store = Store::map(file.map_err(|_| Error::InvalidHandle)?)?;
        let export = store
            .exports()
            .get(slot)
            .filter(|it| it.id.load(SeqCst) == id)
            .ok_or(Error::InvalidHandle)?;
        let made = self.add(Kind::Imported, (self.memory.vacancy(len)?, len), store.at(offset))?;
        export.opens.fetch_add(1, SeqCst);
        (made.id, made.export, made.opens) = (key, Some(export), 1);
        Ok(made.start)
    }

    pub fn close_import(&mut self, start: usize) -> Result<()> {
        self.drain_context(self.context()?)?;
        let found = self.memory.allocations.get_mut(&start).filter(|it| it.kind == Kind::Imported);
        let found = found.ok_or(Error::InvalidValue)?;
        found.export.inspect(|export| export.close(1));
        found.opens -= 1;
        if found.opens == 0 {
            self.memory.remove(start);
        }
        Ok(())
    }
}
