//! Opening, closing and resizing files, and what can be asked or set of one.

use super::hints::{self, Tuning};
use super::pointer::Shared;
use super::storage::{self, Storage};
use super::view::View;
use super::{Direction, File};
use crate::constants::*;
use crate::errhandler::{self, Target};
use crate::group::Group;
use crate::info::{Hints, Info};
use crate::request::block_on;
use crate::{Comm, Engine, Handle, Result, fail};
use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;

fn check_mode(mode: i32) -> Result<()> {
    const ACCESS: i32 = MODE_RDONLY | MODE_RDWR | MODE_WRONLY;
    const OTHERS: i32 = MODE_APPEND | MODE_DELETE_ON_CLOSE | MODE_SEQUENTIAL | MODE_UNIQUE_OPEN;
    let why = match mode & ACCESS {
        _ if mode & !(ACCESS | OTHERS | MODE_CREATE | MODE_EXCL) != 0 => "it has unknown bits",
        MODE_RDONLY if mode & (MODE_CREATE | MODE_EXCL) != 0 => {
            "MPI_MODE_RDONLY goes with neither MPI_MODE_CREATE nor MPI_MODE_EXCL"
        }
        MODE_RDWR if mode & MODE_SEQUENTIAL != 0 => {
            "MPI_MODE_RDWR does not go with MPI_MODE_SEQUENTIAL"
        }
        MODE_RDONLY | MODE_RDWR | MODE_WRONLY => return Ok(()),
        _ => "it must have just one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY",
    };
    Err(fail!(ERR_AMODE, "amode is {mode:#x}; {why}"))
}

/// Rank 0 goes first, since only one rank can create the file.
async fn open_on_all(comm: &Comm, path: &Path, mode: i32, hints: &Hints) -> Result<Storage> {
    comm.agree(check_mode(mode)).await?;
    super::require_same(comm, mode.into(), "amode").await?;
    let open = |mode| Storage::open(path, mode, hints::permissions(hints));
    let first = comm.agree((comm.rank == 0).then(|| open(mode)).transpose()).await?;
    comm.agree(first.map_or_else(|| open(mode & !(MODE_CREATE | MODE_EXCL)), Ok)).await
}

pub fn open(
    mpi: &Engine,
    comm: &Comm,
    name: &[u8],
    mode: i32,
    hints: Hints,
) -> Result<Handle<File>> {
    comm.require_intra()?;
    let comm = comm.private_duplicate(mpi)?;
    let (storage, (size, block_size)) = block_on(comm.runtime, async {
        let storage = open_on_all(&comm, storage::path_of(name), mode, &hints).await?;
        let facts = storage.size().and_then(|size| Ok((size, storage.block_size()?)));
        comm.agree(facts).await.map(|facts| (storage, facts))
    })?;
    let position = if mode & MODE_APPEND != 0 { size } else { 0 };
    let shared = Shared::new(mpi, &comm)?;
    let file = Rc::new(File {
        handle: mpi.files.reserve(),
        errhandler: errhandler::default_of_files(mpi).clone(),
        hints: Cell::new(Tuning::new(&comm, block_size)),
        comm,
        storage,
        name: name.into(),
        mode,
        view: RefCell::new(Rc::new(View::of_bytes())),
        position: Cell::new(position),
        shared,
        atomic: Cell::new(false),
        split: RefCell::default(),
        turns: Default::default(),
    });
    file.set_shared_pointer(mpi, || Ok(position))?;
    set_info(mpi, &file, hints)?;
    mpi.files.replace(file.handle, Some(file.clone()));
    Ok(file.handle)
}

/// The handle ends even if the data could not be flushed.
pub fn close(mpi: &Engine, handle: &mut Handle<File>) -> Result<()> {
    let file = mpi.object(*handle, "fh")?;
    let is_kept = file.mode & MODE_DELETE_ON_CLOSE == 0;
    let flush = || if is_kept { file.storage.sync() } else { Ok(()) };
    let mut result = file.together(async { file.comm.agree(flush()).await });
    result = result.and(file.shared.close(mpi));
    if !is_kept {
        let delete = || storage::delete(file.storage.path());
        result = result.and(file.agree(if file.is_first_rank() { delete() } else { Ok(()) }));
    }
    mpi.files.remove(handle);
    result.map_err(|error| error.to(Target::of_file(&file)))
}

pub fn delete(_: &Engine, name: &[u8], _: Hints) -> Result<()> {
    storage::delete(storage::path_of(name))
}

/// Has rank 0 change the file's size, between all ranks' earlier and later accesses.
fn resize(file: &Rc<File>, size: i64, change: fn(&Storage, i64) -> Result<()>) -> Result<()> {
    file.require_access(Direction::Write)?;
    file.require_random_access()?;
    file.require_same(size, "size")?;
    if size < 0 {
        return Err(fail!(ERR_ARG, "size is {size}; it cannot be negative"));
    }
    file.agree(if file.is_first_rank() { change(&file.storage, size) } else { Ok(()) })?;
    file.storage.refresh();
    Ok(())
}

pub fn set_size(_: &Engine, file: &Rc<File>, size: i64) -> Result<()> {
    resize(file, size, Storage::resize)
}

pub fn preallocate(_: &Engine, file: &Rc<File>, size: i64) -> Result<()> {
    resize(file, size, Storage::preallocate)
}

pub fn size(_: &Engine, file: &File) -> Result<i64> {
    file.storage.size()
}

/// It waits for all ranks, since others may have written this one's data.
pub fn sync(_: &Engine, file: &Rc<File>) -> Result<()> {
    file.together(async { file.comm.agree(file.storage.sync()).await })?;
    file.storage.refresh();
    Ok(())
}

pub fn group(mpi: &Engine, file: &File) -> Result<Handle<Group>> {
    crate::comm::group(mpi, &file.comm)
}

pub fn mode(_: &Engine, file: &File) -> Result<i32> {
    Ok(file.mode)
}

pub fn set_atomicity(_: &Engine, file: &Rc<File>, atomic: bool) -> Result<()> {
    file.require_same(atomic.into(), "flag").map(|()| file.atomic.set(atomic))
}

pub fn atomicity(_: &Engine, file: &File) -> Result<bool> {
    Ok(file.atomic.get())
}

pub fn set_info(_: &Engine, file: &Rc<File>, hints: Hints) -> Result<()> {
    let mut tuning = [file.hints.get().with(&file.comm, &hints)];
    file.together(file.comm.spread(&mut tuning, 0)).map(|()| file.hints.set(tuning[0]))
}

pub fn get_info(mpi: &Engine, file: &File) -> Result<Handle<Info>> {
    let (info, name) = (Info::with_memory_kinds(), &file.name);
    if name.len() <= MAX_INFO_VAL as usize {
        info.set(b"filename", name);
    }
    file.hints.get().report(&info);
    Ok(mpi.infos.insert(info))
}
