//! The few collectives over integers by which ranks agree on a new communicator.

use super::Comm;
use crate::Result;
use crate::p2p::{Exchange, Occasion};
use crate::request::block_on;
use bytemuck::NoUninit;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_core::Series;

pub(super) fn buffer<T>(values: &mut [T]) -> Buffer {
    Buffer::contiguous(values.as_mut_ptr().cast(), size_of_val(values))
}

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
    /// Gives every rank of both groups `mine`. It takes its turn when it is first polled, and must
    /// then be polled to its end.
    pub(crate) async fn share<const N: usize>(&self, mut mine: [i32; N]) -> Result<Records<N>> {
        let mut remote = vec![mine; if self.is_inter { self.peer_count() } else { 0 }];
        let (copy, mine) = (mine, buffer(&mut mine));
        let turn = self.take_turn(Series::Blocking);
        self.conclude(turn.due().await.into())?;
        let across = self.is_inter.then(|| {
            let (ranks, blocks) = (0..remote.len() as i32, each(&mut remote));
            // SAFETY: the records outlive the exchange, and `rank` has one.
            unsafe {
                let receives = ranks.clone().map(|rank| (rank, blocks.get(rank as usize)));
                Exchange::start(
                    self,
                    Occasion::Collective(&turn),
                    receives,
                    ranks.map(|rank| (rank, mine)),
                )
            }
        });
        let local = self.gather_all_in(&turn, copy).await;
        if let Some(exchange) = across {
            exchange.finished().await?;
        }
        Ok(Records { local: local?, remote })
    }

    /// [`Self::share`] for an agreement, by way of each group's first rank.
    pub(crate) async fn share_out_of_turn(&self, mut mine: [i32; 1]) -> Result<Records<1>> {
        let turn = self.take_turn(Series::Agreement);
        self.conclude(turn.due().await.into())?;
        let occasion = Occasion::Collective(&turn);
        let (mut local, mut remote) = (vec![mine; self.size()], vec![mine; self.peer_count()]);
        let served = 0..if self.rank == 0 { self.peer_count() as i32 } else { 0 };
        let (ours, theirs, slots) = (buffer(&mut local), buffer(&mut remote), each(&mut remote));
        // SAFETY: the records outlive each exchange, and each rank that is served has a slot.
        unsafe {
            let words = served.clone().map(|rank| (rank, slots.get(rank as usize)));
            Exchange::start(self, occasion, words, [(0, buffer(&mut mine))]).finished().await?;
            for (coming, going) in [(ours, theirs), (theirs, ours)] {
                let lists = served.clone().map(|rank| (rank, going));
                Exchange::start(self, occasion, [(0, coming)], lists).finished().await?;
                if !self.is_inter {
                    return Ok(Records { local, remote: Vec::new() });
                }
            }
        }
        Ok(Records { local, remote })
    }

    pub(crate) fn share_now<const N: usize>(&self, mine: [i32; N]) -> Result<Records<N>> {
        block_on(self.runtime, self.share(mine))
    }

    /// # Safety
    /// As for [`tutti_core::Team::run`].
    pub(super) unsafe fn run(&self, call: RawCall) -> Result<()> {
        // SAFETY: the caller's promise.
        block_on(self.runtime, unsafe { self.perform(call) })
    }

    pub(super) fn broadcast<T: NoUninit>(&self, values: &mut [T], root: i32) -> Result<()> {
        block_on(self.runtime, self.spread(values, root as usize))
    }

    /// Sends each rank its list, and returns those that came, by rank.
    pub(crate) fn deal(&self, mut lists: Vec<Vec<i32>>) -> Result<Vec<Vec<i32>>> {
        let coming = block_on(self.runtime, self.trade(lists.iter().map(Vec::len).collect()))?;
        let mut received: Vec<_> = coming.into_iter().map(|len| vec![0; len]).collect();
        let [send, receive] = [&mut lists, &mut received]
            .map(|lists| lists.iter_mut().map(|list| buffer(list)).collect::<Vec<_>>());
        let (send, receive) = (Blocks::listed(&send), Blocks::listed(&receive));
        // SAFETY: each side has a list per rank.
        unsafe { self.run(RawCall::new(Collective::ALLTOALLV, send, receive)) }.map(|()| received)
    }

    /// Sends rank `other` some bytes, and returns those that it sends.
    pub(super) fn swap_bytes(&self, other: i32, tag: i32, mut ours: Vec<u8>) -> Result<Vec<u8>> {
        let mut len = [0];
        self.pass(tag, (other, &mut [ours.len()]), (other, &mut len))?;
        let mut theirs = vec![0; len[0]];
        self.pass(tag, (other, &mut ours), (other, &mut theirs)).map(|()| theirs)
    }

    /// Sends to one rank and receives from another, without the rest taking part.
    pub(super) fn pass<T: NoUninit>(
        &self,
        tag: i32,
        (to, data): (i32, &mut [T]),
        (from, room): (i32, &mut [T]),
    ) -> Result<()> {
        let (receive, send) = ((from, buffer(room)), (to, buffer(data)));
        // SAFETY: it has finished before this returns.
        let exchange = unsafe { Exchange::start(self, Occasion::Creation(tag), [receive], [send]) };
        block_on(self.runtime, exchange.finished())
    }
}
