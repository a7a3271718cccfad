//! The numbers of one series' calls that have not ended. They begin in order, and mostly end so.

use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Active {
    /// Rising, each with whether it is still active, as the first always is.
    calls: VecDeque<(u64, bool)>,
    ended: usize,
}

impl Active {
    #[inline]
    pub fn begin(&mut self, number: u64) {
        self.calls.push_back((number, true));
    }

    #[inline]
    pub fn end(&mut self, number: u64) {
        if self.oldest() != Some(number) {
            return self.end_out_of_order(number);
        }
        self.calls.pop_front();
        while self.calls.front().is_some_and(|&(_, is_active)| !is_active) {
            self.calls.pop_front();
            self.ended -= 1;
        }
    }

    fn end_out_of_order(&mut self, number: u64) {
        let index = self.index_of(number).expect("only an active call ends");
        (self.calls[index].1, self.ended) = (false, self.ended + 1);
        if self.ended > self.calls.len() / 2 {
            self.calls.retain(|&(_, is_active)| is_active);
            self.ended = 0;
        }
    }

    #[inline]
    pub fn oldest(&self) -> Option<u64> {
        self.calls.front().map(|&(number, _)| number)
    }

    pub fn contains(&self, number: u64) -> bool {
        self.index_of(number).is_some_and(|index| self.calls[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.calls.iter().filter(|(_, is_active)| *is_active).map(|&(number, _)| number)
    }

    fn index_of(&self, number: u64) -> Option<usize> {
        self.calls.binary_search_by_key(&number, |&(number, _)| number).ok()
    }
}

#[test]
fn it_is_a_set_whose_memory_follows_its_members_in_whatever_order_they_end() {
    let (mut active, mut model) = (Active::default(), Vec::new());
    for number in 0..3000_u64 {
        active.begin(number);
        model.push(number);
        while model.len() > 1 + number as usize * 7 % 23 {
            // The oldest lives long, as a persistent call may.
            let spared = usize::from(number < 2000);
            active.end(model.remove(spared + number as usize * 31 % (model.len() - spared)));
        }
        assert!(active.iter().eq(model.iter().copied()));
        assert_eq!(active.oldest(), model.first().copied());
        assert_eq!(active.contains(number / 2), model.contains(&(number / 2)));
        assert!(active.calls.len() <= 2 * 24);
    }
}
