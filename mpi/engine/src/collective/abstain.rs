//! A rank whose arguments to a collective call are refused still uses up its turn. The ranks that
//! wait for it then fail too, and all go on in step.

use super::plan::Among;
use crate::errhandler::would_end_job;
use crate::{Comm, Engine, Error, Subject};
use std::rc::Rc;
use tutti_abi::Outcome;
use tutti_abi::raw::Collective;
pub use tutti_core::Series;

/// For a function that makes a [`super::Plan`]. `name` is that of its collective.
#[cold]
#[inline(never)]
pub fn from_plan(
    mpi: &Engine,
    subject: Subject,
    name: &str,
    series: Series,
    error: Error,
) -> Error {
    tutti_core::lock::widen();
    let Some(comm) = comm_of(mpi, subject) else { return error };
    if error.has_taken_part() || would_end_job(mpi, subject, &error) {
        return error;
    }
    let (scope, name) = match name.strip_prefix("neighbor_") {
        Some(name) => (Among::Neighbors, name.trim_end_matches('v')),
        // Between two groups, a reduce-scatter is carried out as an all-reduce.
        None if comm.is_inter && name == "reduce_scatter" => (Among::Inter, "allreduce"),
        None => (Among::of(&comm), name),
    };
    let number = Collective::NAMES.iter().position(|&it| it == name);
    if number.is_some() && scope == Among::Intra && mpi.checks.are_on() {
        skip(&comm, Series::Check);
    }
    match number.zip(scope.team(&comm).ok()) {
        Some((number, team)) if series == Series::Blocking => {
            team.abstain(Collective(number as u32))
        }
        _ => skip(&comm, series),
    }
    error
}

/// Any other collective call, from before its arguments are checked. Its first step is a collective
/// on which every rank's result depends.
pub struct JointCall {
    comm: Rc<Comm>,
    calls_before: u64,
}

impl JointCall {
    /// `party` is the argument that says who takes part.
    pub fn begin(mpi: &Engine, party: Subject) -> Option<Self> {
        comm_of(mpi, party).map(|comm| Self { calls_before: comm.context.ledger.calls(), comm })
    }

    /// Abstains from the first step, unless the call has got as far as that.
    #[cold]
    pub fn refuse(self, mpi: &Engine, subject: Subject, series: Series, error: &Error) {
        let has_begun = self.comm.context.ledger.calls() != self.calls_before;
        if !has_begun && !would_end_job(mpi, subject, error) {
            skip(&self.comm, series);
        }
    }
}

fn skip(comm: &Comm, series: Series) {
    let turn = match series {
        Series::Persistent => comm.take_persistent_turn().ok(),
        _ => Some(comm.take_turn(series)),
    };
    turn.inspect(|turn| _ = turn.conclude(Outcome::ABSTAINED));
}

fn comm_of(mpi: &Engine, party: Subject) -> Option<Rc<Comm>> {
    match party {
        Subject::Comm(comm) => mpi.comms.get(comm),
        Subject::Window(window) => mpi.windows.get(window).map(|window| window.comm().clone()),
        Subject::File(file) => mpi.files.get(file).map(|file| file.comm().clone()),
        _ => None,
    }
}
