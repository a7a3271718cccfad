//! How `MPI_Win_lock_all` gets its locks.
//!
//! They are taken in rank order, so that they cannot deadlock with other locks that are. That costs
//! a message for each rank, which a large window avoids while nobody uses exclusive locks on it:
//! rank 0's server keeps a [`Register`] of who does, and of the epochs that have taken no locks.

use super::command::{Command, Tag, Verb};
use super::link::Load;
use super::{Coverage, Window};
use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, fence};

/// Locks that are asked for at once. A window with no more ranks than this has no register.
const BATCH: usize = 16;
/// So often a rank signs out of the register after its exclusive locks, as those that only set a
/// window up. Then it stays in until its own `MPI_Win_lock_all`, and its locks cost no more messages.
const BRIEF_STAYS: u8 = 4;

#[derive(Clone, Copy)]
pub(super) enum Entry {
    /// The answer says whether the epoch may do without locks.
    OpenLockless,
    CloseLockless,
    /// Answered once no epoch is without locks.
    BeginExclusive,
    EndExclusive,
}

impl Entry {
    pub const ALL: [Self; 4] =
        [Self::OpenLockless, Self::CloseLockless, Self::BeginExclusive, Self::EndExclusive];
}

#[derive(Default)]
pub(super) struct Register {
    lockless_epochs: usize,
    /// With those in `waiting`.
    exclusive_users: usize,
    waiting: Vec<i32>,
}

impl Register {
    /// Has `answer` tell origins yes or no.
    pub fn note(&mut self, origin: i32, entry: Entry, mut answer: impl FnMut(i32, bool)) {
        match entry {
            Entry::OpenLockless if self.exclusive_users > 0 => return answer(origin, false),
            Entry::OpenLockless => self.lockless_epochs += 1,
            Entry::CloseLockless => self.lockless_epochs -= 1,
            Entry::BeginExclusive => self.exclusive_users += 1,
            Entry::EndExclusive => self.exclusive_users -= 1,
        }
        match entry {
            Entry::BeginExclusive => self.waiting.push(origin),
            _ => answer(origin, true),
        }
        if self.lockless_epochs == 0 {
            self.waiting.drain(..).for_each(|origin| answer(origin, true));
        }
    }
}

/// How this rank stands in the register.
#[derive(Default)]
pub(super) struct Standing {
    is_lockless: Cell<bool>,
    as_exclusive: Cell<Stay>,
    brief_stays: Cell<u8>,
    /// Exclusive locks that are held or being asked for.
    exclusive_locks: Cell<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stay {
    #[default]
    Out,
    Asking,
    In,
}

impl Window {
    pub(super) fn acquire_all(&self, mut taken: bool) {
        if taken && self.has_register() {
            self.end_stay();
            taken = !self.ask_register(Entry::OpenLockless);
            self.standing.is_lockless.set(!taken);
        }
        self.targets
            .iter()
            .for_each(|it| it.coverage.set(Coverage::Locked { exclusive: false, taken }));
        if !taken {
            return fence(SeqCst);
        }
        let mut next = 0;
        while let Some(target) = self.targets.get(next as usize) {
            next = match target.locks() {
                Some(locks) => {
                    locks.lock(self, false);
                    next + 1
                }
                None => self.share_from(next),
            };
        }
    }

    /// For the end of an epoch on all ranks, whose accesses are complete.
    pub(super) fn end_lockless_epoch(&self) {
        if self.standing.is_lockless.take() {
            self.tell_register(Entry::CloseLockless);
        }
    }

    /// Returns once no epoch on all ranks is without its locks.
    pub(super) fn begin_exclusive(&self) {
        let Standing { as_exclusive, exclusive_locks, .. } = &self.standing;
        exclusive_locks.update(|count| count + 1);
        if self.has_register() && as_exclusive.get() == Stay::Out {
            as_exclusive.set(Stay::Asking);
            self.ask_register(Entry::BeginExclusive);
            as_exclusive.set(Stay::In);
        }
        self.comm.runtime.wait_until(|| as_exclusive.get() != Stay::Asking);
    }

    /// For an exclusive lock whose release is complete.
    pub(super) fn end_exclusive(&self) {
        let Standing { brief_stays, exclusive_locks, .. } = &self.standing;
        exclusive_locks.update(|count| count - 1);
        if exclusive_locks.get() == 0 && brief_stays.get() < BRIEF_STAYS {
            brief_stays.update(|count| count + 1);
            self.end_stay();
        }
    }

    fn end_stay(&self) {
        let Standing { as_exclusive, exclusive_locks, .. } = &self.standing;
        if exclusive_locks.get() == 0 && as_exclusive.take() == Stay::In {
            self.tell_register(Entry::EndExclusive);
        }
    }

    fn has_register(&self) -> bool {
        self.targets.len() > BATCH && self.is_served.get()
    }

    fn ask_register(&self, entry: Entry) -> bool {
        self.pose(0, Verb::Register(entry), Tag::Registered, 1).answer(&self.comm) == [1]
    }

    /// The answer only keeps the window from being freed before the entry has arrived.
    fn tell_register(&self, entry: Entry) {
        self.make_room(0, 0);
        self.expect(0, Tag::Registered, Load::Own(vec![0]));
        self.command(0, Command::bare(Verb::Register(entry)));
    }

    /// Takes shared locks of some ranks that only messages reach, and returns the next rank. It
    /// waits for none while it has that of a higher rank.
    fn share_from(&self, first: i32) -> i32 {
        let is_remote = |&rank: &i32| self.targets[rank as usize].shared.is_none();
        let ranks = (first..self.ranks().end).take_while(is_remote).take(BATCH);
        let asked: Vec<_> =
            ranks.map(|rank| self.pose(rank, Verb::TryShare, Tag::Reply, 1)).collect();
        let granted: Vec<_> = asked.iter().map(|it| it.answer(&self.comm) == [1]).collect();
        let Some(refused) = granted.iter().position(|&is_granted| !is_granted) else {
            return first + granted.len() as i32;
        };
        for (rank, _) in (first..).zip(granted).skip(refused).filter(|&(_, is_granted)| is_granted)
        {
            self.command(rank, Command::confirming(Verb::Unlock { exclusive: false }));
        }
        let rank = first + refused as i32;
        self.defer_lock(rank, false);
        self.await_lock(rank);
        rank + 1
    }
}
