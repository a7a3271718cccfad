//! How two groups that may never have heard of each other make an inter-communicator. Only their
//! leaders can talk at first, in a way that the caller provides.

use super::context::Record;
use super::{Comm, Groups, Side};
use crate::p2p::{Exchange, Occasion};
use crate::request::block_on;
use crate::{Engine, Error, Handle, Result, fail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tutti_abi::Peer;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};
use tutti_core::{Passport, Series};

/// Gives the other group's leader some bytes, and returns that one's. Only a leader calls it.
pub(crate) type Swap<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>>;

/// What a rank has to say, or why it cannot go on.
type Said<T> = std::result::Result<T, String>;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data can be encoded")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| fail!(ERR_OTHER, "the other side has another version of Tutti; use one"))
}

struct Meeting<'a> {
    comm: &'a Comm,
    leader: i32,
    swap: Swap<'a>,
}

impl Comm {
    /// Makes the inter-communicator between this group and the one at the other end of `swap`.
    pub(crate) fn meet(&self, mpi: &Engine, leader: i32, swap: Swap<'_>) -> Result<Handle<Comm>> {
        let (runtime, context) = (self.runtime, mpi.contexts.take(self.runtime));
        let mut meeting = Meeting { comm: self, leader, swap };
        let Passport { identity, memory, local_rank } = runtime.passport();
        let record = context.as_ref().map(|it| it.record()).map_err(|why| why.message().to_owned());
        let records = meeting.round(record.map(|record| (identity, memory, local_rank, record)))?;
        let context = context?.begin(records.iter().flatten().map(|&(.., record)| record));
        let [ours, theirs] = records.map(|side| {
            let split = |(identity, memory, local_rank, [at, ..]): (_, _, _, Record)| {
                (Passport { identity, memory, local_rank }, at as u32)
            };
            side.into_iter().map(split).collect::<Vec<_>>()
        });
        let [local, remote] = [&ours, &theirs].map(|side| {
            side.iter().map(|&(passport, at)| (runtime.admit(passport), at)).collect::<Side>()
        });
        if remote.members.iter().any(|peer| local.members.rank_of(peer).is_some()) {
            return Err(fail!(ERR_COMM, "the two groups overlap; no process can be in both"));
        }
        let ties = runtime.tie(remote.members.iter());
        if ours.iter().chain(&theirs).any(|(passport, _)| passport.job() != ours[0].0.job()) {
            let [_, cards] = meeting.round(runtime.prepare_for(&ties).map_err(String::from))?;
            let mut cards = remote.members.iter().zip(cards).filter(|it| runtime.is_visitor(it.0));
            meeting.round(
                cards.try_for_each(|(peer, card)| runtime.learn(peer, card)).map_err(String::from),
            )?;
            runtime.count_neighbours();
        }
        Ok(self.publish(mpi, Groups { context, local, remote: Some(remote) }, |_| {}))
    }

    /// Gives every rank what `leader` has got, be it an error.
    pub(crate) fn follow<T: Serialize + DeserializeOwned>(
        &self,
        leader: i32,
        lead: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut bytes = match self.rank == leader {
            true => encode(&lead().map_err(|error| (error.code(), error.message().to_owned()))),
            false => Vec::new(),
        };
        let mut len = [bytes.len()];
        self.bcast_now(&mut len, leader)?;
        bytes.resize(len[0], 0);
        self.bcast_now(&mut bytes, leader)?;
        let result: std::result::Result<T, (i32, String)> = decode(&bytes)?;
        result.map_err(|(code, message)| Error::new(code, || message))
    }

    /// Each rank's bytes.
    fn gather_lists(&self, mut mine: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let lens = self.allgather_both_now([mine.len() as i32])?.local;
        let mut lists: Vec<_> = lens.iter().map(|&[len]| vec![0; len as usize]).collect();
        let blocks: Vec<_> = lists.iter_mut().map(|list| super::collect::buffer(list)).collect();
        let (send, receive) =
            (Blocks::one(super::collect::buffer(&mut mine)), Blocks::listed(&blocks));
        // SAFETY: each rank's block is as long as it said.
        unsafe { self.run(RawCall::new(Collective::ALLGATHERV, send, receive)) }.map(|()| lists)
    }

    /// Sends rank `other` some bytes, and returns those that it sends. No other rank takes part.
    pub(super) fn swap_bytes(&self, other: i32, tag: i32, mut ours: Vec<u8>) -> Result<Vec<u8>> {
        let mut len = [0];
        self.sendrecv(other, tag, &mut [ours.len()], &mut len)?;
        let mut theirs = vec![0; len[0]];
        self.sendrecv(other, tag, &mut ours, &mut theirs).map(|()| theirs)
    }

    fn sendrecv<T: bytemuck::NoUninit>(
        &self,
        other: i32,
        tag: i32,
        ours: &mut [T],
        theirs: &mut [T],
    ) -> Result<()> {
        let [receive, send] =
            [theirs, ours].map(|values| [(other, super::collect::buffer(values))]);
        // SAFETY: it has finished before this returns.
        let exchange = unsafe { Exchange::start(self, Occasion::Creation(tag), receive, send) };
        block_on(self.runtime, exchange.finished())
    }

    /// Has the first ranks of an inter-communicator greet each other, so that a transport is there
    /// to notice if the other job dies.
    pub(crate) fn greet(&self) -> Result<()> {
        let (turn, first) =
            (self.take_turn(Series::Blocking), (self.rank == 0).then_some((0, Buffer::EMPTY)));
        // SAFETY: the messages are empty.
        block_on(
            self.runtime,
            unsafe { Exchange::start(self, Occasion::Collective(&turn), first, first) }.finished(),
        )
    }

    /// The processes that its messages go to.
    pub(crate) fn remote_peers(&self) -> impl Iterator<Item = Peer> {
        self.peers.members.iter()
    }
}

impl Meeting<'_> {
    /// Gives every rank what each rank has said: first in its own group, then in the other.
    fn round<T: Serialize + DeserializeOwned>(&mut self, mine: Said<T>) -> Result<[Vec<T>; 2]> {
        let ours = self.comm.gather_lists(encode(&mine)).inspect_err(|error| {
            // The other group waits for this one's leader.
            if self.comm.rank == self.leader {
                let said: Said<T> = Err(format!("in the other group, {}", error.message()));
                _ = (self.swap)(encode(&[encode(&said)].as_slice()));
            }
        })?;
        let theirs = self.comm.follow(self.leader, || decode(&(self.swap)(encode(&ours))?))?;
        let hear = |side: Vec<Vec<u8>>| -> Result<Vec<T>> {
            let heard =
                |said: &Vec<u8>| decode::<Said<T>>(said)?.map_err(|why| fail!(ERR_OTHER, "{why}"));
            side.iter().map(heard).collect()
        };
        Ok([hear(ours)?, hear(theirs)?])
    }
}
