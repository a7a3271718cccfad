//! Messages that wait for their receives. Each is known by a small number of the caller's choosing.

use super::chains::Chains;
use super::names::Names;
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
    /// One for each kind of [`Name`].
    names: [Names<(Key, Option<usize>)>; 2],
}

/// How a sender names a message that it wants back.
#[derive(Clone, Copy)]
pub enum Name {
    /// By the send that waits for an answer.
    Send,
    /// By the number of its packet.
    Packet,
}

enum Found {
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
    #[inline]
    pub fn peek(&mut self, wanted: Key) -> Option<usize> {
        Some(match self.find(wanted)? {
            Found::Recent(place) => self.recent[place].1,
            Found::Indexed(message) => message,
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
            Found::Recent(0) => self.recent.pop_front()?.1,
            Found::Recent(place) => self.recent.remove(place)?.1,
            Found::Indexed(message) => self.remove_indexed(message),
        })
    }

    /// The newest message of `key` whose name of that kind was `number` when it was first sought.
    pub fn named(
        &mut self,
        key: Key,
        (kind, number): (Name, usize),
        name_of: impl Fn(usize) -> Option<usize>,
    ) -> Option<usize> {
        self.index_recent();
        self.chains_for(key);
        let (chains, names) = (&self.chains[key.wildness()], &mut self.names[kind as usize]);
        names.find(chains, key, (key, Some(number)), |message| (key, name_of(message)))
    }

    /// Removes every message of `context`.
    pub fn remove_all(&mut self, context: u32) -> Vec<usize> {
        let any = Key { context, source: Envelope::ANY, tag: Envelope::ANY };
        std::iter::from_fn(|| self.take(any)).collect()
    }

    #[inline(never)]
    pub fn remove_indexed(&mut self, message: usize) -> usize {
        self.names.iter_mut().for_each(|names| names.forget(message));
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

    /// Most probes find no message at all, and most receives after a probe want the first.
    #[inline(always)]
    fn find(&mut self, wanted: Key) -> Option<Found> {
        match self.recent.front() {
            None if self.indexed == 0 => None,
            Some(&(key, _)) if self.indexed == 0 && wanted.accepts(key) => Some(Found::Recent(0)),
            _ => self.search(wanted),
        }
    }

    #[inline(never)]
    fn search(&mut self, wanted: Key) -> Option<Found> {
        if let Some(place) = self.find_indexed(wanted) {
            return Some(place);
        }
        let mut front = self.recent.iter().take(SEARCH_DEPTH);
        if let Some(place) = front.position(|(key, _)| wanted.accepts(*key)) {
            return Some(Found::Recent(place));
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
    fn find_indexed(&mut self, wanted: Key) -> Option<Found> {
        if self.indexed == 0 {
            return None;
        }
        self.chains_for(wanted).first(wanted).map(Found::Indexed)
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
