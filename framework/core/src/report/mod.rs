//! What the core tells the user: logs, warnings and fatal errors.

mod fatal;
mod hold;
pub mod log;

pub use fatal::{Reporter, abort, exit, report_through};
pub use hold::{hold_for_debugger, hold_on_failure};

use crate::error::{Error, Result};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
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

/// Starts a thread that takes none of the program's signals.
pub fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    tutti_quiet_thread::spawn("tutti", work).map_err(Error::NoThread)
}

/// A panic ends the job, so a poisoned mutex is met only on the way out.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
