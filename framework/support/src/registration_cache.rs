//! Registrations that are kept after their use, since making one is dear.
//!
//! An entry is good only while its addresses mean the same pages. The owner must
//! [`invalidate`](RegistrationCache::invalidate) every range that has changed before each look-up.

use slab::Slab;
use std::collections::BTreeMap;
use std::ops::Range;

/// Entries that are in use may exceed these.
#[derive(Clone, Copy, Debug)]
pub struct CacheLimits {
    pub entries: usize,
    pub bytes: usize,
}

/// Dropping an `R` ends its registration.
pub struct RegistrationCache<R> {
    entries: Slab<Entry<R>>,
    /// By start and end, those entries that are not known to be stale. They may overlap.
    index: BTreeMap<(usize, usize), usize>,
    longest: usize,
    bytes: usize,
    clock: u64,
    limits: CacheLimits,
}

struct Entry<R> {
    registration: R,
    range: Range<usize>,
    users: usize,
    last_use: u64,
    indexed: bool,
    /// Whether it outlasts its holds.
    is_kept: bool,
}

impl<R> RegistrationCache<R> {
    pub fn new(limits: CacheLimits) -> Self {
        Self {
            entries: Slab::new(),
            index: BTreeMap::new(),
            longest: 0,
            bytes: 0,
            clock: 0,
            limits,
        }
    }

    /// Takes a hold on an entry that covers `range`, and returns its number.
    pub fn find(&mut self, range: &Range<usize>) -> Option<usize> {
        let lowest = range.end.saturating_sub(self.longest).min(range.start);
        let mut near = self.index.range((lowest, 0)..=(range.start, usize::MAX));
        // Of an entry that is not kept, only its holders vouch for the memory, so each must for all.
        let (_, &number) = near.rfind(|&(&(_, end), &number)| {
            let entry = &self.entries[number];
            if entry.is_kept { end >= range.end } else { entry.range == *range }
        })?;
        self.entries[number].users += 1;
        Some(number)
    }

    /// Adds an entry that `find` lacked, with one hold. Unless `reusable`, it ends with its last hold.
    pub fn insert(&mut self, range: Range<usize>, registration: R, reusable: bool) -> usize {
        let number = self.entries.vacant_key();
        let is_kept = reusable && range.len() <= self.limits.bytes;
        self.index.insert((range.start, range.end), number);
        self.longest = self.longest.max(range.len());
        self.bytes += range.len();
        self.entries.insert(Entry {
            registration,
            range,
            users: 1,
            last_use: 0,
            indexed: true,
            is_kept,
        })
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, number: usize) -> &R {
        &self.entries[number].registration
    }

    /// Gives up a hold, and returns how many entries were evicted to keep within the limits.
    pub fn release(&mut self, number: usize) -> usize {
        self.clock += 1;
        let entry = &mut self.entries[number];
        (entry.users, entry.last_use) = (entry.users - 1, self.clock);
        if entry.users == 0 && !(entry.indexed && entry.is_kept) {
            self.retire(number);
        }
        let (limits, mut evicted) = (self.limits, 0);
        while (self.entries.len() > limits.entries || self.bytes > limits.bytes) && self.evict() {
            evicted += 1;
        }
        evicted
    }

    /// Ends the entry that has been unused for longest, if any is unused.
    pub fn evict(&mut self) -> bool {
        let unused = self.entries.iter().filter(|(_, entry)| entry.users == 0);
        let oldest = unused.min_by_key(|(_, entry)| entry.last_use).map(|(number, _)| number);
        oldest.map(|number| self.retire(number)).is_some()
    }

    /// Makes sure that no entry which touches `range` is found again, and counts them.
    pub fn invalidate(&mut self, range: Range<usize>) -> usize {
        let near = self.index.range((range.start.saturating_sub(self.longest), 0)..(range.end, 0));
        let stale: Vec<_> =
            near.filter(|((_, end), _)| *end > range.start).map(|(_, &n)| n).collect();
        stale.iter().for_each(|&number| self.retire(number));
        stale.len()
    }

    fn retire(&mut self, number: usize) {
        let entry = &mut self.entries[number];
        if std::mem::take(&mut entry.indexed) {
            self.index.remove(&(entry.range.start, entry.range.end));
        }
        if entry.users == 0 {
            self.bytes -= self.entries.remove(number).range.len();
        }
    }
}
