//! Files.
//!
//! An [`access`] turns the program's data into the file's [`representation`], and its position into
//! runs of the [`view`]. It then moves the bytes on its own or through aggregators, by the
//! system calls of [`storage`]. Ranks share nothing but messages, a window and the file itself.
//!
//! The first communication of every collective call is an all-gather on the file's communicator, so
//! that a rank which refuses its arguments can make it fail. Later failures are agreed on.

pub mod access;
mod aggregated;
pub mod atomic;
mod coherence;
mod filesystem;
mod hints;
mod independent;
mod lustre;
pub mod manage;
mod mapped;
mod pages;
mod payload;
pub mod pointer;
pub mod representation;
mod spares;
mod storage;
mod stretches;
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
    /// A private duplicate, whose collectives start in the order of the program's calls.
    pub(crate) comm: Rc<Comm>,
    /// Another, for the later steps of collective accesses, which may outlast their calls.
    exchange: Rc<Comm>,
    storage: storage::Storage,
    /// As the program gave it.
    name: Vec<u8>,
    mode: i32,
    hints: Cell<hints::Tuning>,
    striping: Option<lustre::Striping>,
    view: RefCell<Rc<view::View>>,
    /// The individual pointer, in etypes.
    position: Cell<i64>,
    shared: pointer::Shared,
    atomicity: atomic::Atomicity,
    /// The split collective that has begun, by the name of its end, and how it went.
    split: RefCell<Option<(&'static str, Result<Status>)>>,
    /// How many collectives have been called, and how many have ended, from [`FIRST_TURN`].
    turns: [Cell<u64>; 2],
}

/// Just below the wrap, so that every test crosses it.
const FIRST_TURN: u64 = u64::MAX - 4;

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

/// A place among a file's collectives. Each has several steps, which must not mingle in an order that
/// differs from rank to rank.
#[must_use = "later collectives wait for it"]
struct Turn {
    file: Rc<File>,
    number: u64,
}

impl Turn {
    /// Runs `work` once the earlier collectives have ended.
    async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let ended = &self.file.turns[1];
        request::until(|| ended.get() == self.number).await;
        let output = work.await;
        ended.set(self.number.wrapping_add(1));
        output
    }
}

impl File {
    pub(crate) fn name(&self) -> String {
        self.storage.path().display().to_string()
    }

    /// The communicator on which its collective calls begin.
    pub fn comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    fn is_on_one_host(&self) -> bool {
        self.comm.ranks_of_this_host().count() == self.comm.size()
    }

    fn view(&self) -> Rc<view::View> {
        self.view.borrow().clone()
    }

    fn is_first_rank(&self) -> bool {
        self.comm.rank == 0
    }

    fn take_turn(self: &Rc<Self>) -> Turn {
        let number = self.turns[0].replace(self.turns[0].get().wrapping_add(1));
        Turn { file: self.clone(), number }
    }

    /// Runs `work` in its [`Turn`], for a call that blocks.
    fn together<T>(self: &Rc<Self>, work: impl Future<Output = T>) -> T {
        request::block_on(self.comm.runtime, self.take_turn().run(work))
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

/// Whether this rank can make `count` more communicators. A call agrees on that first, since a rank
/// that failed to make one in the middle of it would leave the others waiting.
fn can_duplicate(mpi: &Engine, comm: &Comm, count: usize) -> Result<()> {
    (0..count).map(|_| mpi.contexts.take(comm.runtime)).collect::<Result<Vec<_>>>().map(drop)
}

/// Makes a working copy `len` bytes long, unless there is no memory for it.
fn resize_copy(copy: &mut Vec<u8>, len: usize) -> Result<()> {
    let no_room =
        |_| fail!(ERR_NO_MEM, "there is no memory for a copy of {len} bytes; check `ulimit -v`");
    copy.try_reserve_exact(len.saturating_sub(copy.len())).map_err(no_room)?;
    copy.resize(len, 0);
    Ok(())
}

async fn require_same(comm: &Comm, value: i64, name: &'static str) -> Result<()> {
    let all = comm.allgather(value).await?;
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
