//! What the core tells the user: logs, fatal errors, `--explain` and `--stats`.

mod counters;
pub mod explain;
mod fatal;
pub mod log;
pub mod notices;

pub use counters::{Counter, Counters};
pub use fatal::{abort, exit, report_through};

use std::sync::{LazyLock, OnceLock};
use tutti_catalog::Catalog;

static RANK: OnceLock<u32> = OnceLock::new();

pub fn host_name() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    &NAME
}

/// How a line from this process begins.
fn heading() -> String {
    match RANK.get() {
        Some(rank) => format!("tutti: rank {rank} on {}", host_name()),
        None => format!("tutti: process {} on {}", std::process::id(), host_name()),
    }
}

pub fn verbosity(catalog: &Catalog, framework: &str) -> i32 {
    let value = catalog.value(&format!("{framework}_base_verbose"));
    value.and_then(|level| level.parse().ok()).unwrap_or(0)
}

/// Tells the user of something that does not end the job.
pub fn warn(message: &str) {
    print(&format!("{}: {message}\n", heading()));
}

/// Writes to standard error in one piece. A closed one is no reason to fail.
pub fn print(text: &str) {
    tutti_stdio::print_error(text);
}
