//! The operation of a reduction, and the order in which to apply it.

use crate::raw::{ElementType, Operation, Reduction};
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

    /// What [`Self::combine`] does, for a BCOL that has hardware do it instead.
    pub fn operation(&self) -> Operation {
        self.facts().operation()
    }

    /// What the elements are.
    pub fn element_type(&self) -> ElementType {
        self.facts().element_type()
    }

    /// `out = left op right`, where `left` stands for the lower ranks.
    ///
    /// # Panics
    /// Unless all three are contiguous and have the same whole number of elements, and each operand
    /// either is `out` or does not overlap it.
    #[inline(always)]
    pub fn combine(&self, left: Source<'_>, right: Source<'_>, out: Target<'_>) {
        let (len, element) = (out.len(), self.facts().element_bytes);
        let start = |data: &Source<'_>| {
            data.address().filter(|_| data.len() == len).expect("operands of another shape")
        };
        let (left, right, result) = (start(&left), start(&right), start(&out));
        assert!(len == element || len.checked_rem(element) == Some(0), "part of an element");
        for operand in [left, right] {
            // From the first byte of `out` to the operand's last: under `2 * len - 1` if they overlap.
            let reach = (operand.addr() + len).wrapping_sub(result.addr() + 1);
            assert!(
                reach >= 2 * len || operand == result || reach + 1 == 2 * len,
                "operands overlap"
            );
        }
        // SAFETY: all three are valid for that length, and as the entry asks.
        unsafe { (self.facts().combine)(self.0, left, right, result, len) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    unsafe extern "C" fn idle(
        _: *const Reduction,
        _: *const u8,
        _: *const u8,
        _: *mut u8,
        _: usize,
    ) {
    }

    #[test]
    fn only_whole_elements_that_coincide_or_lie_apart_are_combined() {
        let reduction = Reduction {
            combine: idle,
            element_bytes: 4,
            commutative: true,
            user_defined: true,
            reserved: [0; 2],
        };
        let (reducer, mut bytes) = (Reducer(&reduction, PhantomData), [0; 40]);
        let memory = Target::from(&mut bytes[..]);
        for (len, at) in
            [0, 3, 4, 6, 8].into_iter().flat_map(|len| (0..30).map(move |at| (len, at)))
        {
            let (operand, out) = (memory.slice(at, len).source(), memory.slice(15, len));
            let is_valid = len % 4 == 0 && (at == 15 || at.abs_diff(15) >= len);
            for [left, right] in [[operand, out.source()], [out.source(), operand]] {
                let combined = catch_unwind(AssertUnwindSafe(|| reducer.combine(left, right, out)));
                assert_eq!(combined.is_ok(), is_valid, "{len} bytes at {at}");
            }
        }
    }
}
