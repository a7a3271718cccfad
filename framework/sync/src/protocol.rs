//! Who may be inside the library, and on which channels.
//!
//! A thread inside holds one channel, or *all* of them, which is the only way to what they share. A
//! thread that has long been alone gets the *bias*, and then takes all with plain loads and stores.
//!
//! Invariants:
//!
//! 1. A thread with [`LOCKED`] in its depth has the [`FairLock`] of its scope's channel, or those of all
//!    channels in use. It takes several only in rising order, starting with none.
//! 2. A thread with a depth but without `LOCKED` came in by the bias, and its scope is all.
//! 3. `is_biased` is set, under all locks, before a thread gets the bias. It is cleared, under the first
//!    lock, only when that thread has left and cannot come back. No holder of a lock goes on while it is
//!    set, so a thread of the second kind is alone.
//! 4. Nobody gets the bias while a thread sleeps, since only leaving with `LOCKED` wakes sleepers.

use crate::MOST_CHANNELS;
use crate::atomic::*;
use crate::fair::{FairLock, retry};
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LOCKED: u32 = 1 << 31;
/// Holds with no other thread's between them that earn the bias: enough to dwarf the cost of taking it
/// away again.
pub const STREAK_FOR_BIAS: u32 = if cfg!(feature = "loom") { 0 } else { 4000 };

/// What a thread holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Channel(usize),
    All,
}

/// One thread's hold.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
pub struct Slot {
    /// Nested holds, and perhaps [`LOCKED`].
    depth: AtomicU32,
    /// How often it has given its holds up, and is yet to take them again.
    pub suspensions: Cell<u32>,
    pub thread: usize,
    scope: Cell<Scope>,
    /// Its first guess at its next call's channel.
    last_channel: Cell<usize>,
    /// Holds until it next looks whether it has been alone.
    until_look: Cell<u32>,
    /// The sum of all locks' `holds`, as it will be at that look if it has been.
    expected_holds: Cell<u32>,
}

// SAFETY: other threads read only `thread`, which never changes, and `depth`.
unsafe impl Sync for Slot {}

impl Slot {
    constructor! {
        pub fn new(thread: usize) -> Self {
            Self {
                thread,
                depth: AtomicU32::new(0),
                suspensions: Cell::new(0),
                scope: Cell::new(Scope::All),
                last_channel: Cell::new(0),
                until_look: Cell::new(0),
                expected_holds: Cell::new(0),
            }
        }
    }

    pub fn is_inside(&self) -> bool {
        self.depth.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn is_outermost(&self) -> bool {
        self.depth.load(Relaxed) & !LOCKED == 1
    }

    pub fn scope(&self) -> Scope {
        self.scope.get()
    }
}

/// Each `Slot` that a method takes is the calling thread's own, and is never freed.
#[repr(C)]
pub struct Locks {
    channels: [FairLock; MOST_CHANNELS],
    bias: AtomicPtr<Slot>,
    /// What `bias` is while no thread has it.
    nobody: &'static Slot,
    is_biased: AtomicBool,
    in_use: AtomicUsize,
    pub sleepers: AtomicU32,
}

fn address(slot: &Slot) -> *mut Slot {
    ptr::from_ref(slot).cast_mut()
}

impl Locks {
    constructor! {
        pub fn new(nobody: &'static Slot) -> Self {
            Self {
                channels: array_of!(FairLock::new()),
                bias: AtomicPtr::new(ptr::from_ref(nobody).cast_mut()),
                nobody,
                is_biased: AtomicBool::new(false),
                in_use: AtomicUsize::new(1),
                sleepers: AtomicU32::new(0),
            }
        }
    }

    /// How many channels, from the first, a thread can hold by themselves.
    #[inline(always)]
    pub fn in_use(&self) -> usize {
        self.in_use.load(Relaxed)
    }

    pub fn queued(&self, channel: usize) -> &AtomicU32 {
        &self.channels[channel].queued
    }

    /// Takes all channels if `thread` has the bias, and returns its slot.
    #[inline(always)]
    pub fn enter_biased(&self, thread: usize) -> Option<&'static Slot> {
        let biased = self.bias.load(Acquire);
        // SAFETY: slots are never freed.
        let slot = unsafe { &*biased };
        if slot.thread != thread {
            return None;
        }
        let depth = slot.depth.load(Relaxed);
        slot.depth.store(depth + 1, Relaxed);
        light_fence();
        if self.bias.load(Acquire) == biased {
            return Some(slot);
        }
        slot.depth.store(depth, Release);
        None
    }

    /// Takes all channels. A thread that holds one keeps all until it leaves.
    pub fn enter(&self, slot: &Slot) {
        if slot.is_inside() {
            self.widen(slot);
            return slot.depth.store(slot.depth.load(Relaxed) + 1, Relaxed);
        }
        self.acquire_all(slot);
        slot.depth.store(LOCKED + 1, Relaxed);
    }

    /// Takes at least what `needed` says, which is called with the channel that is held meanwhile.
    pub fn enter_channel(&self, slot: &Slot, needed: &dyn Fn(usize) -> Scope) {
        if slot.is_inside() || self.in_use() == 1 {
            return self.enter(slot);
        }
        let mut scope = Scope::Channel(slot.last_channel.get());
        loop {
            self.acquire(slot, scope);
            let Scope::Channel(held) = slot.scope() else { break };
            scope = needed(held);
            if scope == slot.scope() {
                slot.last_channel.set(held);
                break;
            }
            self.release(slot);
        }
        slot.depth.store(LOCKED + 1, Relaxed);
    }

