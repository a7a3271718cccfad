//! Processes that have failed, or the ways to which have.
//!
//! What needs such a process ends with an error. A job that does not tolerate faults is ended soon
//! afterwards whatever the program makes of that, since other ranks may be waiting for what was lost.

use crate::report::{abort, locked, spawn_thread};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};
use tutti_abi::Peer;

/// If the peer has crashed, the launcher says so within this time, and in better words.
pub const LAUNCHER_FIRST: Duration = Duration::from_millis(500);
/// How long a program that handles errors has to save its work.
const REPRIEVE: Duration = Duration::from_secs(2);

pub struct Failures {
    pub are_tolerated: bool,
    /// In the order in which they became known.
    known: Mutex<Vec<Failure>>,
    /// How many of them are yet to be acted on.
    untaken: AtomicUsize,
    /// Once it is set, nobody is left to act on one.
    pub has_finished: AtomicBool,
    /// What a component has reported during the test of its fabric.
    pub at_start: Mutex<Option<String>>,
}

struct Failure {
    peer: Peer,
    reason: String,
    due: Instant,
}

impl Failures {
    pub fn new(are_tolerated: bool) -> Self {
        let (known, untaken, has_finished, at_start) = Default::default();
        Self { are_tolerated, known, untaken, has_finished, at_start }
    }

    pub fn note(&self, peer: Peer, reason: String) {
        let mut known = locked(&self.known);
        if known.iter().any(|failure| failure.peer == peer) {
            return;
        }
        let delay = if self.are_tolerated { Duration::ZERO } else { LAUNCHER_FIRST };
        known.push(Failure { peer, reason: reason.clone(), due: Instant::now() + delay });
        self.untaken.fetch_add(1, Relaxed);
        drop(known);
        let end = move || {
            sleep(LAUNCHER_FIRST + REPRIEVE);
            abort(1, &reason)
        };
        if !self.are_tolerated
            && (self.has_finished.load(Relaxed) || spawn_thread(end.clone()).is_err())
        {
            end();
        }
    }

    #[inline]
    pub fn any_untaken(&self) -> bool {
        self.untaken.load(Relaxed) != 0
    }

    /// The next peer whose failure is to be acted on now.
    pub fn take_due(&self) -> Option<Peer> {
        let known = locked(&self.known);
        let next = known.get(known.len() - self.untaken.load(Relaxed))?;
        (next.due <= Instant::now()).then(|| {
            self.untaken.fetch_sub(1, Relaxed);
            next.peer
        })
    }

    pub fn peers(&self) -> Vec<Peer> {
        locked(&self.known).iter().map(|failure| failure.peer).collect()
    }

    pub fn includes(&self, peer: Peer) -> bool {
        locked(&self.known).iter().any(|failure| failure.peer == peer)
    }

    /// The words for the failure of `peer`, or else for the latest one.
    pub fn reason(&self, peer: Option<Peer>) -> Option<String> {
        let known = locked(&self.known);
        let found = known.iter().find(|failure| Some(failure.peer) == peer).or(known.last());
        found.map(|failure| failure.reason.clone())
    }
}
