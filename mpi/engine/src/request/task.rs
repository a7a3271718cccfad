//! Requests for work that the core polls: collectives, and whatever is built from them.

use super::{Operation, Request, State};
use crate::{Comm, Engine, Handle, Result, Status};
use std::cell::{Cell, RefCell};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use tutti_core::Runtime;

type Work = Pin<Box<dyn Future<Output = Result<()>>>>;

struct Task {
    state: Cell<State>,
    result: RefCell<Result<Status>>,
    /// Makes the work of each start of a persistent task.
    recipe: Option<Box<dyn Fn() -> Work>>,
}

impl Task {
    fn new(recipe: Option<Box<dyn Fn() -> Work>>) -> Rc<Self> {
        Rc::new(Self {
            state: Cell::new(State::Inactive),
            result: RefCell::new(Ok(Status::EMPTY)),
            recipe,
        })
    }

    fn run(
        self: Rc<Self>,
        runtime: &Runtime,
        work: impl Future<Output = Result<impl Into<Status>>> + 'static,
    ) {
        self.state.set(State::Pending);
        runtime.spawn(async move {
            let result = work.await;
            *self.result.borrow_mut() = result.map(Into::into);
            self.state.set(State::Complete);
        });
    }
}

impl Operation for Task {
    fn state(&self) -> State {
        self.state.get()
    }

    fn report(&self) -> (Status, Result<()>) {
        let result = self.result.borrow().clone();
        (*result.as_ref().unwrap_or(&Status::EMPTY), result.map(|_| ()))
    }

    fn retire(&self) -> Result<()> {
        self.state.set(State::Inactive);
        Ok(())
    }

    fn is_persistent(&self) -> bool {
        self.recipe.is_some()
    }

    fn start(self: Rc<Self>, mpi: &Engine) -> Result<()> {
        let work = self.recipe.as_ref().expect("only a persistent task is started")();
        self.run(mpi.runtime()?, work);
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
    task.clone().run(mpi.runtime()?, work);
    Ok(mpi.requests.for_operation(comm, task))
}

/// A persistent request, each start of which runs what `recipe` makes.
pub(crate) fn persistent<W: Future<Output = Result<()>> + 'static>(
    mpi: &Engine,
    comm: &Rc<Comm>,
    recipe: impl Fn() -> W + 'static,
) -> Handle<Request> {
    mpi.requests.for_operation(Some(comm), Task::new(Some(Box::new(move || Box::pin(recipe())))))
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
