//! Opening, closing and resizing files, and what can be asked or set of one.

use super::hints::{self, Tuning};
use super::lustre::Striping;
use super::pointer::Shared;
use super::storage::{self, Storage};
use super::view::View;
use super::{Direction, FIRST_TURN, File, can_duplicate};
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
    let permissions = hints::permissions(hints);
    let open_first = || Storage::open_first(path, mode, permissions, Striping::asked_for(hints));
    let first = comm.agree((comm.rank == 0).then(open_first).transpose()).await?;
    comm.agree(first.map_or_else(|| Storage::open_next(path, mode, permissions), Ok)).await
}

/// What all ranks take from rank 0 when they open a file.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::NoUninit)]
struct Opening {
    position: i64,
    tuning: Tuning,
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
    comm.hints.memory.adopt(&hints);
    let (storage, striping, Opening { position, tuning }) = block_on(comm.runtime, async {
        let storage = open_on_all(&comm, storage::path_of(name), mode, &hints).await?;
        let striping = storage.striping();
        let facts = storage.block_size().and_then(|block_size| {
            // For the exchanges, and for the shared pointer's window.
            can_duplicate(mpi, &comm, 2)?;
            let position = if mode & MODE_APPEND != 0 { storage.size()? } else { 0 };
            let tuning =
                Tuning::new(&comm, storage.system, block_size, striping).with(&comm, &hints);
            Ok(Opening { position, tuning })
        });
        let mut facts = [comm.agree(facts).await?];
        comm.bcast(&mut facts, 0).await.map(|()| (storage, striping, facts[0]))
    })?;
    let exchange = comm.private_duplicate(mpi)?;
    let shared = Shared::new(mpi, &comm, position)?;
    let file = Rc::new(File {
        handle: mpi.files.reserve(),
        errhandler: errhandler::default_of_files(mpi).clone(),
        hints: Cell::new(tuning),
        striping,
        comm,
        exchange,
        storage,
        name: name.into(),
        mode,
        view: RefCell::new(Rc::new(View::of_bytes())),
        position: Cell::new(position),
        shared,
        atomicity: Default::default(),
        split: RefCell::default(),
        turns: [FIRST_TURN; 2].map(Cell::new),
    });
    mpi.files.replace(file.handle, Some(file.clone()));
    Ok(file.handle)
}

/// The handle ends even if the data could not be flushed, but not if a living rank stays away.
pub fn close(mpi: &Engine, handle: &mut Handle<File>) -> Result<()> {
    let file = mpi.object(*handle, "fh")?;
    let is_kept = file.mode & MODE_DELETE_ON_CLOSE == 0;
    let flush = || if is_kept { file.storage.sync() } else { Ok(()) };
    let mut result = match file.together(file.comm.allgather(0_u8)) {
        Ok(_) => file.agree(flush()),
        Err(error) if matches!(error.code(), X_ERR_PROC_FAILED | X_ERR_REVOKED) => Err(error),
        Err(error) => return Err(error),
    };
    // NFS keeps a file that is deleted while it is open under another name. Freeing the window waits
    // for all ranks to have closed it.
    file.storage.close();
    result = result.and(file.atomicity.close(mpi)).and(file.shared.close(mpi));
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

pub fn set_info(_: &Engine, file: &Rc<File>, hints: Hints) -> Result<()> {
    file.comm.hints.memory.adopt(&hints);
    let tuning = file.hints.get().with(&file.comm, &hints);
    file.together(file.comm.allgather(tuning)).map(|all| file.hints.set(all[0]))
}

pub fn get_info(mpi: &Engine, file: &File) -> Result<Handle<Info>> {
    let (info, name) = (file.comm.memory_hints(), &file.name);
    if name.len() <= MAX_INFO_VAL as usize {
        info.set(b"filename", name);
    }
    file.hints.get().report(&info);
    file.striping.inspect(|striping| striping.report(&info));
    Ok(mpi.infos.insert(info))
}
