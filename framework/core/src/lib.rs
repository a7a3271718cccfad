//! Tutti's core: it loads components, picks among them by priority, serves them, and does all the
//! waiting. It knows no component by name, and nothing of MPI's objects.
//!
//! Everything here but [`abort`] and [`lock`] must be used with [`lock::enter`] held.

pub mod lock;

mod directory;
mod ending;
mod environment;
mod failures;
mod host;
mod launcher;
mod locality;
mod mailbox;
mod meeting;
mod process;
mod report;
mod runtime;
mod select;
mod services;
mod team;
mod visitors;
mod wait;

pub use host::{ANNEX_VARIABLE, random_word};
pub use mailbox::Mailbox;
pub use meeting::Ties;
pub use report::{Counter, abort, exit, warn};
pub use runtime::{Runtime, installation};
pub use team::{Contexts, Edges, Kind, Ledger, Members, PersistentCall, Series, Stall, Team, Turn};
pub use visitors::Passport;
pub use wait::helper::spawn_thread;
