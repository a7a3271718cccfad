//! `tutti env`: what `mpiexec` sets so that a program finds Tutti, for other launchers. It also
//! leads pkg-config, which reads no variable of Tutti's, to the interface in `TUTTI_INTERFACE`.

use crate::Error;
use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use tutti_interfaces::{Auditing, Glibc};
use tutti_mpicc::{INTERFACE_VARIABLE, Target};

#[derive(clap::Args)]
pub struct Request {
    /// Write for csh and tcsh
    #[arg(long)]
    csh: bool,
}

/// A search path's new value, which starts with `folder`.
fn with_first(name: &'static str, folder: PathBuf) -> Result<(&'static str, OsString), String> {
    let others = env::var_os(name).unwrap_or_default();
    let others = env::split_paths(&others).filter(|path| *path != folder && path != Path::new(""));
    let path = env::join_paths([folder.clone()].into_iter().chain(others));
    Ok((name, path.map_err(|_| format!("{name} cannot hold a path with a colon; move Tutti"))?))
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let lib = prefix.join("lib");
    let mut paths = vec![with_first("LD_LIBRARY_PATH", lib.clone())?];
    if env::var_os(INTERFACE_VARIABLE).is_some() {
        paths.push(with_first("PKG_CONFIG_PATH", Target::chosen(prefix)?.lib.join("pkgconfig"))?);
    }
    let auditing = Auditing::choose(Glibc::of_this_process(), false);
    let settings = auditing.settings(&lib, |name| env::var_os(name));
    for (name, value) in paths.into_iter().chain(settings) {
        let value = value.to_string_lossy().replace('\'', r"'\''");
        match request.csh {
            true => writeln!(out, "setenv {name} '{value}';")?,
            false => writeln!(out, "export {name}='{value}'")?,
        }
    }
    Ok(())
}
