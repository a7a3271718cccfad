//! Ordering this core's accesses against an adapter's.
//!
//! On Arm, Rust's fences order only what other cores see. An adapter is in the outer shareable domain.

/// Keeps later accesses behind the load that found an adapter's write.
#[inline(always)]
pub fn acquire_from_adapter() {
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a barrier changes nothing.
    unsafe {
        std::arch::asm!("dmb oshld", options(nostack, preserves_flags))
    }
    #[cfg(not(all(target_arch = "aarch64", not(miri))))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire)
}

/// A full fence, for memory that adapters read and write as well as other cores.
#[inline(always)]
pub fn fence_with_adapters() {
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a barrier changes nothing.
    unsafe {
        std::arch::asm!("dmb osh", options(nostack, preserves_flags))
    }
    #[cfg(not(all(target_arch = "aarch64", not(miri))))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst)
}
