//! btl-openib on real verbs. `make test-rdma` runs this in the Soft-RoCE guest, and
//! `make test-rdma-hardware` on a machine's own adapters.

use tutti_tests::verbs::{self, OPENIB, is_guest};
use tutti_tests::{Finished, Run, Tree, compile, tool};

const MATCHING: &str = "matching.c";
const COLLECTIVES: &str = "collectives/reference.c";
const TRAFFIC: &str = "traffic.c";
const STEADY_STATE: &str = "steady_state.c";
const BUSY: &str = "rdma/busy.c";
const REMAP: &str = "rdma/remap.c";
const INTERRUPTED: &str = "rdma/interrupted.c";

/// Even ranks are at one end of the guest's two cables, and odd ranks at the other.
const AT_OWN_END: &str = r#"end=$((TUTTI_RANK % 2))
    export OMPI_MCA_btl_openib_if_include=rxe$end,rxe$((end + 2)):1; exec "$@""#;

/// A job in which ranks share nothing but the network, as if each had a host of its own.
fn launcher(ranks: usize, settings: &str) -> Run {
    let job = verbs::mpiexec(ranks).arg("--stats").mca("btl", "self,openib").mca("bcol", "basic");
    OPENIB.set(job, settings)
}

fn job(ranks: usize, settings: &str, source: &str, arguments: &str) -> Run {
    let wrapper = if is_guest() { &["sh", "-c", AT_OWN_END, "sh"][..] } else { &[] };
    launcher(ranks, settings).args(wrapper).arg(compile(source)).args(arguments.split_whitespace())
}

#[test]
fn conformance() {
    conforms("max_btls=2");
}

#[test]
fn conformance_with_everything_at_its_least() {
    let job = conforms(&format!("max_btls=1 {} rdma_pipeline_frag_size=64k", OPENIB.least));
    // One queue's packets overtake those that wait for the only shared receive.
    OPENIB.reached(&job, "parked");
}

fn conforms(settings: &str) -> Finished {
    let library = Tree::staged().prefix.join("lib/tutti/mca_btl_openib.so");
    let check = tool("tutti").args(["component", "check"]).arg(&library).limit_seconds(320);
    let check = OPENIB.set(check, settings).env("OMPI_MCA_mpi_stats", "1");
    let job = check.succeeds().says(&["has passed"]);
    OPENIB.reached(&job, "put_bytes get_bytes atomics");
    job
}

#[test]
fn smoke() {
    let job = job(2, "", MATCHING, "1 10 256 2048 12288 65536").succeeds();
    OPENIB.reached(
        &job,
        "connections private_receives shared_receives ring_sends get_bytes inline_posts",
    );
    OPENIB.reached(&job, "unsignalled_posts window_growths backlogged crossed_connections");
}

#[test]
fn messages_and_collectives_match_their_references() {
    let puts = "pml_ob1_rendezvous=put use_message_coalescing=0";
    OPENIB.reached(&job(4, puts, MATCHING, "2 8 256 2048 12288 65536").succeeds(), "put_bytes");
    let no_ring = "use_eager_rdma=0 receive_queues=P,2k,16";
    OPENIB
        .reached(&job(2, no_ring, MATCHING, "6 8 256").succeeds(), "private_receives lone_credits");
    OPENIB.reached(&job(2, no_ring, STEADY_STATE, "").succeeds(), "carried_credits");
    for ranks in [2, 4] {
        OPENIB.reached(&job(ranks, "", COLLECTIVES, "3 60 13").succeeds(), "messages get_bytes");
    }
}

#[test]
fn they_match_with_everything_at_its_least() {
    for ranks in [2, 4] {
        let messages = job(ranks, OPENIB.least, MATCHING, "4 8 128 1024 3072").succeeds();
        OPENIB.reached(
            &messages,
            "stalls backlogged overflowed lone_credits ring_sends cache_evictions",
        );
        OPENIB.reached(&job(ranks, OPENIB.least, COLLECTIVES, "5 60 10").succeeds(), "messages");
    }
}

#[test]
fn a_sender_that_runs_ahead_coalesces_and_makes_queues_grow() {
    let job_of = |settings, arguments| job(2, settings, TRAFFIC, arguments).succeeds();
    OPENIB.reached(&job_of("", "300 8 late"), "coalesced");
    let shared = "receive_queues=S,1k,64,48,32,4 use_eager_rdma=0 use_message_coalescing=0";
    OPENIB.reached(&job_of(shared, "100 500 late"), "shared_growths pool_growths");
    OPENIB.reached(
        &job_of("eager_rdma_threshold=1 eager_rdma_num=4 use_message_coalescing=0", "200 8 late"),
        "cached_headers ring_full",
    );
}

#[test]
fn a_peer_may_refuse_a_ring() {
    let refusing = r#"export OMPI_MCA_btl_openib_use_eager_rdma=$TUTTI_RANK; exec "$@""#;
    // Gathered, the messages might make too few packets for an offer.
    let job = launcher(2, "max_btls=1 use_message_coalescing=0").args(["sh", "-c", refusing, "sh"]);
    let job = job.arg(compile(TRAFFIC)).args(["500", "8"]).succeeds();
    assert_eq!(
        ["rings_offered", "rings_refused", "ring_sends"].map(|name| OPENIB.count(&job, name)),
        [1, 1, 0]
    );
}

