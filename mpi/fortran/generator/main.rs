//! Turns the table of functions into the Fortran library's entry points, `mpif.h` and the source of
//! the modules.

mod constants;
mod entries;
mod exports;
mod modules;
mod procedure;
mod sections;

use std::process::Command;
use tutti_table::{Interface, emit};

fn main() {
    let (interface, procedures) = (Interface::of_package(), procedure::all());
    let parts =
        [entries::generate(&procedures, interface), exports::generate(&procedures, interface)];
    emit("entries.rs", &parts.concat());
    emit("mpif.h", &constants::header(interface));
    emit("mpi.f90", &modules::generate(&procedures, interface));
    link(interface);
}

/// The library must name the C library, which need not be built yet: an empty one stands in.
fn link(interface: Interface) {
    let stand_in = format!("{}/stand-in.so", std::env::var("OUT_DIR").expect("cargo sets OUT_DIR"));
    let status = Command::new(std::env::var("RUSTC_LINKER").unwrap_or("cc".into()))
        .args(["-shared", "-xc", "/dev/null", "-o", &stand_in])
        .arg(format!("-Wl,-soname,{}", interface.soname()))
        .status();
    assert!(status.expect("there is a C compiler").success());
    let soname = match interface {
        Interface::Standard => "libtutti_fortran.so.1",
        Interface::Mpich => "libmpifort.so.12",
        Interface::OpenMpi => "libmpi_mpifh.so.40",
    };
    for flag in ["-Wl,--no-as-needed", &stand_in, "-Wl,-rpath,$ORIGIN", "-Wl,-z,nodelete"] {
        println!("cargo::rustc-link-arg-cdylib={flag}");
    }
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{soname}");
}
