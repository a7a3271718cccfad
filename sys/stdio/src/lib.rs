//! The program's standard descriptors and C streams, as a library must treat them.

mod flush;

pub use flush::{buffer_stdout_by_line, flush_within, try_flush_stdout};

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;

/// Call this before making a descriptor that is kept. Were that to get the number of a closed
/// stdout, the program's `printf` would write to it.
///
/// Each of 0, 1 and 2 that is closed gets a placeholder. Reading or writing it fails as before, and
/// a program that this one executes finds it closed.
pub fn reserve_standard_descriptors() {
    let placeholder = || OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/dev/null");
    while let Some(file) = placeholder().ok().filter(|file| file.as_raw_fd() <= 2) {
        std::mem::forget(file);
    }
}

/// Writes to stderr in one piece. It takes no lock, which a fork may have copied.
pub fn print_error(text: &str) {
    // SAFETY: the descriptor is not closed here, and if it is closed already the write only fails.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let _ = stderr.write_all(text.as_bytes());
}
