//! `tutti fortran-modules`: module files belong to one version of one compiler.

use crate::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tutti_mpicc::{Family, MODULES_LABEL, MODULES_LIBRARY, MODULES_VARIABLE, Target};

/// How the installed source, which is gfortran's, exempts an argument from checks.
const UNCHECKED: &str = "!GCC$ ATTRIBUTES NO_ARG_CHECK ::";

#[derive(clap::Args)]
pub struct Request {
    /// gfortran 8 or later, LLVM's flang 19 or later, or Intel's ifx [default: TUTTI_FC, or gfortran]
    #[arg(long)]
    compiler: Option<String>,
    /// Leave the installed modules alone, and write these to a folder of their own
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let name = request.compiler.or(env::var("TUTTI_FC").ok()).unwrap_or("gfortran".into());
    let (target, work) = (Target::chosen(prefix)?, tempfile::tempdir()?);
    let compiler = Compiler { name: &name, folder: work.path() };
    let family = compiler.family()?;
    let words: Vec<_> = name.split_whitespace().collect();
    if request.into.is_none() && Family::named_in(&words) != family {
        return Err(format!(
            "mpifort cannot tell from the name {name} which modules it needs. Name a folder for them \
             with --into"
        )
        .into());
    }
    let folder = request.into.clone().unwrap_or(target.modules(family));
    // The old modules stay until all the new ones are there.
    let scratch = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
    let scratch = scratch.map_err(|why| {
        format!("cannot write to {}: {why}. Name another folder with --into", folder.display())
    })?;
    let source = fs::read_to_string(&target.modules_source).map_err(|why| {
        let path = target.modules_source.display();
        format!("cannot read {path}: {why}. Install Tutti with INTERFACES=all")
    })?;
    let source = compiler.without_unknown_kinds(in_dialect(source, family))?;
    Compiler { folder: scratch.path(), ..compiler }.build(&source, family)?;
    fs::write(scratch.path().join(MODULES_LABEL), target.interface.name())?;
    for module in fs::read_dir(scratch.path())? {
        let module = module?;
        fs::rename(module.path(), folder.join(module.file_name()))?;
    }
    let folder = folder.canonicalize()?;
    writeln!(out, "The modules for {name} are in {}", folder.display())?;
    if request.into.is_some() {
        writeln!(out, "mpifort uses them with {MODULES_VARIABLE}={}", folder.display())?;
    }
    Ok(())
}

/// Where compilers pass arguments differently, the library has a procedure for each, under a name of
/// its own. That is so for array descriptors, and for Intel's callbacks that take C's pointers.
fn in_dialect(source: String, family: Family) -> String {
    let (unchecked, mark, endings): (_, _, &[_]) = match family {
        Family::Gnu => return source,
        Family::Flang => ("!DIR$ IGNORE_TKR", "flang", &["_f08ts"]),
        Family::Intel => (
            "!DIR$ ATTRIBUTES NO_ARG_CHECK ::",
            "intel",
            &["_f08ts", "Op_create_f08", "Op_create_c_f08", "datarep_f08", "datarep_c_f08"],
        ),
    };
    let rename = |text: String, end| text.replace(&format!("{end}("), &format!("{end}_{mark}("));
    endings.iter().fold(source.replace(UNCHECKED, unchecked), rename)
}

#[derive(Clone, Copy)]
struct Compiler<'a> {
    /// It may be several words, as it may for the wrappers.
    name: &'a str,
    /// Where it runs. Compilers write modules there, and prefer those that they find there.
    folder: &'a Path,
}

impl Compiler<'_> {
    /// The command that compiles `text`, which is written to `file`.
    fn command(&self, file: &str, text: &str) -> Result<Command, Error> {
        fs::write(self.folder.join(file), text)?;
        let mut words = self.name.split_whitespace();
        let program = Path::new(words.next().unwrap_or_default());
        let is_bare = program.components().count() < 2;
        let absolute = std::path::absolute(program).ok().filter(|_| !is_bare);
        let mut command = Command::new(absolute.as_deref().unwrap_or(program));
        command.args(words).arg(file).current_dir(self.folder);
        Ok(command)
    }

    /// gfortran's descriptors took their present form in release 8, and flang has passed arrays of
    /// assumed rank since 19.
    fn family(&self) -> Result<Family, Error> {
        const PROBE: &str = "#if defined(__INTEL_COMPILER)\nis_intel\n#elif __flang_major__ >= 19\n\
            is_flang\n#elif defined(__GFORTRAN__) && __GNUC__ >= 8\nis_gnu\n#endif\n";
        let name = self.name;
        let answer = self.command("probe.F90", PROBE)?.arg("-E").output().map_err(|why| {
            format!(
                "cannot run {name}: {why}. Install gfortran, or name a compiler with --compiler"
            )
        })?;
        let answer = String::from_utf8_lossy(&answer.stdout);
        let families =
            [("is_intel", Family::Intel), ("is_flang", Family::Flang), ("is_gnu", Family::Gnu)];
        let found = families.into_iter().find(|it| answer.contains(it.0));
        Ok(found.map(|it| it.1).ok_or(format!(
            "{name} is no gfortran 8, flang 19 or ifx, nor a later one, which the modules need. \
             Other compilers can use mpif.h"
        ))?)
    }

    /// Leaves out the forms of `MPI_Sizeof` for the kinds of real number that the compiler lacks.
    fn without_unknown_kinds(&self, mut source: String) -> Result<String, Error> {
        const END: &str = "end subroutine\n";
        for kind in [10, 16] {
            let mut probe = self.command("kind.f90", &format!("real({kind}) x\nend\n"))?;
            if !probe.arg("-c").output()?.status.success() {
                let uses = [format!("\nreal({kind})"), format!("\ncomplex({kind})")];
                let is_kept = |part: &&str| !uses.iter().any(|it| part.contains(it));
                source = source.split_inclusive(END).filter(is_kept).collect();
            }
        }
        Ok(source)
    }

    /// Leaves only the modules in the folder, with their library if they need one.
    fn build(&self, source: &str, family: Family) -> Result<(), Error> {
        let flags: &[_] = match family {
            Family::Gnu => &["-fsyntax-only", "-ffree-line-length-none", "-w"],
            Family::Flang | Family::Intel => &["-c", "-fPIC", "-w"],
        };
        if !self.command("mpi.f90", source)?.args(flags).status()?.success() {
            return Err(format!("{} could not compile the modules", self.name).into());
        }
        fs::remove_file(self.folder.join("mpi.f90"))?;
        // The Fortran library has what gfortran would put in the object.
        if family != Family::Gnu {
            let mut archiver = Command::new("ar");
            archiver.args(["rcs", &format!("lib{MODULES_LIBRARY}.a"), "mpi.o"]);
            let status = archiver.current_dir(self.folder).status();
            if !status.map_err(|why| format!("cannot run ar: {why}. Install binutils"))?.success() {
                return Err("ar could not make a library of the modules' object code".into());
            }
            fs::remove_file(self.folder.join("mpi.o"))?;
        }
        Ok(())
    }
}
