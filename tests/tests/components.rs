//! Finding, loading and choosing components.

use std::fs;
use tutti_tests::{Run, Tree, compile, mpiexec, repository, tool};

fn traffic(job: Run) -> Run {
    job.arg(compile("traffic.c")).args(["3", "100"])
}

#[test]
fn the_example_gets_the_right_answer() {
    let folder = tempfile::tempdir().unwrap();
    let heat = folder.path().join("heat");
    tool("mpicc")
        .arg("-O2")
        .arg(repository().join("examples/heat.c"))
        .args(["-lm", "-o"])
        .arg(&heat)
        .succeeds();
    for ranks in [1, 3, 4] {
        mpiexec(ranks).arg(&heat).succeeds().says(&[": correct"]);
    }
}

#[test]
fn removing_a_library_removes_its_transport_and_putting_it_back_restores_it() {
    let tree = Tree::copy();
    let (library, aside) = (tree.prefix.join("lib/tutti/mca_btl_sm.so"), tree.prefix.join("aside"));
    let program = tree.compile("traffic.c");
    let run = |job: Run| job.arg("--explain").arg(&program).args(["3", "100"]);
    fs::rename(&library, &aside).unwrap();
    run(tree.mpiexec(2)).succeeds().says(&["tcp to rank 1"]);
    run(tree.mpiexec(2).mca("btl", "self,sm")).fails().says(&["sm", "self", "tcp"]);
    fs::rename(&aside, &library).unwrap();
    run(tree.mpiexec(2)).succeeds().says(&["sm to rank 1"]);
}

#[test]
fn a_broken_library_is_skipped_with_its_reason_unless_it_is_named() {
    let tree = Tree::copy();
    let (library, program) =
        (tree.prefix.join("lib/tutti/mca_btl_sm.so"), tree.compile("traffic.c"));
    let whole = fs::read(&library).unwrap();
    let patched = |from: &[u8], to: &[u8]| {
        let (mut bytes, at) =
            (whole.clone(), whole.windows(from.len()).position(|each| each == from).unwrap());
        bytes[at..at + to.len()].copy_from_slice(to);
        bytes
    };
    let breakages = [
        (whole[..whole.len() / 2].to_vec(), "truncated"),
        (fs::read(tree.prefix.join("lib/libmpi_abi.so.1")).unwrap(), "not a"),
        (patched(b"interface 1.", b"interface 2."), "version 2."),
        (patched(b"libgcc_s.so.1", b"libnone.so.99"), "libnone.so.99"),
    ];
    for (bytes, reason) in breakages {
        fs::write(&library, bytes).unwrap();
        let run = |job: Run| job.arg(&program).args(["3", "100"]);
        assert_eq!(run(tree.mpiexec(2)).succeeds().stderr, "");
        run(tree.mpiexec(2).mca("btl_base_verbose", 10)).succeeds().says(&[reason]);
        run(tree.mpiexec(2).mca("btl", "self,sm,tcp")).fails().says(&["sm", reason]);
    }
}

#[test]
fn two_ranks_with_no_transport_between_them_is_an_error() {
    let job = traffic(mpiexec(2).mca("btl", "self")).limit_seconds(20).fails();
    assert_eq!(job.says(&["btl sm: excluded"]).count("no transport leads to rank"), 1);
}

#[test]
fn the_highest_priority_wins_and_explain_says_so_once() {
    let job = traffic(mpiexec(3).arg("--explain")).succeeds();
    let job = job.says(&[
        "ob1 (priority 20)",
        "self to rank 0",
        "sm to ranks 1-2",
        "not tcp",
        "allreduce",
        "not single",
    ]);
    assert_eq!(job.count("tutti: choices"), 1);
    let job = traffic(mpiexec(3).arg("--explain").mca("btl_tcp_exclusivity", 70000)).succeeds();
    job.says(&["tcp to ranks 1-2", "not sm: lower priority"]);
    traffic(mpiexec(2).arg("--explain").mca("btl", "^sm"))
        .succeeds()
        .says(&["not sm: excluded", "command line"]);
}

#[test]
fn ranks_that_choose_differently_stop_the_job() {
    let odd_one = "[ $OMPI_COMM_WORLD_RANK = 1 ] && export TUTTI_MCA_bcol=basic; exec \"$@\"";
    let job = traffic(mpiexec(2).args(["sh", "-c", odd_one, "sh"])).fails();
    job.says(&["rank 1", "picked bcol hier, basic", "rank 0", "picked hier, sm, basic"]);
}

#[test]
fn ranks_that_differ_in_a_parameter_that_must_agree_stop_the_job() {
    let with = |rank: usize, setting: &str| {
        let odd_one = format!(
            "[ $OMPI_COMM_WORLD_RANK = {rank} ] && export TUTTI_MCA_{setting}; exec \"$@\""
        );
        traffic(mpiexec(3).args(["sh", "-c", &odd_one, "sh"]))
    };
    for (rank, name, value) in [
        (0, "bcol_basic_bcast_radix", "2"),
        (2, "bcol_basic_allgather_doubling_limit", "1024"),
        (1, "bcol_sm_warm_up_calls", "3"),
        (1, "bcol_base_hierarchy", "false"),
        (2, "mpi_stats", "true"),
        (0, "mpi_check", "true"),
    ] {
        with(rank, &format!("{name}={value}")).fails().says(&[name, value, "must agree"]);
    }
    for free in ["btl_sm_eager_limit=1k", "bcol_sm_streaming_latency=0", "bcol_sm_chunk=32768"] {
        with(1, free).succeeds();
    }
}

#[test]
fn a_component_logs_only_as_its_framework_is_told_to() {
    let job = |name| traffic(mpiexec(2).mca("btl", "self,tcp").mca(name, "info")).succeeds();
    job("btl_base_verbose").says(&[
        "tutti: rank 0 on ",
        "btl tcp: listening on 127.0.0.1",
        "btl tcp: dialling rank 1",
    ]);
    assert_eq!(job("pml_base_verbose").says(&["pml: opened ob1"]).count("btl tcp"), 0);
}
