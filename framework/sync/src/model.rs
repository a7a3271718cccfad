//! The invariants of [`crate::protocol`] and [`crate::demand`], under every order of events that the
//! model checker tries. It reports any two accesses to a cell that the locks have not ordered.

use crate::Demands;
use crate::protocol::{Locks, Scope, Slot};
use loom::cell::UnsafeCell;
use loom::thread;

struct Process {
    locks: Locks,
    /// What each channel guards.
    counts: [UnsafeCell<u32>; 2],
}

// SAFETY: that the locks make it so is what is being checked.
unsafe impl Sync for Process {}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl Process {
    /// The first thread has left once, and so has the bias.
    fn new() -> (&'static Self, &'static Slot) {
        let (locks, first) = (Locks::new(leak(Slot::new(0))), leak(Slot::new(1)));
        let process = leak(Self { locks, counts: [0, 0].map(UnsafeCell::new) });
        process.call(first, Scope::All, || process.locks.use_channels(first, 2));
        (process, first)
    }

    fn call(&self, slot: &'static Slot, scope: Scope, body: impl FnOnce()) {
        if self.locks.enter_biased(slot.thread).is_none() {
            self.locks.enter_channel(slot, &|_| scope);
        }
        body();
        if Locks::leave(slot) {
            self.locks.unlock(slot);
        }
    }

    fn add(&self, channels: &[usize]) {
        // SAFETY: the model checker fails the test if this is a race.
        channels
            .iter()
            .for_each(|&channel| self.counts[channel].with_mut(|it| unsafe { *it += 1 }));
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 20_000;
    builder.check(model);
}

/// Runs one thread that has the bias beside one that has not.
fn race(first: fn(&Process, &'static Slot), second: fn(&Process, &'static Slot), sums: [u32; 2]) {
    check(move || {
        let (process, slot) = Process::new();
        let other = thread::spawn(move || second(process, leak(Slot::new(2))));
        first(process, slot);
        other.join().unwrap();
        // SAFETY: the other thread has ended.
        assert_eq!(process.counts.each_ref().map(|count| count.with(|it| unsafe { *it })), sums);
    });
}

#[test]
fn a_thread_on_a_channel_never_meets_the_one_with_the_bias() {
    race(
        |it, slot| it.call(slot, Scope::All, || it.add(&[0, 1])),
        |it, slot| it.call(slot, Scope::Channel(1), || it.add(&[1])),
        [1, 2],
    );
}

#[test]
fn a_thread_that_widens_and_narrows_keeps_out_of_the_others_channel() {
    race(
        |it, slot| it.call(slot, Scope::Channel(0), || it.add(&[0])),
        |it, slot| {
            it.call(slot, Scope::All, || {
                it.locks.narrow(slot, Scope::Channel(1));
                it.add(&[1]);
                it.locks.widen(slot);
                it.add(&[0, 1]);
            })
        },
        [2, 2],
    );
}

#[test]
fn a_thread_that_has_let_others_in_gets_its_scope_back() {
    race(
        |it, slot| {
            it.call(slot, Scope::Channel(1), || {
                it.locks.resume(slot, it.locks.suspend(slot));
                it.add(&[1]);
            })
        },
        |it, slot| it.call(slot, Scope::Channel(1), || it.add(&[1])),
        [0, 2],
    );
}

#[test]
fn the_progress_thread_never_parks_on_a_demand_unless_it_is_unparked() {
    for attend in [Demands::attend, |demands: &Demands| demands.set_has_tasks(true)] {
        check(move || {
            let demands = leak(Demands::new());
            demands.set_ticking(true);
            demands.set_alert(true);
            let caller = thread::spawn(move || [demands.owe_poll(1), attend(demands)]);
            demands.set_ticking(false);
            let seen = [demands.watch(), demands.set_alert(false)];
            let unparks = caller.join().unwrap();
            assert!((seen[0] || unparks[0]) && (seen[1] || unparks[1]));
        });
    }
}
