//! The variables with which a process uses the tree whose `lib` is given.

use crate::AUDITOR;
use std::env;
use std::ffi::{CStr, OsStr, OsString, c_char};
use std::path::Path;

/// A release of the C library, as its major and minor numbers.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Glibc(pub u32, pub u32);

impl Glibc {
    /// Before this release, any auditor sends each lazily bound call of a library function through
    /// the linker, for the whole run.
    const AUDITS_FOR_FREE: Self = Self(2, 35);

    pub fn of_this_process() -> Self {
        unsafe extern "C" {
            safe fn gnu_get_libc_version() -> *const c_char;
        }
        // SAFETY: it returns a static string.
        let text = unsafe { CStr::from_ptr(gnu_get_libc_version()) }.to_string_lossy();
        let mut numbers = text.split('.').map(|number| number.parse().unwrap_or(0));
        Self(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}

/// How a program is led to Tutti's library.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Auditing {
    Plain,
    /// With every symbol bound at load, so that calls do not go through the linker.
    BindingNow,
    /// `LD_LIBRARY_PATH` is enough.
    Off,
}

impl Auditing {
    /// `is_native` if the program is known to name the standard interface's library.
    pub fn choose(glibc: Glibc, is_native: bool) -> Self {
        match (glibc >= Glibc::AUDITS_FOR_FREE, is_native) {
            (true, _) => Self::Plain,
            (false, false) => Self::BindingNow,
            (false, true) => Self::Off,
        }
    }

    /// The variables to set, given the tree's `lib` and the values that they have.
    pub fn settings(
        self,
        lib: &Path,
        present: impl Fn(&str) -> Option<OsString>,
    ) -> Vec<(&'static str, OsString)> {
        let value = |name| present(name).unwrap_or_default();
        let mut settings = Vec::new();
        if self != Self::Off {
            settings.push(("LD_AUDIT", auditors(lib, &value("LD_AUDIT"))));
            settings.push(("VALGRIND_OPTS", valgrind(lib, &value("VALGRIND_OPTS"))));
            settings.push(("ASAN_OPTIONS", address_sanitizer(&value("ASAN_OPTIONS"))));
        }
        // The user's empty value keeps binding lazy.
        if self == Self::BindingNow && present("LD_BIND_NOW").is_none() {
            settings.push(("LD_BIND_NOW", "1".into()));
        }
        settings
    }
}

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

/// Once there is an auditor, a library's thread-local block comes from `malloc`. GCC 12's leak check
/// crashes if it is told of one that starts 16 bytes into a page. A later option of the user's wins.
fn address_sanitizer(present: &OsStr) -> OsString {
    const NO_TLS_WATCH: &str = "intercept_tls_get_addr=0:";
    let present = present.to_string_lossy();
    [NO_TLS_WATCH, present.trim_start_matches(NO_TLS_WATCH)].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sanitizer_gets_our_option_once_and_before_the_users() {
        let once = address_sanitizer("verbosity=1".as_ref());
        assert_eq!(once, "intercept_tls_get_addr=0:verbosity=1");
        assert_eq!(address_sanitizer(&once), once);
    }

    #[test]
    fn no_glibc_gets_an_auditor_that_would_slow_lazily_bound_calls() {
        let names = |glibc, is_native, bind_now: Option<&str>| {
            let present = |name: &str| bind_now.filter(|_| name == "LD_BIND_NOW").map(Into::into);
            let settings = Auditing::choose(glibc, is_native).settings("/lib".as_ref(), present);
            settings.iter().map(|it| it.0).filter(|it| it.starts_with("LD_")).collect::<Vec<_>>()
        };
        for old in [Glibc(2, 17), Glibc(2, 28), Glibc(2, 34)] {
            assert_eq!(names(old, false, None), ["LD_AUDIT", "LD_BIND_NOW"]);
            assert_eq!(names(old, false, Some("")), ["LD_AUDIT"]);
            assert_eq!(names(old, true, None), [""; 0]);
        }
        for (new, is_native) in [(Glibc(2, 35), true), (Glibc(2, 41), false), (Glibc(3, 0), true)] {
            assert_eq!(names(new, is_native, None), ["LD_AUDIT"]);
        }
        assert!(Glibc::of_this_process() >= Glibc(2, 17));
    }
}
