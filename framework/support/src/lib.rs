//! Book-keeping that transports share. It does no I/O, so it is tested from a seed.

#![forbid(unsafe_code)]

mod credits;
mod free_list;
mod registration_cache;
mod sequencer;
mod wait_list;

pub use credits::{Credit, Window, WindowPlan};
pub use free_list::{FreeList, Growth};
pub use registration_cache::{CacheLimits, RegistrationCache};
pub use sequencer::{Sequencer, Turn};
pub use wait_list::WaitList;
