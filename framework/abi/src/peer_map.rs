//! A table of peers whose size does not depend on the job's.

use crate::Peer;
use rustc_hash::FxHashMap;

/// Peers that are found by index, which is quickest. The rest are hashed.
const INDEXED: usize = 512;

/// A value for each peer that has been given one. Values do not move.
pub struct PeerMap<T> {
    indexed: Vec<Option<Box<T>>>,
    hashed: FxHashMap<Peer, Box<T>>,
}

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self { indexed: Vec::new(), hashed: FxHashMap::default() }
    }
}

#[allow(missing_docs)]
impl<T> PeerMap<T> {
    #[inline(always)]
    pub fn get(&self, peer: Peer) -> Option<&T> {
        match self.indexed.get(peer.index()) {
            Some(value) => value.as_deref(),
            None => self.get_hashed(peer),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut T> {
        #[cold]
        fn hashed<T>(table: &mut FxHashMap<Peer, Box<T>>, peer: Peer) -> Option<&mut T> {
            table.get_mut(&peer).map(|value| &mut **value)
        }
        match self.indexed.get_mut(peer.index()) {
            Some(value) => value.as_deref_mut(),
            None => hashed(&mut self.hashed, peer),
        }
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, peer: Peer, make: impl FnOnce() -> T) -> &mut T {
        if peer.index() >= self.indexed.len() {
            return self.beyond_the_index(peer, make);
        }
        self.indexed[peer.index()].get_or_insert_with(|| Box::new(make()))
    }

    pub fn remove(&mut self, peer: Peer) -> Option<Box<T>> {
        match self.indexed.get_mut(peer.index()) {
            Some(value) => value.take(),
            None => self.hashed.remove(&peer),
        }
    }

    /// In no particular order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Peer, &mut T)> {
        let indexed = (0..).map(Peer).zip(&mut self.indexed);
        let indexed = indexed.filter_map(|(peer, value)| Some((peer, value.as_deref_mut()?)));
        indexed.chain(self.hashed.iter_mut().map(|(&peer, value)| (peer, &mut **value)))
    }

    #[cold]
    fn get_hashed(&self, peer: Peer) -> Option<&T> {
        self.hashed.get(&peer).map(|value| &**value)
    }

    #[cold]
    fn beyond_the_index(&mut self, peer: Peer, make: impl FnOnce() -> T) -> &mut T {
        if peer.index() >= INDEXED {
            return self.hashed.entry(peer).or_insert_with(|| Box::new(make()));
        }
        self.indexed.resize_with(peer.index() + 1, || None);
        self.indexed[peer.index()].insert(Box::new(make()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_peer_is_found_again_and_a_high_one_takes_no_room_for_those_below() {
        let (mut map, peers) = (PeerMap::default(), [3, 1 << 20, 511, 512, 0].map(Peer));
        for peer in peers {
            assert_eq!(map.get(peer), None);
            *map.get_or_insert_with(peer, || 0) += peer.0;
        }
        assert_eq!((map.indexed.len(), map.iter_mut().count()), (INDEXED, peers.len()));
        for peer in peers {
            assert_eq!(map.get_mut(peer).copied(), Some(peer.0));
            assert_eq!((map.remove(peer), map.get(peer)), (Some(Box::new(peer.0)), None));
        }
    }
}
