//! A map whose recent keys are found by one comparison. Hashing would be a fifth of the profile's cost.

use rustc_hash::FxHashMap;
use std::hash::Hash;

const WAYS: usize = 256;

pub trait Key: Copy + Eq + Hash {
    /// Differs in its low bits between keys that are used together.
    fn hint(self) -> usize;
}

pub struct RecentMap<K, V> {
    recent: [Option<(K, V)>; WAYS],
    all: FxHashMap<K, V>,
}

impl<K: Key, V: Copy> RecentMap<K, V> {
    pub fn new() -> Self {
        Self { recent: [None; WAYS], all: FxHashMap::default() }
    }

    #[inline(always)]
    pub fn get(&mut self, key: K) -> Option<V> {
        match self.recent[key.hint() % WAYS] {
            Some((known, value)) if known == key => Some(value),
            _ => self.fetch(key),
        }
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.all.insert(key, value);
        self.fetch(key);
    }

    #[cold]
    fn fetch(&mut self, key: K) -> Option<V> {
        let value = *self.all.get(&key)?;
        self.recent[key.hint() % WAYS] = Some((key, value));
        Some(value)
    }
}

impl Key for u32 {
    #[inline(always)]
    fn hint(self) -> usize {
        // A grid's neighbours are often a power of two apart.
        (self ^ self >> 8 ^ self >> 16) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_displace_each_other_keep_their_values() {
        let (mut map, keys) = (RecentMap::new(), 0..4 * WAYS as u32);
        keys.clone().for_each(|key| map.insert(key, key));
        keys.clone().rev().for_each(|key| map.insert(key, key + 1));
        assert!(keys.clone().all(|key| map.get(key) == Some(key + 1)));
        assert_eq!(map.get(keys.end), None);
    }
}
