//! Collectives against a sequential reference, and the parameters that choose their algorithms.

use std::path::PathBuf;
use std::sync::LazyLock;
use tutti_tests::ofi::Provider;
use tutti_tests::{Fabric, Finished, Run, cluster, compile, mpiexec, per_round, ranks_of};

static REFERENCE: LazyLock<PathBuf> = LazyLock::new(|| compile("collectives/reference.c"));
static REPEAT: LazyLock<PathBuf> = LazyLock::new(|| compile("collectives/repeat.c"));

/// Switch points low enough that blocks of up to 4 KiB fall on both sides of each.
const LOW_BASIC: &str = "bcol=basic bcol_basic_direct_ranks=3 bcol_basic_barrier_radix=3 bcol_basic_bcast_radix=3 \
    bcol_basic_bcast_tree_limit=16 bcol_basic_bcast_segment=12 bcol_basic_gather_linear_ranks=1 \
    bcol_basic_gather_tree_limit=256 bcol_basic_allgather_doubling_limit=512 \
    bcol_basic_alltoall_bruck_ranks=2 bcol_basic_alltoall_bruck_limit=128 \
    bcol_basic_alltoall_window=3 bcol_basic_reduce_tree_limit=8 \
    bcol_basic_allreduce_doubling_limit=8 bcol_basic_allreduce_ring_slice=32 \
    bcol_basic_reduce_scatter_doubling_limit=256";
const LOW_SM: &str = "bcol_sm_warm_up_calls=3 bcol_sm_crowded=no bcol_sm_pair_limit=0 bcol_sm_chunk=256 \
    bcol_sm_whole_limit=200 bcol_sm_bcast_limit=2k bcol_sm_allgather_limit=2k \
    bcol_sm_alltoall_limit=2k bcol_sm_block_limit=100";
const SM_AT_ONCE: &str = "bcol_sm_warm_up_calls=0";
const SM_TREE: &str = "bcol_sm_warm_up_calls=0 bcol_sm_crowded=no bcol_sm_flat_ranks=2";

/// A job that prints its counters, with `settings` of the form `name=value`.
fn job(ranks: usize, settings: &str) -> Run {
    with(mpiexec(ranks).arg("--stats"), settings)
}

fn with(job: Run, settings: &str) -> Run {
    let settings = settings.split_whitespace().map(|each| each.split_once('=').unwrap());
    settings.fold(job, |job, (name, value)| job.mca(name, value))
}

/// Runs the reference on each number of ranks, and checks that each of `counters` was reached.
fn matches_reference(ranks: &[usize], settings: &str, rounds: usize, bits: usize, counters: &str) {
    let run = |&ranks: &usize| {
        let arguments = [ranks + settings.len(), rounds, bits].map(|number| number.to_string());
        job(ranks, settings).arg(&*REFERENCE).args(arguments).succeeds()
    };
    let runs: Vec<Finished> = ranks.iter().map(run).collect();
    // Over several hosts the teams are smaller, and call for other algorithms.
    let spans_hosts = matches!(Fabric::chosen(), Fabric::Cluster | Fabric::Ofi(Provider::Psm3));
    for counter in counters.split_whitespace().filter(|_| !spans_hosts) {
        assert!(runs.iter().any(|run| run.counter(counter) > 0), "{counter} was never chosen");
    }
}

const ONE_TO_NINE: &[usize] = &[1, 2, 3, 4, 5, 6, 7, 8, 9];

#[test]
fn every_algorithm_of_messages_matches_the_reference() {
    let counters = "barrier_direct allgather_direct allreduce_direct barrier_rounds \
        bcast_tree bcast_scatter bcast_chain gather_linear gather_tree scatter_linear \
        scatter_tree allgather_doubling allgather_bruck allgather_ring alltoall_bruck \
        alltoall_windows reduce_tree reduce_halving allreduce_doubling allreduce_halving \
        allreduce_ring reduce_scatter_doubling reduce_scatter_pairwise scan_doubling";
    matches_reference(ONE_TO_NINE, LOW_BASIC, 600, 9, &prefixed("bcol_basic_", counters));
}

