//! Which kernel serves each operation on each predefined type.

use super::Op;
use super::description::describe;
use super::kernel::{NO_OP, REPLACE, kernel};
use super::number::*;
use super::quad::Quad;
#[cfg(target_arch = "aarch64")]
use super::quad::Quad as LongDouble;
#[cfg(target_arch = "x86_64")]
use super::x87::LongDouble;
use crate::Basic;
use crate::basic::Class;
use half::f16;
use tutti_abi::raw::Reduction;

type Entry = Option<&'static Reduction>;

/// Types share kernels, but each cell says which operation and type it stands for.
pub static TABLE: [[Option<Reduction>; Op::ALL.len()]; Basic::ALL.len()] = {
    let mut table = [const { [const { None }; Op::ALL.len()] }; Basic::ALL.len()];
    let mut cell = 0;
    while cell < Op::ALL.len() * Basic::ALL.len() {
        let (basic, op) = (Basic::ALL[cell / Op::ALL.len()], Op::ALL[cell % Op::ALL.len()]);
        if is_defined(op, basic)
            && let Some(kernel) = entry(op, basic)
        {
            table[basic as usize][op as usize] = Some(describe(kernel, op, basic));
        }
        cell += 1;
    }
    table
};

/// Whether the standard allows it.
pub const fn is_defined(op: Op, basic: Basic) -> bool {
    use Class::*;
    let class = basic.class();
    let integer = matches!(class, Signed | Unsigned | Integer);
    let ordered = integer || matches!(class, Real | LongDouble);
    match op {
        Op::Min | Op::Max => ordered,
        Op::Sum | Op::Prod => ordered || matches!(class, Complex | LongDoubleComplex),
        Op::Band | Op::Bor | Op::Bxor => integer || matches!(class, Byte),
        // The standard leaves out the multi-language types, but programs rely on other MPIs here.
        Op::Land | Op::Lor | Op::Lxor => {
            matches!(class, Signed | Unsigned | Logical)
                || matches!(basic, Basic::Aint | Basic::Offset | Basic::Count)
        }
        Op::Minloc | Op::Maxloc => matches!(class, Pair(..)),
        Op::Replace | Op::NoOp => true,
    }
}

/// The kernel for `$op` on `$value`, if it is one of the operations listed.
macro_rules! among {
    ($op:ident, $value:ty: $($name:ident)*) => {
        match $op {
            $(Op::$name => kernel::<$name, $value>(),)*
            _ => None,
        }
    };
}

const fn entry(op: Op, basic: Basic) -> Entry {
    match (op, basic.class(), basic.size()) {
        (Op::Replace, ..) => Some(REPLACE),
        (Op::NoOp, ..) => Some(NO_OP),
        (Op::Min | Op::Max, Class::Signed | Class::Integer, size) => match size {
            1 => among!(op, i8: Min Max),
            2 => among!(op, i16: Min Max),
            4 => among!(op, i32: Min Max),
            8 => among!(op, i64: Min Max),
            _ => among!(op, i128: Min Max),
        },
        (_, Class::Signed | Class::Unsigned | Class::Integer | Class::Logical | Class::Byte, n) => {
            match n {
                1 => among!(op, u8: Sum Prod Min Max Band Bor Bxor Land Lor Lxor),
                2 => among!(op, u16: Sum Prod Min Max Band Bor Bxor Land Lor Lxor),
                4 => among!(op, u32: Sum Prod Min Max Band Bor Bxor Land Lor Lxor),
                8 => among!(op, u64: Sum Prod Min Max Band Bor Bxor Land Lor Lxor),
                _ => among!(op, u128: Sum Prod Band Bor Bxor Land Lor Lxor),
            }
        }
        (_, Class::Real, 2) => among!(op, f16: Sum Prod Min Max),
        (_, Class::Real, 4) => among!(op, f32: Sum Prod Min Max),
        (_, Class::Real, 8) => among!(op, f64: Sum Prod Min Max),
        (_, Class::Complex, 4) => among!(op, Complex<f16>: Sum Prod),
        (_, Class::Complex, 8) => among!(op, Complex<f32>: Sum Prod),
        (_, Class::Complex, 16) => among!(op, Complex<f64>: Sum Prod),
        (_, Class::Real, 16) => among!(op, Quad: Sum Prod Min Max),
        (_, Class::Complex, 32) => among!(op, Complex<Quad>: Sum Prod),
        (_, Class::LongDouble, _) => among!(op, LongDouble: Sum Prod Min Max),
        (_, Class::LongDoubleComplex, _) => among!(op, Complex<LongDouble>: Sum Prod),
        _ => match basic {
            Basic::FloatInt => among!(op, Pair<f32, i32>: Minloc Maxloc),
            Basic::DoubleInt => among!(op, Pair<f64, i32>: Minloc Maxloc),
            Basic::LongInt => among!(op, Pair<i64, i32>: Minloc Maxloc),
            Basic::TwoInt | Basic::TwoInteger => among!(op, Pair<i32, i32>: Minloc Maxloc),
            Basic::ShortInt => among!(op, Pair<i16, i32>: Minloc Maxloc),
            Basic::TwoReal => among!(op, Pair<f32, f32>: Minloc Maxloc),
            Basic::TwoDoublePrecision => among!(op, Pair<f64, f64>: Minloc Maxloc),
            Basic::LongDoubleInt => among!(op, Pair<LongDouble, i32>: Minloc Maxloc),
            _ => None,
        },
    }
}
