//! What the C and Fortran libraries are generated from: the table of functions, the engine's
//! constants, and what differs between the three binary interfaces.
#![forbid(unsafe_code)]

pub mod constants;
pub mod families;
pub mod functions;
pub mod sentinels;

mod interface;

pub use constants::Constant;
pub use functions::{Function, Parameter, Passing};
pub use interface::Interface;

/// The C name of a function or a constant. The table starts an extension's with `X_`.
pub fn c_name(name: &str) -> String {
    if name.starts_with("X_") { format!("MPI{name}") } else { format!("MPI_{name}") }
}

/// Writes a build script's product.
pub fn emit(name: &str, text: &str) {
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(std::path::Path::new(&folder).join(name), text).expect("OUT_DIR is writable");
}
