//! Credit that has no traffic to ride on.
//!
//! It is written by RDMA into a credit table at the peer, who looks there when it runs dry. That takes no
//! receive, no credit and no send buffer, so two ends that are both dry cannot deadlock.

use crate::memory::Buffer;
use crate::wire::{self, MOST_QUEUES};
use tutti_verbs::{Remote, Span};

/// The entries before these are the lanes' credits. Every entry only ever rises.
pub const RING_CREDIT: usize = MOST_QUEUES;
/// A bit for each rail.
pub const FAILED_RAILS: usize = MOST_QUEUES + 1;

/// An entry is a word and its complement, so one that is half written is not believed.
const ENTRY: usize = 16;
const ENTRIES: usize = (FAILED_RAILS + 1) * ENTRY;
/// A cell holds what the peer writes, what is written to the peer, and a word that nobody reads.
pub const BYTES: usize = 2 * ENTRIES + 8;

pub struct CreditTable {
    pub cell: Buffer,
    pub theirs: Remote,
}

impl CreditTable {
    pub fn new(mut cell: Buffer) -> Self {
        cell.bytes_mut().fill(0);
        Self { cell, theirs: Remote { address: 0, key: 0 } }
    }

    /// What the peer last wrote, or zero.
    #[inline]
    pub fn read(&self, entry: usize) -> u64 {
        let value = self.cell.peek(entry * ENTRY);
        let complement = self.cell.peek(entry * ENTRY + 8);
        tutti_abi::acquire_from_adapter();
        if complement == !value { value } else { 0 }
    }

    pub fn set(&mut self, entry: usize, value: u64) {
        wire::write(&mut self.cell.bytes_mut()[ENTRIES + entry * ENTRY..], [value, !value]);
    }

    /// The write that passes on what was `set`.
    pub fn update(&self, port: usize) -> (Span, Remote) {
        (self.cell.span(port, ENTRIES..2 * ENTRIES), self.theirs)
    }

    /// A write that changes nothing.
    pub fn nudge(&self, port: usize) -> (Span, Remote) {
        let address = self.theirs.address + 2 * ENTRIES as u64;
        (self.cell.span(port, 2 * ENTRIES..BYTES), Remote { address, ..self.theirs })
    }
}
