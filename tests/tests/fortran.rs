//! Fortran's three bindings.

use std::path::PathBuf;
use tutti_tests::foreign::{built, source, with_peer, witness};
use tutti_tests::{Tree, mpiexec, tool};

fn compile(wrapper: &str, name: &str) -> PathBuf {
    let compiler = tool(wrapper).args(["-O2", "-Wl,--fatal-warnings"]);
    built(compiler.arg(source(&format!("fortran/{name}"))))
}

#[test]
fn the_header_works_through_each_interface() {
    let program = source("fortran/header.f");
    let lenient = ["-w", "-fallow-argument-mismatch"];
    mpiexec(4).arg(built(tool("mpif77").args(lenient).arg(&program))).succeeds();
    for name in ["mpich", "openmpi"] {
        let program = built(with_peer(name, "gfortran", &[&program]).args(lenient));
        mpiexec(4).args(witness()).arg(program).succeeds().ran_on_tutti(name, 4);
    }
}

#[test]
fn use_mpi() {
    mpiexec(4).arg(compile("mpif90", "module.f90")).succeeds();
}

#[test]
fn use_mpi_f08() {
    mpiexec(4).arg(compile("mpifort", "f08.f90")).succeeds().says(&["4 6 4 MPI_REAL8"]);
}

#[test]
fn logical_values() {
    mpiexec(4).arg(compile("mpifort", "logicals.f90")).succeeds();
}

#[test]
fn a_data_representation_has_fortrans_callbacks() {
    let folder = tempfile::tempdir().unwrap();
    mpiexec(2).arg(compile("mpifort", "representation.f90")).in_folder(folder.path()).succeeds();
}

#[test]
fn array_sections() {
    mpiexec(4).arg(compile("mpifort", "sections.f90")).succeeds();
    mpiexec(4).arg(compile("mpifort", "descriptors.f90")).succeeds();
}

#[test]
fn array_sections_are_right_whichever_call_starts_or_completes_their_request() {
    let in_c = built(tool("mpicc").arg("-c").arg(source("fortran/wait.c")));
    let program = tool("mpifort").arg("-O2").arg(source("fortran/lasting_sections.f90")).arg(in_c);
    mpiexec(4).arg(built(program)).succeeds();
}

#[test]
fn a_profiler_in_c_sees_fortrans_calls() {
    let profiler = built(tool("mpicc").arg("-c").arg(source("interfaces/profiler.c")));
    let program = tool("mpifort").args(["-w", "-fallow-argument-mismatch"]);
    let program = built(program.arg(source("fortran/header.f")).arg(profiler));
    assert_eq!(mpiexec(4).arg(program).succeeds().count("profiler: 1 barriers"), 4);
}

#[test]
fn one_command_builds_the_modules() {
    let tree = Tree::copy();
    for module in ["mpi", "mpi_f08", "mpi_f08_types"] {
        std::fs::remove_file(tree.prefix.join(format!("include/{module}.mod"))).unwrap();
    }
    let compiler = || tree.tool("mpifort").arg(source("fortran/module.f90"));
    compiler().arg("-fsyntax-only").fails().says(&["tutti fortran-modules"]);
    let rebuild = || tree.tool("tutti").arg("fortran-modules");
    rebuild().args(["--compiler", "gfortran-0"]).fails().says(&["cannot run gfortran-0"]);
    rebuild()
        .args(["--compiler", "true"])
        .fails()
        .says(&["true is no gfortran 8, flang 19 or ifx"]);

    let folder = tree.prefix.with_file_name("modules");
    rebuild().arg("--into").arg(&folder).limit_seconds(600).succeeds();
    let program = built(compiler().env("TUTTI_FORTRAN_MODULES", &folder));
    tree.mpiexec(4).arg(program).succeeds();
}
