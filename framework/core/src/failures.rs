//! Processes that have failed, or the ways to which have.
//!
//! What needs such a process ends with an error. A job that does not tolerate faults is ended soon
//! afterwards whatever the program makes of that, since other ranks may be waiting for what was lost.

use crate::{Runtime, abort, lock, spawn_thread};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::future::poll_fn;
use std::io::Read;
use std::task::Poll;
use std::thread::sleep;
use std::time::{Duration, Instant};
use tutti_abi::{Outcome, Peer};

/// If the peer has crashed, the launcher says so within this time, and in better words.
const LAUNCHER_FIRST: Duration = Duration::from_millis(500);
/// How long a program that handles errors has to save its work.
const REPRIEVE: Duration = Duration::from_secs(2);

pub struct Failures {
    pub are_tolerated: bool,
    /// In the order in which they became known, with the words for each.
    known: RefCell<Vec<(Peer, String)>>,
    observer: Cell<Option<fn(Peer)>>,
    /// What a component has reported during the test of its fabric.
    pub at_start: Cell<Option<String>>,
}

impl Failures {
    pub fn new(are_tolerated: bool) -> Self {
        let (known, observer, at_start) = Default::default();
        Self { are_tolerated, known, observer, at_start }
    }
}

impl Runtime {
    #[inline]
    pub fn tolerates_faults(&self) -> bool {
        self.process.failures.are_tolerated
    }

    /// `observer` hears of each failure during progress, once the PML has been told.
    pub fn observe_failures(&self, observer: fn(Peer)) {
        self.process.failures.observer.set(Some(observer));
    }

    /// Oldest first. The list only grows.
    pub fn failed_peers(&self) -> Vec<Peer> {
        self.process.failures.known.borrow().iter().map(|(peer, _)| *peer).collect()
    }

    pub fn has_failed(&self, peer: Peer) -> bool {
        self.process.failures.known.borrow().iter().any(|(failed, _)| *failed == peer)
    }

    /// The words for the failure of `peer`, or else for the latest one.
    pub fn why_failed(&self, peer: Option<Peer>) -> Option<String> {
        let known = self.process.failures.known.borrow();
        let found = known.iter().find(|(failed, _)| Some(*failed) == peer).or(known.last());
        found.map(|(_, reason)| reason.clone())
    }

    /// It may be called from within a component: the consequences wait for the next progress.
    pub fn note_failure(&'static self, peer: Peer, reason: String) {
        if self.has_failed(peer) || peer == self.me() {
            return;
        }
        self.process.failures.known.borrow_mut().push((peer, reason.clone()));
        if !self.tolerates_faults() {
            let end = move || {
                sleep(LAUNCHER_FIRST + REPRIEVE);
                abort(1, &reason)
            };
            if self.has_finished() || spawn_thread(end.clone()).is_err() {
                end();
            }
        }
        let delay = if self.tolerates_faults() { Duration::ZERO } else { LAUNCHER_FIRST };
        let (due, mut is_first_poll) = (Instant::now() + delay, true);
        self.spawn(poll_fn(move |_| {
            if std::mem::take(&mut is_first_poll) || Instant::now() < due {
                return Poll::Pending;
            }
            self.act_on_failure(peer);
            Poll::Ready(())
        }));
        self.wake(self.me());
    }

    fn act_on_failure(&self, peer: Peer) {
        // SAFETY: tasks are polled under the lock, outside the PML and while it is open.
        unsafe {
            self.messenger().abandon(peer);
            if !self.is_visitor(peer) {
                self.messenger().revoke(self.bounds().max_context + 1, Outcome::PEER_FAILED);
            }
        }
        self.process.failures.observer.get().inspect(|observer| observer(peer));
    }

    pub(crate) fn end_job_if_broken(&self) {
        if let Some(reason) = self.why_failed(None).filter(|_| !self.tolerates_faults()) {
            lock::released(|| sleep(LAUNCHER_FIRST));
            abort(1, &reason);
        }
    }

    /// Listens to the launcher, on a thread, so that a job in which nothing fails pays nothing.
    pub(crate) fn watch_for_deaths(&self, pml: &str) -> Result<(), String> {
        if !self.bounds().tolerant {
            return Err(format!("pml {pml} cannot go on when ranks die. Use `--mca pml ob1`"));
        }
        let refused =
            |why| format!("mpi_ft_enable is set, but {why}. It needs Tutti's mpiexec, on one host");
        let mut deaths = File::from(self.process.launcher.deaths().map_err(refused)?);
        spawn_thread(move || {
            let mut rank = [0; 4];
            while deaths.read_exact(&mut rank).is_ok() {
                note_death(Peer(u32::from_ne_bytes(rank)));
            }
        })
        .map(drop)
    }

    /// No launcher tells of a visitor's death, and shared memory does not show it.
    pub(crate) fn watch_visitor(&self, peer: Peer) -> Result<(), String> {
        let Some(seat) = self.process.directory.seat(peer) else { return Ok(()) };
        let board = self.process.board;
        let id = Pid::from_raw(board.process_in(seat) as i32).ok_or("a seat has no process")?;
        let process = pidfd_open(id, PidfdFlags::empty())
            .map_err(|why| format!("cannot watch {}: {why}", self.describe(peer)))?;
        spawn_thread(move || {
            let ended = retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], None));
            if ended.is_ok() && !board.has_finished(seat) {
                note_death(peer);
            }
        })
        .map(drop)
    }
}

fn note_death(peer: Peer) {
    let _held = lock::enter();
    if let Some(runtime) = Runtime::get().filter(|it| !it.has_finished()) {
        runtime.note_failure(peer, format!("{} has died", runtime.describe(peer)));
    }
}
