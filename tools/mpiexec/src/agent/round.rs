//! One host's part in a round: the fences and values from `MPI_Init` to `MPI_Finalize`.
//!
//! A wrapper script may run one MPI program after another. Each is a round, and so are the sessions
//! that follow an `MPI_Finalize`.

use crate::messages::{Key, Protocol};
use serde_bytes::ByteBuf;
use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;

#[derive(Default)]
pub struct Round {
    /// Let go once all have it, so that it is freed when they end.
    pub memory: Option<OwnedFd>,
    pub joined: usize,
    pub protocols: Vec<Protocol>,
    /// The local ranks that are at the fence, and how many it does not wait for.
    pub fencing: HashSet<usize>,
    pub dead: usize,
    own: HashMap<Key, Vec<u8>>,
    unsent: HashSet<Key>,
    /// What other hosts have put, or have not, as of the last fence. Each is fetched once.
    fetched: HashMap<Key, Option<Vec<u8>>>,
    asked: HashSet<Key>,
}

impl Round {
    pub fn new(memory: OwnedFd) -> Self {
        Self { memory: Some(memory), ..Self::default() }
    }

    pub fn put(&mut self, key: Key, value: Vec<u8>) {
        self.unsent.insert(key.clone());
        self.own.insert(key, value);
    }

    /// `None` if only the supervisor can say.
    pub fn get(&self, key: &Key) -> Option<Option<&Vec<u8>>> {
        self.own.get(key).map(Some).or_else(|| self.fetched.get(key).map(Option::as_ref))
    }

    /// Returns whether nobody has asked yet.
    pub fn ask_for(&mut self, key: &Key) -> bool {
        self.asked.insert(key.clone())
    }

    pub fn learn(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.asked.remove(&key);
        self.fetched.insert(key, value);
    }

    /// The values that have been put since the last fence.
    pub fn enter_fence(&mut self) -> Vec<(Key, ByteBuf)> {
        self.fencing.clear();
        self.fetched.clear();
        let entry = |key: Key| (key.clone(), self.own[&key].clone().into());
        self.unsent.drain().map(entry).collect()
    }
}
