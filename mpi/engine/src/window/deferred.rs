//! Locks of ranks that only messages reach. Such a lock is not asked for until it is needed, and
//! short accesses wait to go with it, so that lock, update and unlock make one round trip.

use super::command::{COMMAND_BYTES, Command, HEADER_BYTES, INLINE_BYTES, Tag, Verb};
use super::link::Load;
use super::{Epoch, Window};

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
        // An epoch on all ranks is a long one, and better served by the transport's own means.
        if held == 0
            || self.epoch.get() == Epoch::LockedAll
            || !is_short
            || !command.inline_len().is_some_and(fits)
        {
            return Some(command);
        }
        self.hold(rank, command);
        None
    }

    /// Returns once this rank has the lock on `rank`, if it wants one.
    pub(super) fn await_lock(&self, rank: i32) {
        let link = self.link(rank);
        self.send_held(rank, Verb::Flush);
        self.await_parcels(rank, link.granted_at.get());
    }

    /// Sends a deferred lock if accesses are waiting with it.
    pub(super) fn send_held_accesses(&self, rank: i32) {
        if self.link(rank).held.borrow().len() > HEADER_BYTES {
            self.send_held(rank, Verb::Flush);
        }
    }

    /// Sees to the whole epoch if its lock is still deferred, and returns whether it was.
    pub(super) fn unlock_deferred(&self, rank: i32, exclusive: bool) -> bool {
        let held = self.link(rank).held.borrow().len();
        match held {
            HEADER_BYTES => self.link(rank).held.borrow_mut().clear(),
            _ => self.send_held(rank, Verb::Unlock { exclusive }),
        }
        held > 0
    }

    /// The target answers `last` once it has granted the lock and done the rest.
    fn send_held(&self, rank: i32, last: Verb) {
        let link = self.link(rank);
        if !link.held.borrow().is_empty() {
            self.hold(rank, Command::confirming(last));
            self.send(rank, Tag::Command, Load::Own(link.held.take()));
            link.granted_at.set(link.issued());
        }
    }

    fn hold(&self, rank: i32, mut command: Command<'_>) {
        if let Some(room) = command.reply.take() {
            self.expect(rank, Tag::Reply, room);
        }
        command.encode(&mut self.link(rank).held.borrow_mut());
    }
}
