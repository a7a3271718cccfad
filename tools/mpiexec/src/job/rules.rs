//! What the supervisor does about time and signals, and at the end.

use super::GRACE;
use crate::spawned;
use rustix::process::Signal;
use std::path::PathBuf;
use std::time::Duration;
use tutti_catalog::{Catalog, LaunchParams};

/// The signals that can be passed on to the ranks, by name.
pub const FORWARDABLE: [(&str, Signal); 14] = [
    ("ABRT", Signal::ABORT),
    ("ALRM", Signal::ALARM),
    ("CONT", Signal::CONT),
    ("PROF", Signal::PROF),
    ("PWR", Signal::POWER),
    ("SYS", Signal::SYS),
    ("TSTP", Signal::TSTP),
    ("URG", Signal::URG),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("VTALRM", Signal::VTALARM),
    ("WINCH", Signal::WINCH),
    ("XCPU", Signal::XCPU),
    ("XFSZ", Signal::XFSZ),
];

pub struct Rules {
    pub timeout: Option<Duration>,
    /// From a `SIGTERM` from outside to `SIGKILL`.
    pub checkpoint_time: Duration,
    pub forwarded: Vec<Signal>,
    /// The folder of a profile to report on.
    pub profile: Option<PathBuf>,
}

impl Rules {
    pub fn new(
        catalog: &Catalog,
        timeout: Option<Duration>,
        profile: Option<PathBuf>,
    ) -> Result<Self, String> {
        let params = LaunchParams::read(catalog);
        let forwarded = signals(&params.ess_base_forward_signals).map_err(|why| {
            let param = catalog.param("ess_base_forward_signals").map(|param| param.describe());
            format!("--forward-signals, or {}: {why}", param.unwrap_or_default())
        })?;
        // A spawned job gets the signal when its parent has died.
        let checkpoint_time =
            if spawned::is_so() { GRACE } else { params.odls_base_sigkill_timeout };
        Ok(Self { timeout, checkpoint_time, forwarded, profile })
    }
}

/// A job that can be stopped must be able to go on, so `TSTP` brings `CONT`.
fn signals(words: &[String]) -> Result<Vec<Signal>, String> {
    let mut signals = Vec::new();
    for word in words.iter().map(|word| word.to_ascii_uppercase()).filter(|word| word != "NONE") {
        let is_meant = |(name, signal): &(&str, Signal)| {
            [*name, "ALL", &signal.as_raw().to_string()].contains(&word.trim_start_matches("SIG"))
        };
        if !FORWARDABLE.iter().any(is_meant) {
            let names = FORWARDABLE.map(|(name, _)| name).join(", ");
            return Err(format!("{word} cannot be passed on; give all, none, or any of {names}"));
        }
        signals.extend(FORWARDABLE.into_iter().filter(is_meant).map(|(_, signal)| signal));
    }
    signals.extend(signals.contains(&Signal::TSTP).then_some(Signal::CONT));
    Ok(signals)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_go_by_name_or_number() {
        let read = |list: &str| signals(&list.split(',').map(String::from).collect::<Vec<_>>());
        assert_eq!(read("SIGUSR1,alrm,24").unwrap(), [Signal::USR1, Signal::ALARM, Signal::XCPU]);
        assert_eq!(read("tstp").unwrap(), [Signal::TSTP, Signal::CONT]);
        assert_eq!(read("none").unwrap(), []);
        assert!(read("all").unwrap().contains(&Signal::POWER));
        assert!(read("KILL").unwrap_err().contains("KILL cannot be passed on"));
    }
}
