//! BTLs, as a PML uses them.

use super::bytes_at;
use crate::boundary::entries;
use crate::host::service;
use crate::raw::{self, Atomic, Header, Instance, RawSink, Region, Transfer};
use crate::{Host, Outcome, Peer, Sleep, Source};
use std::collections::BTreeSet;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What a PML hears from a poll. The BTLs are borrowed meanwhile, so replies must be queued.
pub trait Receiver {
    /// A message has come. Return `false` to end the poll early.
    fn deliver(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool;

    /// A pending put or get has ended.
    fn completed(&mut self, _token: u64, _outcome: Outcome) {}

    /// Offers a place for a payload that is yet to come: see [`RawSink::landing`].
    ///
    /// [`Self::deliver`] then gets a payload at that very address, which it must not copy.
    fn landing(&mut self, _from: Peer, _header: Header, _len: usize) -> Option<Landing> {
        None
    }
}

/// Memory that a BTL may write a payload into.
pub struct Landing(*mut u8);

impl Landing {
    /// # Safety
    /// The payload's length may be written at `place` until the message has been delivered.
    pub unsafe fn new(place: *mut u8) -> Self {
        Self(place)
    }
}

/// The job's open BTLs.
pub struct Transports {
    host: Host,
    open: Vec<Transport>,
}

/// The hosts that have a [`Transports`].
fn taken() -> MutexGuard<'static, BTreeSet<usize>> {
    static TAKEN: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Transports {
    fn drop(&mut self) {
        taken().remove(&self.host.address());
    }
}

impl Transports {
    /// Those that are open now.
    ///
    /// # Panics
    /// If `host` has one already: through two, a BTL could be entered while it is in a call.
    pub fn new(host: Host) -> Self {
        assert!(taken().insert(host.address()), "a PML can have only one `Transports`");
        let mut transports = Self { host, open: Vec::new() };
        transports.refresh();
        transports
    }

    fn refresh(&mut self) {
        while let Some(raw) = service!(self.host, transport(self.open.len() as u32)).into_option() {
            self.open.push(Transport { send: raw.table.send(), poll: raw.table.poll(), raw });
        }
    }

    /// The number of the BTL that the core picks for `peer`, and its limits.
    pub fn route(&mut self, peer: Peer) -> Option<(usize, raw::Limits)> {
        let route = self.host.route(peer)?;
        self.refresh();
        Some((route.transport as usize, route.limits))
    }

    /// The BTL with the number that [`Self::route`] gave.
    #[inline(always)]
    pub fn get(&mut self, number: usize) -> &mut Transport {
        &mut self.open[number]
    }

    /// Polls each BTL, and returns whether anything happened.
    #[inline(always)]
    pub fn poll<R: Receiver>(&mut self, receiver: &mut R) -> bool {
        let sink = RawSink {
            state: Instance::borrowing(ptr::from_mut(receiver)),
            deliver: deliver::<R>,
            completed: completed::<R>,
            landing: landing::<R>,
            reserved: [0; 4],
        };
        let mut active = false;
        for transport in &self.open {
            // SAFETY: the BTL is open, `&mut self` keeps it out of other calls, and the sink's
            // entries suit its state.
            active |= unsafe { (transport.poll)(transport.raw.instance, &sink) };
        }
        active
    }

    /// [`super::Btl::part`] for each BTL, since any may have heard from the peer.
    pub fn part(&mut self, peer: Peer, failed: bool) -> bool {
        // SAFETY: the BTL is open, and `&mut self` keeps it out of other calls.
        let part =
            |raw: raw::Transport| Some(unsafe { raw.table.part()?(raw.instance, peer, failed) });
        self.open.iter().filter(|each| part(each.raw) == Some(Outcome::PENDING)).count() == 0
    }

