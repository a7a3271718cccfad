//! The operation of a reduction, and the order in which to apply it.

use crate::raw::Reduction;
use crate::{Source, Target};
use std::marker::PhantomData;
use std::ops::Range;

/// The operation of a reduction.
#[derive(Clone, Copy)]
pub struct Reducer<'a>(pub(super) *const Reduction, pub(super) PhantomData<&'a Reduction>);

impl<'a> Reducer<'a> {
    /// Its element size, and whether it commutes.
    #[inline(always)]
    pub fn facts(&self) -> &'a Reduction {
        // SAFETY: a call's reduction is valid throughout `'a`.
        unsafe { &*self.0 }
    }

    /// `out = left op right`, where `left` stands for the lower ranks. `out` may be either operand.
    ///
    /// # Panics
    /// Unless all three are contiguous and of one length.
    #[inline(always)]
    pub fn combine(&self, left: Source<'_>, right: Source<'_>, out: Target<'_>) {
        let start = |data: &Source<'_>| {
            data.address().filter(|_| data.len() == out.len()).expect("operands of another shape")
        };
        let (left, right, result) = (start(&left), start(&right), start(&out));
        // SAFETY: all three are valid for that length, and the engine's kernels stay within it.
        unsafe { (self.facts().combine)(self.0, left, right, result, out.len()) }
    }
}

/// How to bracket a reduction so that it gives the same bits whichever component carries it out.
///
/// The lowest ranks are taken in pairs until a power of two of *leaves* is left, and the leaves are
/// then combined as a balanced binary tree.
#[derive(Clone, Copy, Debug)]
pub struct Brackets {
    leaves: usize,
    pairs: usize,
}

impl Brackets {
    /// For a team of `size` ranks.
    #[inline]
    pub fn new(size: usize) -> Self {
        let leaves = 1 << size.ilog2();
        Self { leaves, pairs: size - leaves }
    }

    /// How many leaves there are.
    #[inline(always)]
    pub fn leaves(&self) -> usize {
        self.leaves
    }

    /// The one or two ranks of a leaf.
    #[inline(always)]
    pub fn ranks(&self, leaf: usize) -> Range<usize> {
        leaf + leaf.min(self.pairs)..leaf + 1 + (leaf + 1).min(self.pairs)
    }

    /// The leaf that `rank` belongs to.
    #[inline(always)]
    pub fn leaf(&self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }
}
