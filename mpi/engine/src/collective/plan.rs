//! A checked collective, and the three ways to carry it out.

use super::direct;
use super::extras::Extras;
use crate::comm::Series;
use crate::request::{self, Recipe, Request, Work};
use crate::{Comm, Engine, Handle, Result, Status, out_of_line};
use std::rc::Rc;
use tutti_abi::raw::RawCall;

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
    pub fn run(self, mpi: &Engine) -> Result<()> {
        mpi.diagnosis.collective_comm.set(self.comm.handle);
        if self.scope != Scope::Team || !self.extras.is_empty() || mpi.checks.are_on() {
            return out_of_line(move || self.run_in_full(mpi));
        }
        let (comm, call) = (self.comm, RawCall { tag: self.comm.team.next_tag(), ..self.call });
        // SAFETY: see `new`.
        comm.conclude(unsafe { comm.team.run(&call) })
    }

    #[inline(never)]
    fn run_in_full(self, mpi: &Engine) -> Result<()> {
        if let Some(comparison) = self.comparison(mpi) {
            request::block_on(self.comm.runtime, comparison)?;
        }
        let job = self.into_job(Series::Plain);
        if job.scope != Scope::Team {
            return request::block_on(job.comm.runtime, job.perform());
        }
        job.extras.begin();
        // SAFETY: see `new`.
        job.comm.conclude(unsafe { job.comm.team.run(&job.call) }).and_then(|()| job.extras.end())
    }

    /// The non-blocking form.
    #[inline(never)]
    pub fn start(self, mpi: &Engine) -> Result<Handle<Request>> {
        self.compare_meanwhile(mpi);
        let (comm, job) = (self.comm, self.into_job(Series::NonBlocking));
        request::spawn(mpi, Some(comm), async move { job.perform().await })
    }

    /// The persistent form.
    #[inline(never)]
    pub fn init(self, mpi: &Engine) -> Result<Handle<Request>> {
        self.compare_meanwhile(mpi);
        Ok(request::persistent(mpi, self.comm, Rc::new(self.into_job(Series::Persistent))))
    }

    /// Under `--check`, with the other ranks' calls.
    fn comparison(&self, mpi: &Engine) -> Option<impl Future<Output = Result<()>> + use<>> {
        let is_checked = mpi.checks.are_on() && self.comm.handle != Handle::NULL;
        (is_checked && self.scope == Scope::Team)
            .then(|| crate::check::compare(mpi, self.comm, &self.call))
    }

    fn compare_meanwhile(&self, mpi: &Engine) {
        if let Some(comparison) = self.comparison(mpi) {
            // The collective itself reports a failure to communicate.
            self.comm.runtime.spawn(async { _ = comparison.await });
        }
    }

    fn into_job(self, series: Series) -> Job {
        let Self { comm, scope, mut call, extras } = self;
        call.flags = if series == Series::Persistent { RawCall::PERSISTENT } else { 0 };
        call.tag = match (scope, series) {
            (Scope::Team, Series::NonBlocking) => comm.team.nonblocking_tag(),
            (Scope::Team, Series::Persistent) => comm.team.persistent_tag(),
            (Scope::Team, _) => comm.team.next_tag(),
            _ => comm.next_exchange(series).1,
        };
        Job { comm: comm.clone(), scope, call, extras }
    }
}

/// A plan that has its place among the communicator's collectives.
struct Job {
    comm: Rc<Comm>,
    scope: Scope,
    call: RawCall,
    extras: Extras,
}

impl Job {
    async fn perform(&self) -> Result<()> {
        let Self { comm, call, .. } = self;
        self.extras.begin();
        // SAFETY: see `Plan::new`; tasks and waits poll their work to its end.
        unsafe {
            match self.scope {
                Scope::Team => comm.conclude(comm.team.perform(*call).await),
                Scope::Remote => direct::with_remote_group(comm, call).await,
                Scope::Neighbors => direct::with_neighbors(comm, call).await,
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
