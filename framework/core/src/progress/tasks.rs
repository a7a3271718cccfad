//! Operations that take many steps, such as non-blocking collectives: futures that progress polls.
//!
//! A round polls only a few, in turn, so that its cost does not grow with their number. It polls more
//! after new ones have come, or those that have ended would pile up. Those that doze have a queue of
//! their own, and so do not slow the others either.
//!
//! The progress thread polls only *background* tasks, whose next poll runs none of the program's code.
//! Some are so for good. Any other is so for one poll, if the poll before has called its waker.

use super::thread;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use tutti_abi::SpareBox;

const AWAKE_PER_ROUND: usize = 8;
const POLLS_PER_NEWCOMER: usize = 4;

type Work = Pin<Box<dyn Future<Output = ()>>>;

struct Task {
    work: Work,
    is_background: bool,
    stays_in_background: bool,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A task is in no queue while it is polled, since it may spawn another or let other threads in.
#[derive(Default)]
pub struct Tasks {
    awake: RefCell<VecDeque<Task>>,
    dozing: RefCell<VecDeque<Task>>,
    /// All that have not ended, and the background ones among them.
    count: Cell<usize>,
    background: Cell<usize>,
    /// Those that stay so.
    servers: Cell<usize>,
    /// The length of `awake`, which a thread with one channel reads, and so cannot borrow.
    awake_count: Cell<usize>,
    /// How many have been spawned since the last round.
    newcomers: Cell<usize>,
    /// What the task that is being polled has asked for.
    wants_to_doze: Cell<bool>,
    woken: Arc<Woken>,
    waker: OnceCell<Waker>,
    pub spare: SpareBox,
}

impl Tasks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    pub fn any_awake(&self) -> bool {
        self.awake_count.get() > 0
    }

    pub fn doze(&self) {
        self.wants_to_doze.set(true);
    }

    pub fn spawn(&self, work: Work, stays_in_background: bool) {
        self.count.update(|count| count + 1);
        self.newcomers.update(|count| count + 1);
        if stays_in_background {
            self.servers.update(|count| count + 1);
            thread::set_on_call(true);
        }
        self.poll(Task { work, is_background: false, stays_in_background });
    }

    /// Returns whether one has ended.
    #[inline]
    pub fn poll_some(&self) -> bool {
        let most = AWAKE_PER_ROUND + POLLS_PER_NEWCOMER * self.newcomers.take();
        self.poll_first(&self.awake, most, false) | self.poll_first(&self.dozing, 1, false)
    }

    /// As [`Self::poll_some`].
    pub fn poll_all(&self, background_only: bool) -> bool {
        let poll = |queue| self.poll_first(queue, usize::MAX, background_only);
        poll(&self.dozing) | poll(&self.awake)
    }

    #[inline]
    fn poll_first(
        &self,
        queue: &RefCell<VecDeque<Task>>,
        most: usize,
        background_only: bool,
    ) -> bool {
        let (count, mut has_ended) = (queue.borrow().len().min(most), false);
        for _ in 0..count {
            let Some(task) = queue.borrow_mut().pop_front() else { break };
            match task.is_background || !background_only {
                true => has_ended |= self.poll(task),
                false => queue.borrow_mut().push_back(task),
            }
        }
        has_ended
    }

    /// Returns whether it has ended.
    #[inline(always)]
    fn poll(&self, mut task: Task) -> bool {
        let waker = self.waker.get_or_init(|| self.woken.clone().into());
        let has_ended = task.work.as_mut().poll(&mut Context::from_waker(waker)).is_ready();
        let is_background = !has_ended && (task.stays_in_background || self.woken.0.load(Relaxed));
        self.woken.0.store(false, Relaxed);
        if std::mem::replace(&mut task.is_background, is_background) != is_background {
            self.count_in_background(is_background);
        }
        if has_ended && task.stays_in_background {
            self.servers.update(|count| count - 1);
            thread::set_on_call(self.servers.get() > 0);
        }
        let queue = if self.wants_to_doze.take() { &self.dozing } else { &self.awake };
        match has_ended {
            true => {
                self.count.update(|count| count - 1);
                self.spare.keep(task.work)
            }
            false => queue.borrow_mut().push_back(task),
        }
        self.awake_count.set(self.awake.borrow().len());
        has_ended
    }

    fn count_in_background(&self, has_joined: bool) {
        self.background.update(|count| if has_joined { count + 1 } else { count - 1 });
        if self.background.get() == usize::from(has_joined) {
            thread::keep_polling_tasks(has_joined);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::poll_fn;
    use std::rc::Rc;
    use std::task::Poll;

    #[test]
    fn a_round_costs_the_same_however_many_tasks_there_are_and_reaches_each_in_turn() {
        let (tasks, polls) = (Rc::new(Tasks::default()), Rc::new(RefCell::new(vec![0; 2000])));
        for number in 0..2000 {
            let (all, polls) = (Rc::downgrade(&tasks), polls.clone());
            let work = poll_fn(move |_| {
                polls.borrow_mut()[number] += 1;
                all.upgrade().filter(|_| number >= 1000).inspect(|tasks| tasks.doze());
                Poll::Pending
            });
            tasks.spawn(Box::pin(work), false);
        }
        tasks.newcomers.take();
        (0..1000).for_each(|_| _ = tasks.poll_some());
        assert_eq!(*polls.borrow(), [[1 + AWAKE_PER_ROUND; 1000], [2; 1000]].concat());
    }

    #[test]
    fn tasks_that_have_ended_do_not_pile_up_when_many_come_between_rounds() {
        let (tasks, round) = (Tasks::default(), Rc::new(Cell::new(0)));
        for born in 0..100 {
            for _ in 0..100 {
                let round = round.clone();
                let work =
                    poll_fn(
                        move |_| {
                            if round.get() > born + 1 { Poll::Ready(()) } else { Poll::Pending }
                        },
                    );
                tasks.spawn(Box::pin(work), false);
            }
            round.set(born + 1);
            tasks.poll_some();
            assert!(tasks.count.get() <= 200);
        }
    }
}
