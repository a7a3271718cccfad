//! Operations that take many steps, such as non-blocking collectives: futures that every round of
//! progress polls.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Waker};

type Task = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Default)]
pub struct Tasks {
    /// Oldest first.
    pending: RefCell<Vec<Task>>,
    any: Cell<bool>,
}

impl Tasks {
    pub fn spawn(&self, mut task: Task) {
        if is_pending(&mut task) {
            self.pending.borrow_mut().push(task);
            self.any.set(true);
        }
    }

    /// Returns whether one has ended.
    #[inline(always)]
    pub fn poll(&self) -> bool {
        self.any.get() && self.poll_each()
    }

    #[inline(never)]
    fn poll_each(&self) -> bool {
        // They are taken out, since one may spawn another.
        let mut tasks = self.pending.take();
        let before = tasks.len();
        tasks.retain_mut(is_pending);
        let ended = tasks.len() < before;
        let mut pending = self.pending.borrow_mut();
        tasks.append(&mut pending);
        self.any.set(!tasks.is_empty());
        *pending = tasks;
        ended
    }
}

fn is_pending(task: &mut Task) -> bool {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
}
