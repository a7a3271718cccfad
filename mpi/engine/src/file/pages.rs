//! Working copies of a stretch of a file.

use super::resize_copy;
use crate::Result;
use std::ops::Range;

const PAGE: usize = 4096;

/// Its bytes lie within their pages as they do in the page cache. Otherwise the kernel's copy is up to
/// five times slower on some processors.
#[derive(Default)]
pub(super) struct Pages(Vec<u8>);

impl Pages {
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Room for that `span` of the file. It keeps its contents while the span is the same.
    pub fn room_for(&mut self, span: Range<i64>) -> Result<&mut [u8]> {
        let len = (span.end - span.start) as usize;
        if self.0.len() < len + PAGE {
            resize_copy(&mut self.0, len + PAGE)?;
        }
        let start = (span.start as usize).wrapping_sub(self.0.as_ptr().addr()) % PAGE;
        Ok(&mut self.0[start..][..len])
    }
}