#[test]
fn every_algorithm_of_shared_memory_matches_the_reference() {
    let counters = "barrier_flat bcast reduce_whole reduce_halves reduce_piped reduce_slices reduce_scatter \
        allgather allgatherv alltoall alltoallv alltoallv_of_pair gather scatter scan";
    matches_reference(ONE_TO_NINE, LOW_SM, 600, 9, &prefixed("bcol_sm_", counters));
    let counters = prefixed("bcol_sm_", "barrier_tree reduce_tree reduce_levels");
    matches_reference(&[3, 4, 7, 9, 19], SM_TREE, 200, 10, &counters);
    let in_small_chunks = format!("{SM_TREE} bcol_sm_chunk=4k bcol_sm_whole_limit=100");
    matches_reference(&[3, 14], &in_small_chunks, 120, 14, "bcol_sm_reduce_levels");
    matches_reference(&[2, 3, 6], SM_AT_ONCE, 600, 7, "bcol_sm_in_slots");
}

#[test]
fn neighbours_on_any_graph_get_their_blocks_in_every_form() {
    let program = compile("collectives/neighbors.c");
    for ranks in [1, 2, 5] {
        mpiexec(ranks).arg(&program).args([ranks, 8, 13].map(|it| it.to_string())).succeeds();
    }
}

#[test]
fn long_blocks_match_the_reference_at_the_default_switch_points() {
    matches_reference(&[2, 3, 8], "", 120, 17, "bcol_sm_reduce_slices");
    matches_reference(&[2, 5], "bcol=basic", 120, 17, "bcol_basic_allreduce_halving");
}

#[test]
fn a_sum_has_the_same_bits_in_every_run_and_from_every_component() {
    let program = compile("collectives/same_bits.c");
    for ranks in [2, 7, 11] {
        let digests = ["", "bcol=basic", SM_TREE].map(|settings| {
            let run = job(ranks, settings).arg(&program).succeeds();
            run.stdout.lines().find(|line| line.starts_with("digest")).unwrap().to_owned()
        });
        assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
    }
}

#[test]
fn nothing_is_overwritten_or_released_before_a_late_rank_comes() {
    let program = compile("collectives/late_rank.c");
    for (ranks, settings) in [(2, SM_AT_ONCE), (5, SM_AT_ONCE), (11, SM_TREE), (5, "bcol=basic")] {
        job(ranks, settings).arg(&program).limit_seconds(60).succeeds();
    }
}

#[test]
fn a_host_forgives_ranks_that_order_blocking_and_other_calls_differently() {
    Fabric::Host.mpiexec(3).arg(compile("collectives/out_of_order.c")).succeeds();
}

/// Each row is a fabric, a number of ranks, settings, and the bits of the longest block.
fn one_wrong_rank(rows: &[(Fabric, usize, &str, usize)]) {
    let program = compile("collectives/one_wrong_rank.c");
    for &(fabric, ranks, settings, bits) in rows {
        let arguments = [ranks + settings.len(), 150, bits].map(|number| number.to_string());
        with(fabric.mpiexec(ranks), settings).arg(&program).args(arguments).succeeds();
    }
}

#[test]
fn one_wrong_rank_leaves_none_waiting_and_none_with_a_false_success() {
    one_wrong_rank(&[
        (Fabric::chosen(), 2, SM_AT_ONCE, 16),
        (Fabric::chosen(), 4, "", 16),
        (Fabric::chosen(), 4, SM_AT_ONCE, 6),
        (Fabric::chosen(), 5, LOW_SM, 10),
        (Fabric::chosen(), 5, SM_TREE, 12),
        (Fabric::chosen(), 4, LOW_BASIC, 9),
        (Fabric::chosen(), 5, LOW_BASIC, 9),
    ]);
}

#[test]
fn nor_does_one_over_ucx_or_across_hosts() {
    let low_levels = format!("{LOW_SM} bcol_base_hierarchy_limit=1k");
    one_wrong_rank(&[
        (Fabric::Ucx("self,sm"), 3, "bcol=basic", 16),
        (Fabric::Cluster, 5, &low_levels, 10),
        // Ranks of a host choose different algorithms for a step, and some go on to the next.
        (Fabric::Cluster, 4, LOW_BASIC, 9),
        (Fabric::Cluster, 6, "bcol_hier_whole_limit=100", 9),
    ]);
}

