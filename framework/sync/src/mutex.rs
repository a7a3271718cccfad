//! A mutex that costs no atomic instruction while one thread alone uses it.

use crate::atomic::{has_heavy_fence, heavy_fence};
use crate::protocol::{Locks, Slot};
use crate::slots::{NOBODY, Slots, thread_identity};
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

pub struct BiasedMutex<T> {
    locks: Locks,
    slots: Slots,
    value: UnsafeCell<T>,
}

// SAFETY: `lock` admits one thread at a time, and that only once.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

pub struct Guard<T: 'static> {
    value: NonNull<T>,
    hold: Hold,
    lifetime: PhantomData<&'static mut T>,
}

struct Hold(&'static Locks, &'static Slot);

// While it is set, the thread may have the lock though its slot does not say so.
thread_local!(static IS_AT_THE_LOCK: Cell<bool> = const { Cell::new(false) });

/// A process's first taking away of a bias would hold the lock for milliseconds. This spends them now.
pub fn prepare_to_share() {
    if has_heavy_fence() {
        heavy_fence();
    }
}

impl<T> BiasedMutex<T> {
    pub const fn new(value: T) -> Self {
        Self { locks: Locks::new(&NOBODY), slots: Slots::new(), value: UnsafeCell::new(value) }
    }

    /// `None` if this thread has it already, as a signal's handler may find.
    #[inline(always)]
    pub fn lock(&'static self) -> Option<Guard<T>> {
        #[inline(never)]
        fn unbiased(locks: &Locks, slots: &Slots) -> Option<&'static Slot> {
            if IS_AT_THE_LOCK.replace(true) {
                return None;
            }
            let slot = slots.own();
            locks.enter(slot);
            IS_AT_THE_LOCK.set(false);
            Some(slot)
        }
        let slot = self.locks.enter_biased(thread_identity());
        let hold = Hold(&self.locks, slot.or_else(|| unbiased(&self.locks, &self.slots))?);
        let value = NonNull::from(&self.value).cast();
        hold.1.is_outermost().then_some(Guard { value, hold, lifetime: PhantomData })
    }
}

impl<T> Guard<Option<T>> {
    /// Unlocks if there is no value.
    #[inline(always)]
    pub fn transpose(mut self) -> Option<Guard<T>> {
        Some(Guard { value: self.as_mut()?.into(), hold: self.hold, lifetime: PhantomData })
    }
}

impl<T> Deref for Guard<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: there is one guard at a time.
        unsafe { self.value.as_ref() }
    }
}

impl<T> DerefMut for Guard<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: likewise.
        unsafe { self.value.as_mut() }
    }
}

impl Drop for Hold {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn unlock(locks: &Locks, slot: &Slot) {
            IS_AT_THE_LOCK.set(true);
            locks.unlock(slot);
            IS_AT_THE_LOCK.set(false);
        }
        if Locks::leave(self.1) {
            unlock(self.0, self.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::STREAK_FOR_BIAS;
    use std::time::Duration;

    #[test]
    fn threads_that_win_and_lose_the_bias_lose_no_update() {
        static COUNT: BiasedMutex<u32> = BiasedMutex::new(0);
        const EACH: u32 = 30 * STREAK_FOR_BIAS;
        let work = || {
            for step in 0..EACH {
                if step % 10_000 == 0 {
                    std::thread::sleep(Duration::from_micros(200));
                }
                let mut count = COUNT.lock().unwrap();
                *count = std::hint::black_box(*count) + 1;
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
        assert_eq!(*COUNT.lock().unwrap(), 4 * EACH);
    }

    #[test]
    fn its_holder_is_refused_with_the_bias_and_without() {
        static VALUE: BiasedMutex<Option<u8>> = BiasedMutex::new(Some(7));
        for _ in 0..2 {
            let guard = VALUE.lock().and_then(Guard::transpose).unwrap();
            assert!(VALUE.lock().is_none());
            assert_eq!(*guard, 7);
        }
    }
}
