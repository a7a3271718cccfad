//! The fences and values of a job that spans hosts.

use crate::messages::Key;
use serde_bytes::ByteBuf;
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Exchange {
    rounds: HashMap<usize, Round>,
    /// Hosts that the job goes on without.
    excused: HashSet<usize>,
}

#[derive(Default)]
struct Round {
    /// The hosts that are at the fence.
    fencing: HashSet<usize>,
    values: HashMap<Key, ByteBuf>,
}

impl Exchange {
    pub fn enter_fence(&mut self, round: usize, host: usize, values: Vec<(Key, ByteBuf)>) {
        let round = self.rounds.entry(round).or_default();
        round.values.extend(values);
        round.fencing.insert(host);
    }

    /// No fence waits for `host` any more.
    pub fn excuse(&mut self, host: usize) {
        self.excused.insert(host);
        self.rounds.values_mut().for_each(|round| _ = round.fencing.remove(&host));
    }

    /// Ends the fence that all `hosts` have reached, if there is one, and returns its round.
    pub fn end_fence(&mut self, hosts: usize) -> Option<usize> {
        let awaited = Some(hosts - self.excused.len()).filter(|&hosts| hosts > 0)?;
        let (&number, round) = self.rounds.iter_mut().find(|it| it.1.fencing.len() == awaited)?;
        round.fencing.clear();
        // Every rank has left the earlier rounds.
        self.rounds.retain(|&other, _| other >= number);
        Some(number)
    }

    pub fn get(&self, round: usize, key: &Key) -> Option<ByteBuf> {
        self.rounds.get(&round)?.values.get(key).cloned()
    }
}
