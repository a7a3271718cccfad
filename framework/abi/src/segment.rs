//! Memory shared between the processes of a host.

use crate::host::service;
use crate::raw::{Buffer, Mapping};
use crate::{Host, Peer, Target};
use std::sync::atomic::{AtomicU64, Ordering};

/// A mapping of shared memory. Dropping it unmaps it here; [`Self::discard`] also frees it.
pub struct Segment {
    host: Host,
    mapping: Mapping,
    discard: Discard,
}

enum Discard {
    No,
    Yes,
    WithLast { users: u64, count_at: usize },
}

#[allow(clippy::len_without_is_empty)]
impl Segment {
    pub(crate) fn new(host: Host, mapping: Mapping) -> Self {
        Self { host, mapping, discard: Discard::No }
    }

    /// What another process gives to [`Host::attach_segment`].
    pub fn key(&self) -> u64 {
        self.mapping.key
    }

    /// In bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.mapping.len
    }

    /// The first byte, aligned to a page.
    #[inline(always)]
    pub fn base(&self) -> *mut u8 {
        self.mapping.base
    }

    /// The word at byte `offset`.
    ///
    /// # Panics
    /// If it is misaligned or beyond the end.
    #[inline(always)]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset / 8 < self.len() / 8, "no such word");
        // SAFETY: it is aligned and mapped, and any bits are a valid value.
        unsafe { &*self.base().add(offset).cast() }
    }

    /// `len` bytes from `offset`. Order their use between processes with [`Self::word`]s.
    ///
    /// # Panics
    /// If they reach beyond the end.
    #[inline(always)]
    pub fn bytes(&self, offset: usize, len: usize) -> Target<'_> {
        // SAFETY: the mapping lives as long as `self`, which lends no plain reference into it.
        unsafe { Target::from_raw(Buffer::contiguous(self.base(), self.len())) }.slice(offset, len)
    }

    /// Has the pages that are not yet touched lie on the memory node that `reader` is bound to, if
    /// there is one, whoever touches them first.
    pub fn place_near(&self, reader: Peer) {
        if let Some(entry) = self.host.0.table.place_segment() {
            // SAFETY: the handle and the mapping came from the core.
            unsafe { entry(self.host.0.caller, self.mapping, reader) }
        }
    }

    /// Gives the memory back to the system. Other processes must have finished with it.
    pub fn discard(mut self) {
        self.discard_on_drop();
    }

    /// As [`Self::discard`], for an owner that is itself being dropped.
    pub fn discard_on_drop(&mut self) {
        self.discard = Discard::Yes;
    }

    /// Leaves it to the last of `users` that drops the segment to discard it. Each of them calls
    /// this, and they count themselves out in the word at `count_at`.
    pub fn discard_with_last(&mut self, users: usize, count_at: usize) {
        self.discard = Discard::WithLast { users: users as u64, count_at };
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let discard = match self.discard {
            Discard::No => false,
            Discard::Yes => true,
            Discard::WithLast { users, count_at } => {
                self.word(count_at).fetch_add(1, Ordering::AcqRel) + 1 == users
            }
        };
        service!(self.host, detach_segment(self.mapping, discard))
    }
}
