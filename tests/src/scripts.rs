//! Job scripts in small: a command line with its variables, and the file that it names.

use crate::{Run, tool};
use std::fs;
use tempfile::TempDir;

/// `mpiexec`, with the `NAME=VALUE` words at the start of `words` as its variables.
pub fn command_line(words: &str) -> Run {
    let mut words = words.split_whitespace().peekable();
    let mut run = tool("mpiexec");
    while let Some(variable) = words.next_if(|word| !word.starts_with('-')) {
        let (name, value) = variable.split_once('=').unwrap();
        run = run.env(name, value);
    }
    run.args(words)
}

/// A new folder that holds one file.
pub fn folder_with(name: &str, text: impl AsRef<[u8]>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    folder
}
