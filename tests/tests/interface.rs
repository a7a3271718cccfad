//! The C interface itself: its header, its exports and its fatal messages.

use std::collections::BTreeSet;
use std::fs;
use tutti_tests::{Run, Tree, compile, mpiexec};

#[test]
fn the_library_exports_exactly_what_the_header_declares() {
    let prefix = Tree::staged().prefix;
    let header = fs::read_to_string(prefix.join("include/mpi.h")).unwrap();
    let prototypes = header.lines().filter(|line| !line.starts_with(['#', '/', ' ']));
    let declared: BTreeSet<_> = prototypes
        .filter(|line| !["typedef", "extern", "static"].iter().any(|it| line.starts_with(it)))
        .filter_map(|line| line.split_once('(')?.0.split(' ').next_back())
        .collect();
    let symbols = Run::new("nm").args(["-D", "--defined-only"]);
    let symbols = symbols.arg(prefix.join("lib/libmpi_abi.so.1")).succeeds().stdout;
    let exported: BTreeSet<_> =
        symbols.split_whitespace().filter(|it| it.contains("MPI")).collect();
    assert_eq!(declared, exported);
    for name in
        ["MPI_Send_c", "PMPI_Iallreduce_c", "MPI_Barrier_init", "MPI_File_open", "MPI_Address"]
    {
        assert!(exported.contains(name), "{name} is missing");
    }
}

/// The compiler likes them for AVX-512, where they make a reduction several times slower.
#[test]
fn no_loop_of_the_library_is_compiled_to_gathers() {
    let library = Tree::staged().prefix.join("lib/libmpi_abi.so.1");
    let count = r#"objdump -d "$0" | awk '/\tvp?(gather|scatter)[dq]/ { n++ } END { print (NR > 0), n + 0 }'"#;
    assert_eq!(Run::new("sh").args(["-c", count]).arg(library).succeeds().stdout, "1 0\n");
}

#[test]
fn the_header_is_clean_in_old_c_new_c_and_cxx() {
    let header = Tree::staged().prefix.join("include/mpi.h");
    for (language, standard) in [("c", "c89"), ("c", "c11"), ("c++", "c++11")] {
        Run::new("cc")
            .args(["-x", language, &format!("-std={standard}"), "-fsyntax-only"])
            .args(["-pedantic", "-Wall", "-Wextra", "-Werror"])
            .arg(&header)
            .succeeds();
    }
}

#[test]
fn a_fatal_error_names_the_rank_the_call_and_the_argument() {
    let program = compile("fatal.c");
    let cases: [(&str, &[&str]); 5] = [
        ("dest", &["rank 1", "MPI_Send on MPI_COMM_WORLD", "dest is 7", "MPI_ERR_RANK"]),
        ("count", &["rank 1", "MPI_Gather", "sendcount is -3", "MPI_ERR_COUNT"]),
        ("truncate", &["rank 1", "MPI_Recv", "tag 4 has 8 bytes", "MPI_ERR_TRUNCATE"]),
        ("early", &["MPI_Send", "before MPI_Init"]),
        ("late", &["MPI_Barrier", "after MPI_Finalize"]),
    ];
    for (mistake, phrases) in cases {
        mpiexec(2).arg(&program).arg(mistake).fails().says(phrases);
    }
}
