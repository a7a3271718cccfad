//! Locks of ranks that only messages reach. Such a lock is not asked for until it is needed, and
//! short accesses wait to go with it, so that lock, update and unlock make one round trip.
//!
//! No other rank must be able to tell. So a lock is deferred only while the process has no other, and
//! is taken before its thread takes another, or does anything by which it could signal to a rank.

use super::Window;
use super::command::{COMMAND_BYTES, Command, HEADER_BYTES, INLINE_BYTES, Tag, Verb};
use super::link::Load;
use crate::{Engine, Handle};
use std::cell::Cell;

/// Whether the process's next lock may be deferred, and the one that is.
pub(crate) struct Deferral {
    /// Over all windows. One on all ranks counts once.
    locks: Cell<usize>,
    deferred: Cell<Option<Deferred>>,
}

#[derive(Clone, Copy)]
struct Deferred {
    window: Handle<Window>,
    rank: i32,
    /// Another thread must not wait for it, since the lock's holder may be waiting for that thread.
    thread: libc::pthread_t,
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it asks nothing of its caller.
    unsafe { libc::pthread_self() }
}

impl Deferral {
    pub const fn new() -> Self {
        Self { locks: Cell::new(0), deferred: Cell::new(None) }
    }

    pub(super) fn count_lock(&self) {
        self.locks.update(|count| count + 1);
    }

    /// Returns whether the lock that was last counted may be left for later.
    pub(super) fn defer(&self, window: &Window, rank: i32) -> bool {
        let is_only = self.locks.get() == 1;
        if is_only {
            self.deferred.set(Some(Deferred {
                window: window.handle,
                rank,
                thread: this_thread(),
            }));
        }
        is_only
    }

    /// `rank` is absent for all ranks.
    pub(super) fn count_unlock(&self, window: &Window, rank: Option<i32>) {
        self.locks.update(|count| count - 1);
        self.deferred
            .update(|it| it.filter(|it| it.window != window.handle || Some(it.rank) != rank));
    }
}

/// Takes this thread's deferred lock, if it has one.
#[inline(always)]
pub fn take_deferred_lock(mpi: &Engine) {
    #[cold]
    #[inline(never)]
    fn take(mpi: &Engine) {
        let deferred = &mpi.deferral.deferred;
        if let Some(Deferred { window, rank, .. }) =
            deferred.get().filter(|it| it.thread == this_thread())
        {
            tutti_core::lock::widen();
            // Another thread may have ended that epoch, and deferred a lock of its own, meanwhile.
            deferred.update(|it| it.filter(|it| it.thread != this_thread()));
            mpi.windows.get(window).inspect(|window| window.await_lock(rank));
        }
    }
    if mpi.deferral.deferred.get().is_some() {
        take(mpi);
    }
}

impl Window {
    pub(super) fn defer_lock(&self, rank: i32, exclusive: bool) {
        Command::bare(Verb::Lock { exclusive }).encode(&mut self.link(rank).held.borrow_mut());
    }

    /// Keeps a command to go with a deferred lock, or gives it back.
    pub(super) fn hold_for_lock<'a>(&self, rank: i32, command: Command<'a>) -> Option<Command<'a>> {
        let held = self.link(rank).held.borrow().len();
        // The command that ends the batch needs room too.
        let fits = |len| held + len + HEADER_BYTES <= COMMAND_BYTES;
        let is_short =
            command.reply.as_ref().is_none_or(|room| room.source().len() <= INLINE_BYTES);
        if held == 0 || !is_short || !command.inline_len().is_some_and(fits) {
            return Some(command);
        }
        self.hold(rank, command);
        None
    }

    /// Returns once this rank has the lock on `rank`, if it wants one.
    pub(super) fn await_lock(&self, rank: i32) {
        let link = self.link(rank);
        self.send_held(rank, Verb::Flush);
        link.granted_at.get().inspect(|&mark| self.await_parcels(rank, mark));
    }

    /// Sends a deferred lock if accesses are waiting with it.
    pub(super) fn send_held_accesses(&self, rank: i32) {
        if self.link(rank).held.borrow().len() > HEADER_BYTES {
            self.send_held(rank, Verb::Flush);
        }
    }

    /// Sees to the whole epoch if its lock is still deferred, and returns whether it was.
    pub(super) fn unlock_deferred(&self, rank: i32, exclusive: bool) -> bool {
        let is_deferred = !self.link(rank).held.borrow().is_empty();
        self.send_held(rank, Verb::Unlock { exclusive });
        is_deferred
    }

    /// The target answers `last` once it has granted the lock and done the rest.
    fn send_held(&self, rank: i32, last: Verb) {
        let link = self.link(rank);
        if !link.held.borrow().is_empty() {
            self.hold(rank, Command::confirming(last));
            self.send(rank, Tag::Command, Load::Own(link.held.take()));
            link.granted_at.set(Some(link.issued()));
        }
    }

    fn hold(&self, rank: i32, mut command: Command<'_>) {
        if let Some(room) = command.reply.take() {
            self.expect(rank, Tag::Reply, room);
        }
        command.encode(&mut self.link(rank).held.borrow_mut());
    }
}
