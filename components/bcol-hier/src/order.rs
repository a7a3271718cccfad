//! Keeps the steps among leaders in the order of their calls. Hosts reach them in different orders,
//! and a BCOL whose messages carry no tag needs one order on all ranks.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

/// The calls that have not yet started their step among leaders.
#[derive(Default)]
pub struct CallOrder {
    issued: Cell<u64>,
    /// Oldest first.
    waiting: RefCell<VecDeque<u64>>,
}

/// A call's position in the order, which it gives up when this is dropped.
pub struct Position<'a> {
    order: &'a CallOrder,
    number: u64,
}

impl CallOrder {
    pub fn join(&self) -> Position<'_> {
        let number = self.issued.replace(self.issued.get() + 1);
        self.waiting.borrow_mut().push_back(number);
        Position { order: self, number }
    }
}

impl Position<'_> {
    pub fn is_first(&self) -> bool {
        self.order.waiting.borrow().front() == Some(&self.number)
    }
}

impl Drop for Position<'_> {
    fn drop(&mut self) {
        let mut waiting = self.order.waiting.borrow_mut();
        waiting.binary_search(&self.number).map(|index| waiting.remove(index)).ok();
    }
}
