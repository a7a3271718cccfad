//! Turns `functions/` into the library's entry points and, with the constants, into mpi.h.

mod entries;
mod header;
mod kinds;
mod table;

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let functions = table::read();
    let write = |name, text| fs::write(out.join(name), text).expect("OUT_DIR is writable");
    write("entries.rs", entries::generate(&functions));
    write("mpi.h", header::generate(&functions));
    println!("cargo::rerun-if-changed=generator");
    println!("cargo::rerun-if-changed=functions");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi_abi.so.1");
}
