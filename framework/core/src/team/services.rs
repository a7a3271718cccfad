//! What the core does for a BCOL that serves a team.
//!
//! # Safety
//! Each function has the contract of the entry of its name in [`tutti_abi::raw::HostTable`].

use super::ledger::tag_of_phase;
use super::modules::Module;
use super::{Stall, Team};
use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use tutti_abi::Outcome;
use tutti_abi::raw::{Instance, RawCall, Stalled};

type StepInFlight = Pin<Box<dyn Future<Output = Outcome>>>;

pub unsafe fn stalled(Stalled { members, request, rank, is_send, call }: Stalled) {
    // SAFETY: the module is in a call; the rest is the caller's promise.
    unsafe {
        let roster = &members.get::<Module>().roster;
        let (other_end, offset) = (roster.address(rank as usize), roster.offset);
        roster.ledger.stalled(Stall { request, is_send, other_end, offset }, call)
    }
}

pub unsafe fn create_subteam(members: Instance, ranks: &[u32]) -> Instance {
    // SAFETY: the caller's promise.
    let Module { roster, bcol, .. } = unsafe { members.get() };
    Instance::new(Team { roster: roster.among(ranks, bcol.name()), modules: OnceCell::new() })
}

pub unsafe fn free_subteam(subteam: Instance) {
    // SAFETY: the caller's promise.
    drop(unsafe { subteam.into_inner::<Team>() })
}

pub unsafe fn explain_subteam(subteam: Instance) -> String {
    // SAFETY: the caller's promise.
    unsafe { subteam.get::<Team>() }.explain().join("\n")
}

pub unsafe fn run_step(subteam: Instance, step: &RawCall, phase: u32) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { subteam.get::<Team>().run_with_tag(&in_phase(step, phase)) }
}

pub unsafe fn start_step(subteam: Instance, step: &RawCall, phase: u32) -> Instance {
    let (is_overlapped, step) = (step.flags & RawCall::OVERLAPPED != 0, in_phase(step, phase));
    // SAFETY: the caller's promise.
    let (team, work) =
        unsafe { (subteam.get::<Team>(), subteam.get::<Team>().perform_with_tag(step)) };
    if !is_overlapped {
        return Instance::new::<StepInFlight>(Box::pin(work));
    }
    let (ledger, ended) = (&team.roster.ledger, Rc::new(Cell::new(Poll::Pending)));
    let outcome = ended.clone();
    ledger.overlapped.borrow_mut().push(step.tag);
    ledger.teams.spawn(async move {
        let outcome = work.await;
        ledger.overlapped.borrow_mut().retain(|&tag| tag != step.tag);
        // Its caller may be waiting in another step, for ranks that wait for this one.
        let is_failure = ![Outcome::DONE, Outcome::DECLINED].contains(&outcome);
        ended.set(Poll::Ready(if is_failure {
            ledger.fail_with_tag(step.tag, outcome)
        } else {
            outcome
        }));
    });
    Instance::new::<StepInFlight>(Box::pin(poll_fn(move |_| outcome.get())))
}

pub unsafe fn advance_step(operation: Instance) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        let step = operation.get_mut::<StepInFlight>().as_mut();
        let Poll::Ready(outcome) = step.poll(&mut Context::from_waker(Waker::noop())) else {
            return Outcome::PENDING;
        };
        drop(operation.into_inner::<StepInFlight>());
        outcome
    }
}

pub unsafe fn abstain_from_step(subteam: Instance, step: &RawCall, phase: u32, cause: Outcome) {
    // SAFETY: the caller's promise.
    unsafe { subteam.get::<Team>() }.abstain_with_tag(&in_phase(step, phase), cause)
}

pub unsafe fn fail_call(members: Instance, tag: i32, outcome: Outcome) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { members.get::<Module>() }.roster.ledger.fail_with_tag(tag, outcome)
}

pub unsafe fn delegate(members: Instance, call: &RawCall) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { members.get::<Module>().rest.run(call) }
}

fn in_phase(step: &RawCall, phase: u32) -> RawCall {
    let flags = step.flags & !RawCall::OVERLAPPED;
    RawCall { tag: tag_of_phase(step.tag, phase), flags, ..*step }
}
