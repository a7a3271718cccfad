//! Which compiler a wrapper stands for.

use std::env;
use std::ffi::OsString;

pub struct Language {
    pub name: &'static str,
    /// Name another compiler. The first that is set wins.
    pub variables: &'static [&'static str],
    /// Name another compiler on the command line.
    pub options: &'static [&'static str],
    default: &'static str,
}

const C: Language = Language {
    name: "C",
    variables: &["TUTTI_CC", "OMPI_CC", "MPICH_CC"],
    options: &["-cc="],
    default: "cc",
};

const CXX: Language = Language {
    name: "C++",
    variables: &["TUTTI_CXX", "OMPI_CXX", "MPICH_CXX"],
    options: &["-cxx="],
    default: "c++",
};

const FORTRAN: Language = Language {
    name: "Fortran",
    variables: &["TUTTI_FC", "OMPI_FC", "MPICH_FC", "OMPI_F77", "MPICH_F77", "MPICH_F90"],
    options: &["-fc=", "-f77=", "-f90="],
    default: "gfortran",
};

impl Language {
    pub fn is_fortran(&self) -> bool {
        self.name == FORTRAN.name
    }

    pub fn of_wrapper(name: &str) -> &'static Self {
        match name {
            _ if name.contains("mpif") => &FORTRAN,
            _ if ["cxx", "c++", "mpiCC"].iter().any(|part| name.contains(part)) => &CXX,
            _ => &C,
        }
    }

    /// The compiler's command, which may be several words, such as `ccache gcc`.
    pub fn compiler(&self) -> Vec<OsString> {
        let mut named = self.variables.iter().filter_map(|variable| env::var(variable).ok());
        words(named.find(|command| !command.trim().is_empty()).as_deref().unwrap_or(self.default))
    }
}

pub fn words(command: &str) -> Vec<OsString> {
    command.split_whitespace().map(OsString::from).collect()
}
