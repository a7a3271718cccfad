//! The variables with which a process uses the tree whose `lib` is given.

use crate::AUDITOR;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Makes a variable's new value from the tree's `lib` and the value that it has.
pub type Setting = fn(&Path, &OsStr) -> OsString;

pub const SETTINGS: [(&str, Setting); 2] = [("LD_AUDIT", auditors), ("VALGRIND_OPTS", valgrind)];

/// This tree's, and any of the user's that is not another Tutti's.
fn auditors(lib: &Path, present: &OsStr) -> OsString {
    let others = env::split_paths(present);
    let others = others.filter(|path| !path.ends_with(AUDITOR) && !path.as_os_str().is_empty());
    // A path with a colon cannot be named.
    env::join_paths([lib.join(AUDITOR)].into_iter().chain(others)).unwrap_or(present.into())
}

/// Once there is an auditor, glibc's clean-up for valgrind frees blocks that `malloc` never gave.
fn valgrind(lib: &Path, present: &OsStr) -> OsString {
    const NO_CLEAN_UP: &str = "--run-libc-freeres=no";
    let suppressions = format!("--suppressions={}", lib.join("tutti/valgrind.supp").display());
    let present = present.to_string_lossy();
    let is_ours = |word: &str| word == NO_CLEAN_UP || word.ends_with("tutti/valgrind.supp");
    // valgrind knows no quoting.
    let ours = [NO_CLEAN_UP, &suppressions].into_iter().filter(|word| !word.contains(' '));
    let words = ours.chain(present.split_whitespace().filter(|word| !is_ours(word)));
    words.collect::<Vec<_>>().join(" ").into()
}
