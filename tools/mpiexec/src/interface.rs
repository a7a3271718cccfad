//! Gives each program the binary interface that it was built for.
//!
//! The auditor does that inside each rank. What the program's own file shows to be wrong is
//! refused here, so that it is said once, and before any rank starts.

use crate::options::Program;
use crate::search;
use mca_params::Export;
use memchr::memmem;
use object::elf::{DT_NEEDED, FileHeader64, SHT_SYMTAB};
use object::read::elf::{Dyn, FileHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache};
use std::fs;
use std::path::{Path, PathBuf};
use tutti_interfaces::{EXPLAIN_VARIABLE, Interface, NO_SUCH_INTERFACE, TWO_MPIS, Verdict, judge};

/// From the messages of MPICH and of Open MPI. A program that loads its MPI at run time may well have
/// the standard's names among its own messages, but not these.
const TEXTS_OF_AN_MPI: [&[u8]; 3] = [b"MPIR_Init_thread", b"MPII_Init_thread", b"ompi_mpi_init"];
/// A stripped `mpiexec` has those texts too.
const TEXT_OF_THIS_PROGRAM: &str = "has another MPI linked into it, which Tutti cannot replace";

/// Each program has its number of ranks.
pub fn prepare(programs: &mut [Program], explains: bool) -> Result<(), String> {
    let mut first_rank = 0;
    for program in programs {
        // One that is not here may be on another host, or is reported when it cannot be started.
        let found = find(program).and_then(|file| interface_of(&file)).transpose();
        let found = found.map_err(|fault| format!("{} {fault}", program.words[0].display()))?;
        program.is_native = found == Some(Interface::Standard);
        if explains {
            let (name, value) = (EXPLAIN_VARIABLE.into(), Some(first_rank.to_string()));
            program.exports.push(Export { name, value });
        }
        first_rank += program.ranks.unwrap_or(0);
    }
    Ok(())
}

pub fn names_another_mpi(path: &Path) -> bool {
    path.is_file() && interface_of(path).is_some_and(|it| it != Ok(Interface::Standard))
}

fn find(program: &Program) -> Option<PathBuf> {
    let name = &program.words[0];
    let in_folder = program.folder.clone().unwrap_or_default().join(name);
    search::on_path(name).or_else(|| in_folder.is_file().then_some(in_folder))
}

/// The interface that the file names, or why it cannot run. `None` if it names no MPI, is a script,
/// or cannot be read.
fn interface_of(path: &Path) -> Option<Result<Interface, String>> {
    let file = &ReadCache::new(fs::File::open(path).ok()?);
    let header = FileHeader64::<NativeEndian>::parse(file).ok()?;
    let sections = header.sections(NativeEndian, file).ok()?;
    let mut needed = Vec::new();
    if let Some((entries, link)) = sections.dynamic(NativeEndian, file).ok()? {
        let strings = sections.strings(NativeEndian, file, link).ok()?;
        let entries = entries.iter().filter(|it| it.tag32(NativeEndian) == Some(DT_NEEDED));
        needed.extend(entries.filter_map(|it| strings.get(it.val32(NativeEndian)?).ok()));
    }
    let mut first = None;
    for name in needed.iter().map(|name| name.escape_ascii().to_string()) {
        match (judge(name.as_bytes()), &first) {
            (Some(Verdict::Refuse), _) => {
                return Some(Err(format!("needs {name}{NO_SUCH_INTERFACE}")));
            }
            (Some(Verdict::Replace(interface, _)), None) => first = Some((interface, name)),
            (Some(Verdict::Replace(this, _)), Some((that, other))) if this != *that => {
                return Some(Err(format!("loads {other} and {name}{TWO_MPIS}")));
            }
            _ => {}
        }
    }
    let symbols = sections.symbols(NativeEndian, file, SHT_SYMTAB).ok()?;
    let holds_an_mpi = match (first, needed.is_empty()) {
        (Some((interface, _)), _) => return Some(Ok(interface)),
        // A static program is often stripped, but its MPI's messages remain.
        (None, true) => memmem::find(&fs::read(path).ok()?, b"MPI_COMM_WORLD").is_some(),
        (None, false) if symbols.is_empty() => {
            let (_, texts) = sections.section_by_name(NativeEndian, b".rodata")?;
            let texts = texts.data(NativeEndian, file).ok()?;
            let has = |text| memmem::find(texts, text).is_some();
            TEXTS_OF_AN_MPI.into_iter().any(has) && !has(TEXT_OF_THIS_PROGRAM.as_bytes())
        }
        (None, false) => {
            let strings = sections.section(symbols.string_section()).ok()?;
            let strings = strings.data(NativeEndian, file).ok()?;
            symbols.iter().filter(|symbol| !symbol.is_undefined(NativeEndian)).any(|symbol| {
                let name = strings.get(symbol.st_name(NativeEndian) as usize..);
                name.is_some_and(|name| name.starts_with(b"PMPI_Init\0"))
            })
        }
    };
    holds_an_mpi.then(|| {
        Err(format!("{TEXT_OF_THIS_PROGRAM}. Link it dynamically, or use its own MPI's launcher"))
    })
}
