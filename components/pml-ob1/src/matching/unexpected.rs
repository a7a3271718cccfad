//! Messages that wait for their receives. Each is known by a small number of the caller's choosing.

use super::chains::Chains;
use super::{Key, SEARCH_DEPTH};
use std::collections::VecDeque;
use tutti_abi::pml::Envelope;

const WILDEST: usize = 3;

#[derive(Default)]
pub struct Unexpected {
    recent: VecDeque<(Key, usize)>,
    /// How many are indexed. They are all older than the recent ones.
    indexed: usize,
    /// By message, for those that are indexed.
    keys: Vec<Key>,
    /// By wildness. Each has all the indexed messages, or none until a receive needs it.
    chains: [Chains; 4],
    is_kept: [bool; 4],
}

enum Place {
    Recent(usize),
    Indexed(usize),
}

impl Unexpected {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed
    }

    #[inline]
    pub fn push(&mut self, key: Key, message: usize) {
        self.recent.push_back((key, message));
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.chains[WILDEST].all().chain(self.recent.iter().map(|&(_, message)| message))
    }

    /// The oldest message that `wanted` accepts.
    pub fn peek(&mut self, wanted: Key) -> Option<usize> {
        Some(match self.find(wanted)? {
            Place::Recent(place) => self.recent[place].1,
            Place::Indexed(message) => message,
        })
    }

    /// Most likely what [`Self::take`] will give from a deep queue. It starts on the cache misses
    /// of that, which would otherwise come one after another.
    #[inline]
    pub fn anticipate(&self, wanted: Key) -> Option<usize> {
        let likely = (self.indexed > 0).then(|| self.chains[wanted.wildness()].guess(wanted))??;
        self.chains[WILDEST].prefetch(likely);
        Some(likely)
    }

    /// As [`Self::peek`], removing it.
    #[inline]
    pub fn take(&mut self, wanted: Key) -> Option<usize> {
        Some(match self.find(wanted)? {
            Place::Recent(0) => self.recent.pop_front()?.1,
            Place::Recent(place) => self.recent.remove(place)?.1,
            Place::Indexed(message) => self.remove_indexed(message),
        })
    }

    /// Removes the newest message of `key` that `is_it`.
    pub fn withdraw(&mut self, key: Key, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        self.index_recent();
        let found = self.chains_for(key).members(key).filter(|&message| is_it(message)).last();
        found.map(|message| self.remove_indexed(message))
    }

    /// Removes every message of `context`.
    pub fn remove_all(&mut self, context: u32) -> Vec<usize> {
        let any = Key { context, source: Envelope::ANY, tag: Envelope::ANY };
        std::iter::from_fn(|| self.take(any)).collect()
    }

    #[inline(never)]
    fn remove_indexed(&mut self, message: usize) -> usize {
        for (chains, _) in self.chains.iter_mut().zip(self.is_kept).filter(|(_, is_kept)| *is_kept)
        {
            chains.remove(message);
        }
        self.indexed -= 1;
        if self.indexed == 0 {
            self.is_kept = [false; 4];
        }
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
        // One pass fills all the chains that are kept by then.
        self.chains_for(wanted);
        self.index_recent();
        self.find_indexed(wanted)
    }

    #[inline]
    fn find_indexed(&mut self, wanted: Key) -> Option<Place> {
        if self.indexed == 0 {
            return None;
        }
        self.chains_for(wanted).first(wanted).map(Place::Indexed)
    }

    #[inline(never)]
    fn chains_for(&mut self, wanted: Key) -> &Chains {
        let wildness = wanted.wildness();
        if !std::mem::replace(&mut self.is_kept[wildness], true)
            && let Ok([chains, wildest]) = self.chains.get_disjoint_mut([wildness, WILDEST])
        {
            for message in wildest.all() {
                chains.push(self.keys[message].patterns()[wildness], message);
            }
        }
        &self.chains[wildness]
    }

    #[inline(never)]
    fn index_recent(&mut self) {
        self.is_kept[WILDEST] = true;
        self.indexed += self.recent.len();
        for (key, message) in self.recent.drain(..) {
            self.keys.resize(self.keys.len().max(message + 1), key);
            self.keys[message] = key;
            for wildness in (0..=WILDEST).filter(|&wildness| self.is_kept[wildness]) {
                self.chains[wildness].push(key.patterns()[wildness], message);
            }
        }
    }
}
