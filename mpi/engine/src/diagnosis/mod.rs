//! Telling the launcher what this rank is waiting for, where it crashed, and what it did wrong.
//!
//! A call that does not wait long does nothing for this: the stack says which call a thread is in,
//! and the PML what is unmatched.

mod buffering;
mod crash;
mod handlers;
mod line;
mod stack;
mod threads;
mod waits;

pub(crate) use line::Line;
pub(crate) use stack::{FrameShape, Origin, Stack};
pub use stack::{Return, name_calls_with};

use crate::channel::{PerChannel, per_channel};
use crate::{Comm, Engine, Handle};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;
use tutti_abi::raw::Envelope;
use tutti_core::Runtime;
use tutti_launch_protocol::diagnosis::{BEAT, Call, StatusReport, Wait};

pub(crate) struct Diagnosis {
    pub line: Line,
    /// That of the latest blocking collective.
    pub collective_comm: PerChannel<Cell<Handle<Comm>>>,
    /// What blocking probes are waiting for.
    pub probes: PerChannel<RefCell<Vec<Envelope>>>,
    /// By thread.
    waiters: RefCell<BTreeMap<i32, Waiter>>,
    last_beat: Cell<Option<Instant>>,
    told: RefCell<Option<State>>,
}

struct Waiter {
    since: Instant,
    seen: Instant,
    call: Call<u64>,
}

/// While this stays the same, the rank has done nothing that could free another.
#[derive(PartialEq)]
struct State {
    wait: Wait<u64>,
    since: Vec<Instant>,
    /// What it has sent, and how often its other threads have run.
    activity: (u64, u64),
}

impl Diagnosis {
    pub const fn new() -> Self {
        Self {
            line: Line::new(),
            collective_comm: per_channel!(Cell::new(Handle::NULL)),
            probes: per_channel!(RefCell::new(Vec::new())),
            waiters: RefCell::new(BTreeMap::new()),
            last_beat: Cell::new(None),
            told: RefCell::new(None),
        }
    }

    pub fn start(runtime: &Runtime) {
        if line::launcher().is_some() {
            Line::new().offer(StatusReport::Presence(tutti_core::lock::presence() as u64));
            runtime.observe_long_waits(|since, channel| {
                Engine::with(|mpi| mpi.diagnosis.note_wait(mpi, since, channel))
            });
        }
        if runtime.params().mpi_backtrace || runtime.params().opal_abort_delay != 0 {
            crash::catch_fatal_signals();
        }
    }

    /// A process of another job may go on to wait for this one.
    pub fn note_leaving(&self, runtime: &Runtime) {
        if !runtime.visitors().is_empty() {
            self.line.deliver(StatusReport::Leaving(runtime.identity(tutti_abi::Peer(0))));
        }
    }

    /// The library may be unloaded afterwards.
    pub fn finish() {
        crash::release_fatal_signals();
    }

    fn note_wait(&self, mpi: &Engine, since: Instant, channel: usize) {
        let Some(runtime) = mpi.lifetime.latest_runtime().filter(|it| !it.has_finished()) else {
            return;
        };
        let (now, mut waiters) = (Instant::now(), self.waiters.borrow_mut());
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        match waiters.get_mut(&thread).filter(|waiter| waiter.since == since) {
            Some(waiter) => waiter.seen = now,
            None => {
                _ = waiters.insert(thread, Waiter { since, seen: now, call: Stack::here().call() })
            }
        }
        if self.last_beat.get().is_some_and(|last| now - last < BEAT) {
            return;
        }
        self.last_beat.set(Some(now));
        waiters.retain(|_, waiter| now - waiter.seen < BEAT);

        let has_threads = crate::environment::has_threads(mpi);
        let others = threads::stillness(has_threads, |thread| waiters.contains_key(&thread));
        let calls = waiters.values().map(|waiter| waiter.call.clone()).collect();
        let (wait, sent) = waits::describe(mpi, runtime, (calls, channel), others.err());
        let since: Vec<_> = waiters.values().map(|waiter| waiter.since).collect();
        let waited = since.iter().max().map_or(0, |latest| (now - *latest).as_millis() as u64);
        let state =
            Some(State { wait: wait.clone(), since, activity: (sent, others.unwrap_or(0)) });
        if *self.told.borrow() == state {
            self.line.offer(StatusReport::StillWaiting);
        } else {
            let is_told = self.line.offer(StatusReport::Waiting(wait, waited));
            self.told.replace(state.filter(|_| is_told));
        }
    }
}
