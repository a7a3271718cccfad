//! Built-in reductions in the plugin interface's terms, for BCOLs that have hardware apply them.

use super::Op;
use crate::Basic;
use crate::basic::Class;
use tutti_abi::raw::{ElementType as E, Operation, Reduction};

/// `kernel`, marked as `op` on `basic`.
pub const fn describe(kernel: &Reduction, op: Op, basic: Basic) -> Reduction {
    let operation = match op {
        Op::Sum => Operation::SUM,
        Op::Min => Operation::MIN,
        Op::Max => Operation::MAX,
        Op::Prod => Operation::PROD,
        Op::Band => Operation::BAND,
        Op::Bor => Operation::BOR,
        Op::Bxor => Operation::BXOR,
        Op::Land => Operation::LAND,
        Op::Lor => Operation::LOR,
        Op::Lxor => Operation::LXOR,
        Op::Minloc => Operation::MINLOC,
        Op::Maxloc => Operation::MAXLOC,
        Op::Replace | Op::NoOp => return Reduction { ..*kernel },
    };
    Reduction { ..*kernel }.described(operation, element_type(basic))
}

const fn element_type(basic: Basic) -> E {
    // Sizes are powers of two, except those of pairs.
    let order = basic.size().ilog2() as usize;
    match basic.class() {
        Class::Signed | Class::Integer => [E::INT8, E::INT16, E::INT32, E::INT64, E::INT128][order],
        Class::Unsigned | Class::Logical | Class::Byte => {
            [E::UINT8, E::UINT16, E::UINT32, E::UINT64, E::UINT128][order]
        }
        Class::Real => [E::FLOAT16, E::FLOAT32, E::FLOAT64, E::FLOAT128][order - 1],
        Class::Complex => {
            [E::FLOAT16_COMPLEX, E::FLOAT32_COMPLEX, E::FLOAT64_COMPLEX, E::FLOAT128_COMPLEX]
                [order - 2]
        }
        Class::LongDouble => E::LONG_DOUBLE,
        Class::LongDoubleComplex => E::LONG_DOUBLE_COMPLEX,
        Class::Opaque => E::OTHER,
        Class::Pair(value, index) => match (element_type(value), element_type(index)) {
            (E::INT16, E::INT32) => E::INT16_INT32,
            (E::INT32, E::INT32) => E::INT32_INT32,
            (E::INT64, E::INT32) => E::INT64_INT32,
            (E::FLOAT32, E::INT32) => E::FLOAT32_INT32,
            (E::FLOAT64, E::INT32) => E::FLOAT64_INT32,
            (E::LONG_DOUBLE, E::INT32) => E::LONG_DOUBLE_INT32,
            (E::FLOAT32, E::FLOAT32) => E::FLOAT32_FLOAT32,
            (E::FLOAT64, E::FLOAT64) => E::FLOAT64_FLOAT64,
            _ => E::OTHER,
        },
    }
}
