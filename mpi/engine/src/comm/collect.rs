//! Collectives over plain records, for the engine's own use on an intra-communicator.
//!
//! Each takes its turn when it is first polled, and must then be polled to its end. None is
//! a blocking call of a BCOL, so a rank can abstain from one without knowing which it is.
//!
//! Records have no padding. Valgrind would take the shared memory that such bytes pass through for
//! undefined, and so report the messages that other ranks later write there.

use super::Comm;
use super::share::{buffer, each};
use crate::constants::SUCCESS;
use crate::{Error, Result};
use bytemuck::NoUninit;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_core::{Series, Turn};

impl Comm {
    /// # Safety
    /// As for [`tutti_core::Team::run`].
    pub(super) async unsafe fn perform(&self, call: RawCall) -> Result<()> {
        let turn = self.take_turn(Series::Blocking);
        // SAFETY: the caller's promise.
        self.conclude(unsafe { self.team.perform(call, &turn) }.await)
    }

    /// Each rank's `mine`.
    pub(crate) async fn gather_all<T: NoUninit>(&self, mine: T) -> Result<Vec<T>> {
        self.gather_all_in(&self.take_turn(Series::Blocking), mine).await
    }

    pub(super) async fn gather_all_in<T: NoUninit>(&self, turn: &Turn, mine: T) -> Result<Vec<T>> {
        let (mut mine, mut all) = ([mine], vec![mine; self.size()]);
        let (send, receive) = (Blocks::one(buffer(&mut mine)), each(&mut all));
        let call = RawCall::new(Collective::ALLGATHER, send, receive);
        // SAFETY: the records outlive the collective.
        self.conclude(unsafe { self.team.perform(call, turn) }.await)?;
        Ok(all)
    }

    /// Overwrites `values` with those of `root`.
    pub(crate) async fn spread<T: NoUninit>(&self, values: &mut [T], root: usize) -> Result<()> {
        let call = RawCall::new(Collective::BCAST, Blocks::NONE, Blocks::one(buffer(values)));
        // SAFETY: the block is `values`.
        unsafe { self.perform(RawCall { root: root as u32, ..call }) }.await
    }

    /// Sends each rank its record, and returns those that came.
    pub(crate) async fn trade<T: NoUninit>(&self, mut records: Vec<T>) -> Result<Vec<T>> {
        let mut coming = records.clone();
        let call = RawCall::new(Collective::ALLTOALL, each(&mut records), each(&mut coming));
        // SAFETY: the records outlive the collective.
        unsafe { self.perform(call) }.await?;
        Ok(coming)
    }

    /// # Safety
    /// Each side has a valid buffer for each rank, as long as that rank's counterpart.
    pub(crate) async unsafe fn trade_buffers(
        &self,
        send: &[Buffer],
        room: &[Buffer],
    ) -> Result<()> {
        let call = RawCall::new(Collective::ALLTOALLV, Blocks::listed(send), Blocks::listed(room));
        // SAFETY: the caller's promise.
        unsafe { self.perform(call) }.await
    }

    /// Fails on all ranks if it has on any. No rank returns before all have called.
    pub(crate) async fn agree<T>(&self, mine: Result<T>) -> Result<T> {
        let (code, message) =
            mine.as_ref().err().map_or((SUCCESS, ""), |it| (it.code(), it.message()));
        let all = self.gather_all([code, message.len() as i32]).await?;
        let Some(first) = all.iter().position(|&[code, _]| code != SUCCESS) else { return mine };
        let ([code, len], mut text) = (all[first], message.as_bytes().to_vec());
        text.resize(len as usize, 0);
        self.spread(&mut text, first).await?;
        mine.and(Err(Error::new(code, || {
            let who = self.runtime.describe(self.members().peer(first));
            format!("{who}: {}", String::from_utf8_lossy(&text))
        })))
    }
}
