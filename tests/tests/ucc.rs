//! bcol-ucc on the real library. `make test-ucc` adds the MPI suites.

use tutti_tests::{Fabric, Tree, compile, with_ucc};

#[test]
fn passes_the_conformance_suite() {
    let library = Tree::staged().prefix.join("lib/tutti/mca_bcol_ucc.so");
    with_ucc("tutti").args(["component", "check"]).arg(library).succeeds().says(&["has passed"]);
}

#[test]
fn collectives_match_their_references_and_counters_show_which_ucc_took() {
    for ranks in [2, 5] {
        let job = Fabric::Ucc.mpiexec(ranks).arg("--stats").arg(compile("collectives/reference.c"));
        let job = job.args(["3", "300", "13"]).succeeds();
        let taken = "barrier bcast gather allgather alltoall reduce allreduce nonblocking persistent declined";
        taken.split(' ').for_each(|name| {
            assert!(job.counter(&format!("bcol_ucc_{name}")) > 0, "{name} in {job}")
        });
    }
}

#[test]
fn it_runs_only_if_named_and_then_says_what_is_missing() {
    let ring = compile("ring.c");
    with_ucc("mpiexec")
        .args(["-n", "2", "--explain"])
        .arg(&ring)
        .succeeds()
        .says(&["not ucc: runs only if named"]);
    let job = Fabric::Ucc.mpiexec(2).mca("bcol_ucc_library", "/nonexistent/libucc.so").arg(&ring);
    job.fails().says(&["/nonexistent/libucc.so", "bcol_ucc_library"]);
}

#[test]
fn one_ranks_bad_argument_ends_the_job_with_the_cure() {
    let job = Fabric::Ucc.mpiexec(3).arg(compile("collectives/one_bad_count.c")).fails();
    job.says(&["bad argument on this rank", "leave ucc out"]);
}
