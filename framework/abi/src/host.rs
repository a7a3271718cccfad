//! The core's services, behind safe calls.

use crate::raw::{Condition, HostHandle, Instance, Locality, Route, Stalled, Surroundings};
use crate::{CounterKind, Error, Peer, Place, Segment};
use std::cell::Cell;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering};

/// A component's way to everything outside itself.
#[derive(Clone, Copy)]
pub struct Host(pub(crate) HostHandle);

/// Calls one of the host's entries.
macro_rules! service {
    ($host:expr, $entry:ident($($argument:expr),*)) => {{
        let handle = $host.0;
        let entry = handle.table.$entry();
        // SAFETY: a `Host` holds a handle from the core, whose entries take any well-typed value.
        unsafe { entry(handle.caller, $($argument),*) }
    }};
}
pub(crate) use service;

impl Host {
    /// # Safety
    /// The handle came from the core, which keeps it valid for as long as the process lives.
    pub unsafe fn from_raw(handle: HostHandle) -> Self {
        Self(handle)
    }

    /// Tells one instance's host from another's.
    pub(crate) fn address(&self) -> usize {
        // SAFETY: nothing is read.
        std::ptr::from_ref(unsafe { self.0.caller.get::<()>() }).addr()
    }

    /// The value of one of the component's own parameters, by its short name.
    ///
    /// [`crate::params!`] calls this for you. It panics for a name that was not declared.
    pub fn param<T: crate::params::Value>(&self, name: &str) -> T {
        let text = service!(self, param(name.into())).into_option();
        let text = text.unwrap_or_else(|| panic!("the parameter {name} is not declared"));
        T::from_canonical(&text).unwrap_or_else(|| panic!("{name} = {text} is of another type"))
    }

    /// Ends the job. The core adds the rank, the host and the component's name to `message`.
    pub fn fatal(&self, message: &str) -> ! {
        service!(self, fatal(message.into()));
        std::process::abort()
    }

    /// Registers a figure for `mpiexec --stats` and `MPI_T`, under the component's prefix.
    pub fn counter(&self, name: &str, kind: CounterKind, help: &str) -> Counter {
        let value = service!(self, counter(name.into(), kind, help.into()));
        // SAFETY: the core keeps the value for ever, and touches it only under its lock.
        Counter(unsafe { &*value.cast() })
    }

    /// This process, and hints about the job.
    pub fn surroundings(&self) -> Surroundings {
        service!(self, surroundings())
    }

    /// Where `peer` runs.
    pub fn place(&self, peer: Peer) -> Place {
        service!(self, place(peer))
    }

    /// Whether `peer` can share memory with this process.
    pub fn is_local(&self, peer: Peer) -> bool {
        self.place(peer).seat != u32::MAX
    }

    /// The process of this host that has that local rank, which is its [`Place::seat`].
    pub fn peer_in_seat(&self, seat: u32) -> Peer {
        service!(self, peer_in_seat(seat))
    }

    /// A number for `peer` that is the same in every process, and so can be sent. Its low 24 bits
    /// differ within a job. Not during `open`.
    pub fn identity(&self, peer: Peer) -> u64 {
        service!(self, identity(peer))
    }

    /// The reverse of [`Self::identity`]. `None` for a stranger.
    pub fn peer_with_identity(&self, identity: u64) -> Option<Peer> {
        service!(self, peer_with_identity(identity)).into_option()
    }

    /// Words for a message, such as "rank 3 on node07".
    pub fn describe(&self, peer: Peer) -> String {
        service!(self, describe(peer)).into()
    }

    /// Tells this component in other processes how to reach this one. Call it during `open`, and
    /// keep it short: up to a kilobyte or two.
    pub fn publish(&self, address: &[u8]) {
        service!(self, publish(address.into()))
    }

    /// What `peer` published, or `None` if the component is not open there. Not during `open`.
    /// It may ask the launcher, so call it when the peer is first needed and keep the answer.
    pub fn lookup(&self, peer: Peer) -> Option<Vec<u8>> {
        service!(self, lookup(peer)).into_option().map(Into::into)
    }

    /// Reports that `peer`, or the way to it, has failed. The PML is told to abandon it.
    /// Unless the job tolerates faults, it ends soon afterwards.
    pub fn peer_failed(&self, peer: Peer, reason: &str) {
        service!(self, peer_failed(peer, reason.into()))
    }

    /// Makes `len` bytes of zeroed memory that other processes of this host can attach. Pages cost
    /// nothing until they are touched, and cannot outlive the job.
    pub fn create_segment(&self, len: usize) -> Result<Segment, Error> {
        let mapping = service!(self, create_segment(len)).into_result();
        Ok(Segment::new(*self, mapping.map_err(String::from)?))
    }

    /// Maps memory that this component made in a process of this host, given its [`Segment::key`] and length.
    pub fn attach_segment(&self, key: u64, len: usize) -> Result<Segment, Error> {
        let mapping = service!(self, attach_segment(key, len)).into_result();
        Ok(Segment::new(*self, mapping.map_err(String::from)?))
    }

