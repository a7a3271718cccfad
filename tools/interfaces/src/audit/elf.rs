//! A library that the linker has mapped, and not yet run.

use super::machine::{FLAGS_STATIC_TLS, STATIC_TLS_RELOCATION};
use super::system::{Path, bytes_of, read_file};
use core::ffi::c_char;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_FLAGS: usize = 30;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DF_STATIC_TLS: usize = 0x10;
const PT_TLS: u32 = 7;

/// The public start of glibc's `struct link_map`. Only the linker makes one.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: *const LinkMap,
    previous: *const LinkMap,
}

#[repr(C)]
struct Relocation {
    place: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

#[repr(C)]
struct Symbol {
    name: u32,
    kind: u16,
    section: u16,
    extent: [usize; 2],
}

impl LinkMap {
    pub fn name(&self) -> &[u8] {
        // SAFETY: the linker keeps the name for as long as the library.
        unsafe { bytes_of(self.name) }
    }

    /// Returns the name that it had.
    pub fn rename(&mut self, name: *const c_char) -> *const c_char {
        core::mem::replace(&mut self.name, name)
    }

    /// Those that were loaded before it.
    pub fn earlier(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: the linker keeps the list whole while it calls the auditor.
        let previous = |library: &Self| unsafe { library.previous.as_ref() };
        core::iter::successors(previous(self), move |&library| previous(library))
    }

    fn value(&self, tag: usize) -> Option<usize> {
        (!self.dynamic.is_null()).then_some(())?;
        // SAFETY: the section ends with a tag of zero.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        entries.take_while(|entry| entry[0] != 0).find(|it| it[0] == tag).map(|entry| entry[1])
    }

    fn table(&self, tag: usize) -> Option<*const u8> {
        let address = self.value(tag)?;
        // The linker has added the base already, unless the section is read-only.
        Some(if address < self.base { address + self.base } else { address } as *const u8)
    }

    /// Whether a library's code takes some thread-local variable to be in static TLS.
    pub fn uses_static_tls(&self) -> bool {
        self.value(DT_FLAGS).is_some_and(|flags| flags & DF_STATIC_TLS != 0)
            || !FLAGS_STATIC_TLS && self.static_tls_relocations().next().is_some()
    }

    /// The names of other libraries' variables that it takes to be there.
    pub fn static_tls_imports(&self) -> impl Iterator<Item = &[u8]> {
        let tables = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB));
        // SAFETY: these are the reads that the linker itself makes to relocate.
        self.static_tls_relocations().filter(|it| it.symbol != 0).filter_map(move |it| unsafe {
            let (symbols, strings) = tables?;
            let symbol = &*symbols.cast::<Symbol>().add(it.symbol as usize);
            (symbol.section == 0).then(|| bytes_of(strings.add(symbol.name as usize).cast()))
        })
    }

    fn static_tls_relocations(&self) -> impl Iterator<Item = &Relocation> {
        let count = self.value(DT_RELASZ).unwrap_or(0) / size_of::<Relocation>();
        // Those that come first, and are nearly all, are relative.
        let (indices, table) = (self.value(DT_RELACOUNT).unwrap_or(0)..count, self.table(DT_RELA));
        // SAFETY: the table has that many.
        let all =
            indices.filter_map(move |it| Some(unsafe { &*table?.cast::<Relocation>().add(it) }));
        all.filter(|it| it.kind == STATIC_TLS_RELOCATION)
    }

    /// The size of its thread-local variables, with room to align them.
    pub fn tls_bytes(&self) -> Option<usize> {
        const HEADER_BYTES: usize = 56;
        let mut room = [0; 4096];
        let file = read_file(&Path::of(&[self.name()]), &mut room);
        let word =
            |bytes: &[u8], at: usize| Some(usize::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
        let (first, count) = (word(file, 0x20)?, word(file, 0x38)? as u16);
        let mut headers = file.get(first..)?.chunks_exact(HEADER_BYTES).take(count.into());
        let header = headers.find(|header| header.starts_with(&PT_TLS.to_ne_bytes()))?;
        Some(word(header, 0x28)? + word(header, 0x30)?)
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.look_up(name).is_some()
    }

    fn look_up(&self, name: &[u8]) -> Option<()> {
        let (strings, symbols) = (self.table(DT_STRTAB)?, self.table(DT_SYMTAB)?.cast::<Symbol>());
        let words = self.table(DT_GNU_HASH)?.cast::<u32>();
        let hash =
            name.iter().fold(5381_u32, |hash, &it| hash.wrapping_mul(33).wrapping_add(it.into()));
        // SAFETY: these are the reads that the linker itself makes to find a symbol.
        unsafe {
            let [bucket_count, first_symbol, filter_len] = *words.cast::<[u32; 3]>();
            let buckets = words.add(4 + 2 * filter_len as usize);
            let chains = buckets.add(bucket_count as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            loop {
                let link = *chains.add(index.checked_sub(first_symbol.max(1))? as usize);
                let symbol = &*symbols.add(index as usize);
                let is_named = || bytes_of(strings.add(symbol.name as usize).cast()) == name;
                if link | 1 == hash | 1 && symbol.section != 0 && is_named() {
                    return Some(());
                }
                index = (link & 1 == 0).then_some(index + 1)?;
            }
        }
    }
}
