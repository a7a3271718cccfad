//! Build systems find Tutti, and debugging tools have nothing to say about it.

use tutti_tests::foreign::{built, project, source, with_peer};
use tutti_tests::{Run, compile, mpiexec, tool};

fn builds_and_runs(commands: &str) {
    let folder = project(commands);
    for program in ["c", "cxx", "fortran"] {
        let job = mpiexec(2).arg(folder.path().join("build").join(program)).succeeds();
        assert_eq!(job.count("2 ranks on Tutti"), 2, "{job}");
    }
}

#[test]
fn cmake() {
    builds_and_runs("cmake ..; make");
}

#[test]
fn meson() {
    builds_and_runs("meson setup ..; ninja");
}

#[test]
fn autoconf() {
    builds_and_runs("(cd ..; aclocal; autoconf); ../configure; make");
}

#[test]
fn pkg_config() {
    builds_and_runs("PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig make -f ../pkg-config.mk");
}

#[test]
fn the_fortran_wrappers_take_the_usual_overrides() {
    for variable in ["TUTTI_FC", "OMPI_FC", "MPICH_FC"] {
        let shown = tool("mpif90").env(variable, "other -O1").arg("-show").succeeds().stdout;
        assert!(shown.starts_with("other -O1 -I") && shown.contains("-ltutti_fortran"), "{shown}");
    }
    let shown = tool("mpif77").args(["-fc=other", "-showme:command"]).succeeds();
    assert_eq!(shown.stdout, "other\n");
}

const PROGRAM: &str = "interfaces/translation.c";

#[track_caller]
fn is_silent(job: Run) {
    let job = job.limit_seconds(600).succeeds();
    assert!(job.stdout.is_empty() && job.stderr.is_empty(), "{job}");
}

#[test]
fn valgrind() {
    let flags = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9"];
    is_silent(mpiexec(4).args(flags).arg(compile(PROGRAM)));
}

#[test]
fn address_sanitizer() {
    let own = tool("mpicc").arg(source(PROGRAM));
    for compiler in [own, with_peer("openmpi", "cc", &[&source(PROGRAM)])] {
        is_silent(mpiexec(4).arg(built(compiler.arg("-fsanitize=address"))));
    }
}

#[test]
fn gdb() {
    let commands =
        ["set breakpoint pending on", "break MPI_Finalize", "run", "backtrace", "continue"];
    let debugged = built(with_peer("mpich", "cc", &[&source(PROGRAM)]).arg("-g"));
    let job = mpiexec(1).args(["gdb", "-nx", "-batch"]);
    let job = job.args(commands.iter().flat_map(|command| ["-ex", command])).arg(debugged);
    let job = job.args([":", "-n", "3"]).arg(compile(PROGRAM)).succeeds();
    let job = job.says(&["lib/tutti/mpich/libmpi.so.12", "in main ()", "exited normally"]);
    assert_eq!(job.count("signal") + job.count("warning"), 0, "{job}");
}
