//! pml-ucx over UCX's verbs transports. It runs where and as `openib.rs` does.

use tutti_tests::verbs;
use tutti_tests::{Fabric, Finished, compile};

#[test]
fn ucx_matches_the_reference() {
    for ranks in [2, 4] {
        let job = Fabric::UcxVerbs.mpiexec(ranks).arg(compile("matching.c"));
        job.args(["7", "8", "100", "8192", "300000"]).succeeds();
    }
}

#[test]
fn ucx_collectives_match_their_references() {
    for ranks in [2, 3] {
        let job = Fabric::UcxVerbs.mpiexec(ranks).arg(compile("collectives/reference.c"));
        job.args(["3", "60", "13"]).succeeds();
    }
}

#[test]
fn ucx_smoke_a_window_where_a_freed_one_was_has_its_own_pages() {
    let job = Fabric::UcxVerbs.mpiexec(2).env("UCX_RNDV_THRESH", "64k");
    job.arg(compile("rdma/window_again.c")).succeeds();
}

#[test]
fn ucx_holds_a_flood_back() {
    let job = Fabric::UcxVerbs.mpiexec(2).mca("pml_ucx_unexpected_limit", "8m").arg("--stats");
    let job = job.arg(compile("trouble/flood.c")).args(["20000", "12"]).succeeds();
    // Each message would take a buffer of 8 KiB, which makes 156 MiB. A rank starts with about 80, and
    // UCX adds buffers 38 MiB at a time.
    let peak: usize = job.stdout.split(' ').next().unwrap().parse().unwrap();
    assert!(peak < 170 && job.counter("pml_ucx_held_sends") > 0, "{job}");
}

#[test]
fn ucx_closes_datagram_endpoints_without_waiting_or_warning() {
    let job = Fabric::UcxVerbs.mpiexec(3).env("UCX_TLS", "self,ud_verbs");
    let job = job.mca("pml_ucx_close_timeout", "1000s").arg(compile("ring.c")).limit_seconds(120);
    assert_eq!(job.succeeds().count("UCX"), 0);
}

#[test]
fn ucx_returns_an_error_when_its_link_fails_in_the_guest() {
    let at_own_end = r#"UCX_NET_DEVICES=rxe$TUTTI_RANK:1 exec "$@""#;
    // Soft-RoCE takes 7 retries to mean for ever.
    let job =
        Fabric::UcxVerbs.mpiexec(2).env("UCX_RC_TIMEOUT", "100ms").env("UCX_RC_RETRY_COUNT", "6");
    let job = job.args(["sh", "-c", at_own_end, "sh"]).arg(compile("rdma/cut.c"));
    verbs::with_a_cable_cut(job).returned_an_error(&["lost rank", "UCX"]);
}

/// Runs a job on two hosts with the default choice of transports, while UCX takes the guest's devices
/// for its own kind. Rank `r` has `devices[r]`, and UCX has `transports[r]` there.
fn by_default(devices: [u32; 2], transports: [&str; 2]) -> Finished {
    let each_rank = format!(
        r#"[ $PMI_RANK = 0 ] && own={} UCX_TLS={} || own={} UCX_TLS={}
        export UCX_TLS UCX_NET_DEVICES=mlx_$own:1,lo OMPI_MCA_btl_openib_if_include=mlx_$own
        exec "$@""#,
        devices[0], transports[0], devices[1], transports[1]
    );
    verbs::shell("for n in 0 1 2; do rdma dev set rxe$n name mlx_$n; done");
    let job = verbs::on_two_hosts().env("UCX_UD_VERBS_ETH_DGID_CHECK", "n").arg("--explain");
    let job = job.args(["sh", "-c", &each_rank, "sh"]).arg(compile("ring.c")).finish();
    verbs::shell("for n in 0 1 2; do rdma dev set mlx_$n name rxe$n; done");
    assert!(job.status.success(), "{job}");
    job
}

#[test]
fn ucx_wins_by_default_only_if_its_rdma_works_on_every_host_in_the_guest() {
    let (rdma, tcp) = ("self,rc,ud,tcp", "self,tcp");
    for (devices, transports, winner, warnings) in [
        ([0, 1], [rdma, rdma], "ucx (priority", 0),
        ([0, 2], [rdma, rdma], "tcp to rank 1", 1),
        ([0, 1], [tcp, tcp], "openib to rank 1", 1),
        ([0, 1], [tcp, rdma], "openib to rank 1", 1),
        ([0, 1], [rdma, tcp], "openib to rank 1", 1),
    ] {
        let job = by_default(devices, transports).says(&[winner]);
        assert_eq!(job.count("falls back"), warnings, "{job}");
    }
}
