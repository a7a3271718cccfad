//! IEEE's binary128, which is Fortran's `REAL(16)` and on Arm C's `long double`. Rust has no stable
//! type for it.

use super::number::Arithmetic;
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::uint8x16_t as Vector;
use std::arch::asm;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m128i as Vector;
use std::cmp::Ordering;
use std::mem::transmute;

const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0x7fff << 112;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Quad(u128);

// The compiler's run-time routines. They take and return vector registers, which Rust cannot declare.
unsafe extern "C" {
    fn __addtf3();
    fn __multf3();
}

impl Quad {
    #[inline(always)]
    fn call(routine: unsafe extern "C" fn(), left: Self, right: Self) -> Self {
        // SAFETY: any bits are valid in both types, and the routine follows C's calling convention.
        unsafe {
            let [mut result, right] = [left.0, right.0].map(|bits| transmute::<u128, Vector>(bits));
            #[cfg(target_arch = "aarch64")]
            asm!("blr {}", in(reg) routine, inout("v0") result, in("v1") right, clobber_abi("C"));
            #[cfg(target_arch = "x86_64")]
            asm!("call {}", in(reg) routine, inout("xmm0") result, in("xmm1") right, clobber_abi("C"));
            Self(transmute::<Vector, u128>(result))
        }
    }

    /// An integer that is ordered as the number is. `None` for a NaN.
    fn rank(self) -> Option<i128> {
        let magnitude = self.0 & !SIGN;
        let sign = if self.0 & SIGN == 0 { 1 } else { -1 };
        (magnitude <= INFINITY).then_some(sign * magnitude as i128)
    }
}

impl Arithmetic for Quad {
    fn plus(self, other: Self) -> Self {
        Self::call(__addtf3, self, other)
    }

    fn minus(self, other: Self) -> Self {
        self.plus(Self(other.0 ^ SIGN))
    }

    fn times(self, other: Self) -> Self {
        Self::call(__multf3, self, other)
    }
}

impl PartialOrd for Quad {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.rank()?.cmp(&other.rank()?))
    }
}

impl PartialEq for Quad {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
