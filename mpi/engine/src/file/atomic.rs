//! Atomic mode: how the accesses of a file's ranks are kept apart.

use super::{Direction, File, can_duplicate};
use crate::constants::{LOCK_EXCLUSIVE, LOCK_SHARED};
use crate::window::{self, Window};
use crate::{Engine, Handle, Result};
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

#[derive(Default)]
pub(super) struct Atomicity {
    is_on: Cell<bool>,
    /// A window whose lock on rank 0 stands for the whole file, where the file system's locks do not
    /// reach all ranks. It is made when the mode is first set.
    mutex: Cell<Option<Handle<Window>>>,
    /// Whether a thread of this rank has that lock, or is waiting for it.
    is_in_use: Cell<bool>,
}

impl Atomicity {
    pub fn is_on(&self) -> bool {
        self.is_on.get()
    }

    /// Collective.
    pub fn close(&self, mpi: &Engine) -> Result<()> {
        self.mutex.take().map_or(Ok(()), |mut handle| window::free(mpi, &mut handle))
    }
}

impl File {
    /// Does `work`, which stays within `bytes`, as one atomic access. It may wait.
    pub(super) fn atomically<T>(
        &self,
        bytes: Range<i64>,
        direction: Direction,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Atomicity { mutex, is_in_use, .. } = &self.atomicity;
        let Some(handle) = mutex.get() else {
            return self.storage.exclusively(self.comm.runtime, bytes, direction, work);
        };
        self.comm.runtime.wait_until(|| !is_in_use.get());
        is_in_use.set(true);
        let result = Engine::with(|mpi| {
            let window = mpi.object(handle, "win")?;
            let kind = if direction == Direction::Read { LOCK_SHARED } else { LOCK_EXCLUSIVE };
            let locked = window::lock(mpi, kind, 0, 0, &window);
            let result = (locked.and_then(|()| window::flush(mpi, 0, &window)))
                .and_then(|()| self.storage.coherently(|| bytes, direction, work));
            window::unlock(mpi, 0, &window).and(result)
        });
        is_in_use.set(false);
        result
    }
}

pub fn set(mpi: &Engine, file: &Rc<File>, is_on: bool) -> Result<()> {
    file.require_same(is_on.into(), "flag")?;
    let (atomicity, comm) = (&file.atomicity, &file.comm);
    if is_on && !atomicity.is_on() && atomicity.mutex.get().is_none() {
        let has_locks = file.storage.has_locks_for_all(file.is_on_one_host());
        if file.together(comm.allgather(has_locks))?.contains(&false) {
            file.agree(can_duplicate(mpi, comm, 1))?;
            atomicity.mutex.set(Some(window::allocate(mpi, 0, 1, None, comm)?.1));
        }
    }
    atomicity.is_on.set(is_on);
    Ok(())
}

pub fn get(_: &Engine, file: &File) -> Result<bool> {
    Ok(file.atomicity.is_on())
}
