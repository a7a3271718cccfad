//! The operations of reductions, and operands whose result is the same however they are bracketed.

use crate::sample;
use tutti_abi::raw::{ElementType, Reduction};
use tutti_datatype::{Basic, Op};

#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    /// An operation that only `combine` can apply.
    Opaque {
        commutative: bool,
    },
    BuiltIn(Op, Basic),
}

impl Arithmetic {
    /// Every built-in operation on every type that hardware commonly has.
    pub fn built_in() -> impl Iterator<Item = Self> {
        use Basic::*;
        let integers = [Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64];
        let others =
            [Real2, Float, Double, CFloatComplex, CDoubleComplex, TwoInt, FloatInt, DoubleInt];
        let ops = Op::ALL.into_iter().filter(|op| ![Op::Replace, Op::NoOp].contains(op));
        let on_each = move |op: Op| {
            let allowed = integers.into_iter().chain(others).filter(move |&it| op.on(it).is_ok());
            allowed.map(move |basic| Self::BuiltIn(op, basic))
        };
        ops.flat_map(on_each)
    }

    pub fn reduction(self) -> &'static Reduction {
        const SUM: Reduction = Reduction {
            combine,
            element_bytes: 4,
            commutative: true,
            user_defined: false,
            reserved: [0; 2],
        };
        match self {
            Self::Opaque { commutative: true } => &SUM,
            Self::Opaque { .. } => &Reduction { commutative: false, ..SUM },
            Self::BuiltIn(op, basic) => op.on(basic).expect("only allowed pairs are listed"),
        }
    }

    /// The `elements` that go with `seed`.
    pub fn operand(self, seed: u64, elements: usize) -> Vec<u8> {
        use ElementType as E;
        let Self::BuiltIn(..) = self else { return sample::bytes(seed, 4 * elements) };
        let (kind, len) = (self.reduction().element_type(), self.reduction().element_bytes);
        let element = |index: usize| {
            let random = sample::mixed(sample::mixed(seed) + index as u64);
            // Sums and products of these are exact, and no product has a zero of either sign in it.
            let (sign, size) =
                (if random & 1 == 0 { 1.0 } else { -1.0 }, 1 + (random >> 1 & 1) as u16);
            let (value, place) =
                (sign * f64::from(size), ((random >> 2) as i32 & 0xff).to_ne_bytes());
            match kind {
                E::FLOAT16 => ((random as u16) << 15 | (14 + size) << 10).to_ne_bytes().to_vec(),
                E::FLOAT32 => (value as f32).to_ne_bytes().to_vec(),
                E::FLOAT64 => value.to_ne_bytes().to_vec(),
                E::FLOAT32_COMPLEX => {
                    [2.0 * sign as f32, sign as f32].map(f32::to_ne_bytes).concat()
                }
                E::FLOAT64_COMPLEX => [2.0 * sign, sign].map(f64::to_ne_bytes).concat(),
                E::INT32_INT32 => [(value as i32).to_ne_bytes(), place].concat(),
                E::FLOAT32_INT32 => [(value as f32).to_ne_bytes(), place].concat(),
                E::FLOAT64_INT32 => [&value.to_ne_bytes()[..], &place].concat(),
                // The logical operations need zeros.
                _ if random.is_multiple_of(5) => vec![0; len],
                _ => sample::bytes(random, len),
            }
        };
        (0..elements).flat_map(element).collect()
    }
}

/// A sum or, since that does not commute, the composition of maps `x -> a * x + b`.
unsafe extern "C" fn combine(
    reduction: *const Reduction,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    for at in (0..len).step_by(4) {
        // SAFETY: all three hold `len` bytes, and each element is read before it is written.
        unsafe {
            let [[a, b], [c, d]] =
                [left, right].map(|side| side.add(at).cast::<[u16; 2]>().read_unaligned());
            let result = match (*reduction).commutative {
                true => [a.wrapping_add(c), b.wrapping_add(d)],
                false => [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)],
            };
            out.add(at).cast::<[u16; 2]>().write_unaligned(result);
        }
    }
}