#[test]
fn nor_does_one_in_a_persistent_collective_of_which_others_are_starts_ahead() {
    for (fabric, settings) in [(Fabric::Cluster, LOW_BASIC), (Fabric::chosen(), SM_AT_ONCE)] {
        let job = with(fabric.mpiexec(4), settings).env("PERSISTENT", "1");
        job.arg(compile("collectives/one_wrong_rank.c")).args(["5", "80", "9"]).succeeds();
    }
}

#[test]
fn the_post_of_another_collective_is_the_programs_error() {
    let program = compile("collectives/different_calls.c");
    for call in ["barrier", "allreduce", "allgatherv"] {
        let job = with(Fabric::Host.mpiexec(2), SM_AT_ONCE).arg(&program).arg(call);
        job.fails().says(&["MPI_Scatter", "or are in different calls"]);
    }
}

#[test]
fn short_blocks_arrive_in_their_places_however_evenly_those_are_spaced() {
    let program = compile("collectives/even_blocks.c");
    for (ranks, settings) in [(2, SM_AT_ONCE), (3, SM_AT_ONCE), (4, "bcol=basic")] {
        job(ranks, settings).arg(&program).succeeds();
    }
}

#[test]
fn a_block_that_only_one_end_takes_for_empty_leaves_none_waiting() {
    let program = compile("collectives/one_empty_end.c");
    for (ranks, settings) in
        [(4, SM_AT_ONCE), (4, "bcol=basic"), (11, "bcol=basic bcol_basic_alltoall_window=3")]
    {
        job(ranks, settings).arg(&program).succeeds();
    }
}

/// Between hosts, a long send that has not been matched can still be cancelled.
#[test]
fn a_rank_that_fails_between_two_groups_still_sends_to_those_that_need_only_it() {
    let job = cluster("2 mpiexec --host n1:2,n2:2").arg(compile("library/one_bad_argument.c"));
    let folder = tempfile::tempdir().unwrap();
    job.in_folder(folder.path()).succeeds();
}

#[test]
fn tags_and_contexts_that_are_used_again_meet_nothing_older() {
    let program = compile("collectives/tags_wrap.c");
    for ranks in [2, 5] {
        job(ranks, "bcol_base_tags=8 mpi_contexts=100").arg(&program).succeeds();
    }
    // The comparisons of the ranks' arguments have a series of tags of their own.
    job(3, "bcol_base_tags=8").arg("--check").arg(&program).arg("checked").succeeds();
}

#[test]
fn only_communicators_that_are_used_get_shared_memory_and_they_give_it_back() {
    let boards = |calls: &str| {
        let run = job(2, "").arg(&*REPEAT).args(["allreduce", "8", calls, "2000"]).succeeds();
        let kib: usize = run.stdout.lines().next().unwrap().parse().unwrap();
        assert!((1..2000).contains(&kib), "{kib} KiB are in use");
        run.counter("bcol_sm_boards") / 2
    };
    // The world may get some too, for the calls that make its copies.
    assert!(boards("3") <= 1);
    assert!(boards("20") >= 2000);
}

#[test]
fn all_ranks_fall_back_to_messages_if_one_cannot_map_the_memory() {
    let huge =
        "bcol_sm_crowded=no bcol_sm_chunk=64m mpi_shared_memory_budget=512g bcol_base_verbose=10";
    for limited in 0..2 {
        // Three ranks need 768 MiB of address space for chunks of that size.
        let script = format!(
            r#"[ "$OMPI_COMM_WORLD_RANK" = {limited} ] && ulimit -v 600000; exec "$0" "$@""#
        );
        let run = job(3, huge).args(["sh", "-c", &script]).arg(&*REPEAT);
        let run = run.args(["allreduce", "8", "40"]).succeeds().says(&["will use messages"]);
        assert_eq!(run.counter("bcol_sm_boards"), 0);
        assert!(run.counter("bcol_basic_allreduce_direct") >= 3 * 40);
    }
}

