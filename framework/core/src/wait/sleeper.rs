//! Sleeping, and waking others.
//!
//! A process has one doorbell, which says how to wake it: on a futex, or, if components have given
//! it descriptors to watch, with a datagram. Whoever wakes it clears the bell.

use crate::host::Board;
use crate::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::futex;
use std::cell::{OnceCell, RefCell};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Duration;

const AWAKE: u32 = 0;
const ON_FUTEX: u32 = 1;
const IN_POLL: u32 = 2;

/// Threads of this process that are asleep. Changed only under the lock.
static ASLEEP: AtomicU32 = AtomicU32::new(0);
static SLEEPER: AtomicPtr<Sleeper> = AtomicPtr::new(std::ptr::null_mut());

/// Called under the lock by a thread that may have done what another waits for. Returns whether
/// any was asleep.
#[inline(always)]
pub fn wake_sleeping_threads() -> bool {
    #[cold]
    fn ring_own_bell() {
        // SAFETY: a thread sleeps only on the installed sleeper, which is never freed.
        let sleeper = unsafe { &*SLEEPER.load(Relaxed) };
        sleeper.ring(sleeper.bell);
    }
    let asleep = ASLEEP.load(Relaxed) != 0;
    if asleep {
        ring_own_bell();
    }
    asleep
}

pub(super) fn is_anyone_asleep() -> bool {
    ASLEEP.load(Relaxed) != 0
}

pub struct Sleeper {
    pub(super) board: &'static Board,
    bell: &'static AtomicU32,
    socket: OnceCell<UnixDatagram>,
    watched: RefCell<Vec<RawFd>>,
}

impl Sleeper {
    pub fn install(board: &'static Board) -> &'static Self {
        let bell = board.doorbell(board.seat());
        let sleeper = Self { board, bell, socket: OnceCell::new(), watched: RefCell::default() };
        let sleeper = Box::into_raw(Box::new(sleeper));
        SLEEPER.store(sleeper, Relaxed);
        // SAFETY: it was just leaked.
        unsafe { &*sleeper }
    }

    pub fn watch(&self, descriptor: RawFd) -> Result<(), String> {
        let socket = self.socket().map_err(|error| format!("cannot make a socket: {error}"))?;
        // A thread that is asleep must start again, to include the newcomer.
        self.ring(self.bell);
        let mut watched = self.watched.borrow_mut();
        if watched.is_empty() {
            watched.push(socket.as_raw_fd());
        }
        watched.push(descriptor);
        Ok(())
    }

    /// Stops watching descriptors that have been closed, before their numbers are used again.
    pub fn forget_closed(&self) {
        let closed = closed_after_poll(&self.watched.borrow(), &Timespec::default());
        self.watched.borrow_mut().retain(|descriptor| !closed.contains(descriptor));
    }

    /// Asks to be woken from now on.
    pub fn set(&self) {
        self.bell.store(if self.watched.borrow().is_empty() { ON_FUTEX } else { IN_POLL }, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.bell.load(Relaxed) != AWAKE
    }

    /// Gives up the lock, and sleeps until woken or for at most `longest`.
    pub fn sleep(&self, longest: Duration) {
        let limit = Timespec::try_from(longest).unwrap_or_default();
        let watched = self.watched.borrow().clone();
        ASLEEP.fetch_add(1, Relaxed);
        let closed = lock::released_quietly(|| {
            if watched.is_empty() {
                let _ = futex::wait(self.bell, futex::Flags::empty(), ON_FUTEX, Some(&limit));
                return Vec::new();
            }
            closed_after_poll(&watched, &limit)
        });
        self.watched.borrow_mut().retain(|descriptor| !closed.contains(descriptor));
        // The datagram stays until the last thread is up, so that it wakes them all.
        if ASLEEP.fetch_sub(1, Relaxed) == 1
            && let Some(socket) = self.socket.get()
        {
            while socket.recv(&mut [0]).is_ok() {}
        }
    }

    /// Wakes the process whose doorbell that is, if it has asked to be woken.
    pub fn ring(&self, doorbell: &AtomicU32) {
        // A wake-up that fails costs only time: every sleep has an end.
        match doorbell.swap(AWAKE, SeqCst) {
            AWAKE => {}
            ON_FUTEX => drop(futex::wake(doorbell, futex::Flags::empty(), i32::MAX as u32)),
            _ => drop(self.send_datagram(doorbell)),
        }
    }

    fn send_datagram(&self, doorbell: &AtomicU32) -> std::io::Result<usize> {
        self.socket()?.send_to_addr(&[0], &self.address(doorbell)?)
    }

    fn address(&self, doorbell: &AtomicU32) -> std::io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(self.board.socket_name(doorbell))
    }

    fn socket(&self) -> std::io::Result<&UnixDatagram> {
        if let Some(socket) = self.socket.get() {
            return Ok(socket);
        }
        tutti_stdio::reserve_standard_descriptors();
        let socket = UnixDatagram::bind_addr(&self.address(self.bell)?)?;
        socket.set_nonblocking(true)?;
        Ok(self.socket.get_or_init(|| socket))
    }
}

/// Waits for any of `watched` to be readable, and returns those that have been closed.
fn closed_after_poll(watched: &[RawFd], limit: &Timespec) -> Vec<RawFd> {
    // SAFETY: the descriptors are only polled, and `poll` reports one that is closed.
    let borrow = |&descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) };
    let entry = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
    let mut entries: Vec<_> = watched.iter().map(borrow).map(entry).collect();
    let _ = poll(&mut entries, Some(limit));
    let closed = watched.iter().zip(entries).filter(|(_, e)| e.revents().contains(PollFlags::NVAL));
    closed.map(|(&descriptor, _)| descriptor).collect()
}