    /// The doorbell of `peer`, which must be on this host.
    pub fn doorbell(&self, peer: Peer) -> Doorbell {
        let word = service!(self, doorbell(peer));
        // SAFETY: the core keeps the word mapped for ever.
        Doorbell { word: unsafe { &*word }, host: *self }
    }

    /// Makes the process wake whenever `descriptor` is readable, until it is closed. To watch many,
    /// give one `epoll` descriptor.
    pub fn watch(&self, descriptor: BorrowedFd<'_>) {
        service!(self, watch(descriptor.as_raw_fd()))
    }

    /// Makes sure of one more poll within a millisecond or so, by a thread of the core's if the
    /// program makes no call. For a BTL or PML that has put work off; if that poll leaves some,
    /// ask again.
    pub fn poll_soon(&self) {
        service!(self, poll_soon())
    }

    /// Makes sure of a poll every second or two from now on, even if the program makes no call. For
    /// a BTL whose peers would otherwise take a busy process for one that they cannot reach.
    pub fn poll_now_and_then(&self) {
        service!(self, poll_now_and_then())
    }

    /// Says whether the component has work under way that needs many polls, such as a long transfer.
    /// While it has, a thread of the core's polls whenever the program has been away for 2 ms or so,
    /// and sleeps between polls for as long as `arm` allows. An older core gives one more poll.
    pub fn keep_polling(&self, is_busy: bool) {
        match self.0.table.keep_polling() {
            // SAFETY: as in `service!`.
            Some(entry) => unsafe { entry(self.0.caller, is_busy) },
            None if is_busy => self.poll_soon(),
            None => {}
        }
    }

    /// Whether the program is outside MPI, and this call comes from the core's progress thread.
    pub fn is_away(&self) -> bool {
        // SAFETY: as in `service!`.
        self.0.table.is_away().is_some_and(|entry| unsafe { entry(self.0.caller) })
    }

    pub(crate) fn stall_clock(&self) -> Option<&'static Cell<u32>> {
        // SAFETY: the core keeps the count for ever, and touches it only under its lock.
        self.0.table.stall_clock().map(|entry| unsafe { &*entry(self.0.caller).cast() })
    }

    /// # Safety
    /// The message is a pending one of a call that is in progress, on a team that is attached.
    pub(crate) unsafe fn stalled(&self, message: Stalled) {
        // SAFETY: the caller's promise.
        self.0.table.stalled().inspect(|entry| unsafe { entry(self.0.caller, message) });
    }

    /// Which socket, memory node and cache `peer` is bound to. All processes of its job and host
    /// get the same answer. The first question about a peer reads the machine's topology.
    pub fn locality(&self, peer: Peer) -> Locality {
        match self.0.table.locality() {
            // SAFETY: as in `service!`.
            Some(entry) => unsafe { entry(self.0.caller, peer) },
            None => Locality::on_host(self.place(peer).host),
        }
    }

    /// Progresses the job until `condition` holds. Only a BCOL's blocking call may wait.
    #[inline]
    pub(crate) fn wait_until<F: FnMut() -> bool>(&self, mut condition: F) {
        unsafe extern "C" fn holds<F: FnMut() -> bool>(state: Instance) -> bool {
            // SAFETY: `state` is the closure below, which outlives the wait.
            crate::boundary::guard(|| unsafe { state.get_mut::<F>()() })
        }
        if !condition() {
            let state = Instance::borrowing(&raw mut condition);
            service!(self, wait(Condition { state, holds: holds::<F> }))
        }
    }

    /// For a PML: the BTL that the core picks for `peer`, or `None` if none reaches it.
    pub(crate) fn route(&self, peer: Peer) -> Option<Route> {
        service!(self, route(peer)).into_option()
    }
}

/// A figure that the core can show.
#[derive(Clone, Copy, Debug)]
pub struct Counter(&'static Cell<u64>);

impl Counter {
    /// Adds to a total or a level.
    #[inline(always)]
    pub fn add(self, amount: usize) {
        self.0.set(self.0.get().wrapping_add(amount as u64));
    }

    /// For C code, which may change the value whenever these methods may be called.
    pub fn as_ptr(self) -> *mut u64 {
        self.0.as_ptr()
    }

    /// Sets a level.
    #[inline(always)]
    pub fn set(self, value: usize) {
        self.0.set(value as u64);
    }

    /// Raises a peak.
    #[inline(always)]
    pub fn raise_to(self, value: usize) {
        self.0.set(self.0.get().max(value as u64));
    }
}

/// Wakes a process of this host that has gone to sleep while it waits.
#[derive(Clone, Copy)]
pub struct Doorbell {
    word: &'static AtomicU32,
    host: Host,
}

impl Doorbell {
    /// Call this after writing something that the process may be waiting for. While the process is
    /// awake it costs one load. No fence is needed: a sleeper looks again shortly after it lies
    /// down.
    #[inline(always)]
    pub fn ring(&self) {
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        if self.word.load(Ordering::Relaxed) != 0 {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        service!(self.host, wake(self.word))
    }
}
