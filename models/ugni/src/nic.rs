//! The state of a process's one NIC, and the order in which it works.

use crate::datagram::Datagrams;
use crate::faults::Faults;
use crate::memory::Registrations;
use crate::queue::{Queue, Status};
use crate::smsg::{Channel, Mailbox, Message};
use crate::transfer::Post;
use crate::wire::{Instance, Outgoing, Packet};
use slab::Slab;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};
use ugni_sys::*;

static NIC: Mutex<Option<Nic>> = Mutex::new(None);
static HAS_WORK: Condvar = Condvar::new();

/// How far into its backlog the NIC reaches for the next piece of work.
const DISORDER: usize = 8;

pub struct Nic {
    pub instance: Instance,
    pub attached: bool,
    pub queues: Vec<Queue>,
    pub endpoints: Vec<Endpoint>,
    pub memory: Registrations,
    pub datagrams: Datagrams,
    /// By address.
    pub mailboxes: HashMap<u64, Mailbox>,
    pub most_retransmits: u16,
    pub faults: Faults,
    /// Accepted, and not yet completed.
    pub work: Slab<(Instance, Work)>,
    /// Descriptors of completed posts, by the number in their entries.
    pub completed: Slab<usize>,
    unstarted: VecDeque<usize>,
    replies: VecDeque<Outgoing>,
    gone: HashSet<Instance>,
}

pub struct Endpoint {
    pub queue: usize,
    pub peer: Option<Instance>,
    pub event_data: Option<u32>,
    pub channel: Option<Channel>,
}

pub enum Work {
    Message(Message),
    Post(Post),
}

pub fn create(instance: Instance) -> Result<(), Code> {
    let mut nic = NIC.lock().unwrap_or_else(PoisonError::into_inner);
    if nic.is_some() {
        return Err(RC_ERROR_RESOURCE);
    }
    let (queues, endpoints, memory, datagrams, mailboxes) = Default::default();
    let (work, completed, unstarted, replies, gone) = Default::default();
    let (attached, most_retransmits, faults) = (false, 10, Faults::from_environment());
    *nic = Some(Nic {
        instance,
        attached,
        queues,
        endpoints,
        memory,
        datagrams,
        mailboxes,
        most_retransmits,
        faults,
        work,
        completed,
        unstarted,
        replies,
        gone,
    });
    Ok(())
}

/// `None` unless there is a domain.
pub fn with<T>(body: impl FnOnce(&mut Nic) -> T) -> Option<T> {
    NIC.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(body)
}

/// Ends the domain: none of the program's memory is touched afterwards.
pub fn destroy() {
    // What it owes, the hardware would have sent long since.
    while with(|nic| !nic.replies.is_empty()) == Some(true) {
        std::thread::yield_now();
    }
    NIC.lock().unwrap_or_else(PoisonError::into_inner).take();
}

/// Sleeps until there is something to send.
pub fn next_outgoing() -> Outgoing {
    let mut nic = NIC.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        match nic.as_mut().and_then(Nic::next_outgoing) {
            Some(outgoing) => return outgoing,
            None => nic = HAS_WORK.wait(nic).unwrap_or_else(PoisonError::into_inner),
        }
    }
}

impl Nic {
    pub fn accept(&mut self, to: Instance, work: Work) {
        self.unstarted.push_back(self.work.insert((to, work)));
        HAS_WORK.notify_one();
    }

    /// Sends in order, and ahead of the program's work.
    pub fn reply(&mut self, to: Instance, packet: Packet, body: Vec<u8>) {
        self.replies.push_back((to, packet, body));
        HAS_WORK.notify_one();
    }

    fn next_outgoing(&mut self) -> Option<Outgoing> {
        while self.replies.is_empty() && !self.unstarted.is_empty() {
            let pick = self.faults.random.usize(..self.unstarted.len().min(DISORDER));
            let number = self.unstarted.remove(pick)?;
            let started = match self.work[number] {
                (to, _) if self.gone.contains(&to) => Err(Status::PeerGone),
                (_, Work::Message(_)) => self.start_message(number),
                (_, Work::Post(_)) => self.start_post(number),
            };
            match started {
                Ok((packet, body)) => return Some((self.work[number].0, packet, body)),
                Err(status) => self.complete(number, status, &[]),
            }
        }
        self.replies.pop_front()
    }

    pub fn take(&mut self, from: Instance, packet: Packet, body: Vec<u8>) {
        let (work, served) = match packet {
            Packet::Datagram => return self.datagram_came(from, body),
            Packet::DatagramAnswer => return self.datagrams.end(Some(from), from, Some(body)),
            Packet::Credits { mailbox, released } => {
                return self.credits_came(from, mailbox, released);
            }
            Packet::Done { work, status } if !self.gone.contains(&from) => {
                return self.complete(work, status, &body);
            }
            Packet::Done { .. } => return,
            Packet::Message { work, mailbox, slot, number, tag, event_data } => {
                (work, self.message_came(mailbox, slot, (number, tag), event_data, &body))
            }
            Packet::Put { work, to } => (work, self.serve_put(to, &body)),
            Packet::Get { work, from, len } => (work, self.serve_get(from, len)),
            Packet::Atomic { work, at, command, operands } => {
                (work, self.serve_atomic(at, command, operands))
            }
        };
        let status = if served.is_some() { Status::Good } else { Status::BadRemoteMemory };
        self.reply(from, Packet::Done { work, status }, served.unwrap_or_default());
    }

    /// Fails all that is under way to a process whose socket has closed.
    pub fn lose(&mut self, peer: Instance) {
        self.gone.insert(peer);
        self.datagrams.end(Some(peer), peer, None);
        let lost = self
            .work
            .iter()
            .filter(|(number, (to, _))| *to == peer && !self.unstarted.contains(number));
        for number in lost.map(|(number, _)| number).collect::<Vec<_>>() {
            self.complete(number, Status::PeerGone, &[]);
        }
    }

    fn complete(&mut self, number: usize, status: Status, fetched: &[u8]) {
        match self.work.remove(number).1 {
            Work::Message(message) => {
                self.queues[message.queue].push(crate::queue::entry(message.id, status))
            }
            Work::Post(post) => self.complete_post(post, status, fetched),
        }
    }
}
