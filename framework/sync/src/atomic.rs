//! The machine's atomics and fences, or the model checker's.

#[cfg(feature = "loom")]
pub use model::*;
#[cfg(not(feature = "loom"))]
pub use real::*;

/// Defines a constructor, which is `const` unless the atomics are the model's.
macro_rules! constructor {
    ($(#[$meta:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(feature = "loom"))]
        $(#[$meta])* $visibility const fn $($rest)*
        #[cfg(feature = "loom")]
        $(#[$meta])* $visibility fn $($rest)*
    };
}
pub(crate) use constructor;

/// An array of what a constructor makes.
macro_rules! array_of {
    ($value:expr) => {{
        #[cfg(not(feature = "loom"))]
        let array = [const { $value }; crate::MOST_CHANNELS];
        #[cfg(feature = "loom")]
        let array = std::array::from_fn(|_| $value);
        array
    }};
}
pub(crate) use array_of;

#[cfg(not(feature = "loom"))]
mod real {
    use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};
    use std::sync::atomic::{Ordering, compiler_fence};
    use std::time::Duration;

    pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize, fence};

    /// Pairs with [`heavy_fence`] as one full fence does with another, and costs no instruction.
    #[inline(always)]
    pub fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }

    /// Some sandboxes forbid it.
    pub fn has_heavy_fence() -> bool {
        membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
    }

    /// Makes every running thread of the process execute a full fence.
    pub fn heavy_fence() {
        let barrier = || membarrier(MembarrierCommand::PrivateExpedited);
        let registered = |_| membarrier(MembarrierCommand::RegisterPrivateExpedited).and(barrier());
        barrier()
            .or_else(registered)
            .expect("the program has forbidden membarrier since it started");
    }

    /// Passes the time before the next of many attempts.
    pub fn pause(attempts: u32) {
        match attempts {
            ..20 => std::hint::spin_loop(),
            20..2000 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
}

#[cfg(feature = "loom")]
mod model {
    use std::sync::atomic::Ordering::SeqCst;

    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize, fence};

    pub fn light_fence() {
        fence(SeqCst);
    }

    pub fn has_heavy_fence() -> bool {
        true
    }

    pub fn heavy_fence() {
        fence(SeqCst);
    }

    pub fn pause(_: u32) {
        loom::thread::yield_now();
    }
}