#[test]
fn the_cache_follows_memory_that_is_mapped_again() {
    OPENIB.reached(&job(2, "", REMAP, "").succeeds(), "cache_hits cache_invalidations");
    assert_eq!(OPENIB.count(&job(2, "reg_cache_size=0", REMAP, "").succeeds(), "cache_hits"), 0);
}

#[test]
fn a_short_message_costs_one_post_one_copy_and_no_allocation() {
    let settings = "receive_queues=P,2k,64 free_list_num=256";
    // Going to sleep allocates, and an emulated network is slow enough for that.
    let job = job(2, settings, STEADY_STATE, "").env("OMPI_MCA_mpi_awake_time", "1000s").succeeds();
    assert_eq!(
        job.stdout.lines().filter(|line| line.starts_with("0 allocations")).count(),
        2,
        "{job}"
    );
    assert_eq!(OPENIB.count(&job, "parked"), 0);
    // Setting up a ring takes a packet. The ranks count a moment apart, with a few under way.
    let extra = (OPENIB.count(&job, "posts") + OPENIB.count(&job, "coalesced"))
        .abs_diff(OPENIB.count(&job, "messages") + OPENIB.count(&job, "lone_credits"));
    assert!(
        extra <= 4 && OPENIB.count(&job, "lone_credits") * 8 < OPENIB.count(&job, "messages"),
        "{job}"
    );
}

#[test]
fn a_long_message_from_a_cached_buffer_costs_no_copy_and_no_registration() {
    let job = job(2, "", TRAFFIC, "10 100000").succeeds();
    let counts = ["registrations", "cache_hits", "get_bytes"].map(|name| OPENIB.count(&job, name));
    assert_eq!(counts, [2, 18, 1_000_000], "{job}");
    assert!(OPENIB.count(&job, "bytes_sent") < 10_000, "{job}");
}

#[test]
fn rails_share_by_weight_in_the_guest() {
    let job = job(2, "bandwidth=3000,1000", TRAFFIC, "4 400000 late").succeeds();
    // Either rail may have been the first to connect.
    assert!([400_000, 1_200_000].contains(&OPENIB.count(&job, "striped_bytes")), "{job}");
}

/// Soft-RoCE takes 7 retries to mean for ever.
const IMPATIENT: &str = "ib_timeout=16 ib_retry_count=6";
const DROP: &str = "tc qdisc add dev railN root netem loss 100%";

/// Runs `fault` on the `cables` in mid-transfer, and `cure` afterwards.
fn interrupted(cables: &[&str], fault: &str, cure: &str) -> Finished {
    let on_each = |command: &str| {
        let commands: Vec<_> = cables.iter().map(|cable| command.replace("railN", cable)).collect();
        format!("PATH=$PATH:/usr/sbin:/sbin; {}", commands.join(" && "))
    };
    let job = job(2, IMPATIENT, INTERRUPTED, "").arg(on_each(fault)).finish();
    Run::new("sh").args(["-c", &(on_each(cure) + " && sleep 2")]).succeeds();
    job
}

#[test]
fn a_cable_that_fails_loses_and_doubles_nothing_in_the_guest() {
    let faults =
        [(DROP, "tc qdisc del dev railN root"), ("ip link set railN down", "ip link set railN up")];
    let mut doubles = 0;
    for ((fault, cure), cable) in faults.into_iter().flat_map(|it| [(it, "rail0"), (it, "rail2")]) {
        let job = interrupted(&[cable], fault, cure).says(&["takes the others"]);
        assert!(job.status.success(), "{job}");
        OPENIB.reached(&job, "rail_failures repeated");
        doubles += OPENIB.count(&job, "doubles");
    }
    // Dropping goes one way only, so some packets arrive whose acknowledgements do not.
    assert!(doubles > 0);
}

#[test]
fn losing_every_cable_names_peer_device_and_status_in_the_guest() {
    let job = interrupted(&["rail0", "rail2"], DROP, "tc qdisc del dev railN root");
    assert!(
        !job.says(&["lost rank", "the rail from rxe", "retry counter exceeded"]).status.success()
    );
}

#[test]
fn a_low_locked_memory_limit_is_named_in_the_guest() {
    let limited = |kib: usize, bytes: &str| {
        let limit = format!(
            r#"ulimit -l {kib}; exec setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock "$@""#
        );
        let job = launcher(2, "max_btls=1 receive_queues=P,8k,16").args(["sh", "-c", &limit, "sh"]);
        job.arg(compile(TRAFFIC)).args(["2", bytes])
    };
    limited(64, "8").fails().says(&["ulimit -l", "64 KiB"]);
    let copied = limited(2000, "3000000").succeeds().says(&["ulimit -l"]);
    OPENIB.reached(&copied, "registration_failures");
    assert_eq!(OPENIB.count(&copied, "get_bytes"), 0);
}

