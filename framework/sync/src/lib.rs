//! How a process's threads take turns. It is apart from the core so that the model checker can run it:
//! `cargo test -p tutti-sync --features loom`.

#[cfg(not(feature = "loom"))]
pub mod lock;
#[cfg(not(feature = "loom"))]
pub mod mutex;

mod atomic;
mod demand;
mod fair;
#[cfg(all(test, feature = "loom"))]
mod model;
#[cfg_attr(feature = "loom", allow(dead_code))]
mod protocol;
#[cfg(not(feature = "loom"))]
mod slots;

pub use demand::{Debt, Demands, Tick};

/// How many channels a process can have.
pub const MOST_CHANNELS: usize = if cfg!(feature = "loom") { 2 } else { 16 };
