//! `tutti component`: for whoever writes one.

mod check;
mod new;

use crate::Error;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a working component, in a new folder KIND-NAME, to make your own of
    New {
        #[arg(long, default_value = "rust")]
        language: new::Language,
        #[arg(value_parser = ["btl", "pml", "bcol", "accelerator"])]
        kind: String,
        /// Lower-case letters and digits: what users will give to --mca
        name: String,
    },
    /// Run the conformance suite on a component, in jobs on this machine
    Check { library: PathBuf },
    /// One rank of a check
    #[command(hide = true)]
    CheckRank {
        framework: String,
        name: String,
        /// A file to which the rank adds what it has exercised
        coverage: Option<PathBuf>,
    },
}

pub fn run(command: Command, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    match command {
        Command::New { language, kind, name } => new::write((&kind, &name), language, prefix, out),
        Command::Check { library } => check::run(&library, prefix, out),
        Command::CheckRank { framework, name, coverage } => {
            check::run_rank(&framework, name, coverage.as_deref())
        }
    }
}
