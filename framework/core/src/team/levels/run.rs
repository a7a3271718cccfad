//! Carrying out a plan.

use super::Levels;
use super::plan::{Level, Plan, Step};
use super::turns::Turn;
use crate::team::Team;
use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use tutti_abi::raw::{Blocks, Collective, RawCall};
use tutti_abi::{Outcome, Source, Target};

impl Levels {
    /// Carries out the plan for a call, or if there is none, the call `whole`.
    ///
    /// # Safety
    /// As for [`Team::run`].
    #[inline(never)]
    pub unsafe fn run(&self, call: &RawCall, whole: impl FnOnce() -> Outcome) -> Outcome {
        // SAFETY: the caller's promise.
        if let Some(ended) = unsafe { self.plan(call).map(|plan| plan.run()) } {
            return ended.into();
        }
        let outcome = match whole() {
            Outcome::DONE => Outcome::DONE,
            failure => self.local.note_failure(call.tag, failure),
        };
        // A neighbour whose arguments are wrong cannot know that there was no plan.
        self.abstain(call, if outcome == Outcome::DONE { Outcome::TRUNCATED } else { outcome });
        outcome
    }

    /// Keeps the host's BCOL in step with the ranks that have a plan for the call. The steps that
    /// are left out are made by messages.
    pub fn abstain(&self, call: &RawCall, cause: Outcome) {
        use Collective as C;
        let steps: &[_] = match call.collective {
            C::BARRIER => &[C::BARRIER; 2],
            C::BCAST | C::ALLGATHER | C::ALLGATHERV => &[C::BCAST],
            C::REDUCE => &[C::REDUCE],
            C::ALLREDUCE => &[C::REDUCE, C::BCAST],
            _ => &[],
        };
        steps.iter().for_each(|&step| abstain(&self.local, step, call.tag, cause));
    }
}

fn abstain(team: &Team, collective: Collective, tag: i32, cause: Outcome) {
    let call = RawCall::new(collective, Blocks::NONE, Blocks::NONE);
    team.abstain_from_step(&RawCall { tag, ..call }, cause)
}

impl<'a> Plan<'a> {
    /// # Safety
    /// As for [`Levels::plan`].
    unsafe fn run(self) -> Result<(), Outcome> {
        let (local, mut turn, mut steps) = (&self.levels.local, self.turn(), self.steps.iter());
        let result = steps.try_for_each(|step| {
            if let Some(turn) = turn.take_if(|_| step.is_among_leaders()) {
                local.runtime.wait_until(|| turn.is_due());
            }
            // SAFETY: the steps point into the call's memory and the plan's own.
            unsafe {
                let call = self.call_or_copy(step)?;
                call.map_or(Ok(()), |(team, call)| team.run_step(&call).into_result())
            }
        });
        result.map_err(|failure| {
            let failure = local.note_failure(self.whole.tag, failure);
            for step in steps {
                if let Step::Call(Level::Local, call) = step {
                    abstain(local, call.collective, call.tag, failure);
                }
            }
            failure
        })
    }

    /// The steps advance while the program is away, unless they apply an operation of its own.
    ///
    /// # Safety
    /// As for [`Levels::plan`], and it is polled to its end.
    pub async unsafe fn perform(self) -> Result<(), Outcome> {
        // SAFETY: the caller's promise.
        if unsafe { self.whole.reduction.as_ref() }.is_some_and(|it| it.user_defined) {
            // SAFETY: the caller's promise.
            return unsafe { self.advance() }.await;
        }
        let (runtime, ended) = (self.levels.local.runtime, Rc::new(Cell::new(None)));
        // SAFETY: only the lifetime changes, and this future keeps its borrow until the task is
        // done with the plan. The rest is the caller's promise.
        let steps = unsafe { std::mem::transmute::<Self, Plan<'static>>(self).advance() };
        let report = ended.clone();
        runtime.spawn_in_background(async move { report.set(Some(steps.await)) });
        poll_fn(|_| ended.get().map_or(Poll::Pending, Poll::Ready)).await
    }

    async unsafe fn advance(self) -> Result<(), Outcome> {
        let mut turn = self.turn();
        for step in &self.steps {
            if let Some(turn) = turn.take_if(|_| step.is_among_leaders()) {
                poll_fn(|_| if turn.is_due() { Poll::Ready(()) } else { Poll::Pending }).await;
            }
            // SAFETY: the steps point into the call's memory and the plan's own.
            unsafe {
                match self.call_or_copy(step) {
                    Ok(Some((team, mut call))) => {
                        // Neighbours reach the steps of several calls in flight in different orders.
                        if !step.is_among_leaders() {
                            call.flags |= RawCall::PERSISTENT;
                        }
                        Box::pin(team.perform_step(call)).await.into_result()
                    }
                    copied => copied.map(drop),
                }
            }?;
        }
        Ok(())
    }

    /// For the plan's one step among leaders. Persistent calls have no order to keep.
    fn turn(&self) -> Option<Turn<'a>> {
        let is_ordered = self.whole.flags & RawCall::PERSISTENT == 0;
        (is_ordered && self.levels.leaders.is_some()).then(|| self.levels.turns.join())
    }

    /// Does a copy, or gives the call to make, unless it is among leaders and this rank is none.
    unsafe fn call_or_copy(&self, step: &Step) -> Result<Option<(&Team, RawCall)>, Outcome> {
        Ok(match *step {
            Step::Call(Level::Local, call) => Some((&self.levels.local, call)),
            Step::Call(Level::Leaders, call) => {
                self.levels.leaders.as_ref().map(|team| (team, call))
            }
            Step::Copy { from, to } if from.len > to.len => return Err(Outcome::TRUNCATED),
            Step::Copy { from, to } => {
                // SAFETY: the caller's promise.
                unsafe { Target::from_raw(to).copy_from(Source::from_raw(from)) };
                None
            }
        })
    }
}

impl Step {
    pub fn is_among_leaders(&self) -> bool {
        matches!(self, Self::Call(Level::Leaders, _))
    }
}
