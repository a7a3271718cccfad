//! Finding a program by its name.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

/// Whether a shell would look for it on the `PATH`.
pub fn is_bare(name: &OsStr) -> bool {
    !name.as_encoded_bytes().contains(&b'/')
}

/// The first file on the `PATH` that has the bare `name`.
pub fn on_path(name: &OsStr) -> Option<PathBuf> {
    let folders = env::var_os("PATH").filter(|_| is_bare(name))?;
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|file| file.is_file())
}
