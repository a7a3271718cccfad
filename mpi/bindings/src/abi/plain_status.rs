//! The layout of `MPI_Status` that the standard's interface and Open MPI's share.

#[repr(C, packed(4))]
#[derive(Clone, Copy)]
pub struct PlainStatus<const UNUSED: usize> {
    pub(super) source: i32,
    pub(super) tag: i32,
    pub(super) error: i32,
    cancelled: i32,
    bytes: usize,
    unused: [i32; UNUSED],
}

impl<const UNUSED: usize> Default for PlainStatus<UNUSED> {
    fn default() -> Self {
        Self { source: 0, tag: 0, error: 0, cancelled: 0, bytes: 0, unused: [0; UNUSED] }
    }
}

impl<const UNUSED: usize> PlainStatus<UNUSED> {
    /// The bytes received, and whether the operation was cancelled.
    pub(super) fn outcome(&self) -> (usize, bool) {
        (self.bytes, self.cancelled != 0)
    }

    #[inline(always)]
    pub(super) fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes, cancelled.into());
    }
}
