//! C's copies of Fortran's handles. Dropping a copy stores what the call changed.

use crate::{Address, read, write};

pub trait Handle: Copy + PartialEq {
    /// No handle has this value, so it shows that a call left an output alone.
    const UNSET: Self;

    fn from_fortran(integer: i32) -> Self;
    fn to_fortran(self) -> i32;
}

/// Declares a kind of C handle.
macro_rules! handle {
    ($name:ident, $raw:ty, $from_fortran:ident, $to_fortran:ident) => {
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq)]
        pub struct $name($raw);

        unsafe extern "C" {
            safe fn $from_fortran(integer: i32) -> $name;
            safe fn $to_fortran(handle: $name) -> i32;
        }

        impl Handle for $name {
            const UNSET: Self = Self(-1);

            #[inline(always)]
            fn from_fortran(integer: i32) -> Self {
                $from_fortran(integer)
            }

            #[inline(always)]
            fn to_fortran(self) -> i32 {
                $to_fortran(self)
            }
        }
    };
}
pub(crate) use handle;

#[inline]
unsafe fn store<H: Handle>(place: Address, before: H, after: H) {
    if after != before {
        // SAFETY: the program's word.
        unsafe { write(place, after.to_fortran()) }
    }
}

pub struct Slot<H: Handle> {
    place: Address,
    before: H,
    copy: H,
}

impl<H: Handle> Slot<H> {
    #[inline]
    pub unsafe fn new(place: Address) -> Self {
        // SAFETY: the program's word.
        let before = H::from_fortran(unsafe { read(place) });
        Self { place, before, copy: before }
    }

    #[inline]
    pub unsafe fn output(place: Address) -> Self {
        Self { place, before: H::UNSET, copy: H::UNSET }
    }

    #[inline]
    pub fn address(&mut self) -> Address {
        (&raw mut self.copy).cast()
    }
}

impl<H: Handle> Drop for Slot<H> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: promised when it was made.
        unsafe { store(self.place, self.before, self.copy) }
    }
}

pub struct Handles<H: Handle> {
    first: Address,
    len: usize,
    /// The copies, and then, if the call may change them, their values before it.
    copies: Vec<H>,
}

impl<H: Handle> Handles<H> {
    /// A negative length is left for C to report.
    pub unsafe fn new(first: Address, len: i32, is_written: bool) -> Self {
        let len = len.max(0) as usize;
        let mut copies = Vec::with_capacity(2 * len);
        // SAFETY: the program's word.
        copies.extend((0..len).map(|index| H::from_fortran(unsafe { read(first.add(4 * index)) })));
        if is_written {
            copies.extend_from_within(..);
        }
        Self { first, len, copies }
    }

    pub unsafe fn outputs(first: Address, len: i32) -> Self {
        let len = len.max(0) as usize;
        Self { first, len, copies: vec![H::UNSET; 2 * len] }
    }

    pub fn address(&mut self) -> Address {
        self.copies.as_mut_ptr().cast()
    }
}

impl<H: Handle> Drop for Handles<H> {
    fn drop(&mut self) {
        let (after, before) = self.copies.split_at(self.len);
        for (index, (&before, &after)) in before.iter().zip(after).enumerate() {
            // SAFETY: promised when it was made.
            unsafe { store(self.first.add(4 * index), before, after) }
        }
    }
}