    /// Arms each BTL, and returns the shortest sleep that any allows.
    pub fn arm(&mut self) -> Sleep {
        // SAFETY: the BTL is open, and `&mut self` keeps it out of other calls.
        let arm = |each: &Transport| unsafe { each.raw.table.arm()(each.raw.instance) };
        self.open.iter().map(arm).min().unwrap_or(Sleep::UNTIL_WOKEN)
    }
}

entries! {
    fn deliver<R: Receiver>(
        state: Instance, from: Peer, header: Header, payload: *const u8, len: usize,
    ) -> bool {
        state.get_mut::<R>().deliver(from, header, bytes_at(payload, len))
    }

    fn completed<R: Receiver>(state: Instance, token: u64, outcome: Outcome) {
        state.get_mut::<R>().completed(token, outcome)
    }

    fn landing<R: Receiver>(state: Instance, from: Peer, header: Header, len: usize) -> *mut u8 {
        state.get_mut::<R>().landing(from, header, len).map_or(ptr::null_mut(), |place| place.0)
    }
}

/// One open BTL. [`super::Btl`] describes its methods.
pub struct Transport {
    // The two hot entries are copied out of the table, which saves a load.
    send: unsafe extern "C" fn(Instance, Peer, Header, *const u8, usize) -> Outcome,
    poll: unsafe extern "C" fn(Instance, *const RawSink) -> bool,
    raw: raw::Transport,
}

#[allow(missing_docs)]
impl Transport {
    #[inline(always)]
    pub fn send(&mut self, to: Peer, header: Header, payload: Source<'_>) -> Outcome {
        // SAFETY: the BTL is open and in no other call, and the payload is readable.
        unsafe {
            match payload.address() {
                Some(base) => (self.send)(self.raw.instance, to, header, base, payload.len()),
                None => self.raw.table.send_buffer()(self.raw.instance, to, header, payload.raw()),
            }
        }
    }

    /// `None` if the bytes are scattered, or the BTL declines.
    ///
    /// # Safety
    /// The memory stays valid until it is deregistered, and writable if the peer is to put.
    pub unsafe fn register(&mut self, peer: Peer, memory: Source<'_>) -> Option<Region> {
        let address = memory.address()? as u64;
        let mut region = Region { address, len: memory.len() as u64, key: [0; 4] };
        // SAFETY: the BTL is open and in no other call; the rest is the caller's promise.
        let outcome = unsafe { self.raw.table.register()?(self.raw.instance, peer, &mut region) };
        (outcome == Outcome::DONE).then_some(region)
    }

    /// [`Self::register`] for a device's bytes. `may_write` is as for [`Source::device_address`].
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn register_device(
        &mut self,
        peer: Peer,
        memory: Source<'_>,
        may_write: bool,
    ) -> Option<Region> {
        let (entry, instance) = (self.raw.table.register_device()?, self.raw.instance);
        let address = memory.device_address(may_write)? as u64;
        let mut region = Region { address, len: memory.len() as u64, key: [0; 4] };
        let (kind, device) = (memory.memory_kind(), memory.raw().device());
        // SAFETY: as in `register`.
        (unsafe { entry(instance, peer, &mut region, kind, device) } == Outcome::DONE)
            .then_some(region)
    }

    /// # Safety
    /// This BTL registered the region, and no transfer uses it.
    pub unsafe fn deregister(&mut self, region: &Region) {
        if let Some(deregister) = self.raw.table.deregister() {
            // SAFETY: the caller's promise.
            unsafe { deregister(self.raw.instance, region) }
        }
    }

    /// # Safety
    /// As for [`super::Btl::put`].
    pub unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        let Some(put) = self.raw.table.put() else { return Outcome::DECLINED };
        // SAFETY: the caller's promise.
        unsafe { put(self.raw.instance, to, transfer) }
    }

    /// # Safety
    /// As for [`super::Btl::put`].
    pub unsafe fn get(&mut self, from: Peer, transfer: &Transfer) -> Outcome {
        let Some(get) = self.raw.table.get() else { return Outcome::DECLINED };
        // SAFETY: the caller's promise.
        unsafe { get(self.raw.instance, from, transfer) }
    }

    /// # Safety
    /// As for [`super::Btl::atomic`].
    pub unsafe fn atomic(&mut self, at: Peer, atomic: &Atomic) -> Outcome {
        let Some(entry) = self.raw.table.atomic() else { return Outcome::DECLINED };
        // SAFETY: the caller's promise.
        unsafe { entry(self.raw.instance, at, atomic) }
    }
}
