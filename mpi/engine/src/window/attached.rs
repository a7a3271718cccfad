//! The memory that a program has attached to a dynamic window.

use crate::{Result, fail};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Attached {
    /// Lengths, by address.
    regions: BTreeMap<usize, usize>,
    /// The addresses of regions of no bytes, which overlap nothing.
    empty: Vec<usize>,
}

impl Attached {
    pub fn add(&mut self, start: usize, len: usize) -> Result<()> {
        if len == 0 {
            self.empty.push(start);
            return Ok(());
        }
        let before_end = self.regions.range(..start.saturating_add(len)).next_back();
        if let Some((&other, &len)) = before_end.filter(|&(other, len)| other + len > start) {
            return Err(fail!(
                ERR_RMA_ATTACH,
                "the memory overlaps the {len} bytes attached at {other:#x}; detach those first"
            ));
        }
        self.regions.insert(start, len);
        Ok(())
    }

    /// Says whether a region began there. An empty one goes first, lest a lawful access be refused.
    pub fn remove(&mut self, start: usize) -> bool {
        let empty = self.empty.iter().position(|&it| it == start);
        empty.map(|at| self.empty.swap_remove(at)).or_else(|| self.regions.remove(&start)).is_some()
    }

    pub fn covers(&self, Range { start: mut at, end }: Range<usize>) -> bool {
        while at < end {
            match self.regions.range(..=at).next_back() {
                Some((start, len)) if start + len > at => at = start + len,
                _ => return false,
            }
        }
        true
    }
}
