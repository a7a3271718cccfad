//! One vast, sparse memory file per host, from which all shared segments are cut.
//!
//! A segment is found by its key in a table at the start of the file, so no descriptor is passed after
//! start-up. The file has no name, so it cannot be left behind.
//!
//! Mappings come and go through the C library, never by raw system calls: UCX hooks those functions
//! to keep its registration cache true.

use super::headroom::Headroom;
use super::segments::Segments;
use crate::error::{Error, Result};
use crate::report::locked;
use rustix::fs::{FallocateFlags, FlockOperation, fallocate, fcntl_lock, fstat, ftruncate};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Resource, getrlimit};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex};
use tutti_abi::raw::Mapping;

const FILE_BYTES: u64 = 1 << 60;

pub struct HostMemory {
    file: OwnedFd,
    len: u64,
    segments: &'static Segments,
    headroom: Mutex<Headroom>,
    /// The lock on the file keeps out only other processes.
    allocating: Mutex<()>,
}

/// Who makes or attaches a segment.
#[derive(Clone, Copy)]
pub struct User {
    /// The same for one component in all processes. Only its maker can attach a segment.
    pub mark: u64,
    /// Whether doing without is a fall-back, or an error that the program can handle.
    pub can_do_without: bool,
}

impl User {
    /// The core, and the layer above it.
    pub const OWN: Self = Self { mark: 0, can_do_without: true };
}

impl HostMemory {
    pub fn new(file: OwnedFd) -> Result<Self> {
        let allowed = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(FILE_BYTES);
        let failed =
            |why: Errno| Error::System { what: "size this host's shared memory", why: why.into() };
        let len = fstat(&file).map_err(failed)?.st_size as u64;
        if len < allowed {
            ftruncate(&file, allowed).map_err(failed)?;
        }
        let len = len.max(allowed);
        if len < Self::first_free() {
            return Err(Error::FileSizeLimit { len: size_of::<Segments>(), limit: len });
        }
        // SAFETY: the table is never unmapped, and holds only atomics, for which any bits are valid.
        let segments = unsafe { &*map(Some((file.as_fd(), 0)), size_of::<Segments>(), 1)?.cast() };
        Ok(Self { file, len, segments, headroom: Mutex::default(), allocating: Mutex::default() })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Where the table of segments ends.
    pub fn first_free() -> u64 {
        whole_pages(size_of::<Segments>())
    }

    /// Keeps segments out of the first `bytes`.
    pub fn keep_first(&self, bytes: u64) {
        self.segments.keep_first(bytes);
    }

    /// Maps bytes that were kept or [set aside](Self::set_aside), for the rest of this process's life.
    pub fn map_for_good(&self, offset: u64, len: usize) -> Result<*mut u8> {
        match offset.saturating_add(len as u64) <= self.len {
            true => map(Some((self.file(), offset)), len, 1),
            false => Err(Error::FileSizeLimit { len, limit: self.len }),
        }
    }

    /// The offset of `len` bytes that are never given back.
    pub fn set_aside(&self, len: usize) -> Result<u64> {
        let (key, offset) = self.allocate(len)?;
        self.segments.mark(key, User::OWN.mark);
        Ok(offset)
    }

    /// `alignment` is a power of two.
    pub fn create(&self, len: usize, alignment: usize, user: User) -> Result<Mapping> {
        self.admit(len.saturating_add(alignment), user)?;
        let (key, offset) = self.allocate(len)?;
        self.segments.mark(key, user.mark);
        self.map_segment(key, Some(offset), len, alignment).inspect_err(|_| self.release(key, true))
    }

    /// A segment that its owner has discarded meanwhile reads as zeros, and no other process sees what
    /// is written to it.
    pub fn attach(&self, key: u64, len: usize, alignment: usize, user: User) -> Result<Mapping> {
        self.admit(len.saturating_add(alignment), user)?;
        let mapped = match self.segments.attach(key) {
            Some(_) if self.segments.mark_of(key) != user.mark => Err(Error::ForeignSegment),
            Some(place) if len as u64 > place.end - place.start => Err(Error::SegmentShorter(len)),
            place => self.map_segment(key, place.map(|place| place.start), len, alignment),
        };
        mapped.inspect_err(|_| self.release(key, false))
    }

    /// Where the system does not overcommit, a page that it cannot back ends the process at its first
    /// use. There this takes the pages of `part` now.
    pub fn back(&self, mapping: Mapping, part: Range<usize>) -> Result<()> {
        static IS_STRICT: LazyLock<bool> = LazyLock::new(|| {
            std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
        });
        let place = self.segments.place(mapping.key).filter(|_| *IS_STRICT && !part.is_empty());
        let Some(start) = place.map(|place| place.start + part.start as u64) else { return Ok(()) };
        let len = part.len() as u64;
        retry_on_intr(|| fallocate(&self.file, FallocateFlags::KEEP_SIZE, start, len))
            .map_err(|_| Error::CannotCommit(len))
    }

    /// Whether the system would let a process allocate `len` bytes. It asks no such thing of a file.
    pub fn could_back(len: usize) -> bool {
        could_map(len.max(1), libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED)
    }

    /// With `discard`, the pages go back to the system once no process has them mapped.
    ///
    /// # Safety
    /// The mapping came from [`Self::create`] or [`Self::attach`], and is not used again.
    pub unsafe fn detach(&self, mapping: Mapping, discard: bool) {
        if discard && super::has_several_nodes() {
            super::prefer_node(mapping, None);
        }
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(mapping.base.cast(), mapping.len.max(1)) };
        locked(&self.headroom).mapped -= 1;
        self.release(mapping.key, discard);
    }

