//! `tutti config`: parameter files.

mod pages;

use crate::{Error, say};
use std::io::Write;
use std::path::{Path, PathBuf};
use tutti_catalog::{Catalog, FRAMEWORKS, Source};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check files, each on its own, whatever hardware is here, and show what they set
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a TOML file of every parameter, commented out
    Template,
    /// Print the parameter reference, in Markdown
    Reference,
}

pub fn run(command: Command, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    match command {
        Command::Check { files } => check_all(&files, prefix, out),
        Command::Template => Ok(pages::template(&Catalog::for_file(prefix, None)?, out)?),
        Command::Reference => Ok(pages::reference(&Catalog::for_file(prefix, None)?, out)?),
    }
}

fn check_all(files: &[PathBuf], prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let mut failures = Vec::new();
    for file in files {
        match check(file, prefix) {
            Ok(report) => writeln!(out, "{}: valid\n{report}", file.display())?,
            Err(error) => failures.push(error.to_string()),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

/// What the file sets, an entry to a line.
fn check(file: &Path, prefix: &Path) -> Result<String, Error> {
    let catalog = Catalog::for_file(prefix, Some(file))?;
    if catalog.has_unknown_names() {
        return Err(catalog.notices().join("\n").into());
    }
    catalog.notices().iter().for_each(|notice| say(notice));
    for (framework, _) in FRAMEWORKS {
        catalog.check_installed(framework)?;
    }
    let set = catalog.params().iter().filter(|param| matches!(param.source, Source::File { .. }));
    let values = set.map(|param| format!("  {} = {}\n", param.name, param.spell(&param.value)));
    let exports = catalog.exports().iter().map(|export| match &export.value {
        Some(value) => format!("  -x {}={value}\n", export.name),
        None => format!("  -x {}\n", export.name),
    });
    Ok(values.chain(exports).collect())
}
