//! Copying, where the C library's `memcpy` is not the fastest way.

use std::mem::MaybeUninit;
use std::ptr;

/// `memcpy`, without the call for the lengths at which the call would cost more than the copy.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`], except that the pointers may be null if `len` is zero, and
/// may overlap if it is at most 64.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    /// Copies from one to two `T`s' worth of bytes, as two `T`s that may overlap.
    #[inline(always)]
    unsafe fn both_ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both `T`s lie within `len`.
        unsafe {
            let head = from.cast::<MaybeUninit<T>>().read_unaligned();
            let tail = from.add(last).cast::<MaybeUninit<T>>().read_unaligned();
            to.cast::<MaybeUninit<T>>().write_unaligned(head);
            to.add(last).cast::<MaybeUninit<T>>().write_unaligned(tail);
        }
    }
    // SAFETY: each arm's range suits its width, and the rest is the caller's promise.
    unsafe {
        match len {
            8..=16 => both_ends::<u64>(from, to, len),
            65.. => copy_long(from, to, len),
            // In quarters, since the compiler takes a wider `T` through the stack. That stalls between
            // two stores, and a core that polls their line then takes it back.
            33..=64 => {
                let load = |at| from.add(at).cast::<MaybeUninit<u128>>().read_unaligned();
                let store = |at, part| to.add(at).cast::<MaybeUninit<u128>>().write_unaligned(part);
                let (a, b, c, d) = (load(0), load(16), load(len - 32), load(len - 16));
                store(0, a);
                store(16, b);
                store(len - 32, c);
                store(len - 16, d);
            }
            17..=32 => both_ends::<u128>(from, to, len),
            4..=7 => both_ends::<u32>(from, to, len),
            2..=3 => both_ends::<u16>(from, to, len),
            1 => both_ends::<u8>(from, to, len),
            0 => {}
        }
    }
}

/// Hints that this core will soon write the cache line at `_address`, so that taking the line from
/// other cores overlaps whatever comes first.
#[inline(always)]
pub fn prepare_to_write(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither faults nor changes memory, whatever the address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address.addr(), options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _address.addr(), options(nostack, readonly, preserves_flags));
    }
}

/// As [`prepare_to_write`], for a line that will be read.
#[inline(always)]
pub fn prepare_to_read(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address.addr(), options(nostack, readonly, preserves_flags));
    }
}

