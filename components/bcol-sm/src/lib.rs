//! Blocking collectives of one host, straight through shared memory.
//!
//! A team shares a [`Board`], on which each rank posts notes and data for the others to read. What
//! costs time is moving cache lines between cores, or on a crowded host waiting for a rank's turn
//! to run, so each algorithm is counted in *steps*: posts that must wait for one another.

#![forbid(unsafe_code)]

mod bcast;
mod board;
mod counters;
mod exchange;
mod fold;
mod params;
mod reduce;
mod setup;
mod uneven;

use board::Board;
use counters::Counters;
use params::Params;
use std::cell::{Cell, OnceCell};
use tutti_abi::bcol::{Bcol, Call, Collective, Collectives, Ended, Offer, Shape, Team};
use tutti_abi::{Error, Host, Outcome};

tutti_abi::export! {
    bcol "sm": SharedMemory, params Params,
    about "Collectives straight through shared memory",
    priority "50",
    partial "true",
}

struct SharedMemory {
    host: Host,
    params: Params,
    used: Counters,
}

#[derive(Default)]
struct Module {
    /// Holds `None` if the ranks could not share memory.
    board: OnceCell<Option<Board>>,
    early_calls: Cell<usize>,
}

impl Module {
    /// Returns how many calls have found no board before. All count, so that ranks agree on it.
    fn count_early_call(&self) -> usize {
        self.early_calls.replace(self.early_calls.get() + 1)
    }
}

impl Bcol for SharedMemory {
    type Module = Module;

    fn open(host: Host) -> Result<Self, Error> {
        if host.surroundings().tolerant {
            return Err("it would wait for ever for a rank that has died".into());
        }
        Ok(Self { host, params: Params::read(&host), used: Counters::register(&host) })
    }

    fn offer(&self, shape: Shape) -> Offer {
        let all = Collectives::of(&[
            Collective::BARRIER,
            Collective::BCAST,
            Collective::REDUCE,
            Collective::ALLREDUCE,
            Collective::ALLGATHER,
            Collective::ALLGATHERV,
            Collective::ALLTOALL,
            Collective::REDUCE_SCATTER,
        ]);
        let blocking = if shape.hosts == 1 { all } else { Collectives::NONE };
        Offer { blocking, nonblocking: Collectives::NONE }
    }

    fn attach(&self, _: &Team) -> Module {
        Module::default()
    }

    async fn perform<'a>(&'a self, _: &'a Module, _: &Call<'a>) -> Ended {
        Err(Outcome::DECLINED)
    }

    #[inline]
    fn run<'a>(&'a self, module: &'a Module, call: &Call<'a>) -> Ended {
        let board = match module.board.get() {
            Some(Some(board)) => board,
            _ => self.first_board(module, call)?,
        };
        match call.collective() {
            Collective::BARRIER => self.barrier(board, call),
            Collective::BCAST => self.bcast(board, call),
            Collective::REDUCE | Collective::ALLREDUCE => self.reduce(board, call),
            Collective::ALLGATHER => self.allgather(board, call),
            Collective::ALLGATHERV => self.allgatherv(board, call),
            Collective::ALLTOALL => self.alltoall(board, call),
            Collective::REDUCE_SCATTER => self.reduce_scatter(board, call),
            _ => Err(Outcome::DECLINED),
        }
    }

    fn abstain<'a>(&'a self, module: &'a Module, call: &Call<'a>, cause: Outcome) -> Ended {
        let Some(Some(board)) = module.board.get() else {
            module.count_early_call();
            return Err(Outcome::DECLINED);
        };
        board.abstain(call, cause);
        // The root of a broadcast runs ahead, so a rank that takes no part must still count its steps.
        match (call.collective() == Collective::BCAST).then(|| board.find_poster(call)).flatten() {
            Some(root) => _ = self.follow_root(board, call, root, None),
            None => board.finish(),
        }
        Ok(())
    }
}

/// Whether `len` is beyond a parameter for which -1 means no limit.
#[inline(always)]
fn exceeds(len: usize, limit: i64) -> bool {
    len as u64 > limit as u64
}
