//! Carrying out a plan.

use super::Levels;
use super::plan::{Level, Plan, Step};
use super::turns::Turn;
use crate::team::Team;
use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use tutti_abi::raw::RawCall;
use tutti_abi::{Outcome, Source, Target};

impl Levels {
    /// Carries out the plan for a call, if there is one.
    ///
    /// # Safety
    /// As for [`Team::run`].
    #[inline(never)]
    pub unsafe fn run(&self, call: &RawCall) -> Option<Outcome> {
        // SAFETY: the caller's promise.
        unsafe { self.plan(call).map(|plan| plan.run().into()) }
    }
}

impl<'a> Plan<'a> {
    /// # Safety
    /// As for [`Levels::plan`].
    unsafe fn run(self) -> Result<(), Outcome> {
        let (mut result, mut turn) = (Ok(()), self.turn());
        for step in &self.steps {
            if let Some(turn) = turn.take_if(|_| step.is_among_leaders()) {
                self.levels.local.runtime.wait_until(|| turn.is_due());
            }
            // SAFETY: the steps point into the call's memory and the plan's own.
            let ended = unsafe {
                self.call_or_copy(step).and_then(|call| {
                    call.map_or(Ok(()), |(team, call)| team.run(&call).into_result())
                })
            };
            result = result.and(go_on_after(ended)?);
        }
        result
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
        let (mut result, mut turn) = (Ok(()), self.turn());
        for step in &self.steps {
            if let Some(turn) = turn.take_if(|_| step.is_among_leaders()) {
                poll_fn(|_| if turn.is_due() { Poll::Ready(()) } else { Poll::Pending }).await;
            }
            // SAFETY: the steps point into the call's memory and the plan's own.
            let ended = unsafe {
                match self.call_or_copy(step) {
                    Ok(Some((team, mut call))) => {
                        // Neighbours reach the steps of several calls in flight in different orders.
                        if !step.is_among_leaders() {
                            call.flags |= RawCall::PERSISTENT;
                        }
                        Box::pin(team.perform(call)).await.into_result()
                    }
                    copied => copied.map(drop),
                }
            };
            result = result.and(go_on_after(ended)?);
        }
        result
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
            Step::Call(Level::Leaders, call) => self
                .levels
                .leaders
                .as_ref()
                .map(|team| (team, RawCall { tag: call.tag + 1, ..call })),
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
    fn is_among_leaders(&self) -> bool {
        matches!(self, Self::Call(Level::Leaders, _))
    }
}

/// Lengths that disagree do not stop a plan, since other ranks wait for its later steps.
fn go_on_after(ended: Result<(), Outcome>) -> Result<Result<(), Outcome>, Outcome> {
    match ended {
        Ok(()) | Err(Outcome::TRUNCATED) => Ok(ended),
        Err(outcome) => Err(outcome),
    }
}
