//! `tutti env`: what `mpiexec` sets so that a program finds Tutti, for other launchers.

use crate::Error;
use std::env;
use std::io::Write;
use std::path::Path;
use tutti_interfaces::{Auditing, Glibc};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

#[derive(clap::Args)]
pub struct Request {
    /// Write for csh and tcsh
    #[arg(long)]
    csh: bool,
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let (lib, others) = (prefix.join("lib"), env::var_os(LIBRARY_PATH).unwrap_or_default());
    let others = env::split_paths(&others).filter(|path| *path != lib && path != Path::new(""));
    let path = env::join_paths([lib.clone()].into_iter().chain(others))
        .map_err(|_| format!("{LIBRARY_PATH} cannot hold a path with a colon; move Tutti"))?;
    let auditing = Auditing::choose(Glibc::of_this_process(), false);
    let settings = auditing.settings(&lib, |name| env::var_os(name));
    for (name, value) in [(LIBRARY_PATH, path)].into_iter().chain(settings) {
        let value = value.to_string_lossy().replace('\'', r"'\''");
        match request.csh {
            true => writeln!(out, "setenv {name} '{value}';")?,
            false => writeln!(out, "export {name}='{value}'")?,
        }
    }
    Ok(())
}
