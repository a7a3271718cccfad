//! Data in a GPU's memory. An accelerator component makes the driver's calls, and this crate decides which.
//!
//! - [`Accelerator`] says whose memory an address is, and [`Marker`] when to look for drivers again.
//! - [`Staged`] is the layout of a buffer on a device. Through it, any component copies such a buffer
//!   as it does a scattered one.
//! - [`Mirror`] is a copy that one of the program's own streams fills and stores.
//!
//! What is made in a context is never given back to the driver, as the program may have destroyed the
//! context by then.

mod chunk;
mod copies;
mod device;
mod loans;
mod marker;
mod mirror;
mod pipeline;
mod readable;
mod staged;
mod strided;

pub use copies::Way;
pub use device::{Accelerator, Device, Place, Settings};
pub use marker::{Flag, Marker};
pub use mirror::{Gate, Mirror, ProgramStream};
pub use readable::is_readable;
pub use staged::Staged;

/// An error has the driver's call, the device and the driver's words.
pub type Result<T> = std::result::Result<T, String>;
