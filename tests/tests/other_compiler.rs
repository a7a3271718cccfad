//! Components built by another Rust release than the core. `make test-compilers` installs one.

use std::path::PathBuf;
use tutti_tests::vendor::{NewComponent, check, search_path};
use tutti_tests::{Run, compile, mpiexec};

#[test]
fn components_from_another_rust_release_pass_and_carry_a_job() {
    let tools = PathBuf::from(std::env::var_os("OTHER_RUST").expect("run `make test-compilers`"))
        .join("bin");
    let version = |rustc: Run| {
        rustc.env("HOME", std::env::var_os("HOME").unwrap()).arg("-V").succeeds().stdout
    };
    assert_ne!(version(Run::new(tools.join("rustc"))), version(Run::new("rustc")));
    let components = ["btl", "pml", "bcol"].map(|kind| NewComponent::new(kind, "foreign"));
    let libraries = components.each_ref().map(|component| {
        let cargo = component.cargo(tools.join("cargo")).env("RUSTC", tools.join("rustc"));
        component.built_by(cargo.env("RUSTFLAGS", "-C linker=cc"))
    });
    libraries.iter().for_each(|library| drop(check(library).succeeds()));
    let job = mpiexec(3)
        .mca("mca_base_component_path", search_path(&libraries.each_ref().map(|each| &**each)));
    let job =
        job.arg("--stats").arg(compile("matching.c")).args(["1", "5", "100", "70000"]).succeeds();
    for counter in ["btl_foreign_messages_sent", "pml_foreign_messages_sent", "bcol_foreign_calls"]
    {
        assert!(job.counter(counter) > 0, "{job}");
    }
}
