//! Messages that wait for their receives. Each is known by a number of the caller's choosing.

use super::chains::Chains;
use super::{Key, SEARCH_DEPTH};
use slab::Slab;
use std::collections::VecDeque;
use tutti_abi::pml::Envelope;

#[derive(Default)]
pub struct Unexpected {
    recent: VecDeque<(Key, usize)>,
    /// All older than the recent ones.
    indexed: Slab<(Key, usize)>,
    /// By wildness. Every indexed message is in each.
    chains: [Chains; 4],
}

enum Place {
    Recent(usize),
    Indexed(usize),
}

impl Unexpected {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed.len()
    }

    #[inline]
    pub fn push(&mut self, key: Key, message: usize) {
        self.recent.push_back((key, message));
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let all = self.indexed.iter().map(|(_, entry)| entry).chain(&self.recent);
        all.map(|&(_, message)| message)
    }

    /// The oldest message that `wanted` accepts.
    pub fn peek(&mut self, wanted: Key) -> Option<usize> {
        Some(match self.find(wanted)? {
            Place::Recent(place) => self.recent[place].1,
            Place::Indexed(member) => self.indexed[member].1,
        })
    }

    /// As [`Self::peek`], removing it.
    #[inline]
    pub fn take(&mut self, wanted: Key) -> Option<usize> {
        Some(match self.find(wanted)? {
            Place::Recent(0) => self.recent.pop_front()?.1,
            Place::Recent(place) => self.recent.remove(place)?.1,
            Place::Indexed(member) => self.remove_indexed(member),
        })
    }

    /// Removes the newest message of `key` that `is_it`.
    pub fn withdraw(&mut self, key: Key, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        self.index_recent();
        let found = self.chains[0].members(key).filter(|&member| is_it(self.indexed[member].1));
        found.last().map(|member| self.remove_indexed(member))
    }

    /// Removes every message of `context`.
    pub fn remove_all(&mut self, context: u32) -> Vec<usize> {
        let any = Key { context, source: Envelope::ANY, tag: Envelope::ANY };
        std::iter::from_fn(|| self.take(any)).collect()
    }

    fn remove_indexed(&mut self, member: usize) -> usize {
        let (key, message) = self.indexed.remove(member);
        self.chains.iter_mut().zip(key.patterns()).for_each(|(each, key)| each.remove(key, member));
        message
    }

    #[inline]
    fn find(&mut self, wanted: Key) -> Option<Place> {
        if let Some(place) = self.find_indexed(wanted) {
            return Some(place);
        }
        let mut front = self.recent.iter().take(SEARCH_DEPTH);
        if let Some(place) = front.position(|(key, _)| wanted.accepts(*key)) {
            return Some(Place::Recent(place));
        }
        if self.recent.len() <= SEARCH_DEPTH {
            return None;
        }
        self.index_recent();
        self.find_indexed(wanted)
    }

    #[inline]
    fn find_indexed(&self, wanted: Key) -> Option<Place> {
        if self.indexed.is_empty() {
            return None;
        }
        self.chains[wanted.wildness()].first(wanted).map(Place::Indexed)
    }

    #[inline(never)]
    fn index_recent(&mut self) {
        for (key, message) in self.recent.drain(..) {
            let member = self.indexed.insert((key, message));
            self.chains
                .iter_mut()
                .zip(key.patterns())
                .for_each(|(each, key)| each.push(key, member));
        }
    }
}