/// Each row is a call, a setting, and a counter that the setting raises.
fn each_setting_raises_its_counter(prefix: &str, base: &str, rows: &[(&str, &str, &str)]) {
    for (call, setting, counter) in rows {
        let count = |setting: &str| {
            let job = job(5, &format!("{base} {}", prefixed(prefix, setting)));
            let run = job.arg(&*REPEAT).args(call.split(' ')).arg("2").succeeds();
            run.counter(&format!("bcol_{counter}"))
        };
        // All but the last word of a setting is there on both sides.
        let context = setting.rsplit_once(' ').map_or("", |words| words.0);
        assert!(count(setting) > count(context), "{setting} did not raise {counter}");
    }
}

#[test]
fn each_parameter_of_messages_changes_the_algorithm() {
    let rows = [
        ("barrier 0", "direct_ranks=4", "basic_barrier_rounds"),
        ("allreduce 8", "direct_limit=7", "basic_allreduce_doubling"),
        ("bcast 8", "bcast_radix=2", "basic_bcast_tree_parents"),
        ("bcast 8", "bcast_tree_limit=7", "basic_bcast_scatter"),
        ("bcast 300000", "bcast_segment=8k", "basic_bcast_chain"),
        ("gather 8", "gather_linear_ranks=4", "basic_gather_tree"),
        ("gather 8", "gather_linear_ranks=4 gather_tree_limit=7", "basic_gather_linear"),
        ("allgather 8", "allgather_doubling_limit=39", "basic_allgather_ring"),
        ("alltoall 8", "alltoall_bruck_ranks=5", "basic_alltoall_bruck"),
        ("alltoall 8", "alltoall_bruck_ranks=5 alltoall_bruck_limit=7", "basic_alltoall_windows"),
        ("alltoall 8", "alltoall_window=1", "basic_alltoall_windows"),
        ("reduce 8", "reduce_tree_limit=7", "basic_reduce_halving"),
        ("allreduce 8", "allreduce_doubling_limit=7", "basic_allreduce_halving"),
        ("allreduce 100000", "allreduce_ring_slice=20000", "basic_allreduce_ring"),
        ("reduce_scatter 8", "reduce_scatter_doubling_limit=39", "basic_reduce_scatter_pairwise"),
    ];
    each_setting_raises_its_counter("bcol_basic_", "bcol=basic", &rows);

    let rounds = |radix| {
        let job = job(5, "bcol=basic bcol_basic_direct_ranks=0")
            .mca("bcol_basic_barrier_radix", radix)
            .arg(&*REPEAT);
        job.args(["barrier", "0", "1"]).succeeds().counter("bcol_basic_barrier_rounds")
    };
    assert_eq!(rounds(2), 3 * rounds(5));
}

#[test]
fn the_first_rule_that_fits_names_the_algorithm_and_a_wrong_one_starts_no_rank() {
    let ruled = |rules: &str| {
        Fabric::Host.mpiexec(5).arg("--stats").mca("bcol", "basic").mca("bcol_basic_rules", rules)
    };
    let rules = "allreduce direct hosts=2-, allreduce doubling ranks=2-4, allreduce ring bytes=1k-2k, allreduce halving";
    for (bytes, counter) in
        [("1023", "halving"), ("1024", "ring"), ("2048", "ring"), ("2049", "halving")]
    {
        let run = ruled(rules).arg(&*REPEAT).args(["allreduce", bytes, "1"]).succeeds();
        assert_eq!(run.counter(&format!("bcol_basic_allreduce_{counter}")), 5, "{bytes} bytes");
    }
    let wrong = ruled("allreduce rnig").arg(&*REPEAT).args(["barrier", "0", "1"]);
    wrong.fails().says(&["bcol_basic_rules", "direct, doubling, halving, ring"]);
}

#[test]
fn every_algorithm_is_right_at_sizes_that_only_a_rule_would_give_it() {
    for rules in [
        "bcast chain, gather tree, scatter tree, allgather direct, alltoall bruck, reduce halving, \
         allreduce ring, reduce_scatter pairwise, barrier direct",
        "bcast scatter, allgather doubling, allreduce halving, reduce_scatter doubling",
        "allreduce direct, allgather ring",
    ] {
        for ranks in [2, 4, 7] {
            let job = job(ranks, "bcol=basic").mca("bcol_basic_rules", rules);
            job.arg(&*REFERENCE).args([ranks.to_string().as_str(), "150", "9"]).succeeds();
        }
    }
}

