//! Moving bytes between cores quickly. It is no part of the binary interface, and may be tuned freely.

mod distance;
mod kernels;
mod order;
mod processor;

pub use distance::Distance;
pub use kernels::{copy_bytes, move_bytes, overwrite_bytes, stream_bytes};
pub use kernels::{prepare_to_read, prepare_to_write};
pub use order::{acquire_from_adapter, fence_with_adapters};
pub use processor::{LINE_SPACING, is_intel, is_zen5_or_later, streaming_min};
