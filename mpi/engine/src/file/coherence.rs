//! Byte-range locks, and keeping a host's cache from spoiling other hosts' bytes.
//!
//! An NFS client widens a write to the whole page, out of its own old copy, unless the file has a
//! lock on less than all of it. Taking a lock also empties its cache, and unlocking sends its
//! writes. So each access is made under a lock on its bytes. If that lock is not to be had at once,
//! the access goes past the cache with `O_DIRECT`, which is as exact and waits for nobody.

use super::Direction;
use super::filesystem::{FileSystem, mount_options};
use super::storage::{Storage, failure};
use crate::Result;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use tutti_core::Runtime;
use tutti_core::lock::released;

/// A lock on this byte is in the way of no access.
const BEYOND_DATA: Range<i64> = i64::MAX - 1..i64::MAX;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl Storage {
    /// Does `work`, which reads or writes only within `bytes`. It never waits for another process.
    pub fn coherently<T>(
        &self,
        bytes: impl FnOnce() -> Range<i64>,
        direction: Direction,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.system != FileSystem::Nfs || self.trusts_cache.get() {
            return work();
        }
        let bytes = bytes();
        // To `fcntl` no bytes means all.
        if bytes.is_empty() {
            return work();
        }
        let _alone = self.gate.try_lock().unwrap_or_else(|| {
            let gate = &self.gate;
            released(|| gate.lock())
        });
        match self.lacks_locks.get() || !self.try_lock(&bytes, direction).unwrap_or(false) {
            true => self.past_the_cache(work),
            false => self.unlock_after(&bytes, work),
        }
    }

    /// Does `work` while no other process has a conflicting lock on `bytes`. The rank makes progress
    /// while it waits, since the holder may be waiting for it.
    pub fn exclusively<T>(
        &self,
        runtime: &Runtime,
        bytes: Range<i64>,
        direction: Direction,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // The gate is not kept while waiting, since a task may need it.
        let attempt = || {
            let alone = self.gate.try_lock()?;
            self.try_lock(&bytes, direction).map(|is_locked| is_locked.then_some(alone)).transpose()
        };
        let mut locked = attempt();
        if locked.is_none() {
            let (_holder_may_be_no_rank, start) = (runtime.expect_outside_event(), Instant::now());
            let mut next_try = Duration::ZERO;
            runtime.wait_until(|| {
                let waited = start.elapsed();
                if waited >= next_try {
                    locked = attempt();
                    next_try = start.elapsed() + LONGEST_PAUSE.min(waited / 8);
                }
                locked.is_some()
            });
        }
        let _alone =
            locked.transpose().map_err(|why| failure("lock the file, as atomic mode must", why))?;
        self.unlock_after(&bytes, work)
    }

    /// Whether [`Self::exclusively`] keeps out all the file's other ranks.
    pub fn has_locks_for_all(&self, is_one_host: bool) -> bool {
        let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
        let (mounts, facts) = (String::from_utf8_lossy(&mounts), self.file().metadata());
        let options = facts.ok().and_then(|facts| mount_options(&mounts, facts.dev()));
        self.system.locks_reach_all(options, is_one_host) && self.lock_in_passing().is_ok()
    }

    /// Makes later reads see what other hosts have flushed.
    pub fn refresh(&self) {
        match self.system {
            // Only a file that none of its ranks can write is read from the cache with no lock.
            FileSystem::Nfs if !self.is_writable => {
                self.trusts_cache.set(self.lock_in_passing().unwrap_or(false))
            }
            FileSystem::Unknown if self.file().metadata().is_ok_and(|it| it.is_file()) => {
                // Where this fails there is nothing better to do.
                let _ = std::fs::File::open(self.path());
            }
            _ => {}
        }
    }

    fn lock_in_passing(&self) -> io::Result<bool> {
        let direction = if self.is_readable { Direction::Read } else { Direction::Write };
        let is_locked = self.try_lock(&BEYOND_DATA, direction)?;
        if is_locked {
            self.set_lock(&BEYOND_DATA, libc::F_UNLCK)?;
        }
        Ok(is_locked)
    }

    /// Returns `false` if another lock is in the way.
    fn try_lock(&self, bytes: &Range<i64>, direction: Direction) -> io::Result<bool> {
        let kind = if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK };
        let Err(why) = self.set_lock(bytes, kind) else { return Ok(true) };
        if matches!(Errno::from_io_error(&why), Some(Errno::AGAIN | Errno::ACCESS)) {
            return Ok(false);
        }
        self.lacks_locks.set(true);
        Err(why)
    }

    fn unlock_after<T>(&self, bytes: &Range<i64>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = work();
        let unlocked = self.set_lock(bytes, libc::F_UNLCK);
        result.and_then(|it| unlocked.map(|()| it).map_err(|why| failure("unlock the file", why)))
    }

    /// The lock belongs to this opening of the file, so closing another leaves it alone.
    fn set_lock(&self, bytes: &Range<i64>, kind: i32) -> io::Result<()> {
        let lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: bytes.start,
            l_len: bytes.end - bytes.start,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and this command takes a `flock`.
        while unsafe { libc::fcntl(self.file().as_raw_fd(), libc::F_OFD_SETLK, &lock) } != 0 {
            let why = io::Error::last_os_error();
            if why.kind() != io::ErrorKind::Interrupted {
                return Err(why);
            }
        }
        Ok(())
    }

    /// NFS asks for no alignment of such an access.
    fn past_the_cache<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let set_direct = |is_direct| {
            let changed = fcntl_getfl(&*self.file()).and_then(|mut flags| {
                flags.set(OFlags::DIRECT, is_direct);
                fcntl_setfl(&*self.file(), flags)
            });
            let what = "lock this file on NFS, nor use O_DIRECT on it; mount it with locks";
            changed.map_err(|why| failure(what, why.into()))
        };
        set_direct(true)?;
        let result = work();
        set_direct(false).and(result)
    }
}
