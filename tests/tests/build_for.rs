//! `TUTTI_INTERFACE`: building programs for MPICH's and Open MPI's binary interfaces.

use std::fs;
use std::path::{Path, PathBuf};
use tutti_table::Interface::{self, Mpich, OpenMpi};
use tutti_table::c_name;
use tutti_table::constants::HANDLES;
use tutti_tests::foreign::{built, peer, project, source, witness};
use tutti_tests::{Run, Tree, folder_with, mpiexec, tool};

const OTHERS: [Interface; 2] = [Mpich, OpenMpi];

fn wrapper(name: &str, interface: Interface) -> Run {
    tool(name).env("TUTTI_INTERFACE", interface.name())
}

#[track_caller]
fn runs(program: impl AsRef<Path>, interface: Interface, ranks: usize) {
    let job = mpiexec(ranks).args(witness()).arg(program.as_ref());
    job.succeeds().ran_on_tutti(interface.name(), ranks);
}

#[test]
fn c_programs_run() {
    for interface in OTHERS {
        let compiler =
            wrapper("mpicc", interface).args(["-Wall", "-Werror", "-Wl,--fatal-warnings"]);
        runs(built(compiler.arg(source("interfaces/translation.c"))), interface, 4);
    }
}

#[test]
fn the_three_fortran_bindings_work() {
    for interface in OTHERS {
        for file in ["header.f", "module.f90", "f08.f90", "sections.f90"] {
            let flags = ["-w", "-fallow-argument-mismatch", "-Wl,--fatal-warnings"];
            let compiler = wrapper("mpifort", interface).args(flags);
            runs(built(compiler.arg(source(&format!("fortran/{file}")))), interface, 4);
        }
    }
}

