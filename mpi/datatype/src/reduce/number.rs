//! The values that built-in operations work on, and what each operation does to two of them.

use super::kernel::Combine;
use std::ops::{BitAnd, BitOr, BitXor};

pub trait Arithmetic: Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($plus:path, $minus:path, $times:path: $($number:ty)*) => {$(
        impl Arithmetic for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}
// Signed sums and products have the same bits as unsigned ones.
arithmetic!(Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul: u8 u16 u32 u64 u128);
arithmetic!(std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul: half::f16 f32 f64);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Complex<T>(T, T);

/// A value and its index, as they are packed.
#[repr(C, packed)]
#[derive(Clone, Copy)]
pub struct Pair<V, I>(V, I);

macro_rules! operations {
    ($($name:ident[$($generics:tt)*] on $value:ty = |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl<$($generics)*> Combine<$value> for $name {
            #[inline(always)]
            fn apply($a: $value, $b: $value) -> $value {
                $result
            }
        }
    )*};
}

pub struct Sum;
pub struct Prod;
pub struct Min;
pub struct Max;
pub struct Band;
pub struct Bor;
pub struct Bxor;
pub struct Land;
pub struct Lor;
pub struct Lxor;
pub struct Minloc;
pub struct Maxloc;

operations! {
    Sum[T: Arithmetic] on T = |a, b| a.plus(b);
    Prod[T: Arithmetic] on T = |a, b| a.times(b);
    Sum[T: Arithmetic] on Complex<T> = |a, b| Complex(a.0.plus(b.0), a.1.plus(b.1));
    Prod[T: Arithmetic] on Complex<T> = |a, b| {
        Complex(a.0.times(b.0).minus(a.1.times(b.1)), a.0.times(b.1).plus(a.1.times(b.0)))
    };
    Min[T: PartialOrd] on T = |a, b| if b < a { b } else { a };
    Max[T: PartialOrd] on T = |a, b| if b > a { b } else { a };
    Band[T: BitAnd<Output = T>] on T = |a, b| a & b;
    Bor[T: BitOr<Output = T>] on T = |a, b| a | b;
    Bxor[T: BitXor<Output = T>] on T = |a, b| a ^ b;
    Land[T: PartialEq + From<bool>] on T = |a, b| T::from(is_true(a) & is_true(b));
    Lor[T: PartialEq + From<bool>] on T = |a, b| T::from(is_true(a) | is_true(b));
    Lxor[T: PartialEq + From<bool>] on T = |a, b| T::from(is_true(a) ^ is_true(b));
    Minloc[V: Copy + PartialOrd, I: Copy + PartialOrd] on Pair<V, I> = |a, b| {
        if (b.0, b.1) < (a.0, a.1) { b } else { a }
    };
    Maxloc[V: Copy + PartialOrd, I: Copy + PartialOrd] on Pair<V, I> = |a, b| {
        if (a.0, b.1) < (b.0, a.1) { b } else { a }
    };
}

#[inline(always)]
fn is_true<T: PartialEq + From<bool>>(value: T) -> bool {
    value != T::from(false)
}
