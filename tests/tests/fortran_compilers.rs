//! The Fortran bindings with compilers other than gfortran.

use std::path::Path;
use tutti_tests::foreign::{built, script, source};
use tutti_tests::{Run, Tree};

const PROGRAMS: [&str; 8] = [
    "header.f",
    "module.f90",
    "f08.f90",
    "sections.f90",
    "lasting_sections.f90",
    "descriptors.f90",
    "logicals.f90",
    "representation.f90",
];

/// Builds the modules for each of `interfaces`, and runs each program on four ranks.
fn check(compiler: &str, interfaces: &[&str], prepare: impl Fn(Run) -> Run) {
    let tree = Tree::copy();
    for interface in interfaces {
        let tool = |name| {
            let run = tree.tool(name).env("TUTTI_FC", compiler).env("TUTTI_INTERFACE", interface);
            prepare(run).limit_seconds(1800)
        };
        let early = tool("mpifort").arg("-c").arg(source("fortran/module.f90"));
        early.in_folder(&tree.prefix).fails().says(&["tutti fortran-modules --compiler"]);
        tool("tutti").arg("fortran-modules").succeeds();
        let in_c = built(tool("mpicc").arg("-c").arg(source("fortran/wait.c")));
        for file in PROGRAMS {
            let compiler = tool("mpifort").args(["-O2", "-w"]).arg(&in_c);
            let program = built(compiler.arg(source(&format!("fortran/{file}"))));
            let job = tool("mpiexec").args(["-n", "4"]).arg(program).in_folder(&tree.prefix);
            let job = job.limit_seconds(120).succeeds();
            assert!(file != "f08.f90" || job.stdout == "4 6 4 MPI_REAL8\n", "{job}");
        }
    }
}

#[test]
fn flang_19() {
    check("flang-new-19", &["standard", "openmpi"], |run| run);
}

#[test]
fn flang_22() {
    check("flang-22", &["standard", "mpich"], |run| run);
}

#[test]
fn ifx() {
    let prefix = script("conda").args(["ifx", "ifx_impl_linux-64"]).succeeds().stdout;
    let prefix = Path::new(prefix.trim());
    let compiler = prefix.join("bin/ifx").display().to_string();
    check(&compiler, &["standard", "openmpi"], |run| {
        run.env("LD_LIBRARY_PATH", prefix.join("lib"))
    });
}
