//! `tutti`, which is `tutti info` in Open MPI's format when it is called as `ompi_info`.
#![forbid(unsafe_code)]

mod component;
mod config;
mod env;
mod fortran;
mod info;
mod installation;
mod status;
mod tune;

use clap::Parser;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

type Error = Box<dyn std::error::Error>;

/// Shows and checks Tutti's components, parameters and jobs.
#[derive(Parser)]
#[command(name = "tutti", version)]
enum Command {
    /// Show components and parameters
    Info(info::Request),
    /// Show what the ranks of a running job are waiting for
    Status(status::Request),
    /// Measure this machine, and write a parameter file of thresholds
    Tune(tune::Request),
    /// Check and write parameter files
    #[command(subcommand)]
    Config(config::Command),
    /// Start a component of your own, and test it
    #[command(subcommand)]
    Component(component::Command),
    /// Print the settings with which programs built for other MPIs use Tutti, as under srun
    Env(env::Request),
    /// Build the Fortran modules for flang, ifx or another version of gfortran
    FortranModules(fortran::Request),
    #[command(skip)]
    Installation(installation::Request),
}

fn main() -> ExitCode {
    let called = std::env::args_os().next().unwrap_or_default();
    // Debian's and the RPM's commands end in `.tutti`.
    let command = match Path::new(&called).file_stem() == Some("ompi_info".as_ref()) {
        true if installation::Request::is_asked() => {
            Command::Installation(installation::Request::parse())
        }
        true => Command::Info(info::Request::parse().in_open_mpi_format()),
        false => Command::parse(),
    };
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say(&error.to_string());
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Error> {
    let prefix = tutti_catalog::prefix_of_tool()?;
    let out = &mut BufWriter::new(io::stdout());
    match command {
        Command::Info(request) => info::run(request, &prefix, out)?,
        Command::Status(request) => status::run(request, out)?,
        Command::Tune(request) => tune::run(request, &prefix, out)?,
        Command::Component(command) => component::run(command, &prefix, out)?,
        Command::Env(request) => env::run(request, &prefix, out)?,
        Command::FortranModules(request) => fortran::run(request, &prefix, out)?,
        Command::Installation(request) => installation::run(request, &prefix, out)?,
        Command::Config(command) => config::run(command, &prefix, out)?,
    }
    Ok(out.flush()?)
}

fn is_closed_pipe(error: &Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|why| why.kind() == io::ErrorKind::BrokenPipe)
}

fn say(message: &str) {
    for line in message.lines() {
        let _ = writeln!(io::stderr(), "tutti: {line}");
    }
}

/// `text` in lines that fit a terminal, each after `margin`.
fn wrapped(text: &str, margin: &str) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(96)
            .initial_indent(margin)
            .subsequent_indent(margin)
            .break_words(false),
    )
}