    fn admit(&self, len: usize, user: User) -> Result<()> {
        if user.can_do_without { locked(&self.headroom).admit(len) } else { Ok(()) }
    }

    fn allocate(&self, len: usize) -> Result<(u64, u64)> {
        let _alone = locked(&self.allocating);
        // The system takes this lock from a process that is killed.
        let lock = |operation| retry_on_intr(|| fcntl_lock(&self.file, operation));
        lock(FlockOperation::LockExclusive).map_err(|why| Error::System {
            what: "lock this host's shared memory",
            why: why.into(),
        })?;
        let pages = whole_pages(len.min(FILE_BYTES as usize));
        let found = self.segments.allocate(pages, self.len, self.len < FILE_BYTES);
        let _ = lock(FlockOperation::Unlock);
        found.ok_or(match self.len < FILE_BYTES {
            true => Error::FileSizeLimit { len, limit: self.len },
            false => Error::NoSegmentLeft(len),
        })
    }

    fn map_segment(
        &self,
        key: u64,
        offset: Option<u64>,
        len: usize,
        alignment: usize,
    ) -> Result<Mapping> {
        let base = map(offset.map(|offset| (self.file(), offset)), len, alignment)?;
        locked(&self.headroom).mapped += 1;
        Ok(Mapping { key, base, len })
    }

    fn release(&self, key: u64, discard: bool) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        self.segments.detach(key, discard, |Range { start, end }| {
            retry_on_intr(|| fallocate(&self.file, hole, start, end - start)).is_ok()
        });
    }
}

/// Maps part of a file, or else zeros.
fn map(part: Option<(BorrowedFd<'_>, u64)>, len: usize, alignment: usize) -> Result<*mut u8> {
    let pages = whole_pages(len.min(FILE_BYTES as usize)) as usize;
    let (sharing, file, offset) = match part {
        Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset as i64),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0),
    };
    let checked = |base: *mut libc::c_void| match base == libc::MAP_FAILED {
        false => Ok(base),
        true => Err(Error::CannotMap { len, why: std::io::Error::last_os_error() }),
    };
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: only fresh address space, wherever the kernel likes, is mapped over or unmapped.
    unsafe {
        if alignment <= rustix::param::page_size() {
            return Ok(
                checked(libc::mmap(null_mut(), pages, access, sharing, file, offset))?.cast()
            );
        }
        let (room, anonymous) = (pages + alignment, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let first = checked(libc::mmap(null_mut(), room, libc::PROT_NONE, anonymous, -1, 0))?;
        let before = first.addr().next_multiple_of(alignment) - first.addr();
        let base = first.byte_add(before);
        checked(libc::mmap(base, pages, access, sharing | libc::MAP_FIXED, file, offset))
            .inspect_err(|_| _ = libc::munmap(first, room))?;
        if before > 0 {
            libc::munmap(first, before);
        }
        libc::munmap(base.byte_add(pages), alignment - before);
        Ok(base.cast())
    }
}

/// Whether the system grants such an anonymous mapping.
pub(super) fn could_map(len: usize, access: i32, sharing: i32) -> bool {
    // SAFETY: the mapping is fresh, and is never used.
    unsafe {
        let base = libc::mmap(null_mut(), len, access, sharing | libc::MAP_ANONYMOUS, -1, 0);
        base != libc::MAP_FAILED && libc::munmap(base, len) == 0
    }
}

pub fn whole_pages(len: usize) -> u64 {
    (len.max(1) as u64).next_multiple_of(rustix::param::page_size() as u64)
}

#[test]
fn threads_get_segments_apart_and_only_a_segments_maker_attaches_it() {
    let file = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    let (memory, maker) = (&HostMemory::new(file).unwrap(), User { mark: 1, ..User::OWN });
    memory.keep_first(HostMemory::first_free());
    let many = || Vec::from_iter((0..2000).map(|_| memory.allocate(1).unwrap().1));
    let mut offsets = std::thread::scope(|scope| {
        let other = scope.spawn(many);
        [many(), other.join().unwrap()].concat()
    });
    offsets.sort_unstable();
    offsets.dedup();
    assert_eq!(offsets.len(), 4000);
    let key = memory.create(8, 1, maker).unwrap().key;
    assert!(matches!(memory.attach(key, 8, 1, User::OWN), Err(Error::ForeignSegment)));
    assert!(memory.attach(key, 8, 1, maker).is_ok());
}
