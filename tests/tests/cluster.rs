//! Messages and collectives across the hosts of the test cluster.

use std::path::PathBuf;
use std::sync::LazyLock;
use tutti_tests::{Fabric, Finished, Run, cluster, compile, per_round};

static REPEAT: LazyLock<PathBuf> = LazyLock::new(|| compile("collectives/repeat.c"));

#[test]
fn the_reference_tests_pass_over_tcp_and_on_four_hosts_of_two_ranks() {
    for (source, arguments) in [
        ("matching.c", "7 15 40 4096 131072"),
        ("collectives/reference.c", "7 150 12"),
        ("type_maps.c", "7 60"),
    ] {
        let program = compile(source);
        for fabric in [Fabric::Tcp, Fabric::Cluster] {
            fabric.mpiexec(8).arg(&program).args(arguments.split(' ')).succeeds();
        }
    }
}

#[test]
fn collectives_by_level_match_the_reference_however_ranks_are_placed() {
    let program = compile("collectives/reference.c");
    for (seed, flags) in (1..).zip([
        "--host n1:3,n2:1,n3:2",
        "--host n1:1,n2:4",
        "--host n1:2,n2:2,n3:2 --map-by node",
        "--host n1:1,n2:3,n3:2,n4:1 --map-by node --mca bcol_sm_warm_up_calls 0",
        "--host n1:2,n2:3 --map-by node --mca bcol_base_hierarchy_limit 200 --mca bcol basic",
    ]) {
        let job = cluster(&format!("4 mpiexec {flags}")).arg(&program);
        job.args([seed, 300, 11].map(|number: u32| number.to_string())).succeeds();
    }
}

#[test]
fn long_collectives_are_pipelined_through_lanes_and_keep_their_bits() {
    let job =
        |flags: &str| cluster(&format!("3 mpiexec --stats --mca bcol_hier_whole_limit 64 {flags}"));
    for flags in
        ["--host n1:3,n2:2,n3:5", "--host n1:4,n2:4 --map-by node --mca bcol_sm_warm_up_calls 0"]
    {
        let job = job(flags).arg(compile("collectives/reference.c")).args(["4", "200", "13"]);
        assert!(job.succeeds().counter("bcol_hier_pipelines") > 0);
    }
    job("--host n1:3,n2:3,n3:3").arg(compile("collectives/same_bits.c")).succeeds();
    let busiest = |lanes: usize| {
        let job = job(&format!("--host n1:4,n2:4 --mca bcol_hier_lanes {lanes}")).arg(&*REPEAT);
        job.args(["allreduce", "120000", "10"]).succeeds().highest("btl_tcp_bytes_sent")
    };
    assert!(3 * busiest(4) < busiest(1));
}

#[test]
fn idle_connections_are_closed_and_messages_keep_their_order_when_they_open_again() {
    let job = Fabric::Tcp.mpiexec(6).arg("--stats").mca("btl_tcp_kept_connections", 1);
    let job =
        job.arg(compile("scale/moving_partners.c")).args(["3", "16", "3000", "1.1"]).succeeds();
    assert!(
        job.counter("btl_tcp_retired") > 20 && job.counter("btl_tcp_connections") > 6 * 5,
        "{job}"
    );
}

#[test]
fn lengths_that_disagree_are_an_error_at_any_level_and_leave_no_rank_waiting() {
    let program = compile("collectives/one_wrong_rank.c");
    for (seed, hosts) in [("1", "n1:2,n2:2"), ("2", "n1:3,n2:1"), ("3", "n1:1,n2:3")] {
        let job = cluster(&format!("2 mpiexec --host {hosts}")).arg(&program);
        job.args([seed, "60", "12"]).succeeds();
    }
}

#[test]
fn explain_shows_the_mix() {
    let job = Fabric::Cluster.mpiexec(8).arg("--explain").arg(compile("ring.c")).succeeds();
    job.says(&["8 rank(s) on 4 host(s)", "sm to rank 1", "tcp to ranks 2-7", "between hosts"]);
}

/// Network messages for one `call`, with `ranks_each` on each of `hosts`.
fn messages(call: &str, hosts: usize, ranks_each: usize, flags: &str) -> u64 {
    let names: Vec<_> = (1..=hosts).map(|number| format!("n{number}:{ranks_each}")).collect();
    let [messages] = per_round(300, ["btl_tcp_messages_sent"], |times| {
        let job = cluster(&format!("{hosts} mpiexec --stats --host {} {flags}", names.join(",")));
        job.arg(&*REPEAT).args([call, "8", &times.to_string()]).succeeds()
    });
    messages
}

#[test]
fn network_messages_depend_on_hosts_and_not_on_ranks() {
    for call in ["barrier", "bcast", "allreduce"] {
        let on_four = messages(call, 4, 1, "");
        assert_eq!(messages(call, 4, 2, ""), on_four, "{call}");
        assert_eq!(messages(call, 4, 3, "--map-by node"), on_four, "{call}");
        assert!((1..on_four).contains(&messages(call, 2, 4, "")), "{call}");
    }
}

