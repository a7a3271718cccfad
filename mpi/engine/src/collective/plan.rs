//! A checked collective, and the three ways to carry it out.

use super::extras::{Extras, block};
use crate::request::{self, Ending, Recipe, Request, Work};
use crate::{Comm, Engine, Error, Handle, Result, Status, device, out_of_line};
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use tutti_abi::Outcome;
use tutti_abi::raw::{Collective, RawCall};
use tutti_core::{Series, TaggedCall, Team, Turn};

/// Who the blocks of a call belong to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Among {
    /// The ranks of an intra-communicator.
    Intra,
    /// The remote group of an inter-communicator.
    Inter,
    /// The neighbours in a topology.
    Neighbors,
}

impl Among {
    #[inline(always)]
    pub fn of(comm: &Comm) -> Self {
        if comm.is_inter { Self::Inter } else { Self::Intra }
    }

    #[inline(always)]
    pub fn team(self, comm: &Comm) -> Result<&Team> {
        Ok(match self {
            Self::Intra => &comm.team,
            Self::Inter => comm.inter_team(),
            Self::Neighbors => comm.neighbor_team(comm.topology()?),
        })
    }
}

#[must_use]
pub struct Plan<'a> {
    comm: &'a Rc<Comm>,
    scope: Among,
    call: RawCall,
    extras: Extras,
}

impl<'a> Plan<'a> {
    /// All that `call` points to is static, a checked region, or kept by `extras`.
    #[inline(always)]
    pub(super) fn new(comm: &'a Rc<Comm>, call: RawCall, extras: Extras) -> Self {
        Self { comm, scope: Among::of(comm), call, extras }
    }

    #[inline(always)]
    pub(super) fn among_neighbors(self) -> Self {
        Self { scope: Among::Neighbors, ..self }
    }

    /// The blocking form.
    #[inline(always)]
    pub fn run(mut self, mpi: &Engine) -> Result<()> {
        mpi.diagnosis.collective_comm.of(self.comm.channel.number()).set(self.comm.handle);
        if self.scope == Among::Inter || !self.extras.has_no_work() || mpi.checks.are_on() {
            return out_of_line(move || self.run_in_full(mpi));
        }
        let team = self.scope.team(self.comm)?;
        // SAFETY: see `new`.
        self.comm.conclude(unsafe { team.run(&mut self.call) }).map_err(Error::after_taking_part)
    }

    #[inline(never)]
    fn run_in_full(mut self, mpi: &Engine) -> Result<()> {
        let (comm, team) = (self.comm, self.scope.team(self.comm)?);
        let is_reduction =
            [Collective::REDUCE, Collective::ALLREDUCE].contains(&self.call.collective);
        let unstaged = is_reduction.then(|| self.extras.unstaged(&self.call)).flatten();
        let unstaged = unstaged.filter(|call| team.accepts(call.send.first.memory_kind()));
        if unstaged.is_none() {
            begin(comm, &self.call, &self.extras)?;
        }
        if let Some(comparison) = self.comparison(mpi) {
            request::block_on(comm.runtime, comparison);
        }
        let result = match unstaged {
            Some(call) => self.run_on_device(team, call),
            None => {
                // SAFETY: see `new`.
                let outcome = unsafe { team.run(&mut self.call) };
                end(comm, outcome, &self.extras)
            }
        };
        result.map_err(Error::after_taking_part)
    }

    /// The operands are copied to the host only if a BCOL that reduces on devices has declined.
    fn run_on_device(&self, team: &Team, call: RawCall) -> Result<()> {
        let is_staged = Cell::new(false);
        let stage = || {
            is_staged.set(true);
            let abort = |it: Error| tutti_core::abort(it.code(), it.message());
            self.extras.begin().map_or_else(abort, |()| self.call)
        };
        device::staged(&call.send.first).inspect(|staged| staged.read_for_peers());
        // SAFETY: see `new`.
        let outcome = unsafe { team.run_on_device(call, stage) };
        match is_staged.get() {
            true => end(self.comm, outcome, &self.extras),
            false => self.comm.conclude(outcome).and(self.extras.settle()),
        }
    }

