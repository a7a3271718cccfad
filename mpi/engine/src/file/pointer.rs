//! The individual and the shared file pointer. Both count etypes.

use super::File;
use crate::constants::*;
use crate::window::{self, Window};
use crate::{Comm, Engine, Handle, Result, fail};
use std::cell::Cell;
use std::rc::Rc;

pub(super) enum Shared {
    /// The file has one rank.
    Alone(Cell<i64>),
    /// A word of rank 0's in a window, which stays open to all ranks.
    InWindow(Handle<Window>),
}

impl Shared {
    /// Collective. Rank 0's `value` counts.
    pub fn new(mpi: &Engine, comm: &Rc<Comm>, value: i64) -> Result<Self> {
        if comm.size() == 1 {
            return Ok(Self::Alone(Cell::new(value)));
        }
        let size = if comm.rank == 0 { size_of::<i64>() as i64 } else { 0 };
        let (base, mut handle) = window::allocate(mpi, size, 1, None, comm)?;
        if comm.rank == 0 {
            // SAFETY: the window's memory is that long, aligned, and not yet in use.
            unsafe { base.cast::<i64>().write(value) };
        }
        // The epoch lasts until the close. Each update is flushed.
        match window::fence(mpi, 0, &*mpi.object(handle, "win")?) {
            Ok(()) => Ok(Self::InWindow(handle)),
            Err(error) => window::free(mpi, &mut handle).and(Err(error)),
        }
    }

    /// Returns what it was before.
    pub fn add(&self, mpi: &Engine, amount: i64) -> Result<i64> {
        self.update(mpi, SUM, amount)
    }

    fn update(&self, mpi: &Engine, op: u32, mut operand: i64) -> Result<i64> {
        let window = match self {
            Self::Alone(value) if op == SUM => {
                return Ok(value.replace(value.get().wrapping_add(operand)));
            }
            Self::Alone(value) => return Ok(value.replace(operand)),
            Self::InWindow(handle) => mpi.object(*handle, "win")?,
        };
        let datatype = mpi.object(Handle::new(INT64_T), "datatype")?;
        let (op, mut before) = (mpi.object(Handle::new(op), "op")?, 0_i64);
        let (origin, result) = ((&raw mut operand).cast(), (&raw mut before).cast());
        window::fetch_and_op(mpi, origin, result, &datatype, 0, 0, &op, &window)?;
        window.complete_at(0).map(|()| before)
    }

    /// Collective.
    pub fn close(&self, mpi: &Engine) -> Result<()> {
        let &Self::InWindow(mut handle) = self else { return Ok(()) };
        window::free(mpi, &mut handle)
    }
}

impl File {
    /// Collective, and called only while no rank uses the pointer. Rank 0 works the value out.
    pub(super) fn set_shared_pointer(
        self: &Rc<Self>,
        mpi: &Engine,
        value: impl FnOnce() -> Result<i64>,
    ) -> Result<()> {
        let set = || self.shared.update(mpi, REPLACE, value()?).map(|_| ());
        self.agree(if self.is_first_rank() { set() } else { Ok(()) })
    }

    /// Collective. Moves the shared pointer past all ranks' `amount`s, and returns where this
    /// rank's part starts.
    pub(super) fn take_in_rank_order(self: &Rc<Self>, mpi: &Engine, amount: i64) -> Result<i64> {
        let amounts = self.together(self.comm.allgather(amount))?;
        let total =
            if self.is_first_rank() { self.shared.add(mpi, amounts.iter().sum()) } else { Ok(0) };
        let starts = self.together(self.comm.allgather(total.clone().unwrap_or(-1)))?;
        let start = if starts[0] < 0 { self.agree(total).map(|_| starts[0])? } else { starts[0] };
        Ok(start.wrapping_add(amounts[..self.comm.rank as usize].iter().sum()))
    }

    /// Where a seek leads.
    fn sought(
        &self,
        offset: i64,
        whence: i32,
        current: impl FnOnce() -> Result<i64>,
    ) -> Result<i64> {
        let base = match whence {
            SEEK_SET => 0,
            SEEK_CUR => current()?,
            SEEK_END => self.view().end_of_file(self.storage.size()?),
            _ => return Err(fail!(ERR_ARG, "whence is {whence}, which is no MPI_SEEK_")),
        };
        base.checked_add(offset).filter(|&position| position >= 0).ok_or_else(|| {
            fail!(ERR_ARG, "offset is {offset}, which leads from {base} to outside the view")
        })
    }
}

pub fn seek(_: &Engine, file: &File, offset: i64, whence: i32) -> Result<()> {
    file.require_random_access()?;
    file.sought(offset, whence, || Ok(file.position.get())).map(|to| file.position.set(to))
}

pub fn position(_: &Engine, file: &File) -> Result<i64> {
    file.require_random_access().map(|()| file.position.get())
}

pub fn seek_shared(mpi: &Engine, file: &Rc<File>, offset: i64, whence: i32) -> Result<()> {
    file.require_random_access()?;
    file.require_same(offset, "offset")?;
    file.require_same(whence.into(), "whence")?;
    file.set_shared_pointer(mpi, || file.sought(offset, whence, || file.shared.add(mpi, 0)))
}

pub fn shared_position(mpi: &Engine, file: &File) -> Result<i64> {
    file.require_random_access().and_then(|()| file.shared.add(mpi, 0))
}
