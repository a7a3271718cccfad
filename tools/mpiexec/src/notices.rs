//! What the launcher itself tells the user.

use std::cell::RefCell;
use std::io::{self, Write};

thread_local! {
    /// While a job runs, notices wait here to join its output, since stderr may be stalled.
    static HELD: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// A closed stderr is no reason to stop.
pub fn say(message: &str) {
    let text: String = message.lines().map(|line| format!("mpiexec: {line}\n")).collect();
    HELD.with_borrow_mut(|held| match held {
        Some(held) => *held += &text,
        None => _ = io::stderr().write_all(text.as_bytes()),
    });
}

/// What has been said since the last call. From the first call to [`release`], nothing else
/// prints it.
pub fn take() -> Option<String> {
    HELD.replace(Some(String::new())).filter(|text| !text.is_empty())
}

/// Prints what is said from now on.
pub fn release() {
    HELD.take();
}
