//! Keeping a rank that has failed, so that a debugger can attach to it.

use rustix::process::{PTracer, set_ptracer};
use std::fmt::Arguments;
use std::io::{Cursor, Write};
use std::sync::OnceLock;
use std::time::Duration;

/// How this process's lines begin, and the seconds for which it is held. Fewer than none are for ever.
static HOLD: OnceLock<(String, i64)> = OnceLock::new();

pub fn hold_on_failure(seconds: i64) {
    if seconds != 0 {
        HOLD.get_or_init(|| (super::heading(), seconds));
    }
}

/// Waits as long as `opal_abort_delay` says. It allocates nothing, so a signal handler may call it.
pub fn hold_for_debugger(what: Arguments<'_>) {
    let Some((heading, seconds)) = HOLD.get() else { return };
    // Many systems let only a process's ancestors attach to it otherwise.
    let _ = set_ptracer(PTracer::Any);
    let (mut line, process) = (Cursor::new([0; 4096]), std::process::id());
    let _ = write!(
        line,
        "{heading}: process {process} is held (opal_abort_delay) for `gdb -p {process}`. It {what}"
    );
    let len = (line.position() as usize).min(line.get_ref().len() - 1);
    line.get_mut()[len] = b'\n';
    let _ = rustix::io::write(std::io::stderr(), &line.get_ref()[..=len]);
    std::thread::sleep(u64::try_from(*seconds).map_or(Duration::MAX, Duration::from_secs));
}
