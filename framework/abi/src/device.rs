//! What a component can do with a device's bytes, besides copying them through the host's memory.

use crate::raw::{Loan, OnDevice};
use crate::{Source, Target};

impl<'a> Source<'a> {
    #[inline]
    fn entries(&self) -> Option<&'a OnDevice> {
        // SAFETY: a layout is valid throughout `'a`, and so are its entries.
        unsafe { self.raw().layout.as_ref()?.on_device().as_ref() }
    }

    /// Whether the bytes are reached through a GPU's driver.
    #[inline]
    pub fn is_on_device(&self) -> bool {
        self.entries().is_some()
    }

    /// Where the bytes are on their device, if they lie side by side, for a library that takes such
    /// addresses. `may_write` says whether that is to change them. Do not also copy them meanwhile.
    #[inline]
    pub fn device_address(&self, may_write: bool) -> Option<*mut u8> {
        // SAFETY: the entry is the buffer's own.
        let address = unsafe { (self.entries()?.device_address)(self.raw(), may_write) };
        (!address.is_null()).then_some(address)
    }

    /// Copies the first of the bytes, within their device, to where a process of this host can
    /// [`take`](Target::take) them. `None` if that cannot be done, or not until a loan is reclaimed.
    pub fn lend(&self) -> Option<Loan> {
        // SAFETY: the entry is the buffer's own.
        Some(unsafe { (self.entries()?.lend)(self.raw()) }).filter(|loan| loan.len > 0)
    }

    /// Ends a loan of this buffer's, once it has been taken or refused.
    pub fn reclaim(&self, loan: Loan) {
        // SAFETY: the entry is the buffer's own, and ignores a loan that it has not made.
        self.entries().inspect(|entries| unsafe { (entries.reclaim)(self.raw(), loan) });
    }
}

impl Target<'_> {
    /// Copies as much of `from` as can go from device to device, and returns how much that was.
    pub(crate) fn copy_between_devices(&self, from: Source<'_>) -> usize {
        /// Shorter ones are not worth allocating device memory for.
        const SHORTEST: usize = 64 << 10;
        let mut done = 0;
        while self.is_on_device()
            && from.len() - done >= SHORTEST
            && let Some(loan) = from.slice(done, from.len() - done).lend()
        {
            // SAFETY: it was just made.
            let is_taken = unsafe { self.slice(done, loan.len as usize).take(loan) };
            from.reclaim(loan);
            if !is_taken {
                break;
            }
            done += loan.len as usize;
        }
        done
    }

    /// Copies a loan to the start, from device to device. Returns false if the lender is out of reach.
    ///
    /// # Safety
    /// A process of this host has made the loan, and has not reclaimed it.
    pub unsafe fn take(&self, loan: Loan) -> bool {
        let room = self.slice(0, loan.len as usize);
        // SAFETY: the entry is the buffer's own, and the rest is the caller's promise.
        self.entries().is_some_and(|entries| unsafe { (entries.take)(room.raw(), loan) })
    }
}
