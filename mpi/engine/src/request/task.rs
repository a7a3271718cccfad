//! Requests for work that the core polls: collectives, and whatever is built from them.

use super::{Operation, Request, State};
use crate::{Comm, Engine, Handle, Result, Status};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use tutti_core::Runtime;

type Report = (Status, Result<()>);
pub(crate) type Work = Pin<Box<dyn Future<Output = Report>>>;

/// What a persistent request does at each start.
pub(crate) trait Recipe: Any {
    fn work(self: Rc<Self>) -> Result<Work>;
}

struct Task {
    state: Cell<State>,
    report: RefCell<Report>,
    /// Only if it is persistent.
    recipe: Option<Rc<dyn Recipe>>,
}

impl Task {
    fn new(recipe: Option<Rc<dyn Recipe>>) -> Rc<Self> {
        let report = RefCell::new((Status::EMPTY, Ok(())));
        Rc::new(Self { state: Cell::new(State::Inactive), report, recipe })
    }

    fn run<W: Future + 'static>(
        self: Rc<Self>,
        runtime: &Runtime,
        work: W,
        report: impl FnOnce(W::Output) -> Report + 'static,
    ) {
        self.state.set(State::Pending);
        runtime.spawn(async move {
            let output = work.await;
            *self.report.borrow_mut() = report(output);
            self.state.set(State::Complete);
        });
    }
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
        self.recipe.is_some()
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        let work = self.recipe.clone().expect("only a persistent task is started").work()?;
        self.run(mpi.runtime()?, work, |report| report);
        Ok(())
    }
}

/// A request for `work`, which runs as far as it can before this returns.
pub(crate) fn spawn(
    mpi: &Engine,
    comm: Option<&Rc<Comm>>,
    work: impl Future<Output = Result<impl Into<Status>>> + 'static,
) -> Result<Handle<Request>> {
    let task = Task::new(None);
    task.clone().run(mpi.runtime()?, work, |result| match result {
        Ok(status) => (status.into(), Ok(())),
        Err(error) => (Status::EMPTY, Err(error)),
    });
    Ok(mpi.requests.for_operation(comm, task))
}

/// A persistent request, each start of which runs what `recipe` makes.
pub(crate) fn persistent(mpi: &Engine, comm: &Rc<Comm>, recipe: Rc<dyn Recipe>) -> Handle<Request> {
    mpi.requests.for_operation(Some(comm), Task::new(Some(recipe)))
}

/// The recipe of a persistent request, if that is a `T`, and the request's state.
pub(crate) fn recipe_of<T: Recipe>(request: &Request) -> Option<(Rc<T>, State)> {
    let task: Rc<Task> = (request.operation()? as Rc<dyn Any>).downcast().ok()?;
    Some(((task.recipe.clone()? as Rc<dyn Any>).downcast().ok()?, task.state.get()))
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