    /// Ends one hold. Returns whether [`Self::unlock`] must follow.
    #[inline(always)]
    pub fn leave(slot: &Slot) -> bool {
        let depth = slot.depth.load(Relaxed) - 1;
        slot.depth.store(depth, Release);
        depth == LOCKED
    }

    pub fn unlock(&self, slot: &Slot) {
        slot.depth.store(0, Relaxed);
        if self.has_been_alone(slot) && has_heavy_fence() {
            self.widen(slot);
            if self.sleepers.load(Relaxed) == 0 {
                self.is_biased.store(true, Relaxed);
                self.bias.store(address(slot), Release);
            }
        }
        self.release(slot);
    }

    /// From one channel to all. Other threads may come in between.
    pub fn widen(&self, slot: &Slot) {
        if slot.scope() != Scope::All {
            self.release(slot);
            self.acquire_all(slot);
        }
    }

    /// Back from all, unless the thread has meanwhile come in again by the bias.
    pub fn narrow(&self, slot: &Slot, scope: Scope) {
        if let (Scope::Channel(kept), true) = (scope, slot.depth.load(Relaxed) & LOCKED != 0) {
            let others = (0..self.in_use()).filter(|&channel| channel != kept);
            others.for_each(|channel| self.channels[channel].release());
            slot.scope.set(scope);
        }
    }

    /// Lets threads hold any of the first `count` channels. This one holds all.
    pub fn use_channels(&self, slot: &Slot, count: usize) {
        if slot.depth.load(Relaxed) & LOCKED != 0 {
            (self.in_use()..count).for_each(|channel| self.acquire_one(slot, channel));
        }
        self.in_use.store(count.max(self.in_use()), Relaxed);
    }

    /// Gives up all holds, and returns what [`Self::resume`] needs to take them again.
    pub fn suspend(&self, slot: &Slot) -> (u32, Scope) {
        let (depth, scope) = (slot.depth.load(Relaxed), slot.scope());
        slot.depth.store(0, Release);
        if depth & LOCKED != 0 {
            self.release(slot);
        }
        (depth & !LOCKED, scope)
    }

    pub fn resume(&self, slot: &Slot, (depth, scope): (u32, Scope)) {
        if depth > 0 && self.enter_biased(slot.thread).is_some() {
            slot.depth.store(depth, Relaxed);
        } else if depth > 0 {
            self.acquire(slot, scope);
            slot.depth.store(LOCKED + depth, Relaxed);
        }
    }

    /// For a forked child: frees what the threads that it lacks were holding.
    pub fn forget_others(&self, own: Option<&Slot>) {
        let held = own.filter(|slot| slot.is_inside()).map(Slot::scope);
        for (channel, lock) in self.channels.iter().enumerate() {
            lock.forget_waiters();
            if held.is_none_or(|scope| ![Scope::All, Scope::Channel(channel)].contains(&scope)) {
                lock.release();
            }
        }
        if held.is_none() {
            self.bias.store(address(self.nobody), Relaxed);
            self.is_biased.store(false, Relaxed);
        }
    }

    /// It takes all instead if the bias has to be revoked.
    fn acquire(&self, slot: &Slot, scope: Scope) {
        if let Scope::Channel(channel) = scope {
            self.acquire_one(slot, channel);
            if !self.is_biased.load(Acquire) {
                return slot.scope.set(scope);
            }
            self.channels[channel].release();
        }
        self.acquire_all(slot);
    }

    fn acquire_all(&self, slot: &Slot) {
        self.acquire_one(slot, 0);
        if self.is_biased.load(Relaxed) {
            self.revoke_bias();
        }
        (1..self.in_use()).for_each(|channel| self.acquire_one(slot, channel));
    }

    #[inline]
    fn acquire_one(&self, slot: &Slot, channel: usize) {
        self.channels[channel].acquire();
        slot.expected_holds.update(|holds| holds.wrapping_add(1));
    }

    fn release(&self, slot: &Slot) {
        match slot.scope.replace(Scope::All) {
            Scope::Channel(channel) => self.channels[channel].release(),
            Scope::All => self.channels[..self.in_use()].iter().rev().for_each(FairLock::release),
        }
    }

    #[cold]
    fn revoke_bias(&self) {
        // SAFETY: slots are never freed.
        let holder = unsafe { &*self.bias.load(Relaxed) };
        self.bias.store(address(self.nobody), Relaxed);
        heavy_fence();
        self.channels[0].queued.fetch_add(1, Relaxed);
        retry(|| holder.depth.load(Acquire) == 0);
        self.channels[0].queued.fetch_sub(1, Relaxed);
        self.is_biased.store(false, Release);
    }

    /// The first thread of all finds so at its first look.
    #[inline]
    fn has_been_alone(&self, slot: &Slot) -> bool {
        if let Some(left) = slot.until_look.get().checked_sub(1) {
            slot.until_look.set(left);
            return false;
        }
        slot.until_look.set(STREAK_FOR_BIAS);
        let locks = &self.channels[..self.in_use()];
        let holds = locks.iter().fold(0u32, |sum, lock| sum.wrapping_add(lock.holds.load(Relaxed)));
        let taken = locks.iter().filter(|lock| lock.is_taken()).count();
        slot.expected_holds.replace(holds) == holds && (slot.scope() == Scope::All || taken == 1)
    }
}
