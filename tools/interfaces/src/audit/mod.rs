//! The dynamic linker's auditor (rtld-audit(7)). It sees each library's name before any search path
//! does, and so overrides an `RPATH` and a `dlopen` by full path alike.
//!
//! Every rank loads it, so it uses no other library: a second libc would cost each of them more
//! than the rest of its start-up.

mod elf;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
mod static_tls;
mod system;

use crate::{AUDITOR, EXPLAIN_VARIABLE, NO_SUCH_INTERFACE, TWO_MPIS, Verdict, judge};
use core::ffi::c_char;
use elf::LinkMap;
use static_tls::StaticTls;
use system::{Environment, Path, bytes_of, exit, say};

/// The linker has loaded all that it was going to.
const LA_ACT_CONSISTENT: u32 = 0;

struct State {
    /// The tree's `lib`, with a final slash.
    folder: Path,
    explains: bool,
    /// Until the libraries that the program starts with are loaded.
    starting: Option<StaticTls>,
    has_seen_program: bool,
    /// The latest replacement, which the linker reads after the call that made it.
    replacement: Path,
    /// The name under which that was asked for, and whose interface it is.
    asked: Option<(Path, &'static str)>,
    loaded: Option<Loaded>,
    /// A library that must not run, and why. The `dlopen` that brought it may yet fail by itself.
    unwelcome: Option<(*const LinkMap, Path)>,
}

/// The process's MPI.
struct Loaded {
    library: *mut LinkMap,
    /// The name under which it was asked for.
    asked: Path,
    file: Path,
    /// What the linker called it, and will free if it unloads it.
    linkers_name: *const c_char,
}

fn state() -> &'static mut State {
    static mut STATE: State = State {
        folder: Path::EMPTY,
        explains: false,
        starting: None,
        has_seen_program: false,
        replacement: Path::EMPTY,
        asked: None,
        loaded: None,
        unwelcome: None,
    };
    let state = &raw mut STATE;
    // SAFETY: the linker makes its calls under one lock, and each call asks once.
    unsafe { &mut *state }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(i32, usize, *const *const c_char) = start;

unsafe extern "C" fn start(_: i32, _: usize, environment: *const *const c_char) {
    // SAFETY: glibc passes the environment, which is not used once the program's code runs.
    let environment = unsafe { Environment::new(environment) };
    let variable = |name| environment.get(name);
    let mut auditors = variable("LD_AUDIT").unwrap_or(b"").split(|&byte| byte == b':');
    let folder = auditors.find_map(|path| path.strip_suffix(AUDITOR.as_bytes()));
    let state = state();
    state.starting = Some(StaticTls::new(environment));
    state.folder.set(&[folder.unwrap_or(b"")]);
    state.explains = variable(EXPLAIN_VARIABLE).is_some_and(|it| Some(it) == variable("PMI_RANK"));
}

#[unsafe(no_mangle)]
extern "C" fn la_version(offered: u32) -> u32 {
    offered.min(2)
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_cookie: usize, activity: u32) {
    let state = state();
    if activity == LA_ACT_CONSISTENT && state.has_seen_program {
        state.starting = None;
        if let Some((_, why)) = &state.unwelcome {
            refuse(&[why.bytes()]);
        }
    }
}

/// Called with the name as it was asked for, and then with each file that the search tries.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(given: *const c_char, _cookie: usize, _: u32) -> *const c_char {
    // SAFETY: the linker passes a string.
    let (name, state) = (unsafe { bytes_of(given) }, state());
    let Some(mut verdict) = judge(name) else { return given };
    let (mut file, is_path) = (Path::of(&[name]), name.contains(&b'/'));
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
                let why: [&[u8]; _] = [b"needs ", name, cure.as_bytes()];
                // A `dlopen` just fails.
                if state.starting.is_some() {
                    refuse(&why)
                } else {
                    complain(&why)
                }
                return state.replacement.as_ptr();
            }
            let is_loaded = |it: &Loaded| it.file.bytes() == state.replacement.bytes();
            if ours.ends_with(interface.soname()) && !state.loaded.as_ref().is_some_and(is_loaded) {
                state.asked = Some((file, interface.owner()));
            }
            state.replacement.as_ptr()
        }
        // A running program may only be looking. If it finds the library, that is caught below.
        Verdict::Refuse if state.starting.is_some() => {
            refuse(&[b"needs ", name, NO_SUCH_INTERFACE.as_bytes()])
        }
        _ => given,
    }
}

/// Whatever its name, a library that has the profiling interface is an MPI.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(library: &mut LinkMap, _namespace: isize, _cookie: usize) -> u32 {
    let state = state();
    state.has_seen_program = true;
    if let Some(static_tls) = &mut state.starting {
        static_tls.admit(library);
    }
    if library.defines(b"PMPI_Init")
        && let Err(why) = state.adopt(library)
    {
        match state.starting {
            Some(_) => refuse(&[why.bytes()]),
            None => _ = state.unwelcome.get_or_insert((library, why)),
        }
    }
    0
}

/// Called when a `dlopen` fails after it has loaded the library, and at exit. The linker has left the
/// library's address in the cookie.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objclose(&library: &*mut LinkMap) -> u32 {
    let state = state();
    state.unwelcome.take_if(|it| it.0 == library);
    if let Some(loaded) = state.loaded.take_if(|it| it.library == library) {
        // SAFETY: the linker has not freed it yet.
        unsafe { (*library).rename(loaded.linkers_name) };
    }
    0
}

impl State {
    /// Makes `library` the process's MPI, or says why it cannot be.
    #[allow(clippy::result_large_err, reason = "there is no allocator")]
    fn adopt(&mut self, library: &mut LinkMap) -> Result<(), Path> {
        let Some((asked, owner)) = self.asked.take() else {
            let name =
                if library.name().is_empty() { b"an MPI linked into it" } else { library.name() };
            return Err(Path::of(&[b"uses ", name, NO_SUCH_INTERFACE.as_bytes()]));
        };
        if let Some(first) = &self.loaded {
            let (first, second) = (first.asked.bytes(), asked.bytes());
            return Err(Path::of(&[b"loads ", first, b" and ", second, TWO_MPIS.as_bytes()]));
        }
        let (file, linkers_name) = (self.replacement, core::ptr::null());
        let loaded = self.loaded.insert(Loaded { library, asked, file, linkers_name });
        // After a search the linker remembers the file that it tried, and not the one that it opened.
        // Tutti finds its tree by this name.
        loaded.linkers_name = library.rename(loaded.file.as_ptr());
        if self.explains {
            let (owner, asked, file) = (owner.as_bytes(), asked.bytes(), file.bytes());
            say(&[b"tutti: interface: ", owner, b", for ", asked, b", from ", file, b"\n"]);
        }
        Ok(())
    }
}

fn complain(what: &[&[u8]]) {
    say(&[b"tutti: ", Path::of_this_program().bytes(), b" ", Path::of(what).bytes(), b"\n"]);
}

fn refuse(what: &[&[u8]]) -> ! {
    complain(what);
    exit(127)
}
