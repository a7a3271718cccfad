//! The fences and values of a job that spans hosts.

use crate::messages::Key;
use serde_bytes::ByteBuf;
use std::collections::HashMap;

#[derive(Default)]
pub struct Exchange {
    /// By round: how many hosts are at the fence, and all that has been put.
    rounds: HashMap<usize, (usize, HashMap<Key, ByteBuf>)>,
}

impl Exchange {
    /// Takes one host's values. Returns whether it is the last of `hosts` to reach the fence.
    pub fn enter_fence(&mut self, round: usize, values: Vec<(Key, ByteBuf)>, hosts: usize) -> bool {
        let (fencing, known) = self.rounds.entry(round).or_default();
        known.extend(values);
        *fencing = (*fencing + 1) % hosts;
        let is_last = *fencing == 0;
        if is_last {
            // Every rank has left the earlier rounds.
            self.rounds.retain(|&other, _| other >= round);
        }
        is_last
    }

    pub fn get(&self, round: usize, key: &Key) -> Option<ByteBuf> {
        self.rounds.get(&round)?.1.get(key).cloned()
    }
}
