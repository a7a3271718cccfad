//! Room in static TLS for the libraries that a program starts with.
//!
//! The linker usually sizes static TLS once it has loaded them. With an auditor it does so before, and
//! they get only the kilobyte or so that is spare: too little for jemalloc or a sanitizer. More is had
//! by a tunable, but it is taken from every thread's stack, so no one figure suits all programs. A
//! process that needs more therefore executes itself again with the right figure, before any of its
//! code has run.

use super::elf::LinkMap;
use super::machine::HAS_TLS_DESCRIPTORS;
use super::system::{Environment, Path, allocate, execute, read_file};
use core::ffi::c_char;

const TUNABLES: &str = "GLIBC_TUNABLES";
const TUNABLE: &[u8] = b"glibc.rtld.optional_static_tls=";
/// The tunable's default.
const USUAL_BYTES: usize = 512;
/// More than the kernel allows for a command line.
const LONGEST_COMMAND: usize = 8 << 20;

pub struct StaticTls {
    environment: Environment,
    needed: usize,
    /// Whether some library so far has static TLS imports.
    has_importers: bool,
    /// Libraries with TLS descriptors may take the tunable's room before one that needs it. So once
    /// that room is needed, every library counts.
    counts_all: bool,
}

impl StaticTls {
    pub fn new(environment: Environment) -> Self {
        Self { environment, needed: 0, has_importers: false, counts_all: false }
    }

    /// Takes account of a library that was just loaded. It does not return if that needs more room.
    pub fn admit(&mut self, library: &LinkMap) {
        // Room for glibc's own is always kept. The program's own is counted before all this.
        if is_of_glibc(library) {
            return;
        }
        let serves = |owner: &LinkMap, user: &LinkMap| {
            let imports = user.name().is_empty() || user.uses_static_tls();
            imports && !is_of_glibc(user) && user.static_tls_imports().any(|it| owner.defines(it))
        };
        let is_program = library.name().is_empty();
        let is_static = self.counts_all
            || library.uses_static_tls()
            || self.has_importers && library.earlier().any(|user| serves(library, user));
        if is_static && !is_program {
            self.needed += library.tls_bytes().unwrap_or(0);
        }
        if !self.counts_all
            && (is_program || library.uses_static_tls())
            && library.static_tls_imports().next().is_some()
        {
            self.has_importers = true;
            let owners =
                library.earlier().filter(|it| !it.uses_static_tls() && serves(it, library));
            self.needed += owners.filter_map(LinkMap::tls_bytes).sum::<usize>();
        }
        if HAS_TLS_DESCRIPTORS && !self.counts_all && self.needed > USUAL_BYTES {
            self.counts_all = true;
            let all = library.earlier().chain([library]);
            let libraries = all.filter(|it| !it.name().is_empty() && !is_of_glibc(it));
            self.needed = libraries.filter_map(LinkMap::tls_bytes).sum();
        }
        if self.needed > self.granted() {
            self.start_again();
        }
    }

    fn granted(&self) -> usize {
        let settings = self.environment.get(TUNABLES).unwrap_or(b"").split(|&byte| byte == b':');
        let text =
            settings.filter_map(|it| str::from_utf8(it.strip_prefix(TUNABLE)?).ok()).next_back();
        let bytes = text.and_then(|text| match text.strip_prefix("0x") {
            Some(digits) => usize::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        });
        bytes.unwrap_or(USUAL_BYTES)
    }

    /// If this fails, the linker will say that static TLS is too small.
    fn start_again(&self) -> Option<()> {
        // The new process would escape valgrind unnoticed.
        let preloads = self.environment.get("LD_PRELOAD").unwrap_or(b"");
        (!preloads.windows(9).any(|text| text == b"vgpreload")).then_some(())?;

        // What the program would have had for `dlopen` is added, and makes a second restart rare.
        let (mut digits, bytes) = ([b'0'; 16], self.needed + self.granted().max(2 * USUAL_BYTES));
        for (place, digit) in digits.iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[bytes >> (4 * place) & 15];
        }
        let others = self.environment.get(TUNABLES).unwrap_or(b"");
        let colon: &[u8] = if others.is_empty() { b"" } else { b":" };
        let setting =
            Path::of(&[TUNABLES.as_bytes(), b"=", others, colon, TUNABLE, b"0x", &digits]);
        // One that was cut short would have the process start again for ever.
        setting.bytes().ends_with(&digits).then_some(())?;
        let is_kept = |entry: &&[u8]| {
            entry.strip_prefix(TUNABLES.as_bytes()).is_none_or(|rest| !rest.starts_with(b"="))
        };
        let variables = || self.environment.entries().filter(is_kept).chain([setting.bytes()]);

        // Where the linker was run by name, it has taken itself out of `argv`, but not out of this.
        let command = read_file(&Path::of(&[b"/proc/self/cmdline"]), allocate(LONGEST_COMMAND)?);
        (!command.is_empty()).then_some(())?;
        let words = || command.split_inclusive(|&byte| byte == 0);
        // SAFETY: each string has a terminator, and so has each list.
        unsafe { execute(&Path::of_this_program(), list(words)?, list(variables)?) };
        None
    }
}

fn is_of_glibc(library: &LinkMap) -> bool {
    library.name().ends_with(b"/libc.so.6") || library.name().ends_with(b"/libm.so.6")
}

/// Pointers to the strings, and then a null one.
fn list<'a, I: Iterator<Item = &'a [u8]>>(
    strings: impl Fn() -> I,
) -> Option<&'static [*const c_char]> {
    let pointers = allocate(strings().count() + 1)?;
    pointers.iter_mut().zip(strings()).for_each(|(place, text)| *place = text.as_ptr().cast());
    Some(pointers)
}
