//! Puts numbered packets back in order, and spots those that come twice.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    Due,
    Early,
    Double,
}

pub struct Sequencer<T> {
    due: u32,
    parked: BTreeMap<u32, T>,
}

impl<T> Sequencer<T> {
    pub fn starting_at(due: u32) -> Self {
        Self { due, parked: BTreeMap::new() }
    }

    #[inline]
    pub fn turn_of(&self, number: u32) -> Turn {
        match number.wrapping_sub(self.due) as i32 {
            0 => Turn::Due,
            1.. if !self.parked.contains_key(&number) => Turn::Early,
            _ => Turn::Double,
        }
    }

    /// Keeps a packet that is early.
    pub fn park(&mut self, number: u32, packet: T) {
        self.parked.insert(number, packet);
    }

    /// Notes that the due packet was handled. If the next is parked, handle it and call again.
    #[inline]
    pub fn advance(&mut self) -> Option<T> {
        self.due = self.due.wrapping_add(1);
        self.parked.remove(&self.due)
    }
}
