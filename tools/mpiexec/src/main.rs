//! `mpiexec`, also installed as `mpirun`: starts a job, serves its ranks, and cleans up after it.
//!
//! [`options`] reads the command line, [`plan`] settles and checks everything before any rank
//! starts, and [`job`] runs the plan on this machine.

mod hosts;
mod job;
mod options;
mod placement;
mod plan;
mod system;

use options::{Command, Options};
use plan::Plan;
use std::io::{self, Write};
use std::process::ExitCode;

/// Why the job cannot start or go on, in words for the user.
type Error = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        say(&error.to_string());
        1
    }))
}

fn run() -> Result<u8, Error> {
    match Options::parse(std::env::args_os().skip(1))? {
        Command::Help => write!(io::stdout(), "{}", options::help())?,
        Command::Version => {
            writeln!(io::stdout(), "mpiexec (Tutti) {}", env!("CARGO_PKG_VERSION"))?
        }
        Command::Launch(options) => return job::run(&Plan::new(*options)?),
    }
    Ok(0)
}

/// Tells the user something. A closed stderr is no reason to stop.
fn say(message: &str) {
    let text: String = message.lines().map(|line| format!("mpiexec: {line}\n")).collect();
    let _ = io::stderr().write_all(text.as_bytes());
}
