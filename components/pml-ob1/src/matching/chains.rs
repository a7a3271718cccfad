//! A first-in, first-out list for each key, with no allocation per list.
//!
//! With many keys the time goes into cache misses. So the hash table is four bytes to a key, and
//! keeps consecutive tags side by side, which a general one would scatter.

use super::{Key, prefetch};
use std::iter::successors;

const END: u32 = u32::MAX;
/// In place of the next list, for a member that is not the first of its own.
const FOLLOWER: u32 = u32::MAX - 1;
const FEWEST_BUCKETS: usize = 64;

/// Each list is a ring, so its last member comes `before` its first.
#[derive(Clone, Copy)]
struct Node {
    key: Key,
    before: u32,
    after: u32,
    /// The first member of the next list in the same bucket.
    next_list: u32,
}

/// Lists of small numbers, each of which is in at most one list.
#[derive(Default)]
pub struct Chains {
    /// The first member of each one's first list. There are none, or a power of two.
    buckets: Vec<u32>,
    /// By member.
    nodes: Vec<Node>,
    lists: usize,
    /// The most lists since there were last none.
    peak: usize,
}

impl Chains {
    #[inline(always)]
    pub fn push(&mut self, key: Key, member: usize) {
        if self.lists >= self.buckets.len() {
            self.grow();
        }
        if self.nodes.len() <= member {
            self.extend_to(member);
        }
        let (bucket, own) = (self.bucket_of(key), member as u32);
        let first = self.first_in(bucket, key);
        let mut node = Node { key, before: own, after: own, next_list: FOLLOWER };
        if let Some(first) = first {
            let last = std::mem::replace(&mut self.nodes[first].before, own);
            self.nodes[last as usize].after = own;
            (node.before, node.after) = (last, first as u32);
        } else {
            node.next_list = std::mem::replace(&mut self.buckets[bucket], own);
            self.lists += 1;
            self.peak = self.peak.max(self.lists);
        }
        self.nodes[member] = node;
    }

    #[cold]
    fn extend_to(&mut self, member: usize) {
        let key = Key { context: 0, source: 0, tag: 0 };
        self.nodes.resize(member + 1, Node { key, before: END, after: END, next_list: END });
    }

    pub fn key_of(&self, member: usize) -> Key {
        self.nodes[member].key
    }

    #[inline]
    pub fn first(&self, key: Key) -> Option<usize> {
        self.first_in(self.bucket_of(key), key)
    }

    #[inline(always)]
    fn first_in(&self, bucket: usize, key: Key) -> Option<usize> {
        self.lists_from(*self.buckets.get(bucket)?).find(|&first| self.nodes[first].key == key)
    }

    /// Most likely [`Self::first`], a cache miss sooner.
    #[inline]
    pub fn guess(&self, key: Key) -> Option<usize> {
        self.buckets.get(self.bucket_of(key)).filter(|&&it| it != END).map(|&it| it as usize)
    }

    #[inline]
    pub fn prefetch(&self, member: usize) {
        prefetch(self.nodes.as_ptr().wrapping_add(member));
    }

    pub fn newest_first(&self, key: Key) -> impl Iterator<Item = usize> {
        let (first, before) = (self.first(key), |member: usize| self.nodes[member].before as usize);
        successors(first.map(before), move |&member| {
            (Some(member) != first).then(|| before(member))
        })
    }

    /// List by list, each with its oldest first.
    pub fn all(&self) -> impl Iterator<Item = usize> {
        self.firsts().flat_map(|first| self.list(Some(first)))
    }

    /// Removes [`Self::first`].
    #[inline(always)]
    pub fn pop(&mut self, key: Key) -> Option<usize> {
        let (bucket, mut previous) = (self.bucket_of(key), END);
        let mut first = *self.buckets.get(bucket)?;
        loop {
            let node = self.nodes.get(first as usize)?;
            if node.key == key {
                self.unhang(bucket, previous, first as usize);
                return Some(first as usize);
            }
            (previous, first) = (first, node.next_list);
        }
    }

