//! The binary interfaces.

use crate::constants::{self, Constant};
use crate::families::{FAMILIES, KEYVAL};
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Interface {
    /// MPI-5's, whose constants are the engine's own.
    Standard,
    Mpich,
    OpenMpi,
}

static CONSTANTS: LazyLock<[Vec<Constant>; 3]> = LazyLock::new(|| {
    [
        include_str!("../../engine/constants.txt"),
        include_str!("../interfaces/mpich.txt"),
        include_str!("../interfaces/openmpi.txt"),
    ]
    .map(constants::parse)
});

impl Interface {
    /// For a build script: the interface that ends the package's name, which its source then sees
    /// as `cfg(interface)`.
    pub fn of_package() -> Self {
        let package = std::env::var("CARGO_PKG_NAME").expect("cargo names the package");
        let named =
            [Self::Mpich, Self::OpenMpi].into_iter().find(|it| package.ends_with(it.name()));
        let interface = named.unwrap_or(Self::Standard);
        let names = r#""standard", "mpich", "openmpi""#;
        println!("cargo::rustc-check-cfg=cfg(interface, values({names}))");
        println!("cargo::rustc-cfg=interface={:?}", interface.name());
        println!("cargo::rerun-if-changed={}", crate::functions::FOLDER);
        interface
    }

    pub fn name(self) -> &'static str {
        ["standard", "mpich", "openmpi"][self as usize]
    }

    pub fn owner(self) -> &'static str {
        ["the standard", "MPICH's", "Open MPI's"][self as usize]
    }

    /// Of its C library.
    pub fn soname(self) -> &'static str {
        ["libmpi_abi.so.1", "libmpi.so.12", "libmpi.so.40"][self as usize]
    }

    pub fn constants(self) -> &'static [Constant] {
        &CONSTANTS[self as usize]
    }

    pub fn value(self, name: &str) -> Option<i64> {
        self.constants().iter().find(|constant| constant.name == name).map(|it| it.value)
    }

    /// What Tutti's headers for the interface declare: each of the engine's constants, with the value
    /// that the interface's library takes for it.
    pub fn declared(self) -> Vec<Constant> {
        let in_interface = |engines: &Constant| {
            if let Some(own) = self.constants().iter().find(|it| it.name == engines.name) {
                return Some(*own);
            }
            // Programs tell the standard ABI by its version's macros.
            if engines.handle().is_some() || engines.name.starts_with("ABI_") {
                return None;
            }
            let value = self.spare_value(engines);
            Some(Constant { value, literal: value.to_string().leak(), ..*engines })
        };
        Self::Standard.constants().iter().filter_map(in_interface).collect()
    }

    /// For a constant that the interface's own MPI lacks. As in the bindings' `permute`, it takes a
    /// value that no other member of its family has in the interface.
    fn spare_value(self, absent: &Constant) -> i64 {
        let Some(family) = FAMILIES.iter().find(|it| it.has(absent)) else { return absent.value };
        let members = || Self::Standard.constants().iter().filter(|it| family.has(it));
        let mut value = absent.value;
        while let Some(holder) = members().find(|it| self.value(it.name) == Some(value)) {
            value = holder.value;
        }
        value
    }

    /// The value in Fortran, where strings have no terminator and MPICH has other keys.
    pub fn fortran_value(self, constant: &Constant) -> i64 {
        let is_key = constant.name != "KEYVAL_INVALID" && KEYVAL.has(constant);
        match constant.name {
            _ if is_key && self == Self::Mpich => constant.value + 1,
            name if name.starts_with("MAX_") => constant.value - 1,
            _ if constant.handle().is_some() => (constant.value as i32).into(),
            _ => constant.value,
        }
    }

    /// The size of the object that a predefined handle of Open MPI's points to. Programs keep
    /// copies of these objects.
    pub fn object_size(handle: &str) -> usize {
        match handle {
            "Op" => 2048,
            "File" => 1536,
            "Errhandler" => 1024,
            "Comm" | "Datatype" | "Session" | "Win" => 512,
            _ => 256,
        }
    }
}
