//! Log lines, from the core and from components, on standard error.

use std::sync::LazyLock;
use tracing::Dispatch;

/// The verbosity from which a framework tells how its components were chosen.
pub const SELECTION: i32 = 10;

/// Prints a line that the caller has found to be wanted.
pub fn line(source: &str, text: &str) {
    // Made at the first line, so that a quiet job pays nothing for it.
    static PRINTER: LazyLock<Dispatch> = LazyLock::new(|| {
        let plain = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        plain.log_internal_errors(false).with_writer(std::io::stderr).finish().into()
    });
    tracing::dispatcher::with_default(&PRINTER, || {
        tracing::info!("{}: {source}: {text}", super::heading());
    });
}
