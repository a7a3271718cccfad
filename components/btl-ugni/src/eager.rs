//! Eager gets: a message too long for a mailbox waits in a registered buffer, and its receiver
//! fetches it. Later short messages may be delivered first, which the PML is told to expect.

use crate::Ugni;
use crate::gni::Result;
use crate::memory::Piece;
use crate::rdma::{Action, Purpose, Span};
use crate::smsg::Tag;
use slab::Slab;
use std::collections::VecDeque;
use tutti_abi::btl::{Header, Sink};
use tutti_abi::{Peer, Source};
use tutti_support::{FreeList, Growth};
use ugni_sys::MemHandle;

pub struct Eager {
    send_buffers: FreeList<Piece>,
    receive_buffers: FreeList<Piece>,
    /// Send buffers that a peer has yet to fetch.
    offered: Slab<(Peer, Piece)>,
    /// What has been asked for and not begun, or fetched and not answered.
    retry_list: VecDeque<Chore>,
    /// How many at the front of that list have been tried before.
    tried: usize,
}

#[derive(Clone, Copy)]
enum Chore {
    Fetch(Offer),
    Answer(Peer, u64),
}

#[derive(Clone, Copy)]
pub struct Offer {
    from: Peer,
    header: Header,
    buffer: Piece,
    /// The sender's number for it.
    number: u64,
}

pub fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    bytes
        .as_chunks()
        .0
        .first_chunk()
        .expect("a message of this component's")
        .map(u64::from_le_bytes)
}

impl Eager {
    pub fn new(growth: Growth) -> Self {
        let (send_buffers, receive_buffers) = (FreeList::new(growth), FreeList::new(growth));
        Self {
            send_buffers,
            receive_buffers,
            offered: Slab::new(),
            retry_list: VecDeque::new(),
            tried: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.offered.is_empty() && !self.has_chores()
    }

    pub fn has_chores(&self) -> bool {
        !self.retry_list.is_empty()
    }

    pub fn requested(&mut self, from: Peer, header: Header, request: &[u8]) {
        let [address, len, first, second, number] = words(request);
        let buffer = Piece { address, len: len as usize, handle: MemHandle([first, second]) };
        self.retry_list.push_back(Chore::Fetch(Offer { from, header, buffer, number }));
    }

    pub fn fetched(&mut self, number: usize) {
        self.send_buffers.give_back(self.offered.remove(number).1);
    }

    /// Takes back the buffers that a failed peer will never fetch.
    pub fn withdraw_offers(&mut self, peer: Peer) {
        self.offered.retain(|_, &mut (to, buffer)| {
            if to == peer {
                self.send_buffers.give_back(buffer);
            }
            to != peer
        });
    }
}

impl Ugni {
    /// Returns whether there was a buffer for it.
    pub fn offer(
        &mut self,
        fragment: Vec<u8>,
        to: Peer,
        header: Header,
        payload: Source<'_>,
    ) -> Result<bool> {
        let (len, made) =
            (self.eager_buffer_bytes(), |count| self.counters.eager_buffers.add(count));
        let Some(buffer) = self.memory.take(&mut self.eager.send_buffers, len, None, made)? else {
            self.fragments.give_back(fragment);
            return Ok(false);
        };
        buffer.bytes().copy_from(payload);
        let (MemHandle([first, second]), number) =
            (buffer.handle, self.eager.offered.insert((to, buffer)));
        let request = [buffer.address, payload.len() as u64, first, second, number as u64]
            .map(u64::to_le_bytes);
        self.counters.eager_sends.add(1);
        self.queue_message(fragment, to, Tag::GetRequest, header, request.as_flattened().into())
            .map(|()| true)
    }

    /// Does what there is room for, and returns whether that was anything.
    pub fn do_chores(&mut self) -> Result<bool> {
        let (count, mut tried) = (self.eager.retry_list.len(), self.eager.tried);
        for _ in 0..count {
            let chore = self.eager.retry_list.pop_front().expect("it was counted");
            if !self.try_chore(chore)? {
                self.eager.retry_list.push_back(chore);
                self.counters.deferred.add((tried == 0).into());
            }
            tried = tried.saturating_sub(1);
        }
        self.eager.tried = self.eager.retry_list.len();
        Ok(self.eager.tried < count)
    }

    fn try_chore(&mut self, chore: Chore) -> Result<bool> {
        let (Chore::Fetch(Offer { from: peer, .. }) | Chore::Answer(peer, _)) = chore;
        if self.endpoint(peer).has_failed {
            return Ok(true);
        }
        let offer = match chore {
            Chore::Fetch(offer) => offer,
            Chore::Answer(to, number) => return self.send_word(to, Tag::GetDone, number),
        };
        let (len, made) =
            (self.eager_buffer_bytes(), |count| self.counters.eager_buffers.add(count));
        let Some(room) = self.memory.take(&mut self.eager.receive_buffers, len, None, made)? else {
            return Ok(false);
        };
        let (local, remote) =
            ((room.address, room.handle), (offer.buffer.address, offer.buffer.handle));
        let span = Span {
            local,
            remote,
            len: offer.buffer.len.next_multiple_of(4) as u64,
            action: Action::Get,
        };
        let begun = self.begin_transfer(offer.from, span, Purpose::Eager(offer, room))?;
        if !begun {
            self.eager.receive_buffers.give_back(room);
        }
        Ok(begun)
    }

    /// Sends a message of the component's own, and returns whether there was a fragment for it.
    pub fn send_word(&mut self, to: Peer, tag: Tag, word: u64) -> Result<bool> {
        let Some(fragment) = self.fragments.take() else { return Ok(false) };
        self.queue_message(fragment, to, tag, Header(word, 0), [].as_slice().into()).map(|()| true)
    }

    pub fn eager_get_ended(&mut self, offer: Offer, room: Piece, sink: Option<&mut Sink<'_>>) {
        // SAFETY: the get has filled that much of the room, which nothing else uses meanwhile.
        let payload =
            unsafe { std::slice::from_raw_parts(room.address as *const u8, offer.buffer.len) };
        sink.map(|sink| sink.deliver(offer.from, offer.header, payload));
        self.eager.receive_buffers.give_back(room);
        self.eager.retry_list.push_back(Chore::Answer(offer.from, offer.number));
    }

    /// A get's length is rounded up to four.
    fn eager_buffer_bytes(&self) -> usize {
        self.params.eager_limit.next_multiple_of(4)
    }
}
