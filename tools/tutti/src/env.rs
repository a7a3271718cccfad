//! `tutti env`: what `mpiexec` sets so that a program finds Tutti, for other launchers.

use crate::Error;
use std::io::Write;
use std::path::Path;

#[derive(clap::Args)]
pub struct Request {
    /// Write for csh and tcsh
    #[arg(long)]
    csh: bool,
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let (lib, auditor) = (prefix.join("lib"), prefix.join("lib").join(tutti_interfaces::AUDITOR));
    for (name, first) in [("LD_LIBRARY_PATH", lib), ("LD_AUDIT", auditor)] {
        let present = std::env::var_os(name).unwrap_or_default();
        let stays = |path: &std::path::PathBuf| {
            *path != first && !path.ends_with(tutti_interfaces::AUDITOR) && path != Path::new("")
        };
        let rest: Vec<_> = std::env::split_paths(&present).filter(stays).collect();
        let value = std::env::join_paths([first].into_iter().chain(rest))
            .map_err(|_| format!("{name} cannot hold a path with a colon; move Tutti"))?;
        let value = value.to_string_lossy().replace('\'', r"'\''");
        match request.csh {
            true => writeln!(out, "setenv {name} '{value}';")?,
            false => writeln!(out, "export {name}='{value}'")?,
        }
    }
    Ok(())
}
