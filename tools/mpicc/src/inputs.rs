//! Finds, before a link, the inputs that were built for another interface. Such a link would often
//! succeed, and give a program that passes one MPI's handles to another.

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, ET_DYN, FileHeader64, SHT_SYMTAB};
use object::read::archive::ArchiveFile;
use object::read::elf::{Dyn, FileHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache, ReadRef};
use std::cell::LazyCell;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};
use tutti_interfaces::{Interface, NO_SUCH_INTERFACE, Verdict, judge};
use tutti_mpicc::{INTERFACE_VARIABLE, Target};

/// How the symbols start that show an object's interface: the mark in Tutti's `mpi.h`, the variables
/// behind Fortran's `MPI_IN_PLACE` and its kin, and Open MPI's handles.
const MARKS: [(&str, Interface); 12] = [
    ("tutti_built_for_standard", Interface::Standard),
    ("tutti_built_for_mpich", Interface::Mpich),
    ("tutti_built_for_openmpi", Interface::OpenMpi),
    ("tutti_in_place_", Interface::Standard),
    ("tutti_status_ignore_", Interface::Standard),
    ("mpipriv1_", Interface::Mpich),
    ("MPIR_F08_MPI_", Interface::Mpich),
    ("__mpi_f08_compile_constants_MOD_", Interface::Mpich),
    ("mpi_fortran_in_place_", Interface::OpenMpi),
    ("mpi_fortran_status_ignore_", Interface::OpenMpi),
    ("ompi_f08_", Interface::OpenMpi),
    ("ompi_mpi_", Interface::OpenMpi),
];

/// `arguments` are the user's, for `compiler`.
pub fn check(arguments: &[OsString], compiler: &[OsString], target: &Target) -> Result<(), String> {
    let Inputs { files, libraries, mut folders } = Inputs::of(arguments);
    folders.push(target.lib.clone());
    let usual = LazyCell::new(|| usual_folders(compiler));
    let find = |names: &[OsString], first: &[PathBuf]| {
        let among = |folders: &[PathBuf]| {
            let mut paths = folders.iter().flat_map(|it| names.iter().map(|name| it.join(name)));
            paths.find(|path| path.is_file())
        };
        among(first).or_else(|| among(&folders)).or_else(|| among(&usual))
    };
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for input in files.into_iter().chain(libraries.iter().filter_map(|names| find(names, &[]))) {
        let mut pending = vec![input.clone()];
        while let Some(path) = pending.pop() {
            let Some(file) = seen.insert(path.clone()).then(|| read(&path)).flatten() else {
                continue;
            };
            found.extend(file.marks.iter().map(|&interface| (interface, input.clone())));
            // What an MPI's own library needs is of no interest.
            let is_mpi = file.soname.as_ref().is_some_and(|it| judge(it.as_bytes()).is_some());
            for name in if is_mpi { file.soname.as_slice() } else { &file.needed } {
                match judge(name.as_bytes()) {
                    Some(Verdict::Replace(interface, _)) => found.push((interface, input.clone())),
                    Some(Verdict::Refuse) => {
                        let (input, name) = (input.display(), name.display());
                        return Err(format!("{input} needs {name}{NO_SUCH_INTERFACE}"));
                    }
                    _ => pending.extend(find(std::slice::from_ref(name), &file.run_path)),
                }
            }
        }
    }
    verdict(&found, target.interface)
}

fn verdict(found: &[(Interface, PathBuf)], chosen: Interface) -> Result<(), String> {
    let Some((other, file)) = found.iter().find(|it| it.0 != chosen) else { return Ok(()) };
    let (file, owner) = (file.display(), other.owner());
    // The program's own objects can be compiled again, but a library is often someone else's.
    let is_library = |path: &Path| path.extension() != Some("o".as_ref());
    Err(match found.iter().find(|it| it.0 != *other && is_library(&it.1)) {
        Some((second, library)) => format!(
            "{file} was built for {owner} binary interface and {} for {}, and a program can use \
             only one. Build all its parts with the same {INTERFACE_VARIABLE}",
            library.display(),
            second.owner(),
        ),
        None => format!(
            "{file} was built for {owner} binary interface, but this program is being linked for \
             {}. Compile and link all of it with {INTERFACE_VARIABLE}={}",
            chosen.owner(),
            other.name(),
        ),
    })
}

/// What a command line gives the linker.
#[derive(Default)]
struct Inputs {
    /// Sources are among them, and are passed over when they are read.
    files: Vec<PathBuf>,
    /// For each `-l`, the names that the linker tries.
    libraries: Vec<Vec<OsString>>,
    folders: Vec<PathBuf>,
}

