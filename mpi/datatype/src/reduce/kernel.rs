//! The loops of built-in reductions, with the vector instructions that the CPU turns out to have.
//!
//! The unsafe functions here have the contract of [`Reduction::combine`]. Any bits are a valid `T`.

use std::mem::MaybeUninit;
use tutti_abi::raw::Reduction;

/// An operation on two values.
pub trait Combine<T> {
    fn apply(left: T, right: T) -> T;
}

/// Bytes combined at once: two of the widest vectors.
const BLOCK: usize = 128;

/// `C` on elements of `T`.
pub const fn kernel<C: Combine<T>, T>() -> Option<&'static Reduction> {
    Some(&const { built_in(combine::<C, T>, size_of::<T>(), true) })
}

pub const REPLACE: &Reduction = &built_in(keep::<false>, 1, false);
pub const NO_OP: &Reduction = &built_in(keep::<true>, 1, false);

type Entry = unsafe extern "C" fn(*const Reduction, *const u8, *const u8, *mut u8, usize);

const fn built_in(combine: Entry, element_bytes: usize, commutative: bool) -> Reduction {
    Reduction { combine, element_bytes, commutative, user_defined: false, reserved: [0; 2] }
}

unsafe extern "C" fn keep<const LEFT: bool>(
    _: *const Reduction,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    let kept = if LEFT { left } else { right };
    if kept != out {
        // SAFETY: `out` is not that operand, so it does not overlap it.
        unsafe { tutti_abi::copy_bytes(kept, out, len) }
    }
}

unsafe extern "C" fn combine<C: Combine<T>, T>(
    _: *const Reduction,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    let count = len / size_of::<T>();
    // SAFETY: the blocks and the rest are the caller's elements, each taken once.
    unsafe {
        if count == 1 {
            return each::<C, T>(left, right, out, 1);
        }
        let done = if len >= BLOCK { widest::<C, T>(left, right, out, count) } else { 0 };
        each::<C, T>(left.add(done), right.add(done), out.add(done), count - done);
    }
}

#[inline(never)]
unsafe fn widest<C: Combine<T>, T>(a: *const T, b: *const T, out: *mut T, count: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq")]
        unsafe fn avx512<C: Combine<T>, T>(a: *const T, b: *const T, c: *mut T, n: usize) -> usize {
            // SAFETY: the caller's promise.
            unsafe { blocks::<C, T>(a, b, c, n) }
        }
        #[target_feature(enable = "avx2")]
        unsafe fn avx2<C: Combine<T>, T>(a: *const T, b: *const T, c: *mut T, n: usize) -> usize {
            // SAFETY: the caller's promise.
            unsafe { blocks::<C, T>(a, b, c, n) }
        }
        // Wider elements and packed pairs have no vector instructions to gain from.
        if const { size_of::<T>() <= 2 * align_of::<T>() && align_of::<T>() <= 8 } {
            if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq") {
                // SAFETY: the CPU has the instructions.
                return unsafe { avx512::<C, T>(a, b, out, count) };
            }
            if is_x86_feature_detected!("avx2") {
                // SAFETY: the CPU has the instructions.
                return unsafe { avx2::<C, T>(a, b, out, count) };
            }
        }
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    if const { size_of::<T>() <= 2 * align_of::<T>() && align_of::<T>() <= 8 } && *sve::IS_WIDER {
        // SAFETY: the CPU has the instructions.
        unsafe { sve::all::<C, T>(a, b, out, count) };
        return count;
    }
    // SAFETY: the caller's promise.
    unsafe { blocks::<C, T>(a, b, out, count) }
}

/// Arm's scalable vectors, for CPUs on which they are wider than NEON's, as on A64FX and Graviton 3.
#[cfg(all(target_arch = "aarch64", not(miri)))]
mod sve {
    use super::{Combine, each};
    use std::sync::LazyLock;

    const NEON_BYTES: usize = 16;

    pub static IS_WIDER: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the CPU has the instruction.
        std::arch::is_aarch64_feature_detected!("sve") && unsafe { vector_bytes() } > NEON_BYTES
    });

    #[target_feature(enable = "sve")]
    fn vector_bytes() -> usize {
        let bytes;
        // SAFETY: it only sets the register.
        unsafe { std::arch::asm!("rdvl {}, #1", out(reg) bytes, options(nomem, nostack)) };
        bytes
    }

    /// A block of fixed length would get NEON's instructions. A loop gets scalable ones, but takes them
    /// only for operands that lie apart, or that the compiler knows to be the same as `out`.
    #[target_feature(enable = "sve")]
    pub unsafe fn all<C: Combine<T>, T>(a: *const T, b: *const T, out: *mut T, count: usize) {
        // Or the compiler merges the three loops.
        let same = std::hint::black_box(out);
        // SAFETY: the caller's promise.
        unsafe {
            if a == out {
                each::<C, T>(same, b, same, count)
            } else if b == out {
                each::<C, T>(a, same, same, count)
            } else {
                each::<C, T>(a, b, out, count)
            }
        }
    }
}

/// Combines as many whole blocks as there are, and returns how many elements that was.
#[inline(always)]
unsafe fn blocks<C: Combine<T>, T>(a: *const T, b: *const T, out: *mut T, count: usize) -> usize {
    let (width, mut done) = (BLOCK / size_of::<T>(), 0);
    while count - done >= width {
        // By way of a local, which cannot alias the operands, so the compiler is free to vectorise.
        let mut block = MaybeUninit::<[u8; BLOCK]>::uninit();
        let results = block.as_mut_ptr().cast::<u8>();
        // SAFETY: `width` elements are left, and fit the block.
        unsafe {
            each::<C, T>(a.add(done), b.add(done), results.cast(), width);
            results.copy_to_nonoverlapping(out.add(done).cast(), width * size_of::<T>());
        }
        // Or the compiler vectorises this loop as well, with gathers that are several times slower.
        std::hint::black_box(());
        done += width;
    }
    done
}

#[inline(always)]
unsafe fn each<C: Combine<T>, T>(a: *const T, b: *const T, out: *mut T, count: usize) {
    for index in 0..count {
        // SAFETY: all three have `count` elements.
        unsafe {
            let result = C::apply(a.add(index).read_unaligned(), b.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
    }
}
