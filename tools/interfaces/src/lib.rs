//! Which of Tutti's libraries stands in for a library of another MPI.
//!
//! `mpiexec` asks before a launch. The `audit` module asks inside each rank, as the dynamic linker
//! loads it.
#![cfg_attr(audit, no_std)]

#[cfg(any(audit, clippy))]
mod audit;
#[cfg(not(audit))]
mod settings;

#[cfg(not(audit))]
pub use settings::{Auditing, Glibc};

/// The library for `LD_AUDIT`, from the tree's `lib`.
pub const AUDITOR: &str = "tutti/audit.so";

/// Holds the rank that is to say which interface it gets.
pub const EXPLAIN_VARIABLE: &str = "TUTTI_EXPLAIN_INTERFACE";

/// Follows the name of a library that Tutti has nothing for.
pub const NO_SUCH_INTERFACE: &str = ", whose binary interface Tutti does not have. It has \
    the standard's (libmpi_abi.so.1), MPICH's (libmpi.so.12) and Open MPI's (libmpi.so.40). \
    Rebuild the program with Tutti's mpicc, or use its own MPI's launcher";

/// Follows the names of two libraries.
pub const TWO_MPIS: &str = ", which are two different MPIs, and a process can use only one. \
    Build the program for its libraries' MPI: with Tutti's mpicc, set TUTTI_INTERFACE to mpich or \
    openmpi";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Interface {
    Standard,
    Mpich,
    OpenMpi,
}

impl Interface {
    pub const ALL: [Self; 3] = [Self::Standard, Self::Mpich, Self::OpenMpi];

    /// As `TUTTI_INTERFACE` and the tree's folders spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Mpich => "mpich",
            Self::OpenMpi => "openmpi",
        }
    }

    /// Of its C library.
    pub fn soname(self) -> &'static str {
        match self {
            Self::Standard => "libmpi_abi.so.1",
            Self::Mpich => "libmpi.so.12",
            Self::OpenMpi => "libmpi.so.40",
        }
    }

    pub fn owner(self) -> &'static str {
        match self {
            Self::Standard => "the standard's",
            Self::Mpich => "MPICH's",
            Self::OpenMpi => "Open MPI's",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Verdict {
    /// With the file, from the tree's `lib`.
    Replace(Interface, &'static str),
    Refuse,
    /// It may be a link to a file with a version.
    Unversioned,
}

/// What to do about a library, or `None` if its name is not an MPI's.
pub fn judge(path: &[u8]) -> Option<Verdict> {
    use Interface::*;
    let name = path.rsplit(|&byte| byte == b'/').next()?.strip_prefix(b"libmpi")?;
    let mut parts = name.split(|&byte| byte == b'.');
    // Python's wheels add a hash to the names of the libraries that they carry.
    let stem = parts.next()?.split(|&byte| byte == b'-').next()?;
    let stem = stem.strip_prefix(b"ch").unwrap_or(stem);
    // Cray names the compiler.
    let compilers = [&b"_gnu"[..], b"_cray", b"_intel", b"_nvidia", b"_aocc"];
    let is_of_cray = |stem: &[u8]| compilers.iter().any(|compiler| stem.starts_with(compiler));
    let is_fortran = match stem {
        b"" | b"_abi" | b"_mt" | b"cxx" | b"_cxx" => false,
        b"fort" | b"_mpifh" | b"_usempif08" | b"_usempi_ignore_tkr" => true,
        _ if is_of_cray(stem) => false,
        _ if stem.strip_prefix(b"fort").is_some_and(is_of_cray) => true,
        _ => return None,
    };
    parts.next().filter(|&part| part == b"so")?;
    let Some(version) = parts.next() else { return Some(Verdict::Unversioned) };
    Some(match (version, is_fortran) {
        (b"1", _) if stem == b"_abi" => Verdict::Replace(Standard, "libmpi_abi.so.1"),
        (b"12", false) => Verdict::Replace(Mpich, "tutti/mpich/libmpi.so.12"),
        (b"12", true) => Verdict::Replace(Mpich, "tutti/mpich/libmpifort.so.12"),
        (b"40", false) => Verdict::Replace(OpenMpi, "tutti/openmpi/libmpi.so.40"),
        (b"40", true) => Verdict::Replace(OpenMpi, "tutti/openmpi/libmpi_mpifh.so.40"),
        _ => Verdict::Refuse,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_the_library_of_its_interface_and_language() {
        for (name, file) in [
            ("libmpi_abi.so.1", "libmpi_abi.so.1"),
            ("/opt/x/lib/libmpi.so.12.6.2", "mpich/libmpi.so.12"),
            ("libmpich.so.12", "mpich/libmpi.so.12"),
            ("libmpichcxx.so.12", "mpich/libmpi.so.12"),
            ("libmpi_gnu_123.so.12", "mpich/libmpi.so.12"),
            ("libmpichfort.so.12", "mpich/libmpifort.so.12"),
            ("libmpifort_cray.so.12", "mpich/libmpifort.so.12"),
            ("libmpi-9f2c41aa.so.40.30.4", "openmpi/libmpi.so.40"),
            ("libmpi_cxx.so.40", "openmpi/libmpi.so.40"),
            ("libmpi_usempif08.so.40", "openmpi/libmpi_mpifh.so.40"),
        ] {
            let verdict = judge(name.as_bytes());
            assert!(
                matches!(verdict, Some(Verdict::Replace(_, it)) if it.ends_with(file)),
                "{name}"
            );
        }
    }

    #[test]
    fn other_versions_are_refused_and_other_libraries_left_alone() {
        for name in ["libmpi.so.0", "libmpi.so.20", "libmpi.so.1", "libmpifort.so.0"] {
            assert_eq!(judge(name.as_bytes()), Some(Verdict::Refuse), "{name}");
        }
        for name in ["libmpir.so.23", "libmpiP.so", "libmpiseq.so.5", "/libmpi.so.12/x", "libmpi.a"]
        {
            assert_eq!(judge(name.as_bytes()), None, "{name}");
        }
    }
}
