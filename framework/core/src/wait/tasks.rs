//! Operations that take many steps, such as non-blocking collectives: futures that every round of
//! progress polls.

use super::deputy;
use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Waker};

type Task = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Default)]
pub struct Tasks {
    ordinary: Queue,
    /// These run none of the program's code, so the deputy polls them too.
    background: Queue,
    any: Cell<bool>,
}

#[derive(Default)]
struct Queue {
    /// Oldest first.
    pending: RefCell<Vec<Task>>,
    /// With those that are taken out to be polled.
    count: Cell<usize>,
}

impl Tasks {
    pub fn spawn(&self, task: Task) {
        if self.ordinary.start(task) {
            self.any.set(true);
        }
    }

    pub fn spawn_in_background(&self, task: Task) -> Result<(), String> {
        if self.background.start(task) {
            self.any.set(true);
            deputy::attend()?;
        }
        Ok(())
    }

    /// Returns whether one has ended.
    #[inline(always)]
    pub fn poll(&self) -> bool {
        self.any.get() && self.poll_all()
    }

    /// As [`Self::poll`].
    pub fn poll_background(&self) -> bool {
        let ended = self.background.poll();
        if ended && self.background.count.get() == 0 {
            deputy::dismiss();
        }
        ended
    }

    #[inline(never)]
    fn poll_all(&self) -> bool {
        let ended = self.poll_background() | self.ordinary.poll();
        self.any.set(self.ordinary.count.get() + self.background.count.get() > 0);
        ended
    }
}

impl Queue {
    /// Returns whether it is still pending after its first poll.
    fn start(&self, mut task: Task) -> bool {
        let pending = is_pending(&mut task);
        if pending {
            self.pending.borrow_mut().push(task);
            self.count.update(|count| count + 1);
        }
        pending
    }

    fn poll(&self) -> bool {
        if self.count.get() == 0 {
            return false;
        }
        // They are taken out, since one may spawn another.
        let mut tasks = self.pending.take();
        let before = tasks.len();
        tasks.retain_mut(is_pending);
        let ended = before - tasks.len();
        let mut pending = self.pending.borrow_mut();
        tasks.append(&mut pending);
        *pending = tasks;
        self.count.update(|count| count - ended);
        ended > 0
    }
}

fn is_pending(task: &mut Task) -> bool {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
}
