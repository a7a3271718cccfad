//! An aggregator's working copies between two accesses.

use super::pages::Pages;
use std::cell::Cell;

/// So much is kept, which is enough for a local file. The allocator would give it back to the kernel,
/// and page faults would take a third of the next access.
const KEPT_BYTES: usize = 4 << 20;

thread_local!(static SPARES: Cell<Option<Spares>> = const { Cell::new(None) });

#[derive(Default)]
pub(super) struct Spares {
    pub pages: Pages,
    /// What it holds for each rank.
    pub copies: Vec<Vec<u8>>,
}

impl Spares {
    pub fn take(ranks: usize) -> Self {
        let mut spares = SPARES.try_with(Cell::take).ok().flatten().unwrap_or_default();
        spares.copies.resize(ranks, Vec::new());
        // A read that fails must not hand out the bytes of an earlier access.
        spares.copies.iter_mut().for_each(Vec::clear);
        spares
    }

    pub fn keep(self) {
        let lists = size_of_val(&*self.copies);
        let copies: usize = self.copies.iter().map(Vec::capacity).sum();
        if self.pages.capacity() + lists + copies <= KEPT_BYTES {
            // A thread that is ending has no use for them.
            let _ = SPARES.try_with(|spares| spares.set(Some(self)));
        }
    }
}