impl Inputs {
    fn of(arguments: &[OsString]) -> Self {
        let words = arguments.iter().map(|it| it.as_bytes()).flat_map(|word| {
            let for_linker = word.strip_prefix(b"-Wl,");
            for_linker.unwrap_or(word).split(move |&it| it == b',' && for_linker.is_some())
        });
        let (mut inputs, mut words) = (Self::default(), words.filter(|it| *it != b"-Xlinker"));
        let text = |parts: &[&[u8]]| OsStr::from_bytes(&parts.concat()).to_owned();
        while let Some(word) = words.next() {
            let [b'-', letter, rest @ ..] = word else {
                inputs.files.push(text(&[word]).into());
                continue;
            };
            let is_apart = rest.is_empty() && b"Llo".contains(letter);
            match (letter, if is_apart { words.next().unwrap_or_default() } else { rest }) {
                (b'L', folder) => inputs.folders.push(text(&[folder]).into()),
                (b'l', [b':', name @ ..]) => inputs.libraries.push(vec![text(&[name])]),
                (b'l', name) => {
                    let ends = [&b".so"[..], b".a"];
                    inputs.libraries.push(ends.map(|end| text(&[b"lib", name, end])).into());
                }
                // What these name is to be written, and may be left from an earlier build.
                (b's', b"oname") | (b'h', b"") => _ = words.next(),
                _ => {}
            }
        }
        inputs
    }
}

/// Where the compiler and the linker look for libraries by themselves.
fn usual_folders(compiler: &[OsString]) -> Vec<PathBuf> {
    let mut query = Command::new(&compiler[0]);
    let listing =
        query.args(&compiler[1..]).arg("-print-search-dirs").stdin(Stdio::null()).output();
    let listing = listing.map(|it| it.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let folders = listing.lines().find_map(|line| line.strip_prefix("libraries: ="));
    folders.into_iter().flat_map(env::split_paths).chain(["/usr/local/lib".into()]).collect()
}

/// What an object, an archive or a shared library says of itself.
#[derive(Default)]
struct File {
    marks: Vec<Interface>,
    soname: Option<OsString>,
    needed: Vec<OsString>,
    run_path: Vec<PathBuf>,
}

/// `None` for any other file, and for one that cannot be read: the linker will report that.
fn read(path: &Path) -> Option<File> {
    // Opening a pipe would take its data from the compiler.
    let data = &ReadCache::new(fs::File::open(path.is_file().then_some(path)?).ok()?);
    if let Ok(archive) = ArchiveFile::parse(data) {
        let members = archive.members().flatten().map(|member| member.file_range());
        let marks = members.filter_map(|(start, len)| mark(data.range(start, len))).collect();
        return Some(File { marks, ..File::default() });
    }
    let header = FileHeader64::<NativeEndian>::parse(data).ok()?;
    if header.e_type(NativeEndian) != ET_DYN {
        return Some(File { marks: mark(data).into_iter().collect(), ..File::default() });
    }
    let sections = header.sections(NativeEndian, data).ok()?;
    let (entries, link) = sections.dynamic(NativeEndian, data).ok()??;
    let strings = sections.strings(NativeEndian, data, link).ok()?;
    let all = |tag| {
        let entries = entries.iter().filter(move |it| it.tag32(NativeEndian) == Some(tag));
        entries.filter_map(|it| Some(OsStr::from_bytes(strings.get(it.val32(NativeEndian)?).ok()?)))
    };
    let origin = path.parent()?;
    let run_path = all(DT_RUNPATH).chain(all(DT_RPATH)).flat_map(env::split_paths);
    let run_path =
        run_path.map(|it| it.strip_prefix("$ORIGIN").map_or(it.clone(), |it| origin.join(it)));
    Some(File {
        marks: Vec::new(),
        soname: all(DT_SONAME).next().map(Into::into),
        needed: all(DT_NEEDED).map(Into::into).collect(),
        run_path: run_path.collect(),
    })
}

/// The interface of an object that calls MPI. Any suits one that only includes the header.
fn mark<'a>(data: impl ReadRef<'a>) -> Option<Interface> {
    let header = FileHeader64::<NativeEndian>::parse(data).ok()?;
    let sections = header.sections(NativeEndian, data).ok()?;
    let symbols = sections.symbols(NativeEndian, data, SHT_SYMTAB).ok()?;
    let strings = sections.section(symbols.string_section()).ok()?.data(NativeEndian, data).ok()?;
    // Each name runs on into the next.
    let name =
        |symbol: &object::elf::Sym64<_>| strings.get(symbol.st_name(NativeEndian) as usize..);
    let mut imports = symbols.iter().filter(|it| it.is_undefined(NativeEndian)).filter_map(name);
    imports.find(|it| {
        ["MPI_", "PMPI_", "mpi_"].iter().any(|start| it.starts_with(start.as_bytes()))
    })?;
    symbols.iter().filter_map(name).find_map(|name| {
        // How C++ mangles a static variable.
        let name = name.strip_prefix(b"_ZL").and_then(|it| it.get(2..)).unwrap_or(name);
        MARKS.iter().find(|it| name.starts_with(it.0.as_bytes())).map(|it| it.1)
    })
}
