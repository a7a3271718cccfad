//! Tutti's core: it loads components, picks among them by priority, serves them, and does all the
//! waiting. It knows no component by name, and nothing of MPI's objects.
//!
//! Everything here but [`abort`] and [`lock`] must be used with [`lock::enter`] held.

pub mod lock;

mod directory;
mod host;
mod launcher;
mod process;
mod report;
mod runtime;
mod select;
mod services;
mod team;
mod wait;

pub use report::{Counter, abort};
pub use runtime::{Runtime, installation};
pub use team::{Contexts, Members, Team};
