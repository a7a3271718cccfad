//! Components in C, made outside the checkout with no Rust at hand.

use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tutti_tests::{Fabric, Run, compile, tool};

fn scaffold(kind: &str, home: &TempDir) -> PathBuf {
    tool("tutti")
        .args(["component", "new", "--language", "c", kind, "acme"])
        .in_folder(home.path())
        .succeeds();
    home.path().join(format!("{kind}-acme"))
}

fn make(folder: &Path, words: &[&str]) -> Run {
    let make =
        Run::new("make").env("PATH", "/usr/bin:/bin").env("CFLAGS", "-O2 -Wall -Wextra -Werror");
    make.env("MAKEFLAGS", "").args(words).in_folder(folder)
}

fn job_with(folder: &Path) -> Run {
    Fabric::Host.mpiexec(3).arg("--stats").mca("mca_base_component_path", folder.display())
}

#[test]
fn each_scaffold_builds_passes_the_check_and_carries_a_job() {
    for (kind, counter, logged) in [
        ("btl", "messages_sent", "receiving at"),
        ("pml", "messages_sent", "a job of 3"),
        ("bcol", "calls", "65536 bytes"),
    ] {
        let home = TempDir::new().unwrap();
        let folder = scaffold(kind, &home);
        make(&folder, &["check"]).succeeds().says(&["has passed the check"]);
        let job = job_with(&folder).mca(&format!("{kind}_base_verbose"), 10);
        let job = job
            .arg(compile("collectives/reference.c"))
            .args(["3", "60", "13"])
            .succeeds()
            .says(&[logged]);
        assert!(job.counter(&format!("{kind}_acme_{counter}")) > 0, "{job}");
    }
}

#[test]
fn a_btl_for_the_host_that_one_rank_has_leaves_it_shared_memory() {
    let home = TempDir::new().unwrap();
    let (folder, ring) = (scaffold("btl", &home), compile("ring.c"));
    make(&folder, &[]).succeeds();
    let path = format!("TUTTI_MCA_mca_base_component_path={}", folder.display());
    let job = Fabric::Host
        .mpiexec(1)
        .args(["--stats", "env", &path, "TUTTI_MCA_btl_base_verbose=10"])
        .arg(&ring);
    let job = job.args([":", "-n", "1"]).arg(&ring).succeeds();
    assert_eq!(job.counter("btl_tcp_messages_sent"), 0, "{job}");
    job.says(&["receiving at", "btl_sm_bytes_sent"]);
}

#[test]
fn its_parameters_are_checked_and_a_library_beside_it_is_found() {
    let home = TempDir::new().unwrap();
    let folder = scaffold("btl", &home);
    let source = fs::read_to_string(folder.join("btl.c")).unwrap();
    let needs = r#"TUTTI_FACT(needs_library, "libwire.so.1") TUTTI_FACT(reach"#;
    fs::write(folder.join("btl.c"), source.replace("TUTTI_FACT(reach", needs)).unwrap();
    fs::create_dir(folder.join("lib")).unwrap();
    let wire =
        ["-shared", "-xc", "/dev/null", "-Wl,-soname,libwire.so.1", "-o", "lib/libwire.so.1"];
    Run::new("cc").args(wire).in_folder(&folder).succeeds();
    make(&folder, &["check", "LDLIBS=-Wl,--no-as-needed,-rpath,'$$ORIGIN/lib' lib/libwire.so.1"])
        .succeeds();
    let ring = compile("ring.c");
    assert!(job_with(&folder).arg(&ring).succeeds().counter("btl_acme_messages_sent") > 0);
    job_with(&folder)
        .mca("btl_acme_max_send_size", "1m")
        .arg(&ring)
        .fails()
        .says(&["btl_acme_max_send_size", "65536"]);
    fs::remove_dir_all(folder.join("lib")).unwrap();
    job_with(&folder).arg("--explain").arg(&ring).succeeds().says(&["needs libwire.so.1"]);
}