#[test]
fn the_hierarchy_can_be_turned_off_or_limited() {
    assert_eq!(messages("allreduce", 2, 4, ""), 2);
    assert_eq!(messages("allreduce", 2, 4, "--mca bcol_base_hierarchy false"), 8);
    assert_eq!(messages("allreduce", 2, 4, "--mca bcol ^hier"), 8);
    assert_eq!(messages("allreduce", 2, 4, "--mca bcol basic"), 2);
    assert_eq!(messages("alltoall", 2, 4, ""), 2);
    assert!(messages("alltoall", 2, 4, "--mca bcol_base_hierarchy_limit 8") >= 8);
}

#[test]
fn a_persistent_collective_by_level_is_planned_once() {
    let schedules = |starts| {
        let job =
            cluster("2 mpiexec --stats --host n1:2,n2:2").arg(compile("collectives/restarted.c"));
        job.arg(starts).succeeds().counter("bcol_hier_schedules")
    };
    let few = schedules("2");
    assert!(few >= 4 * 3 && schedules("30") == few);
}

/// Long messages from `n1` to `n2`, after the shell has run `setup` on the login node.
fn traffic(shape: &str, setup: &str, flags: &str) -> Run {
    let job = "mpiexec --host n1,n2 --stats --mca btl_base_verbose 100";
    let script = format!("{setup}\nexec {job} {flags} \"$0\" 20 1000000");
    cluster(&format!("{shape} 2 sh -ec")).arg(script).arg(compile("traffic.c")).limit_seconds(60)
}

fn dials(job: &Finished, address: &str) -> bool {
    job.count(&format!("dialling rank 1 at {address}")) > 0
}

#[test]
fn an_address_that_every_host_has_is_not_dialled() {
    let job = traffic("", "", "").succeeds().says(&["listening on 172.17.0.1"]);
    assert!(dials(&job, "10.77.0.2") && !dials(&job, "172.17"), "{job}");
    traffic("", "", "--mca btl_tcp_if_include docker0").fails().says(&["this host's too"]);
}

/// Frames from `n1` to `n2` on the second network go to a card that does not exist.
const BLACK_HOLE: &str = "ssh n1 ip neighbour add 10.78.0.2 lladdr 02:00:00:00:00:01 dev eth1";

#[test]
fn an_address_that_does_not_answer_is_passed_over() {
    // The dead network is made the first to be tried.
    let setup = format!("{BLACK_HOLE}; ssh n1 ip address add 10.79.0.1/24 dev eth0");
    let flags = "--mca btl_tcp_if_exclude lo,docker0,10.77.0.1";
    let job = traffic("--second-network", &setup, flags).succeeds();
    assert!(dials(&job, "10.78.0.2") && dials(&job, "10.77.0.2"), "{job}");
}

#[test]
fn an_unreachable_peer_is_an_error_that_names_both_hosts_and_the_addresses() {
    let flags = "--mca btl_tcp_if_include eth1 --mca btl_tcp_connect_timeout 500ms";
    let job = traffic("--second-network", BLACK_HOLE, flags).fails();
    job.says(&["rank 0 on n1", "rank 1 on n2", "Tried 10.78.0.2:", "no answer in 500ms"]);
}

#[test]
fn ipv6_alone_is_enough_and_keeps_to_its_ports() {
    let flags = "--mca btl_tcp_port_min_v6 23000 --mca btl_tcp_port_range_v6 1";
    let job = traffic("--ipv6-only", "", flags).succeeds();
    assert!(dials(&job, "[fd77::2]:23000") && job.count("listening on 1") == 0, "{job}");
}

#[test]
fn long_messages_are_striped_over_two_networks() {
    let share = |job: Finished| job.counter("btl_tcp_rail_bytes");
    assert!(share(traffic("--second-network", "", "").succeeds()) > 5_000_000);
    assert_eq!(share(traffic("--ipv6", "", "").succeeds()), 0);
}

#[test]
fn interfaces_are_chosen_by_name_network_and_family() {
    for (setting, expected) in [
        ("if_include eth1", [false, true, false]),
        ("if_include 10.77.0.0/16", [true, false, false]),
        ("if_exclude lo,eth0", [false, true, false]),
        ("disable_family 4", [false, false, true]),
        ("disable_family 6", [true, true, false]),
    ] {
        let flags = format!("--mca btl_tcp_{setting}");
        let job = traffic("--second-network --ipv6", "", &flags).succeeds();
        let listens = |address| job.count(&format!("listening on {address}")) > 0;
        assert_eq!(["10.77", "10.78", "[fd77"].map(listens), expected, "{job}");
    }
}

#[test]
fn a_collective_by_level_ends_while_all_ranks_are_away() {
    cluster("2 mpiexec --host n1:2,n2:2").arg(compile("rdma/away.c")).arg("50000").succeeds();
}
