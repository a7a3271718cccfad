//! A checked collective, and the three ways to carry it out.

use super::direct;
use super::extras::Extras;
use crate::request::{self, Recipe, Request, Work};
use crate::{Comm, Engine, Error, Handle, Result, Status, out_of_line};
use std::rc::Rc;
use tutti_abi::raw::RawCall;
use tutti_core::{Series, Turn};

/// Who the blocks of a call belong to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// The ranks of an intra-communicator. BCOLs serve these.
    Team,
    /// The remote group of an inter-communicator.
    Remote,
    /// The neighbours in a topology.
    Neighbors,
}

#[must_use]
pub struct Plan<'a> {
    comm: &'a Rc<Comm>,
    scope: Scope,
    call: RawCall,
    extras: Extras,
}

impl<'a> Plan<'a> {
    /// All that `call` points to is static, a checked region, or kept by `extras`.
    #[inline(always)]
    pub(super) fn new(comm: &'a Rc<Comm>, call: RawCall, extras: Extras) -> Self {
        Self { comm, scope: if comm.is_inter { Scope::Remote } else { Scope::Team }, call, extras }
    }

    pub(super) fn among_neighbors(self) -> Self {
        Self { scope: Scope::Neighbors, ..self }
    }

    /// The blocking form.
    #[inline(always)]
    pub fn run(mut self, mpi: &Engine) -> Result<()> {
        mpi.diagnosis.collective_comm.set(self.comm.handle);
        if self.scope != Scope::Team || !self.extras.is_empty() || mpi.checks.are_on() {
            return out_of_line(move || self.run_in_full(mpi).map_err(Error::after_taking_part));
        }
        // SAFETY: see `new`.
        self.comm
            .conclude(unsafe { self.comm.team.run(&mut self.call) })
            .map_err(Error::after_taking_part)
    }

    #[inline(never)]
    fn run_in_full(mut self, mpi: &Engine) -> Result<()> {
        let comm = self.comm;
        if let Some(comparison) = self.comparison(mpi) {
            request::block_on(comm.runtime, comparison);
        }
        if self.scope != Scope::Team {
            let job = self.into_job(comm.take_turn(Series::Blocking));
            return request::block_on(comm.runtime, job.perform());
        }
        self.extras.begin();
        // SAFETY: see `new`.
        comm.conclude(unsafe { comm.team.run(&mut self.call) }).and_then(|()| self.extras.end())
    }

    /// The non-blocking form.
    #[inline(never)]
    pub fn start(self, mpi: &Engine) -> Result<Handle<Request>> {
        self.compare_meanwhile(mpi);
        let comm = self.comm;
        let job = self.into_job(comm.take_turn(Series::NonBlocking));
        request::spawn(mpi, Some(comm), async move { job.perform().await })
            .map_err(Error::after_taking_part)
    }

    /// The persistent form.
    #[inline(never)]
    pub fn init(mut self, mpi: &Engine) -> Result<Handle<Request>> {
        self.compare_meanwhile(mpi);
        let comm = self.comm;
        let turn = comm.take_persistent_turn().map_err(Error::after_taking_part)?;
        self.call.flags = RawCall::PERSISTENT;
        Ok(request::persistent(mpi, comm, Rc::new(self.into_job(turn))))
    }

    /// Under `--check`, with the other ranks' calls.
    fn comparison(&self, mpi: &Engine) -> Option<impl Future<Output = ()> + use<>> {
        let is_checked = mpi.checks.are_on() && self.comm.handle != Handle::NULL;
        (is_checked && self.scope == Scope::Team)
            .then(|| crate::check::compare(mpi, self.comm, &self.call))
    }

    fn compare_meanwhile(&self, mpi: &Engine) {
        if let Some(comparison) = self.comparison(mpi) {
            self.comm.runtime.spawn(comparison);
        }
    }

    fn into_job(self, turn: Turn) -> Job {
        let Self { comm, scope, call, extras } = self;
        Job { turn, comm: comm.clone(), scope, call, extras }
    }
}

/// A plan that has its place among the communicator's collectives.
struct Job {
    turn: Turn,
    comm: Rc<Comm>,
    scope: Scope,
    call: RawCall,
    extras: Extras,
}

impl Job {
    async fn perform(&self) -> Result<()> {
        let Self { comm, call, turn, .. } = self;
        comm.conclude(turn.due().await.into())?;
        self.extras.begin();
        // SAFETY: see `Plan::new`; tasks and waits poll their work to its end.
        unsafe {
            match self.scope {
                Scope::Team => comm.conclude(comm.team.perform(*call, turn).await),
                Scope::Remote => direct::with_remote_group(comm, call, turn).await,
                Scope::Neighbors => direct::with_neighbors(comm, call, turn).await,
            }
        }?;
        self.extras.end()
    }
}

impl Recipe for Job {
    fn work(self: Rc<Self>) -> Result<Work> {
        Ok(Box::pin(async move { (Status::EMPTY, self.perform().await) }))
    }
}
