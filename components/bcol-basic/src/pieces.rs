//! A vector cut evenly into pieces.

use std::ops::Range;
use tutti_abi::{Source, Target};

/// Pieces of whole elements, whose lengths differ by at most one element.
#[derive(Clone, Copy)]
pub struct Pieces {
    element: usize,
    shortest: usize,
    longer: usize,
}

impl Pieces {
    pub fn new(len: usize, element: usize, count: usize) -> Self {
        Self { element, shortest: len / element / count, longer: len / element % count }
    }

    pub fn longest(&self) -> usize {
        self.start(1)
    }

    pub fn source<'a>(&self, whole: Source<'a>, pieces: Range<usize>) -> Source<'a> {
        whole.slice(self.start(pieces.start), self.start(pieces.end) - self.start(pieces.start))
    }

    pub fn target<'a>(&self, whole: Target<'a>, pieces: Range<usize>) -> Target<'a> {
        whole.slice(self.start(pieces.start), self.start(pieces.end) - self.start(pieces.start))
    }

    fn start(&self, piece: usize) -> usize {
        (piece * self.shortest + piece.min(self.longer)) * self.element
    }
}