/// `memmove`, except that bytes which are in place are not written.
///
/// # Safety
/// As for [`ptr::copy`], except that the pointers may be null if `len` is zero.
#[inline(always)]
pub unsafe fn move_bytes(from: *const u8, to: *mut u8, len: usize) {
    #[inline(never)]
    unsafe fn move_long(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise, and only `ptr::copy` gets bytes that overlap.
        unsafe {
            match from.addr().abs_diff(to.addr()) >= len {
                true => copy_long(from, to, len),
                false => ptr::copy(from, to, len),
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            _ if from == to => {}
            ..=64 => copy_bytes(from, to, len),
            _ => move_long(from, to, len),
        }
    }
}

/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if (vector::SHORTEST..=4 << 20).contains(&len) {
        // SAFETY: the caller's promise.
        return unsafe { copy_by_processor(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(from, to, len) }
}

/// At these lengths `memcpy` uses `rep movsb`, which Zen 3 and 4 run five times slower when the two
/// addresses lie a few bytes apart within a page, as `malloc`'s and a page's start do. Zen 5 does
/// not, and there two halves at once pay only at the lengths where a string copy is slow to start.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`], of at least a line.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn copy_by_processor(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and vectors are used only with AVX2.
    unsafe {
        match (*vector::IS_AMD_WITH_AVX2, crate::processor::is_zen5_or_later(), len) {
            (false, ..) | (_, true, ..=2048) => ptr::copy_nonoverlapping(from, to, len),
            (_, true, 8192..) => copy_as_string(from, to, len),
            _ => vector::copy::<false>(from, to, len),
        }
    }
}

/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[cfg(target_arch = "x86_64")]
unsafe fn copy_as_string(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. Rust keeps the direction flag clear.
    unsafe {
        std::arch::asm!(
            "rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
            options(nostack, preserves_flags)
        );
    }
}

/// Copies to lines that another core still holds.
///
/// # Safety
/// As for [`copy_bytes`].
#[inline(always)]
pub unsafe fn overwrite_bytes(from: *const u8, to: *mut u8, len: usize) {
    // `rep movsb` claims whole lines without fetching them. See `copy_by_processor` for when it is slow.
    let is_skewed = (1..64).contains(&(to.addr().wrapping_sub(from.addr()) % 4096));
    // SAFETY: the caller's promise.
    unsafe {
        if len >= 8 << 10 && !is_skewed {
            ptr::copy_nonoverlapping(from, to, len)
        } else {
            copy_bytes(from, to, len)
        }
    }
}

/// Copies to memory itself, leaving no line in this core's caches. Later stores stay behind it.
/// On Arm it is a plain copy, which only a release keeps ahead of later stores.
///
/// # Safety
/// As for [`copy_bytes`].
pub unsafe fn stream_bytes(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= vector::SHORTEST && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, and the rest is the caller's promise.
        return unsafe { vector::copy::<true>(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { copy_bytes(from, to, len) }
}

#[cfg(target_arch = "x86_64")]
mod vector {
    use std::arch::x86_64::*;
    use std::sync::LazyLock;

    pub const SHORTEST: usize = 1024;
    const LINE: usize = 64;

    pub static IS_AMD_WITH_AVX2: LazyLock<bool> =
        LazyLock::new(|| crate::processor::is_amd() && is_x86_feature_detected!("avx2"));

    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`], of at least a line, on a processor with AVX2.
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy<const STREAM: bool>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: every line lies within `len`, and those of the loop are aligned.
        unsafe {
            let load = |at: usize| from.add(at).cast::<[__m256i; 2]>().read_unaligned();
            let ragged = |at: usize| to.add(at).cast::<[__m256i; 2]>().write_unaligned(load(at));
            let aligned = |at: usize| {
                for (half, value) in load(at).into_iter().enumerate() {
                    let place = to.add(at).cast::<__m256i>().add(half);
                    if STREAM {
                        _mm256_stream_si256(place, value)
                    } else {
                        place.write_volatile(value)
                    }
                }
            };
            let start = to.align_offset(LINE);
            if start > 0 {
                ragged(0);
            }
            // Two halves at once keep more lines on their way from another core than one does, or
            // than prefetching does.
            let half = if STREAM { 0 } else { (len - start) / (2 * LINE) * LINE };
            let mut at = start;
            while at < start + half {
                aligned(at);
                aligned(at + half);
                at += LINE;
            }
            at += half;
            while at + LINE <= len {
                aligned(at);
                at += LINE;
            }
            if at < len {
                ragged(len - LINE);
            }
            if STREAM {
                _mm_sfence();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_move_of_any_length_gives_what_copy_within_does_however_it_overlaps() {
        let fresh: Vec<u8> = (0..2400).map(|at| (at % 251) as u8).collect();
        for len in (0..140).chain([1023, 1024, 1100]) {
            for (from, to) in [0, 1, 16, 33, 64, 1200].into_iter().flat_map(|it| [(0, it), (it, 0)])
            {
                let (mut moved, mut expected) = (fresh.clone(), fresh.clone());
                expected.copy_within(from..from + len, to);
                let start = moved.as_mut_ptr();
                // SAFETY: both stretches lie within the vector.
                unsafe { super::move_bytes(start.add(from), start.add(to), len) };
                assert_eq!(moved, expected, "{len} bytes from {from} to {to}");
            }
        }
    }

    #[test]
    fn long_copies_move_their_bytes_and_no_others_at_any_alignment() {
        let from: Vec<u8> = (0..16600).map(|at| (at % 251 + 1) as u8).collect();
        for copy in [super::copy_bytes, super::stream_bytes, super::overwrite_bytes] {
            let lengths = || (1020..1160).chain(2040..2180).chain(8190..8200).chain(16380..16390);
            for (skew, len) in (0..64).step_by(9).flat_map(|it| lengths().map(move |n| (it, n))) {
                let mut to = vec![0; from.len()];
                // SAFETY: both have room.
                unsafe { copy(from.as_ptr(), to.as_mut_ptr().add(skew), len) };
                assert_eq!(to[skew..skew + len], from[..len]);
                assert!(to[..skew].iter().chain(&to[skew + len..]).all(|&byte| byte == 0));
            }
        }
    }
}
