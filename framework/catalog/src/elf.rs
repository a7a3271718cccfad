//! Reads a library's manifest with a few small reads. Loading it could be slow, or fatal.

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::{NativeEndian, ReadCache, ReadRef};
use std::fs::File;
use std::path::Path;
use tutti_abi::raw::MANIFEST_SECTION;

const MOST_MANIFEST_BYTES: u64 = 1 << 20;

/// Why a file gives no manifest.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error("it is truncated or damaged; install it again")]
    Truncated,
    #[error("it is not a component: it is not a 64-bit shared library")]
    NotALibrary,
    #[error("it is built for another kind of processor")]
    OtherProcessor,
    #[error("it is not a component: it has no Tutti manifest")]
    NoManifest,
}

pub(crate) fn read_manifest(path: &Path) -> Result<String, Unreadable> {
    // Opening a named pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(Unreadable::NotALibrary);
    }
    let file = &ReadCache::new(File::open(path)?);
    let header = FileHeader64::<NativeEndian>::parse(file).map_err(|_| {
        let len = file.len().unwrap_or(0);
        let start = file.read_bytes_at(0, len.min(4)).unwrap_or(&[]);
        let is_cut = elf::ELFMAG.starts_with(start) && len < 64;
        if is_cut { Unreadable::Truncated } else { Unreadable::NotALibrary }
    })?;
    let endian = header.endian().map_err(|_| Unreadable::OtherProcessor)?;
    if this_machine().is_some_and(|machine| machine != header.e_machine(endian)) {
        return Err(Unreadable::OtherProcessor);
    }
    // Linkers put the section table last, so a file that is cut anywhere lacks it.
    let truncated = |_| Unreadable::Truncated;
    let sections = header.section_headers(endian, file).map_err(truncated)?;
    let names =
        sections.get(usize::from(header.e_shstrndx(endian))).ok_or(Unreadable::NoManifest)?;
    let names = names.data(endian, file).map_err(truncated)?;
    let is_manifest = |section: &&elf::SectionHeader64<_>| {
        let name = names.get(section.sh_name(endian) as usize..).unwrap_or(&[]);
        name.split(|&byte| byte == 0).next() == Some(MANIFEST_SECTION.as_bytes())
    };
    let section = sections.iter().find(is_manifest).ok_or(Unreadable::NoManifest)?;
    if section.sh_size(endian) > MOST_MANIFEST_BYTES {
        return Err(Unreadable::Truncated);
    }
    let bytes = section.data(endian, file).map_err(truncated)?;
    // C ends its strings so.
    str::from_utf8(bytes.strip_suffix(&[0]).unwrap_or(bytes))
        .map(String::from)
        .map_err(|_| Unreadable::Truncated)
}

/// The folders in which the library's own dependencies are looked for first, between colons.
pub(crate) fn read_run_path(path: &Path) -> Option<String> {
    let file = &ReadCache::new(File::open(path).ok()?);
    let sections =
        FileHeader64::<NativeEndian>::parse(file).ok()?.sections(NativeEndian, file).ok()?;
    let (entries, strings) = sections.dynamic(NativeEndian, file).ok()??;
    let is_run_path = |it: &&elf::Dyn64<_>| {
        matches!(it.tag32(NativeEndian), Some(elf::DT_RUNPATH | elf::DT_RPATH))
    };
    let strings = sections.strings(NativeEndian, file, strings).ok()?;
    let start = entries.iter().find(is_run_path)?.val32(NativeEndian)?;
    Some(String::from_utf8_lossy(strings.get(start).ok()?).into())
}

fn this_machine() -> Option<u16> {
    match std::env::consts::ARCH {
        "x86_64" => Some(elf::EM_X86_64),
        "aarch64" => Some(elf::EM_AARCH64),
        "powerpc64" => Some(elf::EM_PPC64),
        "riscv64" => Some(elf::EM_RISCV),
        _ => None,
    }
}
