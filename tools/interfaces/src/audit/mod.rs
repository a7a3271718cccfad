//! The dynamic linker's auditor (rtld-audit(7)). It sees each library's name before any search path
//! does, and so overrides an `RPATH` and a `dlopen` by full path alike.
//!
//! Every rank loads it, so it uses no other library: a second libc would cost each of them more
//! than the rest of its start-up.

mod elf;
mod system;

use crate::{AUDITOR, EXPLAIN_VARIABLE, NO_SUCH_INTERFACE, TWO_MPIS, Verdict, judge};
use core::ffi::c_char;
use elf::LinkMap;
use system::{Path, bytes_of, exit, say};

struct State {
    /// The tree's `lib`, with a final slash.
    folder: Path,
    explains: bool,
    /// The program's own libraries are loaded.
    is_running: bool,
    /// The latest replacement, which the linker reads after the call that made it.
    replacement: Path,
    /// The name under which that was asked for, and whose interface it is.
    asked: Option<(Path, &'static str)>,
    /// The name under which the process's MPI was asked for, and the file that it got.
    loaded: Option<(Path, Path)>,
}

fn state() -> &'static mut State {
    static mut STATE: State = State {
        folder: Path::EMPTY,
        explains: false,
        is_running: false,
        replacement: Path::EMPTY,
        asked: None,
        loaded: None,
    };
    let state = &raw mut STATE;
    // SAFETY: the linker makes its calls under one lock, and each call asks once.
    unsafe { &mut *state }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(i32, usize, *const *const c_char) = start;

unsafe extern "C" fn start(_: i32, _: usize, environment: *const *const c_char) {
    let variable = |name: &str| {
        // SAFETY: glibc passes the environment, which ends with a null pointer.
        let entries = (0..).map(|index| unsafe { *environment.add(index) });
        // SAFETY: likewise.
        let mut entries = entries.take_while(|it| !it.is_null()).map(|it| unsafe { bytes_of(it) });
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    };
    let mut auditors = variable("LD_AUDIT").unwrap_or(b"").split(|&byte| byte == b':');
    let folder = auditors.find_map(|path| path.strip_suffix(AUDITOR.as_bytes()));
    let state = state();
    state.folder.set(&[folder.unwrap_or(b"")]);
    state.explains = variable(EXPLAIN_VARIABLE).is_some_and(|it| Some(it) == variable("PMI_RANK"));
}

#[unsafe(no_mangle)]
extern "C" fn la_version(offered: u32) -> u32 {
    offered.min(2)
}

#[unsafe(no_mangle)]
extern "C" fn la_preinit(_cookie: usize) {
    state().is_running = true;
}

/// Called with the name as it was asked for, and then with each file that the search tries.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(given: *const c_char, _cookie: usize, _: u32) -> *const c_char {
    // SAFETY: the linker passes a string.
    let (name, state) = (unsafe { bytes_of(given) }, state());
    let Some(mut verdict) = judge(name) else { return given };
    let (mut file, is_path) = (Path::EMPTY, name.contains(&b'/'));
    file.set(&[name]);
    // A program that tries several files in turn must still find only those that are there.
    if is_path && !file.exists() {
        return given;
    }
    for _ in 0..8 {
        if is_path && verdict == Verdict::Unversioned && file.follow_link() {
            verdict = judge(file.bytes()).unwrap_or(Verdict::Unversioned);
        }
    }
    match verdict {
        Verdict::Replace(interface, ours) => {
            state.replacement.set(&[state.folder.bytes(), ours.as_bytes()]);
            if !state.replacement.exists() {
                let cure =
                    ", but this Tutti was installed without that interface. Install all of it";
                refuse(&[b"needs ", name, cure.as_bytes()]);
            }
            let is_loaded = |it: &(Path, Path)| it.1.bytes() == state.replacement.bytes();
            if ours.ends_with(interface.soname()) && !state.loaded.as_ref().is_some_and(is_loaded) {
                state.asked = Some((file, interface.owner()));
            }
            state.replacement.as_ptr()
        }
        // A running program may only be looking. If it finds the library, that is caught below.
        Verdict::Refuse if !state.is_running => {
            refuse(&[b"needs ", name, NO_SUCH_INTERFACE.as_bytes()])
        }
        _ => given,
    }
}

/// Whatever its name, a library that has the profiling interface is an MPI.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(library: &mut LinkMap, _namespace: isize, _cookie: usize) -> u32 {
    if !library.defines(b"PMPI_Init") {
        return 0;
    }
    let state = state();
    let Some((asked, owner)) = state.asked.take() else {
        let name =
            if library.name().is_empty() { b"an MPI linked into it" } else { library.name() };
        refuse(&[b"uses ", name, NO_SUCH_INTERFACE.as_bytes()])
    };
    if let Some((first, _)) = &state.loaded {
        refuse(&[b"loads ", first.bytes(), b" and ", asked.bytes(), TWO_MPIS.as_bytes()]);
    }
    let (asked, file) = state.loaded.insert((asked, state.replacement));
    // After a search the linker remembers the file that it tried, and not the one that it opened.
    // Tutti finds its tree by this name, and is never unloaded, so the name is never freed.
    library.rename(file.as_ptr());
    if state.explains {
        let (owner, asked, file) = (owner.as_bytes(), asked.bytes(), file.bytes());
        say(&[b"tutti: interface: ", owner, b", for ", asked, b", from ", file, b"\n"]);
    }
    0
}

fn refuse(what: &[&[u8]]) -> ! {
    let (mut program, mut text) = (Path::EMPTY, Path::EMPTY);
    program.set(&[b"/proc/self/exe"]);
    program.follow_link();
    text.set(what);
    say(&[b"tutti: ", program.bytes(), b" ", text.bytes(), b"\n"]);
    exit(127)
}
