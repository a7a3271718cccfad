//! A library that the linker has mapped, and not yet run.

use super::system::bytes_of;
use core::ffi::c_char;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The public start of glibc's `struct link_map`. Only the linker makes one.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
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

    pub fn rename(&mut self, name: *const c_char) {
        self.name = name;
    }

    fn table(&self, tag: usize) -> Option<*const u8> {
        // SAFETY: the section ends with a tag of zero.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        let [_, address] = entries.take_while(|entry| entry[0] != 0).find(|it| it[0] == tag)?;
        // The linker has added the base already, unless the section is read-only.
        Some(if address < self.base { address + self.base } else { address } as *const u8)
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        !self.dynamic.is_null() && self.look_up(name).is_some()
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
