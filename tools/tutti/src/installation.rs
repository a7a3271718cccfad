//! The questions about the installation that build scripts put to `ompi_info`.

use crate::Error;
use std::io::Write;
use std::path::Path;
use tutti_interfaces::Interface;
use tutti_mpicc::Target;

const FOLDERS: [(&str, &str, &str); 7] = [
    ("prefix", "Prefix", ""),
    ("bindir", "Bindir", "bin"),
    ("libdir", "Libdir", "lib"),
    ("incdir", "Incdir", "include"),
    ("mandir", "Mandir", "share/man"),
    ("pkglibdir", "Pkglibdir", "lib/tutti"),
    ("sysconfdir", "Sysconfdir", "etc/tutti"),
];

#[derive(clap::Parser)]
#[command(name = "ompi_info")]
pub struct Request {
    #[arg(short, long)]
    config: bool,
    #[arg(long, value_parser = [FOLDERS.map(|it| it.0).as_slice(), &["all"]].concat())]
    path: Vec<String>,
    #[arg(long, alias = "parseable")]
    parsable: bool,
}

impl Request {
    pub fn is_asked() -> bool {
        std::env::args_os().any(|word| word == "-c" || word == "--config" || word == "--path")
    }
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let mut line = |key: &str, label: &str, value: &str| match request.parsable {
        true => writeln!(out, "{key}:{value}"),
        false => writeln!(out, "{label:>24}: {value}"),
    };
    for (name, label, folder) in FOLDERS {
        if request.path.iter().any(|it| it == name || it == "all") {
            let path = prefix.join(folder);
            line(&format!("path:{name}"), label, &path.components().as_path().to_string_lossy())?;
        }
    }
    if request.config {
        let targets = Interface::ALL.map(|interface| Target::of(prefix, interface));
        let has = |file| if targets[0].include.join(file).exists() { "yes" } else { "no" };
        let installed = targets.iter().filter(|it| it.include.join("mpi.h").exists());
        let interfaces: Vec<_> = installed.map(|it| it.interface.name()).collect();
        line("config:arch", "Configured architecture", std::env::consts::ARCH)?;
        line("config:interfaces", "Binary interfaces", &interfaces.join(", "))?;
        line("bindings:c", "C bindings", has("mpi.h"))?;
        line("bindings:mpif.h", "Fort mpif.h", has("mpif.h"))?;
        line("bindings:use_mpi", "Fort use mpi", has("mpi.mod"))?;
        line("bindings:use_mpi_f08", "Fort use mpi_f08", has("mpi_f08.mod"))?;
        line("option:threads", "Thread support", "posix (MPI_THREAD_MULTIPLE: yes)")?;
    }
    Ok(())
}
