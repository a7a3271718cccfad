//! Receives that wait for their messages.

use super::chains::Chains;
use super::names::Names;
use super::{Key, SEARCH_DEPTH};
use slab::Slab;
use std::collections::VecDeque;

pub struct Posted<T> {
    recent: VecDeque<(Key, T)>,
    /// All older than the recent ones. Each has its age, to keep order across patterns.
    indexed: Slab<(u64, T)>,
    chains: Chains,
    names: Names<usize>,
    /// Indexed receives by wildness, so that patterns not in use are not looked up.
    in_use: [usize; 4],
    next_age: u64,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        let (recent, indexed, chains, names, in_use, next_age) = Default::default();
        Self { recent, indexed, chains, names, in_use, next_age }
    }
}

impl<T> Posted<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed.len()
    }

    #[inline(always)]
    pub fn push(&mut self, wanted: Key, receive: T) {
        self.recent.push_back((wanted, receive));
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let indexed = self.indexed.iter().map(|(_, (_, receive))| receive);
        indexed.chain(self.recent.iter().map(|(_, receive)| receive))
    }

    /// The oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: Key) -> Option<T> {
        if self.indexed.is_empty() && self.recent.front()?.0.accepts(message) {
            return self.recent.pop_front().map(|(_, receive)| receive);
        }
        self.search(message)
    }

    /// Removes the receive of `wanted` that has `name`, which no other pending one has.
    pub fn withdraw(
        &mut self,
        wanted: Key,
        name: usize,
        name_of: impl Fn(&T) -> usize,
    ) -> Option<T> {
        self.index_recent();
        let found =
            self.names.find(&self.chains, wanted, name, |it| name_of(&self.indexed[it].1))?;
        Some(self.remove_indexed(found))
    }

    /// Removes every receive that is `doomed`.
    pub fn remove_all(&mut self, doomed: impl Fn(&T) -> bool) -> Vec<T> {
        self.index_recent();
        let found = self.indexed.iter().filter(|(_, (_, receive))| doomed(receive));
        let found: Vec<_> = found.map(|(member, _)| member).collect();
        found.into_iter().map(|member| self.remove_indexed(member)).collect()
    }

    #[inline(never)]
    fn search(&mut self, message: Key) -> Option<T> {
        self.take_indexed(message).or_else(|| self.search_recent(message))
    }

    #[inline(never)]
    fn search_recent(&mut self, message: Key) -> Option<T> {
        let mut front = self.recent.iter().take(SEARCH_DEPTH);
        if let Some(place) = front.position(|(wanted, _)| wanted.accepts(message)) {
            return self.recent.remove(place).map(|(_, receive)| receive);
        }
        if self.recent.len() <= SEARCH_DEPTH {
            return None;
        }
        self.index_recent();
        self.take_indexed(message)
    }

    #[inline(always)]
    fn take_indexed(&mut self, message: Key) -> Option<T> {
        if self.in_use[0] != self.indexed.len() {
            return self.take_among_wildcards(message);
        }
        let member = self.chains.pop(message)?;
        Some(self.release(member, 0))
    }

    #[inline(never)]
    fn take_among_wildcards(&mut self, message: Key) -> Option<T> {
        let patterns =
            message.patterns().into_iter().zip(self.in_use).filter(|(_, count)| *count > 0);
        let firsts = patterns.filter_map(|(wanted, _)| self.chains.first(wanted));
        let oldest = firsts.min_by_key(|&member| self.indexed[member].0)?;
        Some(self.remove_indexed(oldest))
    }

    #[inline(always)]
    fn remove_indexed(&mut self, member: usize) -> T {
        self.chains.remove(member);
        self.release(member, self.chains.key_of(member).wildness())
    }

    /// For a member that has left its chain.
    #[inline(always)]
    fn release(&mut self, member: usize, wildness: usize) -> T {
        self.in_use[wildness] -= 1;
        self.names.forget(member);
        let (_, receive) = self.indexed.remove(member);
        if self.indexed.is_empty() {
            // The next to be indexed then lie side by side, in whatever order these were taken.
            self.indexed.clear();
        }
        receive
    }

    fn index_recent(&mut self) {
        for (wanted, receive) in self.recent.drain(..) {
            self.chains.push(wanted, self.indexed.insert((self.next_age, receive)));
            self.in_use[wanted.wildness()] += 1;
            self.next_age += 1;
        }
    }
}