    /// The non-blocking form.
    #[inline(never)]
    pub fn start(self, mpi: &Engine) -> Result<Handle<Request>> {
        begin(self.comm, &self.call, &self.extras)?;
        self.compare_meanwhile(mpi);
        let comm = self.comm;
        let (turn, ending) = (comm.take_turn(Series::NonBlocking), Ending::new(mpi, Some(comm)));
        // The box comes first, so that the task is made in it and not copied there.
        let (handle, place) = (ending.handle(), comm.runtime.room_for_task());
        let call = TaggedCall::new(self.call, &turn);
        let job = self.into_job(call, turn);
        let task = Box::write(place, async move { ending.report(job.perform().await) });
        comm.runtime.spawn_boxed(Box::into_pin(task));
        Ok(handle)
    }

    /// The persistent form.
    #[inline(never)]
    pub fn init(self, mpi: &Engine) -> Result<Handle<Request>> {
        self.compare_meanwhile(mpi);
        let comm = self.comm;
        let turn = comm.take_persistent_turn().map_err(Error::after_taking_part)?;
        // SAFETY: see `new`; the job keeps the extras.
        let call = unsafe { self.scope.team(comm)?.init(self.call, &turn) };
        Ok(request::persistent(mpi, comm, Rc::new(self.into_job(call, turn))))
    }

    /// Under `--check`, with the other ranks' calls.
    #[inline(always)]
    fn comparison(&self, mpi: &Engine) -> Option<impl Future<Output = ()> + use<>> {
        let is_checked = mpi.checks.are_on() && self.comm.handle != Handle::NULL;
        (is_checked && self.scope == Among::Intra)
            .then(|| crate::check::compare(mpi, self.comm, &self.call))
    }

    #[inline(always)]
    fn compare_meanwhile(&self, mpi: &Engine) {
        if let Some(comparison) = self.comparison(mpi) {
            self.comm.runtime.spawn(comparison);
        }
    }

    #[inline(always)]
    fn into_job(self, call: TaggedCall, turn: Turn) -> Job {
        let Self { comm, scope, mut extras, .. } = self;
        extras.free_spare_scratch();
        Job { call, turn, comm: comm.clone(), scope, extras }
    }
}

/// After a failure, this rank has sent nothing.
#[inline(always)]
fn begin(comm: &Comm, call: &RawCall, extras: &Extras) -> Result<()> {
    if extras.has_no_work() {
        return Ok(());
    }
    extras.begin()?;
    let is_source =
        call.collective == Collective::BCAST && !comm.is_inter && call.root == comm.rank as u32;
    let sent = if is_source { &call.receive } else { &call.send };
    if sent.count == 1 { device::begin_send(&block(sent, 0)) } else { Ok(()) }
}

#[inline(always)]
fn end(comm: &Comm, outcome: Outcome, extras: &Extras) -> Result<()> {
    comm.conclude(outcome).inspect_err(|_| _ = extras.settle())?;
    extras.end()
}

/// A plan that has its place among the communicator's collectives.
struct Job {
    /// First, so that it is dropped before what it points to.
    call: TaggedCall,
    turn: Turn,
    comm: Rc<Comm>,
    scope: Among,
    extras: Extras,
}

impl Job {
    #[inline(always)]
    fn perform(&self) -> impl Future<Output = Result<()>> {
        // SAFETY: see `Plan::new`; tasks poll their work to its end, and an active request cannot start.
        let mut work =
            self.scope.team(&self.comm).map(|team| unsafe { team.start(&self.call, &self.turn) });
        poll_fn(
            #[inline(always)]
            move |task| {
                let outcome = ready!(Pin::new(work.as_mut().map_err(|it| it.clone())?).poll(task));
                Poll::Ready(end(&self.comm, outcome, &self.extras))
            },
        )
    }
}

impl Recipe for Job {
    fn work(self: Rc<Self>) -> Result<Work> {
        begin(&self.comm, self.call.raw(), &self.extras)?;
        Ok(Box::pin(async move { (Status::EMPTY, self.perform().await) }))
    }
}
