//! What the wrappers and `tutti` must agree on: where a tree keeps the files for each binary
//! interface and each Fortran compiler.
#![forbid(unsafe_code)]

use std::env;
use std::path::{Path, PathBuf};
use tutti_interfaces::Interface;

/// Names the interface to build for.
pub const INTERFACE_VARIABLE: &str = "TUTTI_INTERFACE";

/// Names a folder that `tutti fortran-modules --into` has filled.
pub const MODULES_VARIABLE: &str = "TUTTI_FORTRAN_MODULES";

/// The modules' object code, which lies beside them where their compiler needs any.
pub const MODULES_LIBRARY: &str = "tutti_modules";

/// A file beside the modules that holds the name of their interface.
pub const MODULES_LABEL: &str = "mpi.interface";

/// The files with which programs are built for one interface.
pub struct Target {
    pub interface: Interface,
    pub include: PathBuf,
    pub lib: PathBuf,
    /// The source of the Fortran modules.
    pub modules_source: PathBuf,
}

impl Target {
    /// The one that [`INTERFACE_VARIABLE`] names, in the tree at `prefix`.
    pub fn chosen(prefix: &Path) -> Result<Self, String> {
        let given = env::var_os(INTERFACE_VARIABLE).unwrap_or_default();
        let given = given.to_string_lossy();
        let is_named = |it: &Interface| it.name().eq_ignore_ascii_case(given.trim());
        let unset = given.trim().is_empty().then_some(Interface::Standard);
        let interface = Interface::ALL.into_iter().find(is_named).or(unset).ok_or_else(|| {
            format!("{INTERFACE_VARIABLE} is `{given}`; set it to standard, mpich or openmpi")
        })?;
        let target = Self::of(prefix, interface);
        if interface != Interface::Standard && !target.include.is_dir() {
            return Err(format!(
                "{INTERFACE_VARIABLE} is {given}, but this Tutti was installed without that \
                 interface. Install it with INTERFACES=all"
            ));
        }
        Ok(target)
    }

    pub fn of(prefix: &Path, interface: Interface) -> Self {
        let (lib, share) = (prefix.join("lib"), prefix.join("share/tutti"));
        let (include, lib, share) = match interface {
            Interface::Standard => (prefix.join("include"), lib, share),
            _ => {
                let lib = lib.join("tutti").join(interface.name());
                (lib.join("include"), lib, share.join(interface.name()))
            }
        };
        Self { interface, include, lib, modules_source: share.join("mpi.f90") }
    }

    /// The C and the Fortran library, for `-l`. No other MPI has these names, so no `-L` of the
    /// user's leads to another's.
    pub fn libraries(&self) -> [&'static str; 2] {
        match self.interface {
            Interface::Standard => ["mpi_abi", "tutti_fortran"],
            Interface::Mpich => ["tutti_mpich", "tutti_fortran_mpich"],
            Interface::OpenMpi => ["tutti_openmpi", "tutti_fortran_openmpi"],
        }
    }

    /// The folder of the installed modules.
    pub fn modules(&self, family: Family) -> PathBuf {
        match family {
            Family::Gnu => self.include.clone(),
            Family::Flang => self.include.join("flang"),
            Family::Intel => self.include.join("intel"),
        }
    }
}

/// Fortran compilers that have the same module files and array descriptors.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Family {
    Gnu,
    Flang,
    Intel,
}

impl Family {
    /// By the name alone, since the wrapper cannot afford to run the compiler twice.
    pub fn named_in(command: &[impl AsRef<Path>]) -> Self {
        let names = command.iter().filter_map(|word| word.as_ref().file_name()?.to_str());
        let mut families = names.filter(|name| !name.starts_with('-')).filter_map(|name| {
            let is_intel = name.starts_with("ifx") || name.starts_with("ifort");
            name.contains("flang").then_some(Self::Flang).or(is_intel.then_some(Self::Intel))
        });
        families.next().unwrap_or(Self::Gnu)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_known_by_its_own_name_and_not_by_its_folder() {
        assert_eq!(Family::named_in(&["ccache", "/usr/bin/flang-new-19"]), Family::Flang);
        assert_eq!(Family::named_in(&["/opt/intel/bin/ifx", "-O2"]), Family::Intel);
        assert_eq!(Family::named_in(&["/opt/flang/bin/gfortran", "-Dflang"]), Family::Gnu);
    }
}
