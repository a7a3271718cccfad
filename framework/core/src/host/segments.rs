//! Which parts of the host's memory file are in use, and by how many mappings.
//!
//! A segment's pages are given back, and its place is used again, only when it has been discarded
//! and its last mapping has gone. So no process, nor a transport's cache in one, can reach a new
//! segment through an old mapping. Its key has its slot's generation, so nor can an old key.
//!
//! Each change takes effect by one store, so a process that is killed leaves the table whole.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const SLOTS: usize = 1 << 17;

// A slot's state is its generation, these flags and its count of mappings. A key is the same with
// the slot's number for the count.
const GENERATION: u64 = 1 << 24;
const LIVE: u64 = 1 << 23;
const DISCARDED: u64 = 1 << 22;
const COUNT: u64 = DISCARDED - 1;

/// All zeros is the right state to begin with.
#[repr(C)]
pub struct Segments {
    /// Where the first segment may begin.
    floor: AtomicU64,
    /// No segment reaches beyond this.
    end: AtomicU64,
    /// How many slots have ever been used.
    used: AtomicUsize,
    /// Where the search for a free slot begins.
    lowest_free: AtomicUsize,
    slots: [Slot; SLOTS],
}

#[repr(C)]
struct Slot {
    state: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
    /// Says who made it.
    mark: AtomicU64,
}

impl Slot {
    fn is_live(&self) -> bool {
        self.state.load(Acquire) & LIVE != 0
    }

    fn place(&self) -> Range<u64> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }
}

impl Segments {
    pub fn keep_first(&self, bytes: u64) {
        self.floor.fetch_max(bytes, Relaxed);
    }

    /// Finds `len` bytes before `limit`, and returns their key and offset, counted as mapped once.
    /// Unless `is_tight`, gaps are looked for only when the end has been reached. One process at a
    /// time may call this.
    pub fn allocate(&self, len: u64, limit: u64, is_tight: bool) -> Option<(u64, u64)> {
        let mut start = self.end.load(Relaxed).max(self.floor.load(Relaxed));
        if is_tight || start.saturating_add(len) > limit {
            start = self.first_gap(len);
        }
        let end = start.checked_add(len).filter(|&end| end <= limit)?;
        let first = self.lowest_free.swap(SLOTS, Relaxed);
        let index = (first..SLOTS).chain(0..first).find(|&index| !self.slots[index].is_live())?;
        self.lowest_free.fetch_min(index + 1, Relaxed);
        self.used.fetch_max(index + 1, Relaxed);
        self.end.fetch_max(end, Relaxed);
        let slot = &self.slots[index];
        slot.start.store(start, Relaxed);
        slot.end.store(end, Relaxed);
        let live = slot.state.load(Relaxed) | LIVE;
        slot.state.store(live + 1, Release);
        Some((live + index as u64, start))
    }

    /// For a segment whose key has yet to be given to anyone.
    pub fn mark(&self, key: u64, mark: u64) {
        self.slots[(key & COUNT) as usize].mark.store(mark, Release);
    }

    /// For a segment that this process has attached.
    pub fn mark_of(&self, key: u64) -> u64 {
        self.slots[(key & COUNT) as usize].mark.load(Acquire)
    }

    /// Counts one more mapping, and returns its place. `None` if the segment has gone.
    pub fn attach(&self, key: u64) -> Option<Range<u64>> {
        self.change(key, |state| state + 1).map(|(slot, _)| slot.place())
    }

    /// The place of a segment that this process has attached.
    pub fn place(&self, key: u64) -> Option<Range<u64>> {
        self.change(key, |state| state).map(|(slot, _)| slot.place())
    }

    /// Counts one mapping less. If that ends the segment, `erase` is to make its place zeros again,
    /// and say whether it could.
    pub fn detach(&self, key: u64, discard: bool, erase: impl FnOnce(Range<u64>) -> bool) {
        let next = |state| (state - 1) | if discard { DISCARDED } else { 0 };
        if let Some((slot, state)) = self.change(key, next)
            && has_ended(next(state))
            && erase(slot.place())
        {
            slot.state.store((state - state % GENERATION).wrapping_add(GENERATION), Release);
            self.lowest_free.fetch_min((key & COUNT) as usize, Relaxed);
        }
    }

