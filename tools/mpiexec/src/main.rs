//! `mpiexec`, also installed as `mpirun`: starts a job, serves its ranks, and cleans up after it.
//!
//! [`options`] reads the command line, [`plan`] settles and checks everything before any rank
//! starts, and [`job`] supervises it. An [`agent`] starts and serves the ranks of each host, and
//! [`remote`] has another launcher start the agents of a job that needs other hosts.

mod agent;
mod containers;
mod debugger;
mod diagnosis;
mod family;
mod front;
mod hosts;
mod interface;
mod job;
mod live;
mod messages;
mod notices;
mod options;
mod orders;
mod output;
mod placement;
mod plan;
mod poller;
mod profile;
mod remote;
mod search;
mod settings;
mod spawned;
mod streams;
mod system;
mod verdict;

use notices::say;
use options::{Command, Options};
use plan::Launch;
use std::io::{self, Write};
use std::process::ExitCode;
use tutti_launch_protocol::profile::REPORT_FLAG;

/// Why the job cannot start or go on, in words for the user.
type Error = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    let status = run().unwrap_or_else(|error| {
        if !spawned::tell(&error.to_string()) {
            say(&error.to_string());
        }
        1
    });
    spawned::end(status);
    ExitCode::from(status)
}

fn run() -> Result<u8, Error> {
    if std::env::args_os().nth(1).is_some_and(|word| word == remote::AGENT_FLAG) {
        return remote::run_agent();
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == REPORT_FLAG) {
        return profile::report_on_request(std::env::args_os().skip(2));
    }
    let command = match std::env::args_os().nth(1).is_some_and(|word| word == spawned::FLAG) {
        true => Command::Launch(Box::new(spawned::take_order()?)),
        false => Options::parse(std::env::args_os().skip(1))?,
    };
    match command {
        Command::Help => write!(io::stdout(), "{}", options::help())?,
        Command::Version => {
            writeln!(io::stdout(), "mpiexec (Tutti) {}", env!("CARGO_PKG_VERSION"))?
        }
        Command::Launch(options) => {
            return match Launch::new(*options)? {
                Launch::Here(plan, rules) => job::run(&plan, &rules),
                Launch::Elsewhere(plan) => remote::run(&plan),
                Launch::Checked => Ok(0),
            };
        }
    }
    Ok(0)
}
