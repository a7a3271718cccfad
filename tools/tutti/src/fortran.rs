//! `tutti fortran-modules`: module files belong to one version of one compiler.

use crate::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[derive(clap::Args)]
pub struct Request {
    /// A gfortran of release 8 or later [default: TUTTI_FC, or gfortran]
    #[arg(long)]
    compiler: Option<String>,
    /// Leave the installed modules alone, and write these to a folder of their own
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let compiler = request.compiler.or(env::var("TUTTI_FC").ok()).unwrap_or("gfortran".into());
    require_gfortran(&compiler)?;
    let folder = request.into.clone().unwrap_or(prefix.join("include"));
    // The old modules stay until all the new ones are there.
    let scratch = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
    let scratch = scratch.map_err(|why| {
        format!("cannot write to {}: {why}. Name another folder with --into", folder.display())
    })?;
    let source = prefix.join("share/tutti/mpi.f90");
    let mut compile = command(&compiler);
    compile.args(["-fsyntax-only", "-ffree-line-length-none", "-w", "-J"]).arg(scratch.path());
    // gfortran prefers a module in the working folder to the one that it has just written.
    if !compile.arg(&source).current_dir(scratch.path()).status()?.success() {
        return Err(format!("{compiler} could not compile {}", source.display()).into());
    }
    for module in fs::read_dir(scratch.path())? {
        let module = module?;
        fs::rename(module.path(), folder.join(module.file_name()))?;
    }
    let folder = folder.canonicalize()?;
    writeln!(out, "The modules for {compiler} are in {}", folder.display())?;
    if request.into.is_some() {
        writeln!(out, "mpifort uses them with TUTTI_FORTRAN_MODULES={}", folder.display())?;
    }
    Ok(())
}

/// `compiler` may be several words, as it may for the wrappers.
fn command(compiler: &str) -> Command {
    let mut words = compiler.split_whitespace();
    let program = Path::new(words.next().unwrap_or_default());
    let is_bare = program.components().count() < 2;
    let absolute = std::path::absolute(program).ok().filter(|_| !is_bare);
    let mut command = Command::new(absolute.as_deref().unwrap_or(program));
    command.args(words);
    command
}

/// The library reads gfortran's array descriptors, which took their present form in release 8.
fn require_gfortran(compiler: &str) -> Result<(), String> {
    let macros =
        command(compiler).args(["-cpp", "-E", "-dM", "-x", "f95-cpp-input", "/dev/null"]).output();
    let macros = macros.map_err(|why| {
        format!("cannot run {compiler}: {why}. Install gfortran, or name one with --compiler")
    })?;
    let macros = String::from_utf8_lossy(&macros.stdout);
    let release =
        macros.lines().find_map(|line| line.strip_prefix("#define __GNUC__ ")?.parse().ok());
    match macros.contains("__GFORTRAN__") && release >= Some(8) {
        true => Ok(()),
        false => Err(format!(
            "{compiler} is no gfortran of release 8 or later, which the modules need. Other \
             compilers can use mpif.h"
        )),
    }
}
