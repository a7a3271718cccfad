//! Gives each program the binary interface that it was built for.
//!
//! The auditor does that inside each rank. What the program's own file shows to be wrong is
//! refused here, so that it is said once, and before any rank starts.

use crate::options::Program;
use crate::search;
use mca_params::Export;
use object::elf::{DT_NEEDED, FileHeader64, SHT_SYMTAB};
use object::read::elf::{Dyn, FileHeader, Sym};
use object::{NativeEndian, ReadCache};
use std::fs;
use std::path::{Path, PathBuf};
use tutti_interfaces::{EXPLAIN_VARIABLE, NO_SUCH_INTERFACE, TWO_MPIS, Verdict, judge};

/// Each program has its number of ranks.
pub fn prepare(programs: &mut [Program], explains: bool) -> Result<(), String> {
    let mut first_rank = 0;
    for program in programs {
        // One that is not here may be on another host, or is reported when it cannot be started.
        if let Some(fault) = find(program).and_then(|file| fault(&file)) {
            return Err(format!("{} {fault}", program.words[0].display()));
        }
        if explains {
            let (name, value) = (EXPLAIN_VARIABLE.into(), Some(first_rank.to_string()));
            program.exports.push(Export { name, value });
        }
        first_rank += program.ranks.unwrap_or(0);
    }
    Ok(())
}

fn find(program: &Program) -> Option<PathBuf> {
    let name = &program.words[0];
    let in_folder = program.folder.clone().unwrap_or_default().join(name);
    search::on_path(name).or_else(|| in_folder.is_file().then_some(in_folder))
}

/// `None` also for a script, and for a file that cannot be read.
fn fault(path: &Path) -> Option<String> {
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
            (Some(Verdict::Refuse), _) => return Some(format!("needs {name}{NO_SUCH_INTERFACE}")),
            (Some(Verdict::Replace(interface, _)), None) => first = Some((interface, name)),
            (Some(Verdict::Replace(this, _)), Some((that, other))) if this != *that => {
                return Some(format!("loads {other} and {name}{TWO_MPIS}"));
            }
            _ => {}
        }
    }
    let holds_an_mpi = match (first, needed.is_empty()) {
        (Some(_), _) => false,
        // A static program is often stripped, but its MPI's messages remain.
        (None, true) => fs::read(path).ok()?.windows(14).any(|text| text == b"MPI_COMM_WORLD"),
        (None, false) => {
            let symbols = sections.symbols(NativeEndian, file, SHT_SYMTAB).ok()?;
            let strings = sections.section(symbols.string_section()).ok()?;
            let strings =
                object::read::elf::SectionHeader::data(strings, NativeEndian, file).ok()?;
            symbols.iter().filter(|symbol| !symbol.is_undefined(NativeEndian)).any(|symbol| {
                let name = strings.get(symbol.st_name(NativeEndian) as usize..);
                name.is_some_and(|name| name.starts_with(b"PMPI_Init\0"))
            })
        }
    };
    holds_an_mpi.then(|| {
        "has another MPI linked into it, which Tutti cannot replace. Link it dynamically, or use \
         its own MPI's launcher"
            .into()
    })
}
