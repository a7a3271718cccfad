//! Requests whose buffers are copies of the program's data, as for Fortran's array sections.
//!
//! The request itself has the copies filled and stored, so that it does not matter which call, in
//! which language, starts it or first sees it complete.

use super::{Operation, Request, State, until};
use crate::{Engine, Handle, Result, Status};
use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub enum Step {
    /// A persistent request is about to start.
    Fill = 0,
    /// The operation is complete, and the program has not been told.
    Store = 1,
    /// Comes last.
    Free = 2,
}

struct Staged {
    /// The program has no handle for it.
    inner: &'static Request,
    hook: Box<dyn Fn(Step)>,
    is_stored: Cell<bool>,
}

/// Replaces a new request by one that calls `hook` at each step. That must make no MPI call.
pub fn stage(mpi: &Engine, handle: &mut Handle<Request>, hook: Box<dyn Fn(Step)>) -> Result<()> {
    let inner = mpi.requests.find(mpi, *handle)?;
    let staged = Staged { inner, hook, is_stored: Cell::new(false) };
    *handle = mpi.requests.for_operation(inner.comm().as_ref(), Rc::new(staged));
    Ok(())
}

/// No call will ask after a request that the program frees, so progress has to.
pub(super) fn watch_if_staged(mpi: &Engine, request: &Request) {
    let staged = request.operation().and_then(|it| (it as Rc<dyn Any>).downcast::<Staged>().ok());
    if let Some((staged, runtime)) = staged.zip(mpi.runtime.get()) {
        runtime.spawn(until(move || staged.state() != State::Pending));
    }
}

impl Operation for Staged {
    fn state(&self) -> State {
        let state = self.inner.state();
        if state == State::Complete && !self.is_stored.replace(true) {
            (self.hook)(Step::Store);
        }
        state
    }

    fn report(&self) -> (Status, Result<()>) {
        self.inner.report()
    }

    fn retire(&self) -> Result<()> {
        self.inner.retire()
    }

    fn is_persistent(&self) -> bool {
        self.inner.is_persistent()
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        (self.hook)(Step::Fill);
        self.is_stored.set(false);
        super::start(mpi, self.inner.handle)
    }

    fn is_send(&self) -> bool {
        self.inner.operation().map_or(self.inner.is_send(), |it| it.is_send())
    }

    fn awaits_anyone(&self) -> bool {
        self.inner.operation().map_or(self.inner.transfer.awaits_anyone(), |it| it.awaits_anyone())
    }

    fn abandon(&self) {
        self.inner.abandon();
    }

    fn cancel(&self) -> Result<()> {
        Engine::with(|mpi| super::cancel(mpi, self.inner.handle))
    }
}

/// The pool keeps a request for as long as it is pending.
impl Drop for Staged {
    fn drop(&mut self) {
        Engine::with(|mpi| mpi.requests.release(self.inner));
        (self.hook)(Step::Free);
    }
}
