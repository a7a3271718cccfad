//! One vast, sparse memory file per host, from which all shared segments are cut.
//!
//! A segment's key is its offset, so no descriptor is passed after start-up. Offsets are never used
//! twice; a discarded segment becomes a hole. The file has no name, so it cannot be left behind.
//!
//! Mappings come and go through the C library, never by raw system calls: UCX hooks those functions
//! to keep its registration cache true.

use rustix::fs::{FallocateFlags, fallocate, fstat, ftruncate};
use rustix::process::{Resource, getrlimit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use tutti_abi::raw::Mapping;

const FILE_BYTES: u64 = 1 << 60;

pub struct HostMemory {
    file: OwnedFd,
    len: u64,
}

impl HostMemory {
    pub fn new(file: OwnedFd) -> Result<Self, String> {
        let allowed = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(FILE_BYTES);
        let failed = |error| format!("cannot size this host's shared memory: {error}");
        let len = fstat(&file).map_err(failed)?.st_size as u64;
        if len < allowed {
            ftruncate(&file, allowed).map_err(failed)?;
        }
        Ok(Self { file, len: len.max(allowed) })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn map(&self, key: u64, len: usize) -> Result<Mapping, String> {
        if key.saturating_add(len as u64) > self.len {
            return Err(format!(
                "cannot have {len} more bytes of shared memory: the limit on file size allows {} in \
                 all. Raise it with `ulimit -f`",
                self.len
            ));
        }
        let (access, anywhere) = (libc::PROT_READ | libc::PROT_WRITE, std::ptr::null_mut());
        let (file, offset) = (self.file.as_raw_fd(), key as i64);
        // SAFETY: a fresh mapping, wherever the kernel likes, disturbs nothing.
        let base =
            unsafe { libc::mmap(anywhere, len.max(1), access, libc::MAP_SHARED, file, offset) };
        if base == libc::MAP_FAILED {
            return Err(format!(
                "cannot map {len} bytes of shared memory: {}. Check `ulimit -v` and the sysctl \
                 vm.max_map_count",
                std::io::Error::last_os_error()
            ));
        }
        Ok(Mapping { key, base: base.cast(), len })
    }

    /// # Safety
    /// The mapping came from [`Self::map`], and is not used again.
    pub unsafe fn unmap(&self, mapping: Mapping, discard: bool) {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(mapping.base.cast(), mapping.len.max(1)) };
        if discard {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, hole, mapping.key, whole_pages(mapping.len));
        }
    }
}

pub fn whole_pages(len: usize) -> u64 {
    (len.max(1) as u64).next_multiple_of(rustix::param::page_size() as u64)
}
