//! Places for results. They are checked before the engine acts, so that no result is lost.

use crate::abi::{CHandle, Form, Number};
use tutti_engine::{Result, fail, not_null};

/// A value of the engine's that can be made from the C type `C`.
pub trait Load<C> {
    fn load(from: C) -> Self;
}

/// A value of the engine's that can be stored as the C type `C`.
pub trait Store<C> {
    /// `None` leaves the program's variable as it was.
    fn stored(self) -> Option<C>;
}

impl<C: Number> Load<C> for i64 {
    fn load(from: C) -> Self {
        from.to_i64()
    }
}

macro_rules! store_as_number {
    ($($source:ty),*) => {$(
        impl<C: Number> Store<C> for $source {
            #[inline(always)]
            fn stored(self) -> Option<C> {
                Some(C::or_undefined(self as i64))
            }
        }
    )*};
}
store_as_number!(bool, i32, i64, usize);

impl Store<*mut u8> for *mut u8 {
    fn stored(self) -> Option<*mut u8> {
        Some(self)
    }
}

impl<C, T: Store<C>> Store<C> for Option<T> {
    #[inline(always)]
    fn stored(self) -> Option<C> {
        self?.stored()
    }
}

pub struct Out<C>(*mut C);

impl<C> Out<C> {
    /// # Safety
    /// `place` is null, or can be written for as long as the result lives.
    #[inline(always)]
    pub unsafe fn new(place: *mut C, name: &'static str) -> Result<Self> {
        not_null(place, name).map(|()| Self(place))
    }

    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn if_given(place: *mut C) -> Wanted<C> {
        Wanted((!place.is_null()).then_some(Self(place)))
    }

    #[inline(always)]
    pub fn put(&self, value: impl Store<C>) -> Result<()> {
        if let Some(value) = value.stored() {
            // SAFETY: promised to `new`. Programs pass packed fields and `void *` as places.
            unsafe { self.0.write_unaligned(value) }
        }
        Ok(())
    }
}

impl<F: Form> Out<CHandle<F>> {
    /// `null` is the number of the kind's null handle.
    pub fn clear(&self, null: u32) {
        // SAFETY: as in `put`.
        unsafe { self.0.write_unaligned(CHandle::of(null)) }
    }
}

/// A result that the program may do without.
pub struct Wanted<C>(Option<Out<C>>);

impl<C> Wanted<C> {
    pub fn put(&self, value: impl Store<C>) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |place| place.put(value))
    }
}

/// A copy of the program's variable, which is written back even if the call fails.
pub struct InOut<C, T: Store<C> + Copy> {
    place: Out<C>,
    pub value: T,
}

impl<C, T: Load<C> + Store<C> + Copy> InOut<C, T> {
    /// # Safety
    /// `place` is null, or can be read and written for as long as the result lives.
    #[inline(always)]
    pub unsafe fn new(place: *mut C, name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise, and the read follows the check for null.
        unsafe { Ok(Self { place: Out::new(place, name)?, value: T::load(place.read()) }) }
    }
}

impl<C, T: Store<C> + Copy> Drop for InOut<C, T> {
    #[inline(always)]
    fn drop(&mut self) {
        let _ = self.place.put(self.value);
    }
}

/// Stands for a count that only the `_c` form of a function returns.
pub struct Absent;

impl Absent {
    pub fn put(&self, large_counts: usize) -> Result<()> {
        match large_counts {
            0 => Ok(()),
            _ => Err(fail!(ERR_TYPE, "datatype was made with large counts; call the _c form")),
        }
    }
}
