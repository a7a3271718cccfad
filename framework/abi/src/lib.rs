//! The stable interface between Tutti and its components, and a safe kit for writing them.
//!
//! A component is a `cdylib` that implements one trait and names it in [`export!`]:
//!
//! | framework | trait | job |
//! |---|---|---|
//! | `btl` | [`btl::Btl`] | moves bytes between two processes |
//! | `pml` | [`pml::Pml`] | matches sends with receives |
//! | `bcol` | [`bcol::Bcol`] | carries out collectives |
//! | `pmi` | [`pmi::Pmi`] | talks to the launcher |
//! | `accelerator` | [`accelerator::Accelerator`] | reaches a GPU's memory |
//!
//! [`raw`] is the binary interface underneath. The kit upholds its contracts for you.
//!
//! # Life cycle
//!
//! 1. Tools and ranks read the component's manifest, which [`export!`] writes into the library,
//!    without loading it: name, parameters and preconditions.
//! 2. A rank loads only components that can win, checks their layouts, and calls `open`. An error
//!    from `open` means "I cannot run here": it is shown if the user asked for the component by
//!    name, and logged otherwise.
//! 3. The component is used. It reaches everything outside itself through its [`Host`].
//! 4. `close` is called until it answers "done". The library is never unloaded.
//!
//! # Contracts that hold everywhere
//!
//! - **Threads.** An instance is in one call at a time, but successive calls may come from
//!   different threads, under its channel's lock. Keep state in the instance, not in thread-locals.
//!   A component that says `channels` in [`export!`] has an instance for each channel, and those are
//!   called at the same time.
//! - **Waiting** is the core's job. Entries return at once, unless they say that they wait.
//! - **Re-entrancy.** Calls go down and completions come up. An upcall never calls down.
//! - **Ownership.** Memory that is lent to a call is valid until it returns, and memory that a
//!   request names, until the request is completed.
//! - **Errors.** Running out of room is a normal answer. A panic never crosses the interface: in
//!   `open` it becomes the reason for stepping aside, and later it ends the job with a message
//!   that names the component.
//! - **Growth.** Tables gain optional entries at their end, and the minor version rises. Other
//!   structs are frozen; their reserved words are zero. Binaries of one major version work together
//!   whichever is the newer.

pub mod accelerator;
pub mod bcol;
pub mod btl;
pub mod params;
pub mod pmi;
pub mod pml;
pub mod raw;

mod boundary;
mod budget;
mod counters;
mod data;
mod device;
mod export;
mod host;
mod peer_map;
mod segment;
mod spare_box;

pub use budget::Allowance;
pub use data::{Source, Target};
pub use host::{Counter, Doorbell, Host};
pub use peer_map::PeerMap;
pub use raw::{CounterKind, Loan, Locality, MemoryKind, Outcome, Peer, Place, Sleep};
pub use segment::Segment;
#[doc(hidden)]
pub use spare_box::SpareBox;
pub use tracing;
pub use tutti_copy::{
    Distance, copy_bytes, is_intel, is_zen5_or_later, prepare_to_read, prepare_to_write,
};
pub use tutti_copy::{LINE_SPACING, acquire_from_adapter, fence_with_adapters, streaming_min};

/// The version of this interface.
pub const INTERFACE_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Why a component cannot do something, in words for the user: the cause, and the cure.
pub type Error = Box<dyn std::error::Error>;

#[doc(hidden)]
pub mod __private {
    pub use crate::boundary::guard;
    pub use crate::export::{DIGEST, joined, joined_len};
    pub use abi_stable;
}
