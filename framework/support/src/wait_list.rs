//! Who has work left over.

use std::collections::VecDeque;

/// Small numbers, such as peers', in the order in which they joined, each at most once.
#[derive(Default)]
pub struct WaitList {
    order: VecDeque<usize>,
    waiting: Vec<bool>,
}

impl WaitList {
    #[inline]
    pub fn join(&mut self, who: usize) {
        if self.waiting.len() <= who {
            self.waiting.resize(who + 1, false);
        }
        if !std::mem::replace(&mut self.waiting[who], true) {
            self.order.push_back(who);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<usize> {
        self.order.pop_front().inspect(|&who| self.waiting[who] = false)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.order.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
