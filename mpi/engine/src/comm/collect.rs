//! Collectives over plain records, for the engine's own use.
//!
//! Each future takes its turn when it is first polled, and must then be polled to its end. None is
//! a blocking call of a BCOL, so a rank can abstain from one without knowing which it is.
//!
//! Records have no padding. Valgrind would take the shared memory that such bytes pass through for
//! undefined, and so report the messages that other ranks later write there.

use super::Comm;
use crate::constants::SUCCESS;
use crate::request::block_on;
use crate::{Error, Result};
use bytemuck::NoUninit;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_core::{Series, Team, Turn};

pub(crate) fn buffer<T>(values: &mut [T]) -> Buffer {
    Buffer::contiguous(values.as_mut_ptr().cast(), size_of_val(values))
}

/// A block for each value.
pub(super) fn each<T>(values: &mut [T]) -> Blocks {
    let first = Buffer { len: size_of::<T>(), ..buffer(values) };
    Blocks::strided(first, first.len as isize, values.len())
}

/// A record from each rank.
pub(crate) struct Records<const N: usize> {
    pub local: Vec<[i32; N]>,
    /// Empty for an intra-communicator.
    pub remote: Vec<[i32; N]>,
}

impl Comm {
    /// Carries out `call` in the local group.
    ///
    /// # Safety
    /// As for [`Team::run`].
    pub(super) async unsafe fn perform(&self, call: RawCall) -> Result<()> {
        let turn = self.take_turn(Series::Blocking);
        // SAFETY: the caller's promise.
        self.conclude(unsafe { self.team.perform(call, &turn) }.await)
    }

    /// # Safety
    /// As for [`Team::run`].
    pub(super) unsafe fn run(&self, call: RawCall) -> Result<()> {
        // SAFETY: the caller's promise.
        block_on(self.runtime, unsafe { self.perform(call) })
    }

    /// The `mine` of each rank of the local group.
    pub(crate) async fn allgather<T: NoUninit>(&self, mine: T) -> Result<Vec<T>> {
        self.allgather_on(&self.team, self.size(), &self.take_turn(Series::Blocking), 0, mine).await
    }

    /// The `mine` of each rank of both groups.
    pub(crate) async fn allgather_both<const N: usize>(
        &self,
        mine: [i32; N],
    ) -> Result<Records<N>> {
        self.allgather_both_in(Series::Blocking, 0, mine).await
    }

    pub(crate) fn allgather_both_now<const N: usize>(&self, mine: [i32; N]) -> Result<Records<N>> {
        block_on(self.runtime, self.allgather_both(mine))
    }

    /// [`Self::allgather_both`] for an agreement, which ranks need not order among other collectives.
    pub(crate) async fn allgather_for_agreement(&self, mine: [i32; 1]) -> Result<Records<1>> {
        self.allgather_both_in(Series::Agreement, RawCall::PERSISTENT, mine).await
    }

    async fn allgather_both_in<const N: usize>(
        &self,
        series: Series,
        flags: u32,
        mine: [i32; N],
    ) -> Result<Records<N>> {
        let turn = self.take_turn(series);
        let local = self.allgather_on(&self.team, self.size(), &turn, flags, mine).await?;
        let mut remote = Vec::new();
        if self.is_inter {
            // Ranks with several calls in flight get here in different orders.
            let flags = RawCall::PERSISTENT;
            remote =
                self.allgather_on(self.inter_team(), self.peer_count(), &turn, flags, mine).await?;
        }
        Ok(Records { local, remote })
    }

    async fn allgather_on<T: Copy>(
        &self,
        team: &Team,
        count: usize,
        turn: &Turn,
        flags: u32,
        mine: T,
    ) -> Result<Vec<T>> {
        let (mut mine, mut all) = ([mine], vec![mine; count]);
        let (send, receive) = (Blocks::one(buffer(&mut mine)), each(&mut all));
        let call = RawCall { flags, ..RawCall::new(Collective::ALLGATHER, send, receive) };
        // SAFETY: the records outlive the collective.
        self.conclude(unsafe { team.perform(call, turn) }.await)?;
        Ok(all)
    }

    /// Overwrites `values` with those of `root`.
    pub(crate) async fn bcast<T: NoUninit>(&self, values: &mut [T], root: usize) -> Result<()> {
        let call = RawCall::new(Collective::BCAST, Blocks::NONE, Blocks::one(buffer(values)));
        // SAFETY: the block is `values`.
        unsafe { self.perform(RawCall { root: root as u32, ..call }) }.await
    }

    pub(super) fn bcast_now<T: NoUninit>(&self, values: &mut [T], root: i32) -> Result<()> {
        block_on(self.runtime, self.bcast(values, root as usize))
    }

    /// Sends each rank its record, and returns those that came.
    pub(crate) async fn alltoall<T: NoUninit>(&self, mut records: Vec<T>) -> Result<Vec<T>> {
        let mut coming = records.clone();
        let call = RawCall::new(Collective::ALLTOALL, each(&mut records), each(&mut coming));
        // SAFETY: the records outlive the collective.
        unsafe { self.perform(call) }.await?;
        Ok(coming)
    }

    /// # Safety
    /// Each side has a valid buffer for each rank, as long as that rank's counterpart.
    pub(crate) async unsafe fn alltoallv(&self, send: &[Buffer], receive: &[Buffer]) -> Result<()> {
        let call =
            RawCall::new(Collective::ALLTOALLV, Blocks::listed(send), Blocks::listed(receive));
        // SAFETY: the caller's promise.
        unsafe { self.perform(call) }.await
    }

    /// Sends each rank its list, and returns those that came, by rank.
    pub(crate) fn alltoallv_now(&self, mut lists: Vec<Vec<i32>>) -> Result<Vec<Vec<i32>>> {
        let coming = block_on(self.runtime, self.alltoall(lists.iter().map(Vec::len).collect()))?;
        let mut received: Vec<_> = coming.into_iter().map(|len| vec![0; len]).collect();
        let [send, receive] = [&mut lists, &mut received]
            .map(|lists| lists.iter_mut().map(|list| buffer(list)).collect::<Vec<_>>());
        // SAFETY: each side has a list per rank, of the length that the other end knows.
        block_on(self.runtime, unsafe { self.alltoallv(&send, &receive) }).map(|()| received)
    }

    /// Fails on all ranks if it has on any. No rank returns before all have called.
    pub(crate) async fn agree<T>(&self, mine: Result<T>) -> Result<T> {
        let (code, message) =
            mine.as_ref().err().map_or((SUCCESS, ""), |it| (it.code(), it.message()));
        let all = self.allgather([code, message.len() as i32]).await?;
        let Some(first) = all.iter().position(|&[code, _]| code != SUCCESS) else { return mine };
        let ([code, len], mut text) = (all[first], message.as_bytes().to_vec());
        text.resize(len as usize, 0);
        self.bcast(&mut text, first).await?;
        mine.and(Err(Error::new(code, || {
            let who = self.runtime.describe(self.members().peer(first));
            format!("{who}: {}", String::from_utf8_lossy(&text))
        })))
    }
}