    #[inline]
    pub fn remove(&mut self, member: usize) {
        let Node { key, next_list, .. } = self.nodes[member];
        if next_list == FOLLOWER {
            return self.close_ring_without(member);
        }
        let bucket = self.bucket_of(key);
        let earlier = self.lists_from(self.buckets[bucket]).take_while(|&first| first != member);
        self.unhang(bucket, earlier.last().map_or(END, |it| it as u32), member);
    }

    #[inline(always)]
    fn close_ring_without(&mut self, member: usize) {
        let Node { before, after, .. } = self.nodes[member];
        self.nodes[before as usize].after = after;
        self.nodes[after as usize].before = before;
    }

    /// Removes the first member of a list, which comes after the list `previous` in its bucket.
    #[inline(always)]
    fn unhang(&mut self, bucket: usize, previous: u32, first: usize) {
        let Node { after, next_list, .. } = self.nodes[first];
        let is_last = after as usize == first;
        if !is_last {
            self.close_ring_without(first);
            self.nodes[after as usize].next_list = next_list;
        }
        let heir = if is_last { next_list } else { after };
        match self.nodes.get_mut(previous as usize) {
            Some(previous) => previous.next_list = heir,
            None => self.buckets[bucket] = heir,
        }
        self.lists -= usize::from(is_last);
        if self.lists == 0 {
            self.shrink();
        }
    }

    /// `all` walks every bucket, so one deep spell must not tax all shallow ones after it.
    #[cold]
    fn shrink(&mut self) {
        let needed = FEWEST_BUCKETS.max(std::mem::take(&mut self.peak).next_power_of_two());
        self.buckets.truncate(4 * needed);
    }

    #[inline]
    fn bucket_of(&self, Key { context, source, tag }: Key) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let (tag, count) = (u64::from(tag as u32), self.buckets.len().max(1));
        let sender = (u64::from(context) << 32 | u64::from(source as u32)).wrapping_mul(ODD);
        let start = (sender ^ sender >> 32 ^ tag >> count.trailing_zeros()).wrapping_mul(ODD) >> 32;
        (start + tag) as usize & (count - 1)
    }

    fn hang(&mut self, first: usize) {
        let bucket = self.bucket_of(self.nodes[first].key);
        self.nodes[first].next_list = std::mem::replace(&mut self.buckets[bucket], first as u32);
    }

    #[cold]
    fn grow(&mut self) {
        let firsts: Vec<_> = self.firsts().collect();
        self.buckets = vec![END; FEWEST_BUCKETS.max(2 * self.buckets.len())];
        firsts.into_iter().for_each(|first| self.hang(first));
    }

    fn firsts(&self) -> impl Iterator<Item = usize> {
        self.buckets.iter().flat_map(|&start| self.lists_from(start))
    }

    #[inline]
    fn lists_from(&self, start: u32) -> impl Iterator<Item = usize> {
        let member = |number: u32| (number != END).then_some(number as usize);
        successors(member(start), move |&first| member(self.nodes[first].next_list))
    }

    fn list(&self, first: Option<usize>) -> impl Iterator<Item = usize> {
        let next = |&member: &usize| Some(self.nodes[member].after as usize);
        successors(first, move |member| next(member).filter(|&next| Some(next) != first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regular_keys_spread_over_the_buckets_and_survive_growth() {
        for (contexts, sources, tags) in [(0, 0, 1), (0, 0, 64), (0, 0, 4096), (0, 1, 0), (5, 0, 0)]
        {
            let key =
                |n: i32| Key { context: contexts * n as u32, source: sources * n, tag: tags * n };
            let (mut chains, count) = (Chains::default(), 5000);
            (0..2 * count).for_each(|member| chains.push(key(member % count), member as usize));
            let crowd = chains.buckets.iter().map(|&start| chains.lists_from(start).count()).max();
            assert!(crowd <= Some(10), "{crowd:?} lists share a bucket, with {:?}", key(1));
            for member in 0..2 * count {
                assert_eq!(chains.first(key(member % count)), Some(member as usize));
                chains.remove(member as usize);
            }
            assert_eq!(chains.all().count(), 0);
            chains.push(key(1), 0);
            chains.remove(0);
            assert_eq!(chains.buckets.len(), 4 * FEWEST_BUCKETS);
        }
    }
}
