//! C's `long double` on x86-64, for which Rust has no type.

use super::number::Arithmetic;
use std::arch::asm;
use std::cmp::Ordering;

/// Ten bytes of number and six of padding, which is zero in a sum or a product.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct LongDouble([u8; 16]);

/// Runs instructions with `$a` on top of the x87 stack and `$b` below it. They must pop both.
macro_rules! x87 {
    ($a:expr, $b:expr, [$($line:literal),*], $($operands:tt)*) => {
        // SAFETY: each address is that of a live value, and the stack is left empty, as found.
        unsafe {
            asm!(
                "fld tbyte ptr [{b}]", "fld tbyte ptr [{a}]", $($line,)*
                a = in(reg) $a.0.as_ptr(), b = in(reg) $b.0.as_ptr(), $($operands)*,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

macro_rules! operation {
    ($name:ident, $instruction:literal) => {
        fn $name(self, other: Self) -> Self {
            let mut result = Self([0; 16]);
            x87!(
                self,
                other,
                [$instruction, "fstp tbyte ptr [{result}]", "fstp st(0)"],
                result = in(reg) result.0.as_mut_ptr()
            );
            result
        }
    };
}

impl Arithmetic for LongDouble {
    operation!(plus, "fadd st(0), st(1)");
    operation!(minus, "fsub st(0), st(1)");
    operation!(times, "fmul st(0), st(1)");
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let (above, below): (u8, u8);
        // An unordered result sets the flags for both "below" and "equal".
        let equal: u8;
        x87!(
            self,
            other,
            ["fucomip st, st(1)", "fstp st(0)", "seta {above}", "setb {below}", "sete {equal}"],
            above = out(reg_byte) above,
            below = out(reg_byte) below,
            equal = out(reg_byte) equal
        );
        match (above, below, equal) {
            (1, ..) => Some(Ordering::Greater),
            (_, 1, 0) => Some(Ordering::Less),
            (_, 0, 1) => Some(Ordering::Equal),
            _ => None,
        }
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
