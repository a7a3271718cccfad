//! Epochs in which the target takes part: fences, and post-start-complete-wait.

use super::command::Tag;
use super::link::{NOTHING, Parcel};
use super::{Coverage, Epoch, Window, check_assertions, take_deferred_lock};
use crate::constants::*;
use crate::group::Group;
use crate::{Engine, Result, fail};

pub fn fence(mpi: &Engine, assertions: i32, window: &Window) -> Result<()> {
    let allowed = MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED;
    window.admit_to_barrier(mpi, check_assertions(assertions, allowed))?;
    window.complete(window.ranks());
    window.barrier(mpi)?;
    window.is_fenced.set(assertions & MODE_NOSUCCEED == 0);
    window.outcome()
}

pub fn post(mpi: &Engine, group: &Group, assertions: i32, window: &Window) -> Result<()> {
    check_assertions(assertions, MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT)?;
    window.require_no_exposure()?;
    let origins = crate::comm::ranks_in(&window.comm, group)?;
    take_deferred_lock(mpi);
    let completion = |&rank| Parcel::receive(&window.comm, rank, Tag::Completed, NOTHING);
    window.exposure.replace(Some(origins.iter().map(completion).collect()));
    origins.into_iter().for_each(|rank| window.send(rank, Tag::Posted, NOTHING));
    Ok(())
}

/// Waits for the targets to post, so that no access has to be put off.
pub fn start(_: &Engine, group: &Group, assertions: i32, window: &Window) -> Result<()> {
    check_assertions(assertions, MODE_NOCHECK)?;
    window.require_no_access_epoch()?;
    let targets = crate::comm::ranks_in(&window.comm, group)?;
    window.open_epoch(Epoch::Started);
    for &rank in &targets {
        window.targets[rank as usize].coverage.set(Coverage::Started);
        window.expect(rank, Tag::Posted, NOTHING);
    }
    window.complete_locally(targets.into_iter());
    window.outcome()
}

pub fn complete(mpi: &Engine, window: &Window) -> Result<()> {
    if window.epoch.get() != Epoch::Started {
        return Err(fail!(ERR_RMA_SYNC, "there is no epoch to complete; call MPI_Win_start first"));
    }
    take_deferred_lock(mpi);
    let end_coverage = |&rank: &i32| {
        window.targets[rank as usize].coverage.replace(Coverage::None) != Coverage::None
    };
    let targets: Vec<_> = window.ranks().filter(end_coverage).collect();
    window.complete(targets.iter().copied());
    targets.iter().for_each(|&rank| window.send(rank, Tag::Completed, NOTHING));
    window.complete_locally(targets.into_iter());
    window.epoch.set(Epoch::None);
    window.outcome()
}

pub fn wait(_: &Engine, window: &Window) -> Result<()> {
    window.comm.runtime.wait_until(|| !window.awaits_origins());
    window.end_exposure()
}

pub fn test(_: &Engine, window: &Window) -> Result<bool> {
    window.comm.runtime.poll();
    if window.awaits_origins() { Ok(false) } else { window.end_exposure().map(|()| true) }
}

impl Window {
    fn awaits_origins(&self) -> bool {
        self.exposure.borrow().iter().flatten().any(|completion| !completion.is_done())
    }

    fn end_exposure(&self) -> Result<()> {
        let completions = self.exposure.take();
        let completions = completions
            .ok_or_else(|| fail!(ERR_RMA_SYNC, "win is not posted; call MPI_Win_post first"))?;
        completions.iter().try_for_each(|completion| completion.result(&self.comm))
    }
}
