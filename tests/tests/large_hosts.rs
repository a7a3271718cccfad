//! Hosts of many cores, on a made-up machine: memory that follows use, and collectives by level.

use tutti_tests::{Fabric, Run, compile};

/// Two sockets of eight caches of eight cores, which every rank is told that it has to itself.
fn on_made_up_host(ranks: usize) -> Run {
    let job =
        Fabric::Host.mpiexec(ranks).args(["--stats", "--map-by", "core", "--bind-to", "core"]);
    let job = job.mca("hwloc_base_topo_synthetic", "package:2 numa:1 l3:8 core:8 pu:1");
    job.mca("bcol_sm_crowded", "no").mca("bcol_sm_warm_up_calls", 0).limit_seconds(300)
}

fn reference(job: Run, arguments: &str) -> Run {
    job.arg(compile("collectives/reference.c")).args(arguments.split(' '))
}

#[test]
fn collectives_match_the_reference_on_128_cores_and_on_a_part_of_them() {
    for (ranks, arguments) in [(128, "1 40 7"), (77, "2 25 10")] {
        let job = reference(on_made_up_host(ranks).mca("bcol_sm_whole_limit", 200), arguments);
        let job = job.succeeds();
        for algorithm in ["barrier_tree", "reduce_tree", "reduce_levels", "bcast"] {
            assert!(job.counter(&format!("bcol_sm_{algorithm}")) > 0 || ranks < 128, "{job}");
        }
    }
}

#[test]
fn lines_read_grow_as_p_log_p_and_data_crosses_between_sockets_at_most_twice() {
    const CALLS: u64 = 40;
    for (call, bytes) in
        [("barrier", 0), ("bcast", 100_000), ("allreduce", 8), ("allreduce", 100_000)]
    {
        let [few, many] = [32, 128].map(|ranks| {
            let job = on_made_up_host(ranks).arg(compile("collectives/repeat.c")).arg(call);
            job.args([bytes, CALLS].map(|it| it.to_string())).succeeds()
        });
        let [lines, more_lines] = [&few, &many].map(|job| job.counter("bcol_sm_lines_read"));
        println!(
            "{call} of {bytes}: {lines} and {more_lines} lines, {} bytes",
            many.counter("bcol_sm_socket_bytes")
        );
        assert!(
            lines > 0 && more_lines * 32 * 5 <= lines * 128 * 7,
            "{call}: {lines} {more_lines}"
        );
        let crossed = many.counter("bcol_sm_socket_bytes");
        assert!((CALLS * bytes..=2 * CALLS * bytes).contains(&crossed), "{call}: {crossed}");
    }
}

#[test]
fn a_short_budget_makes_segments_start_small_and_grow_and_none_at_all_leaves_messages() {
    let job = |ranks, budget, flat| {
        let job = Fabric::Host.mpiexec(ranks).arg("--stats").mca("bcol_sm_crowded", "no");
        let job = job.mca("mpi_shared_memory_budget", budget).mca("bcol_sm_flat_ranks", flat);
        reference(job, "3 250 14").succeeds()
    };
    assert!(job(4, "48m", 16).counter("bcol_sm_growths") > 0);
    assert!(job(7, "36m", 2).counter("bcol_sm_growths") > 0);
    let none = job(4, "0", 16);
    assert_eq!(none.counter("bcol_sm_boards") + none.counter("btl_sm_fast_boxes_made"), 0);
}

#[test]
fn fast_boxes_go_to_the_peers_that_are_busy_now() {
    for (name, value) in [("btl_sm_fbox_max", "1"), ("mpi_shared_memory_budget", "1650k")] {
        let job = Fabric::Host.mpiexec(5).arg("--stats").mca(name, value);
        let job = job.arg(compile("scale/moving_partners.c")).args(["3", "4000", "100"]).succeeds();
        let all = 5 * 3 * 4 * 4000;
        assert!(job.counter("btl_sm_fast_boxes_left") >= 5 * 8, "{job}");
        assert!(job.counter("btl_sm_shared_sends") < all / 3, "{job}");
    }
}
