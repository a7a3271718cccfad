//! Type signatures, hashed, for telling whether a send and a receive agree.

use crate::datatype::{Block, Map};
use crate::{Basic, Datatype};

/// Odd, so that no power of it is zero.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// A polynomial hash of a sequence of predefined types.
#[derive(Clone, Copy)]
struct Sequence {
    hash: u64,
    /// [`BASE`] to the power of the length.
    weight: u64,
}

impl Sequence {
    const EMPTY: Self = Self { hash: 0, weight: 1 };

    fn of(mark: u64) -> Self {
        Self { hash: mark + 1, weight: BASE }
    }

    fn then(self, next: Self) -> Self {
        let hash = self.hash.wrapping_mul(next.weight).wrapping_add(next.hash);
        Self { hash, weight: self.weight.wrapping_mul(next.weight) }
    }

    fn times(self, count: u64) -> Self {
        let bits = (0..u64::BITS - count.leading_zeros()).rev();
        bits.fold(Self::EMPTY, |half, bit| {
            half.then(half).then([Self::EMPTY, self][(count >> bit & 1) as usize])
        })
    }
}

impl Datatype {
    /// Equal for types whose elements, repeated, give the same predefined types in their first
    /// `bytes` bytes. `None` if those include `MPI_BYTE` or `MPI_PACKED`, which stand for anything.
    pub fn signature(&self, bytes: u64) -> Option<u64> {
        self.repeated(bytes).map(|sequence| sequence.hash)
    }

    fn repeated(&self, bytes: u64) -> Option<Sequence> {
        let size = self.size() as u64;
        if bytes == 0 || size == 0 {
            return Some(Sequence::EMPTY);
        }
        let whole =
            if bytes < size { Sequence::EMPTY } else { self.start(size)?.times(bytes / size) };
        Some(whole.then(self.start(bytes % size)?))
    }

    /// The first `bytes` of one element.
    fn start(&self, mut bytes: u64) -> Option<Sequence> {
        match &self.map {
            _ if bytes == 0 => Some(Sequence::EMPTY),
            Map::Leaf(Basic::Byte | Basic::Packed) => None,
            Map::Leaf(basic) => Some(Sequence::of(*basic as u64 | bytes << 8)),
            Map::Strided { block, .. } => block.of.repeated(bytes),
            Map::Indexed(indexed) => indexed.of.repeated(bytes),
            Map::Listed(blocks) => {
                blocks.iter().try_fold(Sequence::EMPTY, |before, Block { len, of, .. }| {
                    let taken = bytes.min(*len as u64 * of.size() as u64);
                    bytes -= taken;
                    Some(before.then(of.repeated(taken)?))
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sequence_of_predefined_types_counts() {
        let of = |basic, bytes| Datatype::predefined(basic).signature(bytes);
        assert_eq!(of(Basic::TwoInt, 12), of(Basic::Int, 12));
        assert_eq!(of(Basic::FloatInt, 4), of(Basic::Float, 4));
        assert_ne!(of(Basic::FloatInt, 8), of(Basic::Float, 8));
        assert_ne!(of(Basic::Int, 1 << 40), of(Basic::Float, 1 << 40));
        assert_ne!(of(Basic::Int, 4), of(Basic::Double, 4));
        assert_eq!(of(Basic::Byte, 4), None);
    }
}