#[test]
fn settings_that_the_device_cannot_meet_are_refused() {
    for (settings, words) in [
        ("cq_size=1g", &["btl_openib_cq_size asks for 1073741824", "the limit of"][..]),
        ("max_inline_data=4k", &["btl_openib_max_inline_data asks for 4096", "the limit of"]),
        ("if_include=absent0", &["no port of", "btl_openib_if_include"]),
    ] {
        launcher(2, settings).arg(compile(TRAFFIC)).args(["1", "8"]).fails().says(words);
    }
}

#[test]
fn a_peer_that_is_busy_is_waited_for() {
    job(2, "connect_timeout=5s", BUSY, "8").succeeds();
}

#[test]
fn a_peer_that_cannot_be_reached_is_an_error_in_the_guest() {
    let job = job(2, "max_btls=1 connect_timeout=2s", "rdma/lost_peer.c", "8");
    let words = ["lost rank", "the rail from rxe", "not answered", "btl_openib_connect_timeout"];
    verbs::over_a_lossy_cable(job).returned_an_error(&words);
}

#[test]
fn smoke_windows_use_rdma_and_atomics() {
    let counts = |way, names: [&str; 2]| {
        let job = job(2, "", "rdma/updates.c", way).succeeds();
        names.map(|name| OPENIB.count(&job, name))
    };
    assert_eq!(counts("10 moved", ["put_bytes", "get_bytes"]), [800_080; 2]);
    assert_eq!(counts("10 fetched", ["atomics", "get_bytes"]), [10, 0]);
}

#[test]
fn atomics_stay_atomic_with_origins_near_and_far_in_the_guest() {
    let job = verbs::on_pretended_hosts("a:3,b:1", 4).limit_seconds(600);
    OPENIB.reached(&job.arg(compile("library/window_atomics.c")).succeeds(), "atomics put_bytes");
}

#[test]
fn a_job_too_large_for_all_queues_uses_one_shared_queue() {
    // That leaves room for the first receives of two peers.
    let settings = "max_btls=1 cq_size=64 receive_queues=P,256,8:S,12k,8:S,64k,8";
    for (ranks, lanes) in [(3, 3), (4, 1)] {
        let job = job(ranks, settings, MATCHING, "2 8 256 2048 12288 65536").succeeds();
        assert_eq!(OPENIB.count(&job, "queue_pairs"), lanes * OPENIB.count(&job, "connections"));
        assert_eq!(OPENIB.count(&job, "private_receives") > 0, lanes > 1, "{job}");
    }
}

#[test]
fn transfers_wait_in_the_pml_when_the_adapter_is_behind() {
    let settings = "max_btls=1 send_queue_size=1 backlog_size=2 rdma_pipeline_frag_size=4k";
    let job = job(2, settings, MATCHING, "1 10 65536").succeeds();
    OPENIB.reached(&job, "transfer_stalls get_bytes");
}

/// A job on two hosts that may use tcp too, whose rank `r` has the devices `devices[r]`.
fn between(devices: [&str; 2], source: &str, arguments: &str) -> Run {
    let each_rank = format!(
        r#"[ $PMI_RANK = 0 ] && own={} || own={}; OMPI_MCA_btl_openib_if_include=$own exec "$@""#,
        devices[0], devices[1]
    );
    let job = verbs::on_two_hosts().args(["sh", "-c", &each_rank, "sh"]);
    job.arg(compile(source)).args(arguments.split_whitespace())
}

#[test]
fn smoke_devices_that_are_not_cabled_give_way_to_tcp_in_the_guest() {
    let cabled = between(["rxe0", "rxe1"], TRAFFIC, "20 8").succeeds();
    assert!(
        cabled.count("falls back") + cabled.counter("btl_tcp_messages_sent") as usize == 0,
        "{cabled}"
    );
    let job = between(["rxe0", "rxe2"], TRAFFIC, "20 8").succeeds();
    let job = job.says(&["btl openib brought no answer from rank 1"]);
    assert!(job.count("falls back") == 1 && job.counter("btl_tcp_messages_sent") >= 20, "{job}");
}

#[test]
fn a_cable_that_carries_one_way_only_gives_way_to_tcp_in_the_guest() {
    for devices in [["rxe0", "rxe1"], ["rxe1", "rxe0"]] {
        let job = verbs::over_a_lossy_cable(between(devices, TRAFFIC, "20 8"));
        assert!(job.status.success() && job.count("falls back") == 1, "{job}");
    }
}

#[test]
fn atomics_go_as_messages_if_their_rail_is_dead_in_the_guest() {
    let job = verbs::over_a_lossy_cable(job(2, "", "rdma/updates.c", "10 fetched"));
    assert!(job.status.success() && OPENIB.count(&job, "atomics") == 0, "{job}");
}

#[test]
fn a_port_that_goes_down_is_named_at_once_in_the_guest() {
    let job = interrupted(&["rail2"], "ip link set railN down", "ip link set railN up");
    assert!(job.says(&["rxe2:1 reports: port error"]).status.success());
}
