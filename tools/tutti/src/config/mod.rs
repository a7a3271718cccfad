//! `tutti config`: parameter files.

mod check;
mod pages;

use crate::Error;
use std::io::Write;
use std::path::Path;
use tutti_catalog::Catalog;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check files or the installed layers, whatever hardware is here, and show what they set
    Check(check::Request),
    /// Print a TOML file of every parameter, commented out
    Template,
    /// Print the parameter reference, in Markdown
    Reference,
}

pub fn run(command: Command, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    match command {
        Command::Check(request) => check::run(request, prefix, out),
        Command::Template => Ok(pages::template(&Catalog::with_defaults(prefix)?, out)?),
        Command::Reference => Ok(pages::reference(&Catalog::with_defaults(prefix)?, out)?),
    }
}
