//! Requests for work that the program does itself.

use super::{Operation, Request, State};
use crate::{Engine, Error, Handle, Result, Status, fail};
use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

/// Each callback takes the program's extra state, and returns an error code.
pub type Query = Box<dyn Fn(*mut u8) -> (Status, i32)>;
pub type Free = Box<dyn Fn(*mut u8) -> i32>;
/// Also told whether the request is complete.
pub type Cancel = Box<dyn Fn(*mut u8, bool) -> i32>;

pub(super) struct Generalized {
    query: Query,
    free: Free,
    cancel: Cancel,
    state: *mut u8,
    complete: Cell<bool>,
    abandoned: Cell<bool>,
}

pub(super) fn of(request: &Request) -> Option<Rc<Generalized>> {
    (request.operation()? as Rc<dyn Any>).downcast().ok()
}

impl Generalized {
    /// The program keeps a copy of the handle, with which it will complete the request.
    pub(super) fn abandon(&self, mpi: &Engine, request: &'static Request) -> Result<()> {
        self.abandoned.set(true);
        self.end_if_unwanted(mpi, request)
    }

    fn end_if_unwanted(&self, mpi: &Engine, request: &'static Request) -> Result<()> {
        if !(self.abandoned.get() && self.complete.get()) {
            return Ok(());
        }
        mpi.requests.release(request);
        self.retire()
    }
}

impl Operation for Generalized {
    fn is_external(&self) -> bool {
        true
    }

    fn state(&self) -> State {
        State::complete_if(self.complete.get())
    }

    fn report(&self) -> (Status, Result<()>) {
        let (status, code) = crate::call_program(|| (self.query)(self.state));
        (status, Error::check_callback(code, "query"))
    }

    fn retire(&self) -> Result<()> {
        Error::check_callback(crate::call_program(|| (self.free)(self.state)), "free")
    }

    fn cancel(&self) -> Result<()> {
        let complete = self.complete.get();
        Error::check_callback(crate::call_program(|| (self.cancel)(self.state, complete)), "cancel")
    }
}

pub fn grequest_start(
    mpi: &Engine,
    query: Query,
    free: Free,
    cancel: Cancel,
    state: *mut u8,
) -> Result<Handle<Request>> {
    let (complete, abandoned) = Default::default();
    let operation = Generalized { query, free, cancel, state, complete, abandoned };
    Ok(mpi.requests.for_operation(None, Rc::new(operation)))
}

pub fn grequest_complete(mpi: &Engine, handle: Handle<Request>) -> Result<()> {
    let request = mpi.requests.find(mpi, handle)?;
    let operation = of(request)
        .ok_or_else(|| fail!(ERR_REQUEST, "request did not come from MPI_Grequest_start"))?;
    operation.complete.set(true);
    operation.end_if_unwanted(mpi, request)
}
