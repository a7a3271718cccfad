//! What the queue is made of: the real thing, or loom's stand-ins for it.

#[cfg(feature = "loom")]
pub use loom::{cell::UnsafeCell, sync::atomic::AtomicU64};
#[cfg(not(feature = "loom"))]
pub use std::{cell::UnsafeCell, sync::atomic::AtomicU64};

/// Data whose uses only the queue's atomics keep apart.
#[repr(transparent)]
pub struct Plain<T>(pub UnsafeCell<T>);

impl<T: Copy> Plain<T> {
    /// # Safety
    /// Nothing writes it meanwhile.
    #[inline(always)]
    pub unsafe fn read(&self) -> T {
        #[cfg(feature = "loom")]
        let place = self.0.with(|place| place);
        #[cfg(not(feature = "loom"))]
        let place = self.0.get();
        // SAFETY: the caller's promise.
        unsafe { *place }
    }

    /// # Safety
    /// Nothing else uses it meanwhile.
    #[inline(always)]
    pub unsafe fn write(&self, value: T) {
        #[cfg(feature = "loom")]
        let place = self.0.with_mut(|place| place);
        #[cfg(not(feature = "loom"))]
        let place = self.0.get();
        // SAFETY: the caller's promise.
        unsafe { *place = value }
    }
}

/// The word as one whose reading can be timed, which loom's cannot.
#[inline(always)]
pub fn sampled(_word: &AtomicU64) -> &std::sync::atomic::AtomicU64 {
    #[cfg(feature = "loom")]
    static STILL: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    #[cfg(feature = "loom")]
    let _word = &STILL;
    _word
}

/// Tells loom of a use of payload bytes, which it cannot see by itself.
#[inline(always)]
pub fn note_use(_place: *const u8, _len: usize, _is_write: bool) {
    #[cfg(all(test, feature = "loom"))]
    super::model::note_use(_place, _len, _is_write);
}
