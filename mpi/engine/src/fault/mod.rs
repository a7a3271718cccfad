//! Fault tolerance: the `MPIX_` calls of ULFM.
//!
//! In a job that does not tolerate faults nothing ever has failed, and all but revoking still work.

mod agreement;
mod health;
mod post;

pub(crate) use health::{Faults, Health};

use crate::group::Group;
use crate::request::{self, Request};
use crate::{Comm, Engine, Error, Handle, Result, fail, not_null};
use std::rc::Rc;
use tutti_abi::Peer;

impl Comm {
    fn failed(&self) -> Vec<Peer> {
        self.health.as_ref().map(|health| health.failed()).unwrap_or_default()
    }

    fn acknowledged(&self) -> usize {
        self.health.as_ref().map_or(0, |health| health.acknowledged.get())
    }

    pub(crate) fn require_unrevoked(&self) -> Result<()> {
        match self.health.as_ref().is_some_and(|health| health.is_revoked()) {
            true => Err(Error::from_outcome(tutti_abi::Outcome::REVOKED, self.runtime, None)),
            false => Ok(()),
        }
    }

    /// The error, of `class`, of a receive from any source that a dead process might have satisfied.
    #[cold]
    pub(crate) fn require_senders(&self, class: i32) -> Result<()> {
        let mut news = self.failed().into_iter().skip(self.acknowledged());
        let Some(dead) = news.find(|&dead| self.remote_peers().any(|peer| peer == dead)) else {
            return Ok(());
        };
        let who = self.runtime.describe(dead);
        Err(Error::new(class, || {
            format!(
                "{who} has died, and may have been the sender; call MPIX_Comm_ack_failed to wait on"
            )
        }))
    }

    /// The word of each survivor, in the local group and in the remote one, if there is one. The
    /// result says whether all had acknowledged every failure.
    async fn poll_members(&self, word: i32) -> Result<([Vec<(Peer, i32)>; 2], Result<()>)> {
        let Some(health) = &self.health else {
            let records = self.allgather_for_agreement([word]).await?;
            let local = self.members().iter().zip(records.local.concat());
            let remote = self.remote_peers().zip(records.remote.concat());
            return Ok(([local.collect(), remote.collect()], Ok(())));
        };
        let decision = health.agree(word).await;
        let word_of = |peer: Peer| {
            let member = health.members.iter().position(|it| it.0 == peer)?;
            decision.words[member]
                .filter(|_| !decision.failed.contains(&member))
                .map(|word| (peer, word))
        };
        let remote = self.remote_peers().filter(|_| self.is_inter).filter_map(word_of);
        let sides = [self.members().iter().filter_map(word_of).collect(), remote.collect()];
        let unheeded =
            fail!(X_ERR_PROC_FAILED, "a member has died, which not all had acknowledged");
        Ok((sides, if decision.were_acknowledged { Ok(()) } else { Err(unheeded) }))
    }

    /// The flags of the other group, or else of all, combined.
    async fn agree_on(&self, flag: i32, store: impl FnOnce(i32)) -> Result<()> {
        let (sides, acknowledged) = self.poll_members(flag).await?;
        store(sides[usize::from(self.is_inter)].iter().fold(!0, |all, (_, flag)| all & flag));
        acknowledged
    }

    fn shrunk(
        self: &Rc<Self>,
        mpi: &Engine,
    ) -> Result<(Handle<Comm>, impl Future<Output = Result<()>> + use<>)> {
        let (context, handle, parent) =
            (mpi.contexts.take(self.runtime)?, mpi.comms.reserve(), self.clone());
        let work = async move {
            let polled = parent.poll_members(context.number() as i32).await;
            let sides =
                polled.and_then(|(sides, _)| match parent.is_inter && sides[1].is_empty() {
                    true => Err(fail!(X_ERR_PROC_FAILED, "the whole remote group has died")),
                    false => Ok(sides),
                });
            let sides = sides.inspect_err(|_| Engine::with(|mpi| mpi.comms.unreserve(handle)))?;
            Engine::with(|mpi| parent.publish_survivors(mpi, handle, context, sides));
            Ok(())
        };
        Ok((handle, work))
    }
}

pub fn revoke(mpi: &Engine, comm: &Comm) -> Result<()> {
    let refused = || fail!(ERR_UNSUPPORTED_OPERATION, "revoking needs `mpiexec --with-ft ulfm`");
    comm.health.as_ref().map(|health| health.revoke(mpi)).ok_or_else(refused)
}

pub fn is_revoked(_: &Engine, comm: &Comm) -> Result<bool> {
    comm.runtime.poll();
    Ok(comm.require_unrevoked().is_err())
}

pub fn get_failed(mpi: &Engine, comm: &Comm) -> Result<Handle<Group>> {
    comm.runtime.poll();
    Ok(Group::publish(mpi, comm.session.as_ref(), comm.failed().into_iter().collect()))
}

pub fn ack_failed(_: &Engine, comm: &Comm, wanted: usize) -> Result<usize> {
    if let Some(health) = &comm.health {
        health.acknowledged.update(|before| before.max(wanted.min(health.failed().len())));
    }
    Ok(comm.acknowledged())
}

pub fn failure_ack(mpi: &Engine, comm: &Comm) -> Result<()> {
    ack_failed(mpi, comm, usize::MAX).map(drop)
}

pub fn failure_get_acked(mpi: &Engine, comm: &Comm) -> Result<Handle<Group>> {
    Ok(Group::publish(
        mpi,
        comm.session.as_ref(),
        comm.failed().into_iter().take(comm.acknowledged()).collect(),
    ))
}

pub fn agree(_: &Engine, comm: &Comm, flag: &mut i64) -> Result<()> {
    request::block_on(comm.runtime, comm.agree_on(*flag as i32, |agreed| *flag = agreed.into()))
}

/// # Safety
/// `flag` is null, or leads to an `int` until the request is complete.
pub unsafe fn iagree(mpi: &Engine, comm: &Rc<Comm>, flag: *mut u8) -> Result<Handle<Request>> {
    not_null(flag, "flag")?;
    let (flag, own) = (flag.cast::<i32>(), comm.clone());
    let work = async move {
        // SAFETY: the caller's promise.
        unsafe { own.agree_on(flag.read(), |agreed| flag.write(agreed)) }.await
    };
    request::spawn(mpi, Some(comm), work)
}

pub fn shrink(mpi: &Engine, comm: &Rc<Comm>) -> Result<Handle<Comm>> {
    let (handle, work) = comm.shrunk(mpi)?;
    request::block_on(comm.runtime, work).map(|()| handle)
}

pub fn ishrink(mpi: &Engine, comm: &Rc<Comm>) -> Result<(Handle<Comm>, Handle<Request>)> {
    let (handle, work) = comm.shrunk(mpi)?;
    Ok((handle, request::spawn(mpi, Some(comm), work)?))
}
