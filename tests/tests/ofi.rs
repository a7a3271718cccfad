//! btl-ofi on the real libfabric. `make test-ofi` adds the MPI suites, and more providers.

use tutti_tests::ofi::{PROFILES, Provider};
use tutti_tests::{Fabric, Run, Tree, cluster, compile};

/// The one that `$TUTTI_TEST_FABRIC` names, or else a real one and two profiles that differ in nearly all.
fn providers() -> Vec<Provider> {
    match Fabric::chosen() {
        Fabric::Ofi(provider) => vec![provider],
        _ => vec![Provider::Tcp, Provider::Strict("cxi"), Provider::Strict("efa-direct")],
    }
}

#[test]
fn each_provider_passes_the_conformance_suite() {
    let library = Tree::staged().prefix.join("lib/tutti/mca_btl_ofi.so");
    for provider in providers() {
        let tutti = match provider {
            Provider::Psm3 => provider.settings(cluster("1 tutti")),
            _ => provider.tool("tutti"),
        };
        tutti.args(["component", "check"]).arg(&library).succeeds().says(&["has passed"]);
    }
}

#[test]
fn each_provider_matches_as_the_reference_does_and_carries_windows() {
    for provider in providers() {
        let run = |ranks, source| provider.mpiexec(ranks).arg("--stats").arg(compile(source));
        let job = run(3, "matching.c").args(["1", "10", "100", "8192", "300000"]).succeeds();
        let windows = run(3, "library/window_accesses.c").succeeds();
        let has_rma = ![Provider::Psm3, Provider::Strict("psm3")].contains(&provider);
        let accesses = [job.counter("btl_ofi_gets"), windows.counter("btl_ofi_puts")];
        assert_eq!(accesses.map(|count| count > 0), [has_rma; 2], "{job}");
        assert_eq!(job.counter("btl_ofi_addresses"), 6, "{job}");
    }
}

#[test]
fn the_four_providers_win_unnamed_where_their_adapter_is_and_others_only_when_named() {
    let mock = r#"ip link set lo up && mount -t tmpfs none /sys/class && mkdir -p "/sys/class/$0" && exec "$@""#;
    let explained = |provider: Provider, adapter| {
        let job = provider.settings(Run::new("unshare").args(["-rmn", "sh", "-c", mock, adapter]));
        let job = job.arg(Tree::staged().prefix.join("bin/mpiexec")).args([
            "--stats",
            "--explain",
            "-n",
            "2",
        ]);
        job.env("TUTTI_MCA_btl_ofi_provider_include", "")
            .mca("btl", "^sm,openib")
            .arg(compile("ring.c"))
            .succeeds()
    };
    let adapters = [
        "cxi/cxi0",
        "infiniband/efa_0",
        "infiniband/efa_0",
        "infiniband/hfi1_0",
        "infiniband/irdma0",
    ];
    for (profile, adapter) in PROFILES.into_iter().zip(adapters) {
        let job = explained(Provider::Strict(profile), adapter);
        assert!(
            job.counter("btl_ofi_addresses") == 2 && job.counter("btl_tcp_messages_sent") == 0,
            "{job}"
        );
    }
    explained(Provider::Tcp, "cxi/cxi0")
        .says(&["no reliable endpoint here of the providers cxi, efa, opx, psm3."]);
    explained(Provider::Tcp, "net").says(&["runs only if named"]);
}

#[test]
fn open_mpis_settings_select_it_between_hosts() {
    let flags = "--mca pml cm --mca mtl ofi --mca btl ^ofi,tcp --mca opal_common_ofi_provider_include tcp;ofi_rxm";
    let job = cluster(&format!("2 mpiexec --host n1:2,n2:2 --stats {flags}"))
        .arg(compile("ring.c"))
        .succeeds();
    assert!(job.counter("btl_ofi_packets_sent") > 0 && job.count("Open MPI setting") == 0, "{job}");
}

/// psm3 leaves them to TCP.
#[test]
fn each_provider_or_tcp_reaches_spawned_jobs_on_other_hosts() {
    let job = match Fabric::chosen() {
        Fabric::Ofi(Provider::Psm3) => Provider::Psm3.mpiexec(2).mca("btl", "self,sm,ofi,tcp"),
        _ => Provider::Tcp.settings(Fabric::Cluster.mpiexec(2)).mca("btl", "self,ofi"),
    };
    job.arg(compile("library/spawn.c")).succeeds();
}

#[test]
fn the_libraries_that_it_loads_leave_a_crash_to_be_explained() {
    let job = Provider::Tcp.mpiexec(3).arg(compile("trouble/crash.c")).arg("fault").fails();
    job.says(&["killed by signal 11", "stumble (crash.c:"]);
}

#[test]
fn what_is_missing_is_named_if_ofi_is() {
    let job =
        |name, value| Provider::Tcp.mpiexec(2).mca(name, value).arg(compile("ring.c")).fails();
    job("btl_ofi_library", "/nonexistent/libfabric.so")
        .says(&["/nonexistent/libfabric.so", "btl_ofi_library"]);
    job("btl_ofi_provider_include", "cxi").says(&[
        "no reliable endpoint",
        "providers cxi",
        "fi_info",
    ]);
}

#[test]
fn ranks_with_different_job_keys_are_told_so() {
    let own_key = r#"FI_PSM3_UUID=00000000-0000-0000-0000-00000000000$TUTTI_RANK exec "$0""#;
    let job = Provider::Strict("psm3").mpiexec(2).args(["sh", "-c", own_key]);
    job.arg(compile("ring.c")).fails().says(&["job key FI_PSM3_UUID=", "Give both the same"]);
}

#[test]
fn a_peer_that_cannot_be_reached_is_named_with_the_provider() {
    let script = r#"ssh n1 ip route add blackhole 10.77.0.2 && exec mpiexec --host n1,n2 "$@""#;
    let job =
        Provider::Tcp.settings(cluster("2 sh -c").args([script, "sh"])).mca("btl", "self,ofi");
    let job = job
        .mca("btl_ofi_connect_timeout", "1s")
        .mca("mpi_fabric_timeout", 0)
        .arg(compile("ring.c"));
    job.fails().says(&["lost rank", "provider tcp;ofi_rxm on eth0"]);
}

#[test]
fn bursts_share_packets_and_the_least_settings_still_carry_everything() {
    let job = Provider::Tcp
        .mpiexec(2)
        .arg("--stats")
        .arg(compile("trouble/flood.c"))
        .arg("20000")
        .succeeds();
    assert!(job.counter("btl_ofi_coalesced") > 10_000, "{job}");
    let least = [("credits", 2), ("receives", 1), ("free_list_max", 2), ("packet_size", 1)];
    let job = least.iter().fold(Provider::Strict("opx").mpiexec(3), |job, (name, value)| {
        job.mca(&format!("btl_ofi_{name}"), value)
    });
    let job = job
        .arg("--stats")
        .arg(compile("matching.c"))
        .args(["1", "10", "100", "8192", "300000"])
        .succeeds();
    assert!(job.counter("btl_ofi_stalls") > 0 && job.counter("btl_ofi_retries") > 0, "{job}");
}
