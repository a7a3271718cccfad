//! `MPI_Status`. Both Fortran forms have the same layout.

use crate::output::{Load, Store};
use tutti_engine::{Status, Statuses};

#[repr(C, packed(4))]
#[derive(Clone, Copy)]
pub struct CStatus {
    source: i32,
    tag: i32,
    error: i32,
    cancelled: i32,
    bytes: usize,
    unused: [i32; 2],
}

const _: () = assert!(size_of::<CStatus>() == 32);

impl From<Status> for CStatus {
    fn from(Status { source, tag, error, bytes, cancelled }: Status) -> Self {
        Self { source, tag, error, cancelled: cancelled.into(), bytes, unused: [0; 2] }
    }
}

impl Load<CStatus> for Status {
    fn load(CStatus { source, tag, error, cancelled, bytes, .. }: CStatus) -> Self {
        Self { source, tag, error, bytes, cancelled: cancelled != 0 }
    }
}

impl Store<CStatus> for Status {
    fn stored(self) -> Option<CStatus> {
        Some(self.into())
    }
}

/// The program's statuses, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct StatusArray(*mut CStatus);

impl StatusArray {
    /// # Safety
    /// `first` is null, or leads to a status for each request of the call.
    #[inline(always)]
    pub unsafe fn new(first: *mut CStatus) -> Self {
        Self(first)
    }

    #[inline(always)]
    fn update(self, index: usize, change: impl FnOnce(&mut CStatus)) {
        if !self.0.is_null() {
            // SAFETY: promised to `new`; the engine's indices are those of the call's requests.
            change(unsafe { &mut *self.0.add(index) })
        }
    }
}

impl Statuses for StatusArray {
    #[inline(always)]
    fn set(self, index: usize, status: impl FnOnce() -> Status) {
        self.update(index, |place| {
            let Status { source, tag, bytes, cancelled, .. } = status();
            (place.source, place.tag) = (source, tag);
            (place.bytes, place.cancelled) = (bytes, cancelled.into());
        });
    }

    #[inline(always)]
    fn set_error(self, index: usize, code: i32) {
        self.update(index, |place| place.error = code);
    }
}
