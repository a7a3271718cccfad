//! Writing many short runs of a local file at once, through a mapping of its pages.
//!
//! Sieving would write the gaps back, and so could undo another writer's bytes. This touches only the
//! runs. The kernel does the copying, so that a full disk is an error and not a `SIGBUS`.

use super::view::Run;
use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

/// The file is mapped in aligned parts of this length, one at a time.
pub(super) const PART_BYTES: i64 = 4 << 20;
/// What one system call takes.
pub(super) const MOST_RUNS: usize = libc::UIO_MAXIOV as usize;

pub(super) struct Part {
    /// The address, which no code of this process reads or writes through.
    base: usize,
    origin: i64,
}

impl Part {
    /// The part that has the byte at `offset`.
    pub fn around(file: &File, is_readable: bool, offset: i64) -> Option<Self> {
        // A mapping needs a descriptor that can also read.
        let reopen = || {
            File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/self/fd/{}", file.as_raw_fd()))
        };
        let reopened = (!is_readable).then(reopen).transpose().ok()?;
        let (file, origin) = (reopened.as_ref().unwrap_or(file), offset - offset % PART_BYTES);
        let (len, access) = (PART_BYTES as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel picks the place, so nothing is replaced.
        let base = unsafe {
            libc::mmap(null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), origin)
        };
        (base != libc::MAP_FAILED).then(|| Self { base: base.expose_provenance(), origin })
    }

    pub fn has(&self, offset: i64) -> bool {
        (0..PART_BYTES).contains(&(offset - self.origin))
    }

    /// Fills `runs` from `bytes`, and returns whether all went in. They lie before the end of the file.
    pub fn write(&self, runs: &[Run], bytes: &[u8]) -> bool {
        let place = |run: &Run| {
            assert!(self.has(run.offset) && self.has(run.end() - 1));
            let iov_base = (self.base + run.within(self.origin).start) as *mut c_void;
            libc::iovec { iov_base, iov_len: run.len }
        };
        let places: Vec<_> = runs.iter().map(place).collect();
        let source =
            libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let (me, count) = (std::process::id() as libc::pid_t, places.len() as libc::c_ulong);
        // SAFETY: it reads `bytes`, and writes only within the mapping.
        let written = unsafe { libc::process_vm_readv(me, places.as_ptr(), count, &source, 1, 0) };
        written == bytes.len() as isize
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        // SAFETY: it is the mapping that `around` made, into which nothing points.
        unsafe { libc::munmap(self.base as *mut c_void, PART_BYTES as usize) };
    }
}
