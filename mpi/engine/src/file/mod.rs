//! Files.
//!
//! An [`access`] turns the program's data into the file's [`representation`], and its position into
//! runs of the [`view`]. It then moves the bytes on its own or through aggregators, and only
//! [`storage`] makes system calls. Ranks share nothing but messages, a window and the file itself.

pub mod access;
mod aggregated;
mod hints;
mod independent;
pub mod manage;
pub mod pointer;
pub mod representation;
mod storage;
pub mod view;

use crate::constants::{MODE_RDONLY, MODE_SEQUENTIAL, MODE_WRONLY};
use crate::errhandler::Slot;
use crate::handle::{Object, Table, kind};
use crate::{Comm, Engine, Handle, Result, Status, fail, request};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub struct File {
    pub(crate) handle: Handle<File>,
    pub(crate) errhandler: Slot,
    /// A private duplicate.
    comm: Rc<Comm>,
    storage: storage::Storage,
    /// As the program gave it.
    name: Vec<u8>,
    mode: i32,
    hints: Cell<hints::Tuning>,
    view: RefCell<Rc<view::View>>,
    /// The individual pointer, in etypes.
    position: Cell<i64>,
    shared: pointer::Shared,
    atomic: Cell<bool>,
    /// The split collective that has begun, by the name of its end, and how it went.
    split: RefCell<Option<(&'static str, Result<Status>)>>,
    /// How many collectives have been called, and how many have ended.
    turns: [Cell<u64>; 2],
}

kind!(File, File, FILE_NULL + 1, "file", ERR_FILE);

impl Object for File {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.files
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Read,
    Write,
}

impl File {
    pub(crate) fn name(&self) -> String {
        self.storage.path().display().to_string()
    }

    fn view(&self) -> Rc<view::View> {
        self.view.borrow().clone()
    }

    fn is_first_rank(&self) -> bool {
        self.comm.rank == 0
    }

    /// Runs `work` once the file's earlier collectives have ended. Each has several steps, which
    /// must not mingle in an order that differs from rank to rank.
    fn in_turn<T, W: Future<Output = T>>(
        self: &Rc<Self>,
        work: W,
    ) -> impl Future<Output = T> + use<T, W> {
        let (file, turn) = (self.clone(), self.turns[0].replace(self.turns[0].get() + 1));
        async move {
            let ended = &file.turns[1];
            request::until(|| ended.get() == turn).await;
            let output = work.await;
            ended.set(turn + 1);
            output
        }
    }

    /// [`Self::in_turn`], for a call that blocks.
    fn together<T>(self: &Rc<Self>, work: impl Future<Output = T>) -> T {
        request::block_on(self.comm.runtime, self.in_turn(work))
    }

    /// Fails on all ranks if `mine` has on any. No rank returns before all have called.
    fn agree<T>(self: &Rc<Self>, mine: Result<T>) -> Result<T> {
        self.together(self.comm.agree(mine))
    }

    /// Fails on all ranks unless they give the same `value` for the argument `name`.
    fn require_same(self: &Rc<Self>, value: i64, name: &'static str) -> Result<()> {
        self.together(require_same(&self.comm, value, name))
    }

    fn require_access(&self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if self.mode & MODE_WRONLY != 0 => {
                Err(fail!(ERR_ACCESS, "the file is open with MPI_MODE_WRONLY; use MPI_MODE_RDWR"))
            }
            Direction::Write if self.mode & MODE_RDONLY != 0 => Err(fail!(
                ERR_READ_ONLY,
                "the file is open with MPI_MODE_RDONLY; use MPI_MODE_RDWR"
            )),
            _ => Ok(()),
        }
    }

    fn require_random_access(&self) -> Result<()> {
        match self.mode & MODE_SEQUENTIAL {
            0 => Ok(()),
            _ => Err(fail!(
                ERR_UNSUPPORTED_OPERATION,
                "the file is open with MPI_MODE_SEQUENTIAL, which allows only reads and writes \
                 through the shared pointer"
            )),
        }
    }
}

async fn require_same(comm: &Comm, value: i64, name: &'static str) -> Result<()> {
    let all = comm.gather_all(value).await?;
    match all.iter().position(|&other| other != all[0]) {
        None => Ok(()),
        Some(rank) => Err(fail!(
            ERR_NOT_SAME,
            "{name} is {} on rank 0 and {} on rank {rank}; all must give the same",
            all[0],
            all[rank]
        )),
    }
}
