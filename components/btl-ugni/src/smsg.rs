//! Short messages: fragments, the wait list, and reading mailboxes.

use crate::connect::State;
use crate::gni::{Event, Result};
use crate::params::Params;
use crate::{Ugni, eager};
use slab::Slab;
use tutti_abi::btl::{Header, Sink};
use tutti_abi::{Counter, Peer, Source};
use tutti_support::{Budget, FreeList};

/// The length, and the PML's header.
pub const HEADERS: usize = 4 + 16;
/// Enough for the longest of the component's own messages.
pub const SHORTEST_LIMIT: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    Message,
    GetRequest,
    GetDone,
    /// All that the sender had to send has arrived.
    Goodbye,
}

const TAGS: [Tag; 4] = [Tag::Message, Tag::GetRequest, Tag::GetDone, Tag::Goodbye];

/// A message stays in its fragment until its local event, since the library may send it again.
pub struct Fragments {
    /// By message id.
    in_use: Slab<(Peer, Tag, Vec<u8>)>,
    free: FreeList<Vec<u8>>,
    /// Of the local queue: one for each that the library has. An event that is lost cannot be had
    /// again.
    entries: Budget,
    made: Counter,
}

impl Fragments {
    pub fn new(params: &Params, made: Counter) -> Self {
        let entries = Budget::new(params.local_cq_size);
        Self { in_use: Slab::new(), free: FreeList::new(params.fragments()), entries, made }
    }

    pub fn are_all_free(&self) -> bool {
        self.in_use.is_empty()
    }

    pub fn has_any_for(&self, peer: Peer) -> bool {
        self.in_use.iter().any(|(_, (to, ..))| *to == peer)
    }

    /// Frees one that the library does not have, and returns whom it was for.
    pub fn release(&mut self, id: usize) -> Peer {
        let (peer, _, bytes) = self.in_use.remove(id);
        self.give_back(bytes);
        peer
    }

    /// An empty one, unless the list is at its limit.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        self.free.take_or_make(|count| self.made.add(count))
    }

    pub fn give_back(&mut self, mut bytes: Vec<u8>) {
        bytes.clear();
        self.free.give_back(bytes);
    }
}

impl Ugni {
    /// Sends a message in `fragment`, now or after those that wait.
    pub fn queue_message(
        &mut self,
        mut fragment: Vec<u8>,
        to: Peer,
        tag: Tag,
        header: Header,
        body: Source<'_>,
    ) -> Result<()> {
        fragment.extend(((HEADERS - 4 + body.len()) as u32).to_le_bytes());
        fragment.extend([header.0, header.1].map(u64::to_le_bytes).as_flattened());
        body.append_to(&mut fragment);
        let id = self.fragments.in_use.insert((to, tag, fragment));
        self.introduce(to)?;
        self.endpoint(to).has_parted = false;
        let waiting = &mut self.endpoint(to).waiting;
        waiting.push_back(id);
        if waiting.len() == 1 {
            self.send_waiting(to)?;
        }
        Ok(())
    }

    /// Returns whether any went.
    pub fn send_waiting(&mut self, peer: Peer) -> Result<bool> {
        let endpoint = self.endpoints.get_mut(&peer).expect("it has queued a message");
        let before = endpoint.waiting.len();
        while let Some(&id) =
            endpoint.waiting.front().filter(|_| endpoint.state == State::Connected)
        {
            let (_, tag, bytes) = &self.fragments.in_use[id];
            let stall = if !self.fragments.entries.has(1) {
                self.counters.local_cq_stalls
            // SAFETY: the fragment is kept until its local event.
            } else if !unsafe { self.device.send(endpoint.smsg, bytes, id, *tag as u8) }? {
                self.counters.credit_stalls
            } else {
                self.fragments.entries.take(1);
                endpoint.waiting.pop_front();
                continue;
            };
            stall.add(1);
            self.wait_list.join(peer.index());
            break;
        }
        Ok(endpoint.waiting.len() < before)
    }

    /// Frees the fragments of messages that have arrived, and returns whether there were any.
    pub fn reap_messages(&mut self) -> Result<bool> {
        let before = self.fragments.entries.taken();
        // With nothing outstanding too: the library may see to the mailboxes' credits in that call.
        while let Some(entry) = self.local_event(self.queues.smsg, !self.endpoints.is_empty())? {
            let peer = self.fragments.release(self.device.message_id(entry));
            self.fragments.entries.give_back(1);
            if let Some((words, _)) = self.device.error_in(entry) {
                let retries = self.params.smsg_max_retries;
                self.lose(
                    peer,
                    &format!(
                        "a message failed with btl_ugni_smsg_max_retries = {retries}: {words}"
                    ),
                );
            }
        }
        Ok(self.fragments.entries.taken() < before)
    }

    /// Reads the mailboxes that events point to, and returns whether there were any.
    pub fn read_mailboxes(&mut self, mut sink: Option<&mut Sink<'_>>) -> Result<bool> {
        while let Some(event) = self.device.event(self.queues.remote)? {
            if let Event::Entry(entry) = event {
                let senders = self.senders.get(&self.device.sender(entry)).into_iter().flatten();
                senders.for_each(|peer| self.unread.join(peer.index()));
            } else {
                self.counters.remote_cq_overruns.add(1);
                self.endpoints.keys().for_each(|peer| self.unread.join(peer.index()));
            }
        }
        let any = !self.unread.is_empty();
        while let Some(peer) = self.unread.pop().map(|index| Peer(index as u32)) {
            // One event may stand for several messages, or come before the connection.
            let Some(endpoint) =
                self.endpoints.get_mut(&peer).filter(|it| it.state == State::Connected)
            else {
                continue;
            };
            let mut read = |tag: u8, bytes: &[u8]| {
                let (header, body) = bytes.split_at(HEADERS - 4);
                let [first, second] = eager::words(header);
                endpoint.has_parted = false;
                match TAGS[usize::from(tag)] {
                    Tag::Message => drop(
                        sink.as_mut().map(|sink| sink.deliver(peer, Header(first, second), body)),
                    ),
                    Tag::GetRequest => self.eager.requested(peer, Header(first, second), body),
                    Tag::GetDone if endpoint.has_failed => {}
                    Tag::GetDone => self.eager.fetched(first as usize),
                    Tag::Goodbye => endpoint.heard_goodbye = true,
                }
            };
            while self.device.receive(endpoint.smsg, &mut read)?.is_some() {}
        }
        Ok(any)
    }
}
