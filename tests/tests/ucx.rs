//! pml-ucx on the real library. `make test-ucx` adds the MPI suites, and a second UCX.

use tutti_tests::{Fabric, Run, Tree, compile, repository, with_ucx};

const TRANSPORTS: [&str; 2] = ["self,sm", "self,tcp"];
const SHARED_MEMORY: Fabric = Fabric::Ucx(TRANSPORTS[0]);

#[test]
fn passes_the_conformance_suite() {
    let library = Tree::staged().prefix.join("lib/tutti/mca_pml_ucx.so");
    for (transports, workers) in TRANSPORTS.into_iter().zip(["3", "1"]) {
        let check = with_ucx(transports, "tutti").env("TUTTI_MCA_pml_ucx_num_workers", workers);
        let check = check.args(["component", "check"]).arg(&library).succeeds();
        check.says(&["puts, gets and flushes", "fetches and changes", "has passed"]);
    }
}

#[test]
fn matches_as_the_reference_does_and_sends_in_every_mode() {
    let (matching, modes) = (compile("matching.c"), compile("library/send_modes.c"));
    for fabric in TRANSPORTS.map(Fabric::Ucx) {
        fabric.mpiexec(3).arg(&matching).args(["1", "10", "100", "8192", "300000"]).succeeds();
        fabric.mpiexec(2).arg(&modes).succeeds();
    }
}

#[test]
fn successive_communicators_take_the_workers_in_turn() {
    for workers in [1, 2, 4, 5] {
        let job = SHARED_MEMORY.mpiexec(2).mca("pml_ucx_num_workers", workers).arg("--stats");
        let job = job.arg(compile("duplicates.c")).arg(workers.to_string()).succeeds();
        assert_eq!(job.counter("pml_ucx_endpoints"), 2 * workers);
    }
}

#[test]
fn a_missing_library_matters_only_if_ucx_is_named() {
    let program = compile("ring.c");
    let absent = ("pml_ucx_library", "/nonexistent/libucp.so.0");
    let job = Fabric::Host.mpiexec(2).mca(absent.0, absent.1).arg("--stats").arg(&program);
    job.succeeds().says(&["pml_ob1_"]);
    let named = SHARED_MEMORY.mpiexec(2).mca(absent.0, absent.1).arg(&program);
    named.fails().says(&["asks for ucx", absent.1, absent.0]);
}

#[test]
fn no_usable_transport_is_an_error_with_a_cure() {
    let job = Fabric::Ucx("self").mpiexec(2).arg(compile("rdma/lost_peer.c")).arg("8");
    job.fails().returned_an_error(&["lost rank", "UCX cannot connect", "UCX_TLS"]);
}

#[test]
fn ucx_is_told_the_size_of_the_job() {
    let job = SHARED_MEMORY.mpiexec(3).env("UCX_LOG_LEVEL", "debug").arg(compile("ring.c"));
    job.succeeds().says(&["number of endpoints is 3", "number of endpoints per node is 3"]);
}

#[test]
fn an_adapter_is_known_by_its_driver_but_ucx_steps_aside_if_it_cannot_use_it() {
    let mock = r#"mount -t tmpfs none /sys/class && mkdir -p /sys/class/infiniband/ibp59s0/device &&
        ln -s ../drivers/$0 /sys/class/infiniband/ibp59s0/device/driver && exec "$@""#;
    let explained = |driver| {
        let job = Run::new("unshare").args(["-rmn", "sh", "-c", mock, driver]);
        let job = job.arg(Tree::staged().prefix.join("bin/mpiexec")).args(["--explain", "-n", "2"]);
        job.arg(compile("ring.c")).succeeds().says(&["ob1 (priority"])
    };
    explained("mlx5_core").says(&["not ucx: UCX has no transport for this host's adapters"]);
    explained("bnxt_en").says(&["not ucx: runs only if named"]);
}

#[test]
fn an_atomics_operand_lasts_as_long_as_the_atomic() {
    let folder = tempfile::tempdir().unwrap();
    let (shim, source) = (folder.path().join("shim.so"), repository().join("tests/programs/rdma"));
    let build = Run::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&shim);
    build.arg(source.join("late_operand.c")).args(["-Wl,--no-as-needed", "-lucp"]).succeeds();
    let job = Fabric::Ucx(TRANSPORTS[1]).mpiexec(2).mca("pml_ucx_library", shim.display());
    let job = job.arg(compile("rdma/updates.c")).args(["10", "fetched"]).succeeds();
    assert_eq!((job.count("operand kept"), job.count("operand lost")), (10, 0), "{job}");
}

#[test]
fn a_flood_of_ten_million_stays_under_256_mib() {
    let job = SHARED_MEMORY.mpiexec(2).arg(compile("trouble/flood.c")).args(["10000000", "5"]);
    let job = job.limit_seconds(300).succeeds();
    let peak: usize = job.stdout.split(' ').next().unwrap().parse().unwrap();
    assert!(peak < 256 && job.count("unexpected_limit") == 0, "{job}");
}

/// The receiver's peak in MiB, and how often it has warned, after 400 MB have been sent to it.
fn backlog(how: &str, patience: &str) -> (usize, usize) {
    let job = SHARED_MEMORY.mpiexec(3).mca("pml_ucx_unexpected_limit", "32m");
    let job = job.mca("pml_ucx_unexpected_patience", patience).arg(compile("trouble/backlog.c"));
    let job = job.args([how, "100000", "4000", "2"]).succeeds();
    (job.sorted_lines()[0][2..].parse().unwrap(), job.count("pml_ucx_unexpected_limit"))
}

#[test]
fn a_rank_that_computes_or_waits_for_another_holds_a_flood_back() {
    for (how, patience) in
        [("computes", "50ms"), ("third", "1s"), ("freed", "1s"), ("automatic", "1s")]
    {
        let (peak, warnings) = backlog(how, patience);
        assert!(peak < 128 && warnings == 0, "{how}: {peak} MiB, {warnings} warnings");
    }
}

#[test]
fn floods_before_a_barrier_or_both_ways_do_not_deadlock() {
    assert!(backlog("barrier", "50ms").1 == 1 && backlog("mutual", "50ms").1 > 0);
}

#[test]
fn flow_control_holds_up_no_send_that_is_received() {
    for (transports, bytes) in TRANSPORTS.into_iter().flat_map(|it| [(it, "8"), (it, "20000")]) {
        let job = Fabric::Ucx(transports).mpiexec(2).mca("pml_ucx_unexpected_limit", "64k");
        let job = job.mca("pml_ucx_unexpected_patience", "1000s").arg("--stats");
        let job = job.arg(compile("rdma/behind_a_flood.c")).args(["500", bytes]).succeeds();
        assert!(job.counter("pml_ucx_held_sends") > 500, "{job}");
    }
}

#[test]
fn a_program_that_counts_on_buffering_gets_it_with_one_warning() {
    for transports in TRANSPORTS {
        let job = Fabric::Ucx(transports).mpiexec(2).mca("pml_ucx_unexpected_limit", "1m");
        let job = job.mca("pml_ucx_unexpected_patience", "100ms").arg(compile("trouble/flood.c"));
        assert_eq!(job.arg("20000").succeeds().count("pml_ucx_unexpected_limit"), 1);
    }
}
