//! `MPI_Status`. In every interface, both Fortran forms have the same layout as C's.

use super::Family;
use super::facts::{self, Code, Rank, Tag};
pub use super::interface::CStatus;
use crate::output::{Load, Store};
use tutti_engine::{Status, Statuses};

impl CStatus {
    /// Sets all but the error.
    #[inline(always)]
    fn describe(&mut self, Status { source, tag, bytes, cancelled, .. }: Status) {
        (self.source, self.tag) = (Rank::to_c(source), Tag::to_c(tag));
        self.set_outcome(bytes, cancelled);
    }
}

impl From<Status> for CStatus {
    fn from(status: Status) -> Self {
        let mut converted = Self::default();
        converted.describe(status);
        converted.error = Code::to_c(status.error);
        converted
    }
}

impl Load<CStatus> for Status {
    #[inline]
    fn load(status: CStatus) -> Self {
        let (source, tag) = (Rank::to_engine(status.source), Tag::to_engine(status.tag));
        let error = if status.error == 0 { 0 } else { Code::to_engine(status.error) };
        let (bytes, cancelled) = status.outcome();
        Self { source, tag, error, bytes, cancelled }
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
    /// `first` is null or `MPI_STATUS_IGNORE`, or leads to a status for each request of the call.
    #[inline(always)]
    pub unsafe fn new(first: *mut CStatus) -> Self {
        Self(first)
    }

    #[inline(always)]
    fn update(self, index: usize, change: impl FnOnce(&mut CStatus)) {
        if self.0.addr() > facts::STATUS_IGNORE {
            // SAFETY: promised to `new`; the engine's indices are those of the call's requests.
            change(unsafe { &mut *self.0.add(index) })
        }
    }
}

impl Statuses for StatusArray {
    #[inline(always)]
    fn set(self, index: usize, status: impl FnOnce() -> Status) {
        self.update(
            index,
            #[inline(always)]
            |place| place.describe(status()),
        );
    }

    #[inline(always)]
    fn set_error(self, index: usize, code: i32) {
        self.update(index, |place| place.error = if code == 0 { 0 } else { Code::to_c(code) });
    }
}
