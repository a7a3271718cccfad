//! The file system. Every failure becomes an error of the class that the standard has for it.

use super::Direction;
use crate::constants::*;
use crate::tool::event::{self, Event};
use crate::{Engine, Error, Result};
use rustix::fs::FallocateFlags;
use rustix::io::Errno;
use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Programs written for other MPIs name a driver before the path. All of these are POSIX here.
const DRIVERS: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"];

pub(super) struct Storage {
    file: fs::File,
    path: PathBuf,
    /// Whether this rank has changed the file since the last [`Self::sync`].
    dirty: Cell<bool>,
}

pub(super) fn path_of(name: &[u8]) -> &Path {
    let bare = DRIVERS.iter().find_map(|driver| name.strip_prefix(driver.as_bytes()));
    Path::new(OsStr::from_bytes(bare.unwrap_or(name)))
}

fn failure(what: impl std::fmt::Display, error: io::Error) -> Error {
    let (class, cure) = match Errno::from_io_error(&error) {
        Some(Errno::NOENT) => (ERR_NO_SUCH_FILE, ""),
        Some(Errno::EXIST) => (ERR_FILE_EXISTS, "; MPI_MODE_EXCL asks for a new file"),
        Some(Errno::ACCESS | Errno::PERM) => (ERR_ACCESS, ""),
        Some(Errno::ROFS) => (ERR_READ_ONLY, ""),
        Some(Errno::NOSPC) => (ERR_NO_SPACE, "; free some, or write elsewhere"),
        Some(Errno::DQUOT) => (ERR_QUOTA, "; free some space, or ask for more"),
        Some(Errno::FBIG) => (ERR_IO, "; check `ulimit -f`"),
        Some(Errno::MFILE) => (ERR_IO, "; close some, or raise `ulimit -n`"),
        Some(Errno::BUSY | Errno::TXTBSY) => (ERR_FILE_IN_USE, ""),
        Some(Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP) => (ERR_BAD_FILE, ""),
        Some(Errno::NOLCK | Errno::NOSYS) => (ERR_IO, "; mount the file system with locks"),
        _ => (ERR_IO, ""),
    };
    Error::new(class, || format!("cannot {what}: {error}{cure}"))
}

pub(super) fn delete(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(|why| failure(format_args!("delete {}", path.display()), why))
}

impl Storage {
    /// `permissions` are for a file that this call creates.
    pub fn open(path: &Path, mode: i32, permissions: u32) -> Result<Self> {
        let creates = mode & MODE_CREATE != 0;
        let mut options = OpenOptions::new();
        options.read(mode & MODE_WRONLY == 0).write(mode & MODE_RDONLY == 0).mode(permissions);
        options.create(creates).create_new(creates && mode & MODE_EXCL != 0);
        let opened = options.open(path).and_then(|file| match file.metadata()?.is_dir() {
            true => Err(Errno::ISDIR.into()),
            false => Ok(file),
        });
        let file = opened.map_err(|why| failure(format_args!("open {}", path.display()), why))?;
        // It may be deleted at its close, when the program has gone to another folder.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self { file, path, dirty: Cell::new(false) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn metadata(&self) -> Result<fs::Metadata> {
        self.file.metadata().map_err(|why| failure("learn the file's size", why))
    }

    pub fn size(&self) -> Result<i64> {
        Ok(self.metadata()?.len() as i64)
    }

    /// The unit in which the file system likes to be written.
    pub fn block_size(&self) -> Result<usize> {
        Ok(self.metadata()?.blksize() as usize)
    }

    /// Fills `room`, unless the file ends first. Returns how much it read.
    pub fn read(&self, room: &mut [u8], offset: i64) -> Result<usize> {
        let mut done = 0;
        while done < room.len() {
            let at = offset as u64 + done as u64;
            match self.file.read_at(&mut room[done..], at) {
                Ok(0) => break,
                Ok(read) => done += read,
                Err(why) if why.kind() == ErrorKind::Interrupted => {}
                Err(why) => return Err(failure(format_args!("read at offset {at}"), why)),
            }
        }
        Engine::with(|mpi| event::raise(mpi, Event::FileRead, &[offset, done as i64]));
        Ok(done)
    }

    /// Writes all of `bytes`, or fails.
    pub fn write(&self, bytes: &[u8], offset: i64) -> Result<()> {
        let len = bytes.len();
        self.dirty.set(true);
        let written = self.file.write_all_at(bytes, offset as u64);
        written
            .map_err(|why| failure(format_args!("write {len} bytes at offset {offset}"), why))?;
        Engine::with(|mpi| event::raise(mpi, Event::FileWritten, &[offset, len as i64]));
        Ok(())
    }

    pub fn resize(&self, size: i64) -> Result<()> {
        self.dirty.set(true);
        let resized = self.file.set_len(size as u64);
        resized.map_err(|why| failure(format_args!("make the file {size} bytes long"), why))
    }

    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.dirty.set(true);
        let allocate =
            || rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, size as u64);
        let result = match rustix::io::retry_on_intr(allocate) {
            _ if size == 0 => Ok(()),
            // SAFETY: the descriptor is open. The C library writes to each block instead.
            Err(Errno::OPNOTSUPP) => match unsafe { libc::posix_fallocate(self.fd(), 0, size) } {
                0 => Ok(()),
                code => Err(io::Error::from_raw_os_error(code)),
            },
            result => result.map_err(io::Error::from),
        };
        result.map_err(|why| failure(format_args!("set aside {size} bytes"), why))
    }

    /// This is where a file system that puts writes off reports that they failed.
    pub fn sync(&self) -> Result<()> {
        if !self.dirty.take() {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device that keeps nothing has nothing to flush.
            Err(why) if why.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result.map_err(|why| failure("flush the file", why)),
        }
    }

    /// Makes a network file system drop what it has cached of other hosts' writes, which it does
    /// whenever the file is opened. Where that fails there is nothing better to do.
    pub fn refresh(&self) {
        if self.metadata().is_ok_and(|it| it.is_file()) {
            let _ = fs::File::open(&self.path);
        }
    }

    /// Does `work` while no other rank, on any host, has a conflicting lock on `bytes`.
    pub fn locked<T>(
        &self,
        bytes: Range<i64>,
        direction: Direction,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.lock(
            &bytes,
            if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK },
        )?;
        let result = work();
        let unlocked = self.lock(&bytes, libc::F_UNLCK);
        result.and_then(|output| unlocked.map(|()| output))
    }

    /// The lock belongs to this opening of the file, so closing another leaves it alone.
    fn lock(&self, bytes: &Range<i64>, kind: i32) -> Result<()> {
        let lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: bytes.start,
            l_len: bytes.end - bytes.start,
            l_pid: 0,
        };
        // SAFETY: the descriptor is open, and this command takes a `flock`.
        while unsafe { libc::fcntl(self.fd(), libc::F_OFD_SETLKW, &lock) } != 0 {
            let why = io::Error::last_os_error();
            if why.kind() != ErrorKind::Interrupted {
                return Err(failure("lock the file, as atomic mode must", why));
            }
        }
        Ok(())
    }

    fn fd(&self) -> i32 {
        self.file.as_raw_fd()
    }
}