#[test]
fn collectives_between_large_groups_cost_a_few_messages_for_each_rank() {
    let [messages] = per_round(100, ["btl_sm_shared_sends"], |calls| {
        let job = Fabric::Host.mpiexec(23).arg("--stats").mca("btl_sm_fbox_max", 0);
        job.arg(compile("collectives/between_groups.c")).arg(calls.to_string()).succeeds()
    });
    // Five collectives, where a message for each pair would make 224 of one.
    assert!(messages < 5 * 3 * 23, "{messages}");
    let source = "library/one_bad_argument.c";
    let folder = tempfile::tempdir().unwrap();
    let job =
        job(ranks_of(source), "").env("OMPI_MCA_bcol_inter_direct_ranks", "0").arg(compile(source));
    assert!(job.in_folder(folder.path()).succeeds().counter("bcol_inter_trees") > 0);
}

#[test]
fn each_parameter_of_shared_memory_changes_the_algorithm() {
    each_setting_raises_its_counter(
        "bcol_sm_",
        "",
        &[
            ("barrier 0", "warm_up_calls=1", "sm_boards"),
            ("allreduce 8", "warm_up_limit=8", "sm_boards"),
        ],
    );
    let rows = [
        ("allreduce 30000", "crowded=no chunk=1k", "sm_reduce_slices"),
        ("allreduce 30000", "crowded=yes crowded_chunk=1k", "sm_reduce_slices"),
        ("barrier 0", "crowded=no flat_ranks=4", "sm_barrier_tree"),
        ("barrier 0", "crowded=yes crowded_flat_ranks=4", "sm_barrier_tree"),
        ("allreduce 8", "crowded=no whole_limit=23", "sm_reduce_slices"),
        ("allreduce 8", "crowded=yes crowded_whole_limit=23", "sm_reduce_slices"),
        ("bcast 8", "bcast_limit=7", "basic_bcast_tree"),
        ("allgather 8", "allgather_limit=7", "basic_allgather_direct"),
        ("alltoall 8", "alltoall_limit=7", "basic_alltoall_windows"),
    ];
    each_setting_raises_its_counter("bcol_sm_", SM_AT_ONCE, &rows);

    let streamed = |latency| {
        let job = job(5, SM_AT_ONCE).mca("bcol_sm_streaming_latency", latency).arg(&*REPEAT);
        job.args(["bcast", "100000", "1"]).succeeds().counter("bcol_sm_streamed_bytes")
    };
    assert!(streamed("0") > 0 && streamed("1000s") == 0);
    for flat_ranks in [2, 8] {
        let received = |least| {
            let job = job(5, SM_AT_ONCE).mca("bcol_sm_streaming_latency", "1000s");
            let job = job
                .mca("bcol_sm_flat_ranks", flat_ranks)
                .mca("bcol_sm_crowded_flat_ranks", flat_ranks);
            let job = job.mca("bcol_sm_streaming_min", least).arg(&*REPEAT);
            job.args(["bcast", "100000", "1"]).succeeds().counter("bcol_sm_streamed_bytes")
        };
        assert_eq!([100_000, 100_001].map(received), [4 * 100_000, 0]);
    }
    let halves = |limit| {
        let job = job(2, SM_AT_ONCE).mca("bcol_sm_pair_limit", limit).arg(&*REPEAT);
        job.args(["allreduce", "400000", "1"]).succeeds().counter("bcol_sm_reduce_halves")
    };
    assert!(halves("0") > 0 && halves("1g") == 0);
}

#[test]
fn a_root_that_runs_ahead_overwrites_nothing_that_is_still_to_be_read() {
    let job = job(5, "bcol_sm_warm_up_calls=0 bcol_sm_crowded=no bcol_sm_chunk=5000");
    let job = job.arg(compile("collectives/long_broadcasts.c")).succeeds();
    assert!(Fabric::chosen() != Fabric::Host || job.counter("bcol_sm_bcast_backwards") > 0);
}