    /// Returns the state from before, unless the segment has gone.
    fn change(&self, key: u64, next: impl Fn(u64) -> u64) -> Option<(&Slot, u64)> {
        let slot = self.slots.get((key & COUNT) as usize).filter(|_| key & LIVE != 0)?;
        let is_current = |state| state / LIVE == key / LIVE && !has_ended(state);
        let changed =
            slot.state.fetch_update(AcqRel, Acquire, |it| is_current(it).then(|| next(it)));
        Some((slot, changed.ok()?))
    }

    fn first_gap(&self, len: u64) -> u64 {
        let slots = &self.slots[..self.used.load(Relaxed)];
        let mut places: Vec<_> = slots.iter().filter(|it| it.is_live()).map(Slot::place).collect();
        places.sort_unstable_by_key(|place| place.start);
        self.end.store(places.last().map_or(0, |place| place.end), Relaxed);
        let mut start = self.floor.load(Relaxed);
        for place in places {
            if place.start - start >= len {
                break;
            }
            start = place.end;
        }
        start
    }
}

fn has_ended(state: u64) -> bool {
    state & (DISCARDED | COUNT) == DISCARDED
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Box<Segments> {
        let layout = std::alloc::Layout::new::<Segments>();
        // SAFETY: all zeros is a valid table.
        let table: Box<Segments> =
            unsafe { Box::from_raw(std::alloc::alloc_zeroed(layout).cast()) };
        table.keep_first(10);
        table
    }

    fn free(table: &Segments, key: u64) -> Option<Range<u64>> {
        let mut erased = None;
        table.detach(key, true, |place| erased.replace(place).is_none());
        erased
    }

    #[test]
    fn a_place_is_used_again_only_after_its_last_mapping() {
        let table = table();
        let (key, start) = table.allocate(60, 100, true).unwrap();
        assert_eq!((start, table.attach(key)), (10, Some(10..70)));
        assert_eq!((free(&table, key), table.allocate(60, 100, true)), (None, None));
        assert_eq!(free(&table, key), Some(10..70));
        assert_eq!(table.allocate(90, 100, true).unwrap().1, 10);
    }

    #[test]
    fn gaps_of_different_sizes_join_and_are_found_at_the_end_of_the_file() {
        for is_tight in [true, false] {
            let table = table();
            let keys = [20, 30, 40].map(|len| table.allocate(len, 100, is_tight).unwrap().0);
            free(&table, keys[1]);
            assert_eq!(table.allocate(31, 100, is_tight), None);
            free(&table, keys[0]);
            let starts = [45, 5].map(|len| table.allocate(len, 100, is_tight).unwrap().1);
            assert_eq!((starts, table.allocate(1, 100, is_tight)), ([10, 55], None));
        }
    }

    #[test]
    fn an_old_key_reaches_no_new_segment_as_its_generation_wraps() {
        let (table, mut old) = (table(), Vec::new());
        table.slots[0].state.store(0_u64.wrapping_sub(2 * GENERATION), Relaxed);
        for _ in 0..4 {
            let (key, _) = table.allocate(5, 100, true).unwrap();
            assert!(key & COUNT == 0 && key != 0 && key != u64::MAX);
            assert!(
                old.iter().all(|&old| table.attach(old).is_none() && free(&table, old).is_none())
            );
            assert_eq!(free(&table, key), Some(10..15));
            old.push(key);
        }
    }

    #[test]
    fn a_full_table_refuses_until_a_segment_ends() {
        let table = table();
        let keys: Vec<_> = std::iter::from_fn(|| table.allocate(1, u64::MAX, false)).collect();
        assert_eq!(keys.len(), SLOTS);
        free(&table, keys[7].0);
        assert!(table.allocate(1, u64::MAX, false).is_some());
    }
}
