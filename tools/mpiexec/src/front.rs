//! `mpiexec` is two processes, so that either can clean up when the other is killed outright.
//!
//! The *front*, which the user started, only passes signals on. Its child does the work, is the parent
//! of the host's ranks, and adopts their orphans. All stay in the user's process group, so a
//! terminal's Ctrl-C and Ctrl-Z reach them, and rank 0 can read the terminal itself.

use crate::debugger::{Handover, Processes};
use crate::job::INTERRUPTS;
use crate::poller::Poller;
use crate::system::{self, Signals};
use crate::{Error, family, say, verdict};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::time::Instant;

/// In place of a signal's number: any debugger is ready for the ranks to go on.
const RELEASE: u8 = 0;

/// The signals that the front has been sent, as its child learns of them.
pub struct Inbox {
    pub front: Pid,
    /// A byte for each signal. It ends with the front.
    relayed: OwnedFd,
    own: Signals,
    /// The child's own, whose twins are yet to come from the front.
    unmatched: Vec<Signal>,
    is_orphaned: bool,
    /// For debuggers. A job runs without it too.
    handover: Option<Handover>,
    is_released: bool,
    /// A `SIGCHLD` has been taken since the last wait, perhaps after the last look at the children.
    has_child_news: Cell<bool>,
}

pub struct Delivery {
    pub signal: Signal,
    /// Whether it was sent to the whole process group, and so has reached the ranks in that.
    pub is_for_group: bool,
}

/// Runs `work` in the child, which hears of the `forwarded` signals and of [`INTERRUPTS`]. It returns
/// in both processes. Unless `adopts`, orphans are left alone, as ssh's shared connections must be.
pub fn run(
    forwarded: &[Signal],
    adopts: bool,
    work: impl FnOnce(Inbox) -> Result<u8, Error>,
) -> Result<u8, Error> {
    let cannot = |why: std::io::Error| verdict::Verdict::cannot_serve(&why).into_error();
    let own =
        Signals::catch(&[&INTERRUPTS[..], forwarded, &[Signal::CHILD]].concat()).map_err(cannot)?;
    let (relayed, relay) = pipe_with(PipeFlags::CLOEXEC).map_err(|why| cannot(why.into()))?;
    fcntl_setfl(&relayed, OFlags::NONBLOCK)?;
    let (front, handover) = (process::getpid(), Handover::new().ok());
    // Children that were inherited through `exec` are not the job's to end.
    let may_sweep = adopts && !family::has_children();
    process::set_child_subreaper(may_sweep.then_some(front))?;
    let Some(child) = system::fork().map_err(cannot)? else {
        drop(relay);
        // Under a name of its own it outlives `pkill -9 mpiexec` long enough to clean up.
        rustix::thread::set_name(c"tutti-job")?;
        process::set_child_subreaper(adopts.then(process::getpid))?;
        return work(Inbox { handover, ..Inbox::new(front, relayed, own) });
    };
    drop(relayed);
    let ending = stand_by(child, &own, &relay, handover)?;
    if let Some(signal) = ending.terminating_signal() {
        if may_sweep {
            family::sweep();
        }
        say(&format!("the job's supervisor was {}", verdict::killed_by(signal)));
    }
    Ok(verdict::status_of(ending))
}

fn stand_by(
    child: Pid,
    signals: &Signals,
    relay: &OwnedFd,
    handover: Option<Handover>,
) -> Result<WaitStatus, Error> {
    loop {
        let mut poller = Poller::default();
        poller.read(signals);
        poller.wait()?;
        while let Some(signal) = signals.take() {
            if signal != Signal::CHILD {
                let _ = rustix::io::write(relay, &[signal.as_raw() as u8]);
            }
            // The shell waits for this one to stop.
            if signal == Signal::TSTP {
                process::kill_process(process::getpid(), Signal::STOP)?;
            }
        }
        if let Some((_, status)) = process::waitpid(Some(child), WaitOptions::NOHANG)? {
            return Ok(status);
        }
        if handover.as_ref().and_then(Handover::publish).is_some() {
            let _ = rustix::io::write(relay, &[RELEASE]);
        }
    }
}

impl Inbox {
    fn new(front: Pid, relayed: OwnedFd, own: Signals) -> Self {
        Self {
            front,
            relayed,
            own,
            unmatched: Vec::new(),
            is_orphaned: false,
            handover: None,
            is_released: false,
            has_child_news: false.into(),
        }
    }

    /// The wait ends if a signal comes, or if a child may have ended since the last wait.
    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        poller.until(self.has_child_news.take().then(Instant::now));
        poller.read(&self.relayed);
        poller.read(&self.own);
    }

    /// Whether the front has been killed, as of the last [`Self::take`].
    pub fn is_orphaned(&self) -> bool {
        self.is_orphaned
    }

    /// Has the front offer the job's processes to debuggers.
    pub fn publish(&mut self, all: &[Processes]) {
        let is_written = self.handover.as_ref().is_some_and(|it| it.write(all).is_ok());
        self.is_released = !is_written || process::kill_process(self.front, Signal::CHILD).is_err();
    }

    /// True once, when that is done and any debugger is ready.
    pub fn take_release(&mut self) -> bool {
        std::mem::take(&mut self.is_released)
    }

    /// An interrupt may be listed twice. It is listed as soon as it may have killed a rank.
    pub fn take(&mut self) -> Vec<Delivery> {
        let mut numbers = [0; 64];
        let read = rustix::io::read(&self.relayed, &mut numbers);
        self.is_orphaned = !matches!(read, Ok(1..) | Err(Errno::AGAIN));
        let mut deliveries = Vec::new();
        while let Some(signal) = self.own.take() {
            *self.has_child_news.get_mut() |= signal == Signal::CHILD;
            if INTERRUPTS.contains(&signal) {
                deliveries.push(Delivery { signal, is_for_group: true });
            }
            if !self.unmatched.contains(&signal) {
                self.unmatched.push(signal);
            }
        }
        let relayed = numbers[..read.unwrap_or(0)].iter();
        self.is_released |= relayed.as_slice().contains(&RELEASE);
        for signal in relayed.filter_map(|&number| Signal::from_named_raw(number.into())) {
            let is_for_group = self.unmatched.extract_if(.., |it| *it == signal).count() > 0;
            deliveries.push(Delivery { signal, is_for_group });
        }
        deliveries
    }
}

#[test]
fn a_childs_end_that_is_taken_with_the_signals_still_ends_the_next_wait() {
    let (relayed, _relay) = pipe_with(PipeFlags::NONBLOCK).unwrap();
    let mut inbox =
        Inbox::new(process::getpid(), relayed, Signals::catch(&[Signal::CHILD]).unwrap());
    // SAFETY: this thread has the signal blocked.
    unsafe { libc::raise(libc::SIGCHLD) };
    assert!(inbox.take().is_empty());
    let (mut poller, late) =
        (Poller::default(), Instant::now() + std::time::Duration::from_secs(60));
    inbox.watch(&mut poller);
    poller.until([late]);
    poller.wait().unwrap();
    assert!(Instant::now() < late);
}
