//! The file system. Every failure becomes an error of the class that the standard has for it. Other
//! threads come in during each call that can take long.

use super::Direction;
use super::filesystem::{FileSystem, revalidate_folder_of};
use super::lustre::Striping;
use super::mapped::Part;
use super::view::Run;
use crate::constants::*;
use crate::tool::event::{self, Event};
use crate::{Engine, Error, Result};
use rustix::fs::{AtFlags, FallocateFlags, StatxFlags, fstatfs, statx};
use rustix::io::Errno;
use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tutti_core::lock::released;

/// Programs written for other MPIs name a driver before the path. All of these are POSIX here.
const DRIVERS: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"];

pub(super) struct Storage {
    /// Until it is closed.
    file: RefCell<Option<Arc<fs::File>>>,
    /// Keeps other threads out while one has a byte-range lock or `O_DIRECT`, which they would share.
    pub gate: parking_lot::FairMutex<()>,
    path: PathBuf,
    /// The part that was last written through a mapping.
    mapped: Cell<Option<Part>>,
    /// Whether such a write has failed, as it does where a sandbox forbids its system call.
    refuses_mapping: Cell<bool>,
    pub system: FileSystem,
    pub is_readable: bool,
    pub is_writable: bool,
    /// On NFS: whether reads need no lock until the next [`Self::refresh`].
    pub trusts_cache: Cell<bool>,
    /// Whether asking for a lock has failed, other than by a conflict.
    pub lacks_locks: Cell<bool>,
    /// Whether this rank has changed the file since the last [`Self::sync`].
    dirty: Cell<bool>,
    /// Why a flush has failed. The system says so once, but the data stays lost.
    loss: OnceCell<Error>,
}

pub(super) fn path_of(name: &[u8]) -> &Path {
    let bare = DRIVERS.iter().find_map(|driver| name.strip_prefix(driver.as_bytes()));
    Path::new(OsStr::from_bytes(bare.unwrap_or(name)))
}

pub(super) fn failure(what: impl std::fmt::Display, error: io::Error) -> Error {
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
    revalidate_folder_of(path);
    released(|| fs::remove_file(path))
        .map_err(|why| failure(format_args!("delete {}", path.display()), why))
}

impl Storage {
    /// Opens the file before the other ranks do. The last two are for one that this call creates.
    pub fn open_first(
        path: &Path,
        mode: i32,
        permissions: u32,
        striping: Option<Striping>,
    ) -> Result<Self> {
        revalidate_folder_of(path);
        let is_made = striping.is_some_and(|striping| {
            mode & MODE_CREATE != 0
                && FileSystem::around(path) == FileSystem::Lustre
                && striping.create(path, permissions)
        });
        Self::open(path, if is_made { mode & !MODE_EXCL } else { mode }, permissions)
    }

    /// Opens the file that another rank has opened.
    pub fn open_next(path: &Path, mode: i32, permissions: u32) -> Result<Self> {
        revalidate_folder_of(path);
        Self::open(path, mode & !MODE_CREATE, permissions).or_else(|error| {
            // Creating it makes an NFS client ask the server. Elsewhere a missing name means that
            // the hosts do not share the folder, and creating it would hide that.
            match error.code() == ERR_NO_SUCH_FILE && FileSystem::around(path) == FileSystem::Nfs {
                true => Self::open(path, mode & !MODE_EXCL, permissions),
                false => Err(error),
            }
        })
    }

    fn open(path: &Path, mode: i32, permissions: u32) -> Result<Self> {
        let (is_readable, is_writable) = (mode & MODE_WRONLY == 0, mode & MODE_RDONLY == 0);
        let creates = mode & MODE_CREATE != 0;
        tutti_stdio::reserve_standard_descriptors();
        let mut options = OpenOptions::new();
        options.read(is_readable).write(is_writable).mode(permissions);
        options.create(creates).create_new(creates && mode & MODE_EXCL != 0);
        let opened =
            released(|| options.open(path)).and_then(|file| match file.metadata()?.file_type() {
                kind if kind.is_dir() => Err(Errno::ISDIR.into()),
                kind if kind.is_file() => Ok((FileSystem::of(fstatfs(&file)), file)),
                _ => Ok((FileSystem::Unknown, file)),
            });
        let (system, file) =
            opened.map_err(|why| failure(format_args!("open {}", path.display()), why))?;
        // It may be deleted at its close, when the program has gone to another folder.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let (file, (gate, mapped, refuses_mapping, trusts_cache, lacks_locks, dirty, loss)) =
            (Some(Arc::new(file)).into(), Default::default());
        let storage = Self {
            file,
            gate,
            path,
            mapped,
            refuses_mapping,
            system,
            is_readable,
            is_writable,
            trusts_cache,
            lacks_locks,
            dirty,
            loss,
        };
        if system == FileSystem::Nfs {
            storage.refresh();
        }
        Ok(storage)
    }

    /// Nothing but [`Self::path`] is used afterwards.
    pub fn close(&self) {
        let (file, mapped) = (self.file.take(), self.mapped.take());
        released(|| drop((mapped, file)));
    }

