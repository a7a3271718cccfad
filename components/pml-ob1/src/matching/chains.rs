//! A first-in, first-out list for each key, with no allocation per list.

use super::Key;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Pair {
    before: u32,
    after: u32,
}

/// Lists of small numbers, each of which is in at most one list.
#[derive(Default)]
pub struct Chains {
    /// A list's first member comes `after` its entry here, and its last `before`.
    ends: FxHashMap<Key, Pair>,
    /// By member.
    links: Vec<Pair>,
}

impl Chains {
    pub fn push(&mut self, key: Key, member: usize) {
        let ends = self.ends.entry(key).or_insert(Pair { before: END, after: END });
        if self.links.len() <= member {
            self.links.resize(member + 1, *ends);
        }
        self.links[member] = Pair { before: ends.before, after: END };
        match std::mem::replace(&mut ends.before, member as u32) {
            END => ends.after = member as u32,
            last => self.links[last as usize].after = member as u32,
        }
    }

    /// Oldest first.
    pub fn members(&self, key: Key) -> impl Iterator<Item = usize> {
        let first = self.ends.get(&key).map(|ends| ends.after as usize);
        let next = |&member: &usize| Some(self.links[member].after).filter(|&next| next != END);
        std::iter::successors(first, move |member| next(member).map(|next| next as usize))
    }

    pub fn first(&self, key: Key) -> Option<usize> {
        self.ends.get(&key).map(|ends| ends.after as usize)
    }

    pub fn remove(&mut self, key: Key, member: usize) {
        let Pair { before, after } = self.links[member];
        if before != END {
            self.links[before as usize].after = after;
        }
        if after != END {
            self.links[after as usize].before = before;
        }
        if before != END && after != END {
            return;
        }
        let Entry::Occupied(mut ends) = self.ends.entry(key) else { unreachable!("not a member") };
        match (before, after) {
            (END, END) => drop(ends.remove()),
            (END, _) => ends.get_mut().after = after,
            _ => ends.get_mut().before = before,
        }
    }
}
