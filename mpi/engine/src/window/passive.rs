//! Epochs in which the target takes no part: locks and flushes.

use super::command::{Command, Verb};
use super::{Coverage, Epoch, Window, check_assertions, take_deferred_lock};
use crate::constants::{LOCK_EXCLUSIVE, LOCK_SHARED, MODE_NOCHECK, PROC_NULL};
use crate::{Engine, Result, fail, out_of_line};
use std::iter::once;
use std::sync::atomic::{Ordering::Acquire, Ordering::SeqCst, fence};

pub fn lock(
    mpi: &Engine,
    lock_type: i32,
    rank: i32,
    assertions: i32,
    window: &Window,
) -> Result<()> {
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
    take_deferred_lock(mpi);
    let locked = match window.epoch.get() {
        Epoch::Locked(_) if target.coverage.get() != Coverage::None => {
            return Err(fail!(ERR_RMA_SYNC, "rank {rank} is locked already; unlock it first"));
        }
        Epoch::Locked(locked) => locked,
        _ => window.require_no_access_epoch().map(|()| 0)?,
    };
    window.open_epoch(Epoch::Locked(locked + 1));
    window.acquire(mpi, rank, lock_type == LOCK_EXCLUSIVE, assertions);
    window.outcome()
}

pub fn lock_all(mpi: &Engine, assertions: i32, window: &Window) -> Result<()> {
    check_assertions(assertions, MODE_NOCHECK)?;
    take_deferred_lock(mpi);
    window.require_no_access_epoch()?;
    window.open_epoch(Epoch::LockedAll);
    mpi.deferral.count_lock();
    window.acquire_all(assertions & MODE_NOCHECK == 0);
    window.outcome()
}

pub fn unlock(mpi: &Engine, rank: i32, window: &Window) -> Result<()> {
    if rank == PROC_NULL {
        return Ok(());
    }
    window.require_lock_on(rank)?;
    window.epoch.set(match window.epoch.get() {
        Epoch::Locked(1) => Epoch::None,
        Epoch::Locked(locked) => Epoch::Locked(locked - 1),
        _ => return Err(fail!(ERR_RMA_SYNC, "all ranks are locked; call MPI_Win_unlock_all")),
    });
    mpi.deferral.count_unlock(window, Some(rank));
    let was_exclusive = window.targets[rank as usize].is_held_alone();
    let released = window.release(once(rank));
    if was_exclusive {
        window.end_exclusive();
    }
    released
}

pub fn unlock_all(mpi: &Engine, window: &Window) -> Result<()> {
    if window.epoch.get() != Epoch::LockedAll {
        return Err(fail!(ERR_RMA_SYNC, "there is no epoch to end; call MPI_Win_lock_all first"));
    }
    window.epoch.set(Epoch::None);
    mpi.deferral.count_unlock(window, None);
    let released = window.release(window.ranks());
    window.end_lockless_epoch();
    released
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
    // A get from mapped memory is a load, which later ones must not pass.
    fence(Acquire);
    window.outcome()
}

pub fn flush_all(mpi: &Engine, window: &Window) -> Result<()> {
    window.require_some_lock()?;
    take_deferred_lock(mpi);
    window.progress_now_and_then();
    window.complete(window.served_ranks());
    window.outcome()
}

pub fn flush_local_all(_: &Engine, window: &Window) -> Result<()> {
    window.require_some_lock()?;
    window.progress_now_and_then();
    window.complete_locally(window.served_ranks());
    fence(Acquire);
    window.outcome()
}

/// Programs spin on this while they watch their own memory, which only progress may change.
pub fn sync(mpi: &Engine, window: &Window) -> Result<()> {
    take_deferred_lock(mpi);
    window.comm.runtime.poll();
    tutti_abi::fence_with_adapters();
    Ok(())
}

impl Window {
    /// The ranks to which accesses may be on their way.
    fn served_ranks(&self) -> std::ops::Range<i32> {
        if self.is_served.get() { self.ranks() } else { 0..0 }
    }

    #[inline(always)]
    fn require_lock_on(&self, rank: i32) -> Result<()> {
        match self.target(rank, "rank")?.coverage.get() {
            Coverage::Locked { .. } => Ok(()),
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

    fn acquire(&self, mpi: &Engine, rank: i32, exclusive: bool, assertions: i32) {
        let taken = assertions & MODE_NOCHECK == 0;
        let target = &self.targets[rank as usize];
        target.coverage.set(Coverage::Locked { exclusive, taken });
        mpi.deferral.count_lock();
        if exclusive && taken {
            self.begin_exclusive();
        }
        match target.locks() {
            _ if !taken => fence(SeqCst),
            Some(locks) => locks.lock(self, exclusive),
            None => {
                self.defer_lock(rank, exclusive);
                // The lock on its own memory also guards the program's loads and stores.
                if rank == self.comm.rank || !mpi.deferral.defer(self, rank) {
                    self.await_lock(rank);
                }
            }
        }
    }

    fn release(&self, ranks: impl Iterator<Item = i32> + Clone) -> Result<()> {
        for rank in ranks.clone() {
            let target = &self.targets[rank as usize];
            let Coverage::Locked { exclusive, taken: true } =
                target.coverage.replace(Coverage::None)
            else {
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