    pub fn file(&self) -> Arc<fs::File> {
        self.file.borrow().clone().expect("a closed file is not accessed")
    }

    fn unlocked<T>(&self, call: impl FnOnce(&fs::File) -> T + Send) -> T {
        let file = self.file();
        released(|| call(&file))
    }

    /// It is marked afterwards, or another thread's flush could take the mark and miss the change.
    fn changing<T>(&self, call: impl FnOnce(&fs::File) -> T + Send) -> T {
        let result = self.unlocked(call);
        self.dirty.set(true);
        result
    }

    pub fn striping(&self) -> Option<Striping> {
        (self.system == FileSystem::Lustre).then(|| Striping::of(&self.file()))?
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn metadata(&self) -> Result<fs::Metadata> {
        self.file().metadata().map_err(|why| failure("learn the file's size", why))
    }

    pub fn size(&self) -> Result<i64> {
        if self.system != FileSystem::Nfs {
            return Ok(self.metadata()?.len() as i64);
        }
        let from_server = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
        let asked = statx(&*self.file(), "", from_server, StatxFlags::SIZE);
        // Before Linux 4.11 only a lock makes the client ask.
        let direction = if self.is_readable { Direction::Read } else { Direction::Write };
        let locked = |_| self.coherently(|| 0..1, direction, || Ok(self.metadata()?.len()));
        Ok(asked.map(|facts| facts.stx_size).or_else(locked)? as i64)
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
            match self.unlocked(|file| file.read_at(&mut room[done..], at)) {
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
        let written = self.changing(|file| file.write_all_at(bytes, offset as u64));
        written
            .map_err(|why| failure(format_args!("write {len} bytes at offset {offset}"), why))?;
        Engine::with(|mpi| event::raise(mpi, Event::FileWritten, &[offset, len as i64]));
        Ok(())
    }

    /// Whether [`Self::write_runs`] is of any use.
    pub fn can_be_mapped(&self) -> bool {
        self.system == FileSystem::Local && !self.refuses_mapping.get()
    }

    /// Writes `bytes` to rising runs within one [`Part`]. On `Ok(false)` they must be written one by
    /// one, which also finds what is wrong.
    pub fn write_runs(&self, runs: &[Run], bytes: &[u8]) -> Result<bool> {
        let Some((last, runs)) = runs.split_last() else { return Ok(true) };
        let (bytes, end) = bytes.split_at(bytes.len() - last.len);
        // This makes the file long enough, and gives it the time of the change.
        self.write(end, last.offset)?;
        let (kept, is_readable) = (self.mapped.take(), self.is_readable);
        let part = self.changing(|file| {
            let kept = kept.filter(|part| part.has(last.offset));
            let part = kept.or_else(|| Part::around(file, is_readable, last.offset));
            part.filter(|part| part.write(runs, bytes))
        });
        self.refuses_mapping.set(part.is_none());
        if let Some(first) = runs.first().filter(|_| part.is_some()) {
            let facts = [first.offset, bytes.len() as i64];
            Engine::with(|mpi| event::raise(mpi, Event::FileWritten, &facts));
        }
        self.mapped.set(part);
        Ok(!self.refuses_mapping.get())
    }

    pub fn resize(&self, size: i64) -> Result<()> {
        let resized = self.changing(|file| file.set_len(size as u64));
        resized.map_err(|why| failure(format_args!("make the file {size} bytes long"), why))
    }

    pub fn preallocate(&self, size: i64) -> Result<()> {
        let failed = |why| failure(format_args!("set aside {size} bytes"), why);
        let allocate = || {
            self.changing(|file| {
                rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size as u64)
            })
        };
        match rustix::io::retry_on_intr(allocate) {
            _ if size == 0 => return Ok(()),
            Err(Errno::OPNOTSUPP) => {}
            result => return result.map_err(|why| failed(why.into())),
        }
        // The C library writes to each block instead, having read it if it is within the file.
        let start = if self.is_readable { 0 } else { self.size()? };
        if start >= size {
            return Ok(());
        }
        self.coherently(
            || start..size,
            Direction::Write,
            || {
                // SAFETY: the descriptor is open.
                match self.changing(|file| unsafe {
                    libc::posix_fallocate(file.as_raw_fd(), start, size - start)
                }) {
                    0 => Ok(()),
                    code => Err(failed(io::Error::from_raw_os_error(code))),
                }
            },
        )
    }

    /// This is where a file system that puts writes off reports that they failed.
    pub fn sync(&self) -> Result<()> {
        match self.dirty.take().then(|| self.unlocked(fs::File::sync_data)) {
            // A device that keeps nothing has nothing to flush.
            Some(Err(why)) if why.kind() != ErrorKind::InvalidInput => {
                Err(self.loss.get_or_init(|| failure("flush the file", why)).clone())
            }
            _ => self.loss.get().cloned().map_or(Ok(()), Err),
        }
    }
}
