//! Builds this crate a second time, as `audit.so`. Cargo cannot: a library without `std` must abort
//! on a panic, and that is a setting of the whole workspace.

use std::path::Path;
use std::{env, process::Command};

fn main() {
    let variable = |name| env::var(name).expect("cargo sets it");
    let status = Command::new(variable("RUSTC"))
        .args(["src/lib.rs", "--edition=2024", "--crate-type=cdylib", "--cfg=audit"])
        .args(["-Cpanic=abort", "-Copt-level=s", "-Clto", "-Cstrip=debuginfo"])
        .args(["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs", "--target", &variable("TARGET")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg("-o")
        .arg(Path::new(&variable("OUT_DIR")).join("audit.so"))
        .status();
    assert!(status.expect("rustc can be run").success());
    println!("cargo::rustc-check-cfg=cfg(audit)");
    println!("cargo::rerun-if-changed=src");
}
