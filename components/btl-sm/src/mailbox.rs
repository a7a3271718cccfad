//! What a rank and its senders share: one queue for all of them, and *fast boxes*, which are queues that
//! busy senders make for themselves.
//!
//! A sender moves from one queue to another by a [`Notice`] in the shared one. Its reader then empties
//! the fast box that it has left, and only afterwards looks at the next, which keeps messages in order.

use crate::queue::{Geometry, Queue};
use std::sync::atomic::AtomicU64;
use tutti_abi::btl::Header;
use tutti_abi::{Error, Host, Segment};

/// Words before the queue, on lines of their own.
const PREAMBLE: usize = tutti_abi::LINE_SPACING;
/// In the preamble of a fast box: the count of its users that have let go of it.
pub const DEPARTED: usize = 0;
/// In place of the key of a set of blocks.
pub const NO_BLOCKS: u64 = u64::MAX;

/// A segment that holds one queue.
pub struct QueueMemory {
    pub segment: Segment,
    geometry: Geometry,
}

impl QueueMemory {
    pub fn bytes_for(geometry: Geometry) -> usize {
        PREAMBLE + geometry.footprint()
    }

    /// It is discarded when it is dropped, unless the caller arranges otherwise.
    pub fn create(host: Host, geometry: Geometry) -> Result<Self, Error> {
        let mut segment = host.create_segment(Self::bytes_for(geometry))?;
        segment.discard_on_drop();
        Ok(Self { segment, geometry })
    }

    pub fn attach(host: Host, key: u64, geometry: Geometry) -> Result<Self, Error> {
        Ok(Self { segment: host.attach_segment(key, Self::bytes_for(geometry))?, geometry })
    }

    /// # Safety
    /// The result is used only while `self` lives, and as [`Queue::at`] says.
    pub unsafe fn queue(&self) -> Queue {
        let room = self.segment.bytes(PREAMBLE, self.geometry.footprint());
        // SAFETY: the room is aligned, began as zeros and is this queue's alone.
        unsafe { Queue::at(room.raw().base, self.geometry) }
    }

    /// Of the shared queue: how many senders have a fast box, or are making one.
    pub fn fast_boxes_taken(&self) -> &AtomicU64 {
        self.segment.word(0)
    }

    /// Of a fast box: the key of the blocks that come with it.
    pub fn key_of_blocks(&self) -> &AtomicU64 {
        self.segment.word(8)
    }
}

/// From a sender, for the reader itself.
#[derive(Clone, Copy)]
pub enum Notice {
    /// It goes on in the fast box of that key.
    Enter { key: u64, is_large: bool },
    /// It goes on in the shared queue.
    Leave,
    /// It is busy, and all fast boxes are taken.
    Wish,
    /// It asks the reader to leave the fast box that the reader has with it.
    Recall,
}

impl Notice {
    pub fn to_header(self) -> Header {
        match self {
            Self::Enter { key, is_large } => Header(is_large.into(), key),
            Self::Leave => Header(2, 0),
            Self::Wish => Header(3, 0),
            Self::Recall => Header(4, 0),
        }
    }

    pub fn from_header(Header(kind, key): Header) -> Self {
        match kind {
            0 | 1 => Self::Enter { key, is_large: kind == 1 },
            2 => Self::Leave,
            3 => Self::Wish,
            _ => Self::Recall,
        }
    }
}
