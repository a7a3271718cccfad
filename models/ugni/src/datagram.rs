//! Datagrams: an exchange of a few bytes, between a bound endpoint and its counterpart or a wildcard.

use crate::memory;
use crate::nic::Nic;
use crate::wire::{Instance, Packet};
use std::collections::VecDeque;
use ugni_sys::*;

#[derive(Default)]
pub struct Datagrams {
    posted: Vec<Posted>,
    /// Those that came when nothing was posted for them.
    unpaired: VecDeque<(Instance, Vec<u8>)>,
}

pub struct Posted {
    pub endpoint: usize,
    pub id: u64,
    /// `None` for a wildcard.
    pub peer: Option<Instance>,
    pub data: Vec<u8>,
    pub room: (u64, usize),
    /// The other side, and its bytes or else the state that it failed with.
    pub ended: Option<(Instance, Result<Vec<u8>, u32>)>,
}

impl Datagrams {
    fn waiting(&mut self, peer: Option<Instance>) -> Option<&mut Posted> {
        self.posted.iter_mut().find(|each| each.peer == peer && each.ended.is_none())
    }

    pub fn end(&mut self, peer: Option<Instance>, from: Instance, data: Option<Vec<u8>>) {
        if let Some(posted) = self.waiting(peer) {
            posted.ended = Some((from, data.ok_or(POST_ERROR)));
        }
    }

    pub fn probe(&self) -> Result<u64, Code> {
        self.posted.iter().find(|each| each.ended.is_some()).map(|each| each.id).ok_or(RC_NO_MATCH)
    }

    /// The state, and the other side if it has ended.
    pub fn collect(&mut self, endpoint: usize, id: u64) -> Result<(u32, Instance), Code> {
        let place = self.posted.iter().position(|each| (each.endpoint, each.id) == (endpoint, id));
        let place = place.ok_or(RC_NO_MATCH)?;
        let Some((from, data)) = self.posted[place].ended.take() else {
            return Err(RC_NOT_DONE);
        };
        let (start, size) = self.posted.remove(place).room;
        let data = match data {
            Ok(data) => data,
            Err(state) => return Ok((state, 0)),
        };
        if data.len() > size {
            return Err(RC_SIZE_ERROR);
        }
        // SAFETY: the room is lent until the datagram is collected.
        unsafe { memory::write(start, &data) };
        Ok((POST_COMPLETED, from))
    }
}

impl Nic {
    pub fn post_datagram(&mut self, mut posted: Posted) -> Result<(), Code> {
        let datagrams = &mut self.datagrams;
        if posted.id == u64::MAX {
            return Err(RC_INVALID_PARAM);
        } else if posted.data.len() > DATAGRAM_MAXSIZE {
            return Err(RC_SIZE_ERROR);
        } else if datagrams.posted.iter().any(|each| each.endpoint == posted.endpoint) {
            return Err(RC_ERROR_RESOURCE);
        }
        let (peer, data) = (posted.peer, posted.data.clone());
        posted.ended = peer.and_then(|peer| Some((peer, Err(self.faults.datagram_fault()?))));
        if posted.ended.is_some() {
            datagrams.posted.push(posted);
            return Ok(());
        }
        datagrams.posted.push(posted);
        let partner =
            datagrams.unpaired.iter().position(|(from, _)| peer.is_none_or(|peer| peer == *from));
        match (partner.and_then(|place| datagrams.unpaired.remove(place)), peer) {
            (Some((from, theirs)), _) => self.datagram_came(from, theirs),
            (None, Some(peer)) => self.reply(peer, Packet::Datagram, data),
            (None, None) => {}
        }
        Ok(())
    }

    pub fn datagram_came(&mut self, from: Instance, theirs: Vec<u8>) {
        let bound = self.datagrams.waiting(Some(from)).map(|_| from);
        let Some(posted) = self.datagrams.waiting(bound) else {
            return self.datagrams.unpaired.push_back((from, theirs));
        };
        posted.ended = Some((from, Ok(theirs)));
        let answer = posted.data.clone();
        self.reply(from, Packet::DatagramAnswer, answer);
    }
}
