//! Tutti's core: it loads components, picks among them by priority, exchanges their addresses, and makes
//! progress. It knows no component by name, and nothing of the programming interface above it.
//!
//! Each module uses only those before it in this list, and a test holds them to that.

// What any thread may use.
mod error;

mod report;

mod counters;

mod environment;

mod select;

mod launcher;

mod host;

mod visitors;

mod modex;

mod locality;

mod failures;

mod sleeper;

mod process;

mod notices;

// What the locks guard.
mod messaging;

mod progress;

mod team;

mod services;

mod explain;

mod stats;

mod runtime;

pub use counters::Counter;
pub use error::Error;
pub use host::{ANNEX_VARIABLE, random_word};
pub use process::Process;
pub use progress::{Channel, Mailbox, Progress};
pub use report::{abort, exit, hold_for_debugger, spawn_thread, warn};
pub use runtime::{Runtime, Ties, Wishes, installation};
pub use team::{Contexts, Edges, Kind, Ledger, Members, Series, Stall, TaggedCall, Team, Turn};
pub use tutti_sync::{MOST_CHANNELS, lock, mutex};
pub use visitors::Passport;
