//! Requests for work that the core polls: collectives, and whatever is built from them.

use super::slot::Role;
use super::{Operation, Request, State};
use crate::{Comm, Engine, Handle, Result, Status};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use tutti_core::{Runtime, lock};

type Report = (Status, Result<()>);
pub(crate) type Work = Pin<Box<dyn Future<Output = Report>>>;

/// What a persistent request does at each start.
pub(crate) trait Recipe: Any {
    fn work(self: Rc<Self>) -> Result<Work>;
}

/// The two operations that all requests for one-time work share, so that few need one of their own.
pub(super) struct Shared {
    running: Rc<dyn Operation>,
    succeeded: Rc<dyn Operation>,
}

/// One-time work, with its report once it has ended.
struct Once(Option<Report>);

impl Default for Shared {
    fn default() -> Self {
        let succeeded = Rc::new(Once(Some((Status::EMPTY, Ok(())))));
        Self { running: Rc::new(Once(None)), succeeded }
    }
}

impl Operation for Once {
    fn state(&self) -> State {
        State::complete_if(self.0.is_some())
    }

    fn report(&self) -> Report {
        self.0.clone().expect("only a complete operation reports")
    }
}

/// Completes a request for one-time work.
pub(crate) struct Ending {
    /// It is pending, so the pool keeps it even if the program frees it.
    request: &'static Request,
    succeeded: Rc<dyn Operation>,
}

impl Ending {
    #[inline(always)]
    pub fn new(mpi: &Engine, comm: Option<&Rc<Comm>>) -> Self {
        lock::widen();
        let Shared { running, succeeded } = mpi.requests.shared();
        let request = mpi.requests.with_operation(comm, running.clone());
        request.role.set(Role::Running);
        Self { request, succeeded: succeeded.clone() }
    }

    pub fn handle(&self) -> Handle<Request> {
        self.request.handle
    }

    #[inline(always)]
    pub fn report(self, result: Result<impl Into<Status>>) {
        let once = |report| (Role::Operation, Rc::new(Once(Some(report))) as _);
        let (role, operation) = match result.map(Into::into) {
            Ok(Status::EMPTY) => (Role::Succeeded, self.succeeded),
            Ok(status) => once((status, Ok(()))),
            Err(error) => once((Status::EMPTY, Err(error))),
        };
        self.request.set_operation(operation);
        if self.request.role.get() == Role::Running {
            self.request.role.set(role);
        }
    }
}

/// A request for `work`, which runs as far as it can before this returns.
pub(crate) fn spawn(
    mpi: &Engine,
    comm: Option<&Rc<Comm>>,
    work: impl Future<Output = Result<impl Into<Status>>> + 'static,
) -> Result<Handle<Request>> {
    let (runtime, ending) = (mpi.runtime()?, Ending::new(mpi, comm));
    let handle = ending.handle();
    runtime.spawn(async move { ending.report(work.await) });
    Ok(handle)
}

/// Persistent work.
struct Task {
    state: Cell<State>,
    report: RefCell<Report>,
    recipe: Rc<dyn Recipe>,
}

impl Operation for Task {
    fn state(&self) -> State {
        self.state.get()
    }

    fn report(&self) -> Report {
        self.report.borrow().clone()
    }

    fn retire(&self) -> Result<()> {
        self.state.set(State::Inactive);
        Ok(())
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        let (work, runtime) = (self.recipe.clone().work()?, mpi.runtime()?);
        self.state.set(State::Pending);
        runtime.spawn(async move {
            let report = work.await;
            *self.report.borrow_mut() = report;
            self.state.set(State::Complete);
        });
        Ok(())
    }
}

/// A persistent request, each start of which runs what `recipe` makes.
pub(crate) fn persistent(mpi: &Engine, comm: &Rc<Comm>, recipe: Rc<dyn Recipe>) -> Handle<Request> {
    let (state, report) = (Cell::new(State::Inactive), RefCell::new((Status::EMPTY, Ok(()))));
    mpi.requests.for_operation(Some(comm), Rc::new(Task { state, report, recipe }))
}

/// The recipe of a persistent request, if that is a `T`, and the request's state.
pub(crate) fn recipe_of<T: Recipe>(request: &Request) -> Option<(Rc<T>, State)> {
    let task: Rc<Task> = (request.operation()? as Rc<dyn Any>).downcast().ok()?;
    Some(((task.recipe.clone() as Rc<dyn Any>).downcast().ok()?, task.state.get()))
}

/// Tasks are polled in every round of progress, so this needs no waker.
pub(crate) fn until(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    poll_fn(move |_| if condition() { Poll::Ready(()) } else { Poll::Pending })
}

/// Runs `work` to its end in this call.
pub(crate) fn block_on<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    let (mut work, mut output) = (pin!(work), None);
    runtime.wait_until(|| {
        if output.is_none()
            && let Poll::Ready(value) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            output = Some(value);
        }
        output.is_some()
    });
    output.expect("the wait ends only with an output")
}