/// One source is compiled with the MPI's own header and with Tutti's. The link shows that C++ sees the
/// same types in both, and the run that they have the same values.
#[test]
fn the_headers_agree_with_those_of_the_real_mpis() {
    for interface in OTHERS {
        let mut facts = String::new();
        let constants = interface.declared().into_iter();
        // Open MPI declares these only if its Fortran compiler has the types.
        let is_optional = |name| matches!(name, "REAL2" | "COMPLEX4" | "INTEGER16");
        let is_theirs =
            |name| interface.value(name).is_some() && !name.starts_with("X_") && !is_optional(name);
        for constant in constants.filter(|it| is_theirs(it.name) || it.name.ends_with("_FN")) {
            facts += &format!("FACT({})\n", c_name(constant.name));
        }
        let types = HANDLES.into_iter().chain(["Status *", "Aint", "Count", "Offset", "Fint"]);
        let types: Vec<_> = types.map(|name| format!("MPI_{name}")).collect();
        let text = format!(
            "#include <stddef.h>\n#include <stdio.h>\n#include <mpi.h>\n\
             #define FACT(it) printf(#it \" %ld\\n\", (long)(it));\n\
             typedef void Facts(void (*)({}));\nFacts theirs, ours;\n\
             void WHOSE(void (*)({0})) {{\n{facts}FACT(sizeof(MPI_Status))\n\
             FACT(offsetof(MPI_Status, MPI_SOURCE)) FACT(offsetof(MPI_Status, MPI_ERROR)) }}\n\
             #ifdef TUTTI_VERSION\nint main() {{ theirs(0); puts(\"--\"); ours(0); }}\n#endif\n",
            types.join(", ")
        );
        let folder = folder_with("facts.cc", text);
        let flags = ["-c", "-w", "-DWHOSE=theirs", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0", "-I"];
        let theirs = Run::new("c++").args(flags).arg(peer(interface.name()).join("include"));
        let theirs = built(theirs.arg(folder.path().join("facts.cc")));
        let ours = wrapper("mpicxx", interface).arg("-DWHOSE=ours").arg(theirs);
        let listing = Run::new(built(ours.arg(folder.path().join("facts.cc")))).succeeds().stdout;
        let (theirs, ours) = listing.split_once("--\n").unwrap();
        assert!(ours.lines().count() > 300);
        theirs.lines().zip(ours.lines()).for_each(|(theirs, ours)| assert_eq!(theirs, ours));
    }
}

/// The switch does not compile if a class that the MPI lacks has been given another's value.
#[test]
fn the_headers_are_clean_and_have_distinct_error_classes() {
    for interface in OTHERS {
        let classes = interface.declared().into_iter().filter(|it| it.c_type == "error");
        let cases: String = classes.map(|it| format!("case {}:\n", c_name(it.name))).collect();
        let text = format!(
            "#include <mpi.h>\n#include <mpi-ext.h>\nMPI_Comm world = MPI_COMM_WORLD;\n\
             int is_class(int code) {{ switch (code) {{\n{cases}return 1; }} return 0; }}\n"
        );
        for (language, standard) in [("c", "-std=c89"), ("c++", "-std=c++11")] {
            let strict = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-"];
            let compiler = wrapper("mpicc", interface).args(["-x", language, standard]);
            compiler.args(strict).stdin(text.as_bytes()).succeeds();
        }
    }
}

#[test]
fn cmake_and_pkg_config_follow_the_variable() {
    let with_pkg_config = r#"eval "$(tutti env)"; make -f ../pkg-config.mk"#;
    for (interface, commands) in [(Mpich, with_pkg_config), (OpenMpi, "cmake ..; make")] {
        let folder = project(&format!("export TUTTI_INTERFACE={}; {commands}", interface.name()));
        for program in ["c", "cxx", "fortran"] {
            runs(folder.path().join("build").join(program), interface, 2);
        }
    }
}

/// A folder with `main.c` and, built with the real MPI, `libinner.so` and `libouter.so`, which needs it.
fn prebuilt(interface: Interface) -> tempfile::TempDir {
    let script = r#"
        echo '#include <mpi.h>
            int inner(MPI_Comm comm) { int size; MPI_Comm_size(comm, &size); return size; }' >inner.c
        echo '#include <mpi.h>
            int inner(MPI_Comm), outer(void);
            int main(void) { MPI_Init(0, 0); return outer() || inner(MPI_COMM_WORLD) != 2 || MPI_Finalize(); }' >main.c
        echo 'int outer(void) { return 0; }' >outer.c
        cc -shared -fPIC -I"$0/include" inner.c -o libinner.so -L"$0/lib" -Wl,--no-as-needed -lmpi "$1"
        cc -shared -fPIC outer.c -o libouter.so -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -linner"#;
    let folder = tempfile::tempdir().unwrap();
    let fortran = if interface == Mpich { "-lmpifort" } else { "-lmpi_mpifh" };
    let shell = Run::new("sh").args(["-ec", script]).arg(peer(interface.name())).arg(fortran);
    shell.in_folder(folder.path()).succeeds();
    folder
}

#[test]
fn a_prebuilt_library_is_refused_with_the_cure_and_then_works() {
    for (interface, other) in [(Mpich, OpenMpi), (OpenMpi, Mpich)] {
        let folder = prebuilt(interface);
        let link = |compiler: Run, libraries: &str| {
            compiler.arg("main.c").args(libraries.split(' ')).in_folder(folder.path())
        };
        let cure = format!("TUTTI_INTERFACE={}", interface.name());
        for (libraries, culprit) in [
            ("-L. -linner", "./libinner.so"),
            ("-L . -l outer", "./libouter.so"),
            ("-Wl,-L.,-l:libinner.so", "./libinner.so"),
            ("libouter.so", "libouter.so"),
        ] {
            for compiler in [tool("mpicc"), wrapper("mpicc", other)] {
                link(compiler, libraries).fails().says(&[&format!("{culprit} was built"), &cure]);
            }
        }
        link(tool("mpicc").env("LIBRARY_PATH", "."), "-linner").fails().says(&[&cure]);
        assert!(!folder.path().join("a.out").exists());

        let compiler = wrapper("mpicc", interface).arg("-Wl,--fatal-warnings,-rpath,$ORIGIN");
        // As in a conda environment, the real MPI lies where the program looks for libraries.
        let real = peer(interface.name()).join("lib").display().to_string();
        link(compiler, &format!("-L{real} -Wl,-rpath,{real} -L. -louter -linner")).succeeds();
        runs(folder.path().join("a.out"), interface, 2);
        // What an earlier build left under the output's name is no input.
        let again = tool("mpicc").args(["-shared", "outer.c", "-o", "libouter.so"]);
        again.in_folder(folder.path()).succeeds();
    }
}

#[test]
fn objects_that_were_compiled_for_another_interface_are_refused() {
    let object = |wrapper: Run, file| built(wrapper.arg("-c").arg(source(file)));
    let link = |compiler: Run, inputs: &[&PathBuf]| compiler.args(inputs).args(["-o", "/dev/null"]);
    let of_c = object(wrapper("mpicc", Mpich), "../projects/ranks.c");
    let of_cxx = object(tool("mpicxx"), "../projects/ranks.cc");
    let of_fortran = object(wrapper("mpifort", OpenMpi), "fortran/module.f90");
    let archive = of_c.with_file_name("libranks.a");
    Run::new("ar").arg("rcs").arg(&archive).arg(&of_c).succeeds();
    link(tool("mpicc"), &[&of_c]).fails().says(&["TUTTI_INTERFACE=mpich"]);
    link(tool("mpicc"), &[&archive]).fails().says(&["libranks.a was built for MPICH's"]);
    link(wrapper("mpicxx", Mpich), &[&of_cxx]).fails().says(&["TUTTI_INTERFACE=standard"]);
    link(tool("mpifort"), &[&of_fortran]).fails().says(&["TUTTI_INTERFACE=openmpi"]);
    link(tool("mpifort"), &[&of_fortran, &archive]).fails().says(&["a program can use only one"]);

    let unused = tool("mpicc").args(["-c", "-xc", "-"]).stdin(b"#include <mpi.h>\nint unused;\n");
    link(wrapper("mpicc", Mpich), &[&of_c, &built(unused)]).succeeds();
}

#[test]
fn a_setting_that_cannot_be_met_is_an_error() {
    let shown = |compiler: Run, value| compiler.env("TUTTI_INTERFACE", value).arg("-show");
    shown(tool("mpicc"), "mpich4").fails().says(&["`mpich4`", "standard, mpich or openmpi"]);
    shown(tool("mpicc"), " OpenMPI").succeeds().says(&["-ltutti_openmpi"]);
    shown(tool("mpicc"), "").succeeds().says(&["-lmpi_abi"]);

    let modules = folder_with("mpi.interface", "standard");
    let compiler = tool("mpifort").env("TUTTI_FORTRAN_MODULES", modules.path());
    shown(compiler, "mpich").fails().says(&["are for TUTTI_INTERFACE=standard, not mpich"]);

    let tree = Tree::copy();
    fs::remove_dir_all(tree.prefix.join("lib/tutti/mpich")).unwrap();
    shown(tree.tool("mpicc"), "mpich").fails().says(&["INTERFACES=all"]);
}
