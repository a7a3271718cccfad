//! What the process has loaded already.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The path by which the process has loaded `library`, in any version. It opens no file.
pub fn loaded(library: &str) -> Option<PathBuf> {
    type Search<'a> = (&'a str, Option<PathBuf>);
    unsafe extern "C" fn visit(it: *mut libc::dl_phdr_info, _: usize, state: *mut c_void) -> c_int {
        // SAFETY: the linker gives a string, and the state is the search below.
        let (name, (library, found)) =
            unsafe { (CStr::from_ptr((*it).dlpi_name), &mut *state.cast::<Search<'_>>()) };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        *found = is_version_of(path, library).then(|| path.into());
        found.is_some().into()
    }
    let mut search: Search<'_> = (library, None);
    // SAFETY: `visit` is given the state that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// A Python wheel's copy of a library has a hash after a hyphen.
fn is_version_of(path: &Path, library: &str) -> bool {
    let stem = library.split(".so").next().unwrap_or(library);
    let rest = path.file_name().and_then(|name| name.as_bytes().strip_prefix(stem.as_bytes()));
    rest.is_some_and(|rest| rest.starts_with(b".so") || rest.starts_with(b"-"))
}

#[test]
fn a_library_is_known_in_any_version_and_not_by_the_start_of_its_name() {
    let names = ["/a/libcuda.so.580.1", "libcuda.so", "libcuda-0a1b.so.1", "libcudart.so.13", ""];
    let found = names.map(|name| is_version_of(Path::new(name), "libcuda.so.1"));
    assert_eq!(found, [true, true, true, false, false]);
    assert!(loaded("libc.so.0").is_some() && loaded("libabsent.so").is_none());
}
