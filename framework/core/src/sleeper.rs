//! Sleeping, and waking others.
//!
//! A process has one doorbell, which says how to wake it: on a futex, or, if components have given
//! it descriptors to watch, with a datagram. Whoever wakes it clears the bell.

use crate::error::{Error, Result};
use crate::host::Board;
use crate::report::locked;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::futex;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use tutti_sync::lock::{self, Held};

const AWAKE: u32 = 0;
const ON_FUTEX: u32 = 1;
const IN_POLL: u32 = 2;

static INSTALLED: AtomicPtr<Sleeper> = AtomicPtr::new(std::ptr::null_mut());

fn ring_own_bell() {
    // SAFETY: a sleeper is never freed.
    unsafe { INSTALLED.load(Acquire).as_ref() }.inspect(|sleeper| sleeper.ring(sleeper.bell));
}

pub struct Sleeper {
    board: &'static Board,
    bell: &'static AtomicU32,
    socket: OnceLock<UnixDatagram>,
    /// Two threads must not both bind the socket.
    binding: Mutex<()>,
    watched: Mutex<Vec<RawFd>>,
}

impl Sleeper {
    pub fn install(board: &'static Board) -> &'static Self {
        let bell = board.doorbell(board.local_rank());
        let (socket, binding, watched) = Default::default();
        let sleeper = Self { board, bell, socket, binding, watched };
        let sleeper = Box::into_raw(Box::new(sleeper));
        INSTALLED.store(sleeper, Release);
        // SAFETY: it was just leaked.
        unsafe { &*sleeper }
    }

    pub fn watch(&self, descriptor: RawFd) -> Result<()> {
        let socket = self.socket().map_err(|why| Error::System { what: "make a socket", why })?;
        // A thread that is asleep must start again, to include the newcomer.
        self.ring(self.bell);
        let mut watched = locked(&self.watched);
        if watched.is_empty() {
            watched.push(socket.as_raw_fd());
        }
        watched.push(descriptor);
        Ok(())
    }

    /// Stops watching descriptors that have been closed, before their numbers are used again.
    pub fn forget_closed(&self) {
        let closed = closed_after_poll(&locked(&self.watched), &Timespec::default());
        locked(&self.watched).retain(|descriptor| !closed.contains(descriptor));
    }

    /// Asks to be woken from now on.
    pub fn set(&self) {
        self.bell.store(if locked(&self.watched).is_empty() { ON_FUTEX } else { IN_POLL }, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.bell.load(Relaxed) != AWAKE
    }

    /// Gives up the locks, and sleeps until woken or for at most `longest`.
    pub fn sleep(&self, held: &Held, longest: Duration) {
        let limit = Timespec::try_from(longest).unwrap_or_default();
        let watched = locked(&self.watched).clone();
        let (closed, is_last) = lock::sleep(held, ring_own_bell, || {
            if watched.is_empty() {
                let _ = futex::wait(self.bell, futex::Flags::empty(), ON_FUTEX, Some(&limit));
                return Vec::new();
            }
            closed_after_poll(&watched, &limit)
        });
        locked(&self.watched).retain(|descriptor| !closed.contains(descriptor));
        // The datagram stays until the last thread is up, so that it wakes them all.
        if is_last && let Some(socket) = self.socket.get() {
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
        let _binding = locked(&self.binding);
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
