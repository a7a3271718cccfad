//! Requests: starting, completing, cancelling and freeing them.

mod complete;
mod generalized;
mod pool;
mod slot;
mod staged;
mod task;

pub use complete::*;
pub use generalized::*;
pub(crate) use pool::Pool;
pub use slot::Request;
pub(crate) use slot::{Direction, SENT};
pub use staged::{Step, stage};
pub(crate) use task::{Ending, Recipe, Work, block_on, persistent, recipe_of, spawn, until};

use crate::{Engine, Handle, Result, Status, fail};
use std::any::Any;
use std::rc::Rc;

/// The program's array of requests.
pub trait Requests: Copy {
    fn get(self, index: usize) -> Handle<Request>;

    /// Sets one to the null request.
    fn clear(self, index: usize);
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// Null, or persistent and not started.
    Inactive,
    Pending,
    Complete,
}

impl State {
    #[inline(always)]
    pub fn complete_if(done: bool) -> Self {
        if done { Self::Complete } else { Self::Pending }
    }
}

/// What a request stands for, unless that is one plain send or receive.
pub(crate) trait Operation: Any {
    fn state(&self) -> State;

    /// How a complete operation ended.
    fn report(&self) -> (Status, Result<()>);

    /// Called once the program has taken note of the completion.
    fn retire(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it touches nothing but what belongs to its communicator's channel.
    fn keeps_to_its_channel(&self) -> bool {
        false
    }

    /// Whether the request outlives its completion.
    fn is_persistent(&self) -> bool {
        false
    }

    /// Called only while it is [`State::Inactive`], which only a persistent one ever is.
    fn start(self: Rc<Self>, _: &Engine) -> Result<()> {
        Err(fail!(ERR_REQUEST, "request is not persistent, so it cannot be started"))
    }

    /// Whether a receiver depends on its progress.
    fn is_send(&self) -> bool {
        false
    }

    /// Whether something other than MPI completes it.
    fn is_external(&self) -> bool {
        false
    }

    /// Whether it is a receive from any source that has not matched.
    fn awaits_anyone(&self) -> bool {
        false
    }

    /// Called if the program frees its request while it is pending.
    fn abandon(&self) {}

    fn cancel(&self) -> Result<()> {
        Err(fail!(
            ERR_REQUEST,
            "request is of a kind that cannot be cancelled; wait for it instead"
        ))
    }
}

#[inline(always)]
pub fn start(mpi: &Engine, handle: Handle<Request>) -> Result<()> {
    let request = mpi.requests.find(mpi, handle)?;
    let result = request.start_transfer(mpi).unwrap_or_else(|| start_operation(mpi, request));
    result.map_err(|error| error.on(request.comm()))
}

#[inline(never)]
fn start_operation(mpi: &Engine, request: &Request) -> Result<()> {
    if !request.is_persistent() {
        return Err(fail!(ERR_REQUEST, "request is not persistent, so it cannot be started"));
    }
    match request.operation().filter(|operation| operation.state() == State::Inactive) {
        Some(operation) => operation.start(mpi),
        None => Err(fail!(ERR_REQUEST, "request is active; complete it before the next start")),
    }
}

#[inline(always)]
pub fn startall(mpi: &Engine, count: usize, requests: impl Requests) -> Result<()> {
    (0..count).try_for_each(|index| start(mpi, requests.get(index)))
}

/// It makes no progress.
pub fn is_complete(mpi: &Engine, handle: Handle<Request>) -> Result<bool> {
    Ok(handle == Handle::NULL || mpi.requests.find(mpi, handle)?.state() != State::Pending)
}

pub fn progress(mpi: &Engine) -> Result<()> {
    mpi.runtime().map(|runtime| _ = runtime.poll())
}

pub fn cancel(mpi: &Engine, handle: Handle<Request>) -> Result<()> {
    let request = mpi.requests.find(mpi, handle)?;
    match (request.operation(), request.comm()) {
        (Some(operation), comm) => return operation.cancel().map_err(|error| error.on(comm)),
        // SAFETY: a request keeps its transfer until that is done.
        (None, Some(comm)) if request.is_send() => unsafe { request.transfer.cancel_send(&comm) },
        (None, Some(comm)) => request.transfer.cancel(&comm),
        (None, None) => {}
    }
    Ok(())
}

pub fn free(mpi: &Engine, handle: &mut Handle<Request>) -> Result<()> {
    let request = mpi.requests.find(mpi, *handle)?;
    *handle = Handle::NULL;
    match generalized::of(request) {
        Some(operation) => operation.abandon(mpi, request),
        None => {
            staged::watch_if_staged(mpi, request);
            mpi.requests.abandon(request);
            Ok(())
        }
    }
}
