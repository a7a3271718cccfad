//! pml-ucx on the real library. `make test-ucx` adds the MPI suites, and a second UCX.

use tutti_tests::{Fabric, Tree, compile, with_ucx};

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
fn threads_poll_their_workers_without_the_lock_if_there_are_several() {
    let errands = |transports, workers| {
        let job = Fabric::Ucx(transports).mpiexec(2).mca("pml_ucx_num_workers", workers);
        let job = job.arg("--stats").arg(compile("trouble/soak.c")).args(["1", "1"]);
        job.succeeds().counter("pml_ucx_errands")
    };
    assert!(TRANSPORTS.into_iter().all(|transports| errands(transports, 4) > 0));
    assert_eq!(errands(TRANSPORTS[0], 1), 0);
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
