//! Slurm and Hydra may let the other ranks wait for ever when one dies. A guard is a shell that
//! stands by, and ends the job in a dead rank's place, or takes leave for one that has finished.

use std::io::{self, PipeWriter, Write};
use std::process::{Command, Stdio};
use tutti_abi::Error;

#[derive(Default)]
pub struct Guard(Option<PipeWriter>);

impl Guard {
    /// Has `command` run if this process ends before [`Self::dismiss`], or `farewell` written to
    /// `stdout` if it ends while paused.
    pub fn post(command: &[&str], farewell: &str, stdout: Stdio) -> Result<Self, Error> {
        // In the background it is no child of the program, which may wait for all of its own.
        const SCRIPT: &str = r#"exec 3<&0; {
            farewell=$1 state=active; shift
            while read -r line <&3; do state=$line; [ "$line" ] || exit; done
            if [ "$state" = active ]; then "$@"; else printf %s "$farewell"; read -r _ <&1; fi
        } &"#;
        let (watched, held) = io::pipe()?;
        let mut shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "tutti-guard", farewell])
            .args(command)
            .env_remove("LD_PRELOAD")
            .stdin(watched)
            .stdout(stdout)
            .stderr(Stdio::null())
            .spawn()
            .map_err(|why| format!("cannot start /bin/sh to watch over this rank: {why}"))?;
        // It fails if the program ignores SIGCHLD, and then there is nothing to collect.
        let _ = shell.wait();
        Ok(Self(Some(held)))
    }

    pub fn pause(&mut self, paused: bool) {
        if let Some(pipe) = &mut self.0 {
            let _ = pipe.write_all(if paused { b"paused\n" } else { b"active\n" });
        }
    }

    pub fn dismiss(&mut self) {
        if let Some(mut pipe) = self.0.take() {
            let _ = pipe.write_all(b"\n");
        }
    }
}
