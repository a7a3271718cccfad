//! Finding one member of a long list, to cancel it, without walking the list each time.
//!
//! Members are named only when one of their list is sought. The named ones are always the oldest of a
//! list, so each member is looked at once.

use super::Key;
use super::chains::Chains;
use std::collections::HashMap;
use std::hash::Hash;

pub struct Names<N> {
    members: HashMap<N, usize>,
    /// By member.
    names: Vec<Option<N>>,
}

impl<N> Default for Names<N> {
    fn default() -> Self {
        Self { members: HashMap::new(), names: Vec::new() }
    }
}

impl<N: Copy + Eq + Hash> Names<N> {
    /// The newest member that has `name`, which if there is any is in the list of `key`.
    pub fn find(
        &mut self,
        chains: &Chains,
        key: Key,
        name: N,
        name_of: impl Fn(usize) -> N,
    ) -> Option<usize> {
        let is_unnamed = |&member: &usize| self.names.get(member).is_none_or(Option::is_none);
        let unnamed = Vec::from_iter(chains.newest_first(key).take_while(is_unnamed));
        for member in unnamed.into_iter().rev() {
            let name = name_of(member);
            self.names.resize(self.names.len().max(member + 1), None);
            self.names[member] = Some(name);
            self.members.insert(name, member);
        }
        self.members.get(&name).copied()
    }

    /// For each member that leaves its list.
    #[inline(always)]
    pub fn forget(&mut self, member: usize) {
        if self.names.get(member).is_some_and(Option::is_some) {
            self.forget_name_of(member);
        }
    }

    #[inline(never)]
    fn forget_name_of(&mut self, member: usize) {
        if let Some(name) = self.names[member].take()
            && self.members.get(&name) == Some(&member)
        {
            self.members.remove(&name);
        }
    }
}

#[test]
fn each_member_is_looked_at_once_in_whatever_order_they_are_sought() {
    const COUNT: usize = 5000;
    let (key, looks) = (Key { context: 0, source: 0, tag: 0 }, std::cell::Cell::new(0));
    let (mut chains, mut names) = (Chains::default(), Names::default());
    (0..COUNT).for_each(|member| chains.push(key, member));
    let name_of = |member| {
        looks.set(looks.get() + 1);
        member
    };
    for step in 0..COUNT {
        let sought = step * 2003 % COUNT;
        chains.push(key, COUNT + step);
        assert_eq!(names.find(&chains, key, sought, name_of), Some(sought));
        chains.remove(sought);
        names.forget(sought);
        assert_eq!(names.find(&chains, key, sought, name_of), None);
    }
    assert_eq!(looks.get(), 2 * COUNT);
}
