//! Book-keeping that transports share. All but the [`Registry`] is free of I/O, and is tested from a
//! seed.

#![forbid(unsafe_code)]

mod burst;
mod credits;
mod free_list;
mod registration_cache;
mod registry;
mod sequencer;
mod wait_list;

pub use burst::Burst;
pub use credits::{Budget, Credit, FIRST_TOTAL, Window, WindowPlan};
pub use free_list::{FreeList, Growth};
pub use registration_cache::{CacheLimits, RegistrationCache};
pub use registry::{Pin, Refusal, Registry};
pub use sequencer::{Sequencer, Turn};
pub use wait_list::WaitList;