#[test]
fn nor_does_one_whose_data_is_in_annexes() {
    let program = compile("collectives/annexes.c");
    for (ranks, crowded) in [(2, "no"), (3, "no"), (4, "yes")] {
        job(ranks, SM_AT_ONCE).mca("bcol_sm_crowded", crowded).arg(&program).succeeds();
    }
}

#[test]
fn a_pair_keeps_its_place_in_the_broadcast_ring_through_long_reductions_that_fail() {
    let job = with(Fabric::Host.mpiexec(2), "bcol_sm_warm_up_calls=0 bcol_sm_crowded=no");
    let job = job.arg("--stats").arg(compile("collectives/piped_reductions.c")).succeeds();
    assert!(job.counter("bcol_sm_reduce_piped") > 0, "{job}");
}

#[test]
fn a_pair_swaps_its_buffers_only_in_calls_on_which_it_agrees() {
    let job = with(Fabric::Host.mpiexec(2), "bcol_sm_warm_up_calls=0 bcol_sm_crowded=no");
    let job = job.arg("--stats").arg(compile("collectives/pair_buffers.c")).succeeds();
    let calls = ["bcol_sm_in_slots", "bcol_sm_alltoallv_of_pair"].map(|it| job.counter(it) / 2);
    assert_eq!(calls, [5 * 6, 5 * 2], "{job}");
}

#[test]
fn a_collective_that_nobody_offers_names_those_that_were_left_out() {
    let job = mpiexec(2).mca("bcol", "sm").arg(&*REPEAT).args(["bcast", "8", "1"]);
    job.fails().says(&["no bcol that is allowed", "bcol basic: excluded"]);
}

#[test]
fn a_bcol_for_special_teams_is_opened_at_the_first_and_only_a_negated_list_leaves_it_out() {
    let logged = |source: &str, settings: &str| {
        job(ranks_of(source), settings).mca("bcol_base_verbose", 10).arg(compile(source))
    };
    let plain = Fabric::Host.mpiexec(2).mca("bcol_base_verbose", 10).arg(&*REPEAT);
    let plain = plain.args(["barrier", "0", "1"]).succeeds().says(&["opened basic"]);
    for name in ["hier", "inter", "neighbor", "group"] {
        assert_eq!(plain.count(&format!("opened {name}")), 0, "{plain}");
    }
    for (name, program) in
        [("inter", "intercommunicators"), ("neighbor", "topologies"), ("group", "sessions")]
    {
        let source = format!("library/{program}.c");
        let run = logged(&source, "bcol=basic").succeeds().says(&[&format!("opened {name}")]);
        assert!(name == "group" || run.counter(&format!("bcol_{name}_calls")) > 0, "{run}");
    }
    let without = job(2, "bcol=^neighbor").arg(compile("collectives/ring_neighbors.c"));
    without.fails().says(&["no bcol that is allowed", "bcol neighbor: excluded"]);
}

#[test]
fn neighbours_that_are_one_rank_or_this_rank_get_their_blocks_in_order() {
    for ranks in 1..=3 {
        job(ranks, "").arg(compile("collectives/ring_neighbors.c")).succeeds();
    }
}

#[test]
fn a_reduction_has_the_same_bits_before_and_after_the_warm_up_whatever_basic_would_choose() {
    let low = "bcol_basic_allreduce_doubling_limit=8 bcol_basic_allreduce_ring_slice=8 \
        bcol_basic_reduce_scatter_doubling_limit=8";
    for (call, unbracketed) in
        [("allreduce", "allreduce_ring"), ("reduce_scatter", "reduce_scatter_pairwise")]
    {
        let count = |settings: &str| {
            let job = with(Fabric::Host.mpiexec(5).arg("--stats"), settings).arg(&*REPEAT);
            job.args([call, "400", "3"]).succeeds().counter(&format!("bcol_basic_{unbracketed}"))
        };
        assert_eq!([count(low), count(&format!("{low} bcol=basic"))], [0, 5 * 3], "{call}");
    }
}

fn prefixed(prefix: &str, words: &str) -> String {
    words.split_whitespace().map(|word| format!("{prefix}{word} ")).collect()
}
