//! Completion queues, and the bits of their entries.

use std::collections::VecDeque;
use ugni_sys::*;

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Status {
    Good,
    /// The only one that is worth another attempt.
    Dropped,
    RetransmitsUsedUp,
    BadRemoteMemory,
    PeerGone,
}

const WORDS: [&str; 5] = [
    "no error",
    "the network dropped the transfer",
    "every retransmission was lost",
    "the remote memory is not registered for that",
    "the remote process has gone",
];

/// `data` is a message's id, a post's number, or the sender's event data.
pub fn entry(data: u32, status: Status) -> u64 {
    u64::from(data) << 8 | (status as u64) << 48
}

pub fn data(entry: u64) -> u32 {
    (entry >> 8) as u32
}

pub fn status(entry: u64) -> u64 {
    entry >> 48 & 0xff
}

pub fn words(entry: u64) -> &'static str {
    WORDS.get(status(entry) as usize).unwrap_or(&"no entry of this library")
}

pub const OVERRUN: u64 = 1 << 63;

pub struct Queue {
    entries: VecDeque<u64>,
    capacity: usize,
    overrun: bool,
    /// Whether it takes remote events, once it has been used for either kind.
    remote: Option<bool>,
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::new(), capacity, overrun: false, remote: None }
    }

    pub fn dedicate(&mut self, remote: bool) -> Result<(), Code> {
        if *self.remote.get_or_insert(remote) == remote { Ok(()) } else { Err(RC_INVALID_PARAM) }
    }

    pub fn push(&mut self, entry: u64) {
        if self.entries.len() < self.capacity {
            self.entries.push_back(entry);
        } else {
            self.overrun = true;
        }
    }

    pub fn pop(&mut self) -> (Code, u64) {
        if std::mem::take(&mut self.overrun) {
            return (RC_ERROR_RESOURCE, OVERRUN);
        }
        match self.entries.pop_front() {
            None => (RC_NOT_DONE, 0),
            Some(entry) if status(entry) != 0 => (RC_TRANSACTION_ERROR, entry),
            Some(entry) => (RC_SUCCESS, entry),
        }
    }
}
