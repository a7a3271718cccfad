//! Keeps the steps among leaders in the order of their calls. Hosts reach them in different orders,
//! and a BCOL whose messages carry no tag needs one order on all ranks.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

#[derive(Default)]
pub struct Turns {
    issued: Cell<u64>,
    /// Oldest first.
    waiting: RefCell<VecDeque<u64>>,
}

/// A place in the line, which is given up when this is dropped.
pub struct Turn<'a> {
    turns: &'a Turns,
    number: u64,
}

impl Turns {
    pub fn join(&self) -> Turn<'_> {
        let number = self.issued.replace(self.issued.get() + 1);
        self.waiting.borrow_mut().push_back(number);
        Turn { turns: self, number }
    }
}

impl Turn<'_> {
    pub fn is_due(&self) -> bool {
        self.turns.waiting.borrow().front() == Some(&self.number)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut waiting = self.turns.waiting.borrow_mut();
        waiting.binary_search(&self.number).map(|index| waiting.remove(index)).ok();
    }
}
