//! Combines many operands in the order that [`Brackets`] lays down.

use tutti_abi::bcol::{Brackets, Call, Reducer};
use tutti_abi::{Outcome, Source, Target};

pub struct Fold<'a> {
    reducer: Reducer<'a>,
    /// Memory for a partial result at each level.
    spare: Target<'a>,
}

impl<'a> Fold<'a> {
    /// For up to `count` operands of up to `len` bytes.
    #[inline(always)]
    pub fn new(call: &Call<'a>, count: usize, len: usize) -> Result<Self, Outcome> {
        let spare = match count {
            ..=2 => Target::from(&mut [][..]),
            _ => call.scratch((count.ilog2() as usize + 1) * len)?,
        };
        Ok(Self { reducer: call.reducer(), spare })
    }

    /// Combines two or more operands. `out` is written last, so it may be one of them.
    #[inline(always)]
    pub fn all<'o>(&self, count: usize, operand: impl Fn(usize) -> Source<'o>, out: Target<'_>)
    where
        'a: 'o,
    {
        if count == 2 {
            return self.reducer.combine(operand(0), operand(1), out);
        }
        let brackets = Brackets::new(count);
        let tree = Tree { reducer: self.reducer, brackets, operand, len: out.len() };
        // A fresh value, or `out` would be copied for this call on the path above too, which stalls.
        tree.join(0, brackets.leaves(), self.spare, out.slice(0, out.len()));
    }
}

struct Tree<'a, F> {
    reducer: Reducer<'a>,
    brackets: Brackets,
    operand: F,
    len: usize,
}

impl<'o, F: Fn(usize) -> Source<'o>> Tree<'_, F> {
    /// Combines `width` leaves from `first` on into `out`, which may be the start of `spare`.
    fn join(&self, first: usize, width: usize, spare: Target<'o>, out: Target<'_>) {
        let left = self.value(first, width / 2, spare);
        let rest = spare.slice(self.len, spare.len() - self.len);
        self.reducer.combine(left, self.value(first + width / 2, width / 2, rest), out);
    }

    /// What those leaves come to: at the start of `spare`, unless they are a single operand.
    #[inline(always)]
    fn value(&self, first: usize, width: usize, spare: Target<'o>) -> Source<'o> {
        let (ranks, out) = (self.brackets.ranks(first), spare.slice(0, self.len));
        match (width, ranks.len()) {
            (1, 1) => return (self.operand)(ranks.start),
            (1, _) => self.reducer.combine(
                (self.operand)(ranks.start),
                (self.operand)(ranks.end - 1),
                out,
            ),
            _ => self.join(first, width, spare, out),
        }
        out.source()
    }
}
