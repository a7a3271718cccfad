//! Epochs in which the target takes no part: locks and flushes.

use super::command::{Command, Verb};
use super::{Epoch, Grip, Window, check_assertions};
use crate::constants::{LOCK_EXCLUSIVE, LOCK_SHARED, MODE_NOCHECK, PROC_NULL};
use crate::{Engine, Result, fail, out_of_line};
use std::iter::once;
use std::sync::atomic::{Ordering::SeqCst, fence};

pub fn lock(_: &Engine, lock_type: i32, rank: i32, assertions: i32, window: &Window) -> Result<()> {
    if !matches!(lock_type, LOCK_EXCLUSIVE | LOCK_SHARED) {
        return Err(fail!(
            ERR_LOCKTYPE,
            "lock_type is {lock_type}; it must be MPI_LOCK_EXCLUSIVE or MPI_LOCK_SHARED"
        ));
    }
    check_assertions(assertions, MODE_NOCHECK)?;
    if rank == PROC_NULL {
        return Ok(());
    }
    let target = window.target(rank, "rank")?;
    let locked = match window.epoch.get() {
        Epoch::Locked(_) if target.grip.get() != Grip::None => {
            return Err(fail!(ERR_RMA_SYNC, "rank {rank} is locked already; unlock it first"));
        }
        Epoch::Locked(locked) => locked,
        _ => window.require_no_access_epoch().map(|()| 0)?,
    };
    window.open_epoch(Epoch::Locked(locked + 1));
    window.acquire(rank, lock_type == LOCK_EXCLUSIVE, assertions);
    window.outcome()
}

pub fn lock_all(_: &Engine, assertions: i32, window: &Window) -> Result<()> {
    check_assertions(assertions, MODE_NOCHECK)?;
    window.require_no_access_epoch()?;
    window.open_epoch(Epoch::LockedAll);
    window.ranks().for_each(|rank| window.acquire(rank, false, assertions));
    window.outcome()
}

pub fn unlock(_: &Engine, rank: i32, window: &Window) -> Result<()> {
    if rank == PROC_NULL {
        return Ok(());
    }
    window.require_lock_on(rank)?;
    window.epoch.set(match window.epoch.get() {
        Epoch::Locked(1) => Epoch::None,
        Epoch::Locked(locked) => Epoch::Locked(locked - 1),
        _ => return Err(fail!(ERR_RMA_SYNC, "all ranks are locked; call MPI_Win_unlock_all")),
    });
    window.release(once(rank))
}

pub fn unlock_all(_: &Engine, window: &Window) -> Result<()> {
    if window.epoch.get() != Epoch::LockedAll {
        return Err(fail!(ERR_RMA_SYNC, "there is no epoch to end; call MPI_Win_lock_all first"));
    }
    window.epoch.set(Epoch::None);
    window.release(window.ranks())
}

#[inline(always)]
pub fn flush(_: &Engine, rank: i32, window: &Window) -> Result<()> {
    if rank == PROC_NULL {
        return Ok(());
    }
    window.require_lock_on(rank)?;
    window.progress_now_and_then();
    if window.targets[rank as usize].shared.is_some() {
        fence(SeqCst);
        return Ok(());
    }
    out_of_line(move || {
        window.await_lock(rank);
        window.complete(once(rank));
        window.outcome()
    })
}

pub fn flush_local(_: &Engine, rank: i32, window: &Window) -> Result<()> {
    if rank == PROC_NULL {
        return Ok(());
    }
    window.require_lock_on(rank)?;
    window.progress_now_and_then();
    window.complete_locally(once(rank));
    window.outcome()
}

pub fn flush_all(_: &Engine, window: &Window) -> Result<()> {
    window.require_some_lock()?;
    window.progress_now_and_then();
    window.complete(window.served_ranks());
    window.outcome()
}

pub fn flush_local_all(_: &Engine, window: &Window) -> Result<()> {
    window.require_some_lock()?;
    window.progress_now_and_then();
    window.complete_locally(window.served_ranks());
    window.outcome()
}

/// Programs spin on this while they watch their own memory, which only progress may change.
pub fn sync(_: &Engine, window: &Window) -> Result<()> {
    window.comm.runtime.poll();
    fence(SeqCst);
    Ok(())
}

impl Window {
    /// The ranks to which accesses may be on their way.
    fn served_ranks(&self) -> std::ops::Range<i32> {
        if self.is_served.get() { self.ranks() } else { 0..0 }
    }

    #[inline(always)]
    fn require_lock_on(&self, rank: i32) -> Result<()> {
        match self.target(rank, "rank")?.grip.get() {
            Grip::Locked { .. } => Ok(()),
            _ => Err(fail!(ERR_RMA_SYNC, "rank {rank} is not locked; call MPI_Win_lock first")),
        }
    }

    fn require_some_lock(&self) -> Result<()> {
        match self.epoch.get() {
            Epoch::Locked(_) | Epoch::LockedAll => Ok(()),
            _ => {
                Err(fail!(ERR_RMA_SYNC, "no rank is locked; call MPI_Win_lock or _lock_all first"))
            }
        }
    }

    fn acquire(&self, rank: i32, exclusive: bool, assertions: i32) {
        let taken = assertions & MODE_NOCHECK == 0;
        let target = &self.targets[rank as usize];
        target.grip.set(Grip::Locked { exclusive, taken });
        match target.locks() {
            _ if !taken => fence(SeqCst),
            Some(locks) => locks.lock(self, exclusive),
            None => {
                self.defer_lock(rank, exclusive);
                // The lock on its own memory also guards the program's loads and stores.
                if rank == self.comm.rank {
                    self.await_lock(rank);
                }
            }
        }
    }

    fn release(&self, ranks: impl Iterator<Item = i32> + Clone) -> Result<()> {
        for rank in ranks.clone() {
            let target = &self.targets[rank as usize];
            let Grip::Locked { exclusive, taken: true } = target.grip.replace(Grip::None) else {
                continue;
            };
            if let Some(locks) = target.locks() {
                locks.unlock(self, exclusive);
            } else if !self.unlock_deferred(rank, exclusive) {
                // What goes straight to or from the window must be over before the next holder comes.
                self.flush_directly(rank);
                self.complete_locally(once(rank));
                self.command(rank, Command::confirming(Verb::Unlock { exclusive }));
            }
        }
        self.complete(ranks);
        self.progress_now_and_then();
        self.outcome()
    }
}
