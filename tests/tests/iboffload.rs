//! bcol-iboffload on real verbs. It runs where and as `openib.rs` does.

use tutti_tests::verbs::{self, OFFLOAD};
use tutti_tests::{Run, Tree, compile};

const COLLECTIVES: &str = "collectives/reference.c";
const AWAY: &str = "rdma/away.c";

fn configured(run: Run, settings: &str) -> Run {
    // Ranks that spin would take the guest's two processors from the executors.
    let run = run.env("OMPI_MCA_mpi_awake_time", "0");
    OFFLOAD.set(run, &format!("priority=90 share_hosts=1 {settings}"))
}

/// `each_rank` is a shell command that comes before the program.
fn job(ranks: usize, settings: &str, each_rank: &str, source: &str, arguments: &str) -> Run {
    let job = verbs::mpiexec(ranks).arg("--stats").mca("btl", "self,sm,tcp");
    let job = job.args(["sh", "-c", &format!("{each_rank}\nexec \"$@\""), "sh"]);
    let job = configured(job, settings);
    job.arg(compile(source)).args(arguments.split_whitespace())
}

/// The jobs of `tutti component check`, with 5 ranks in place of 7, which outlast its patience in the
/// guest.
#[test]
fn offload_conformance() {
    for ranks in 2..=5 {
        let job = Tree::staged().mpiexec(ranks).arg("--stats").limit_seconds(300);
        let job = job.arg(Tree::staged().prefix.join("bin/tutti"));
        let job = configured(job.args(["component", "check-rank", "bcol", "iboffload"]), "");
        OFFLOAD
            .reached(&job.succeeds().says(&["that it closes"]), "collectives overlapped pipelined");
    }
}

#[test]
fn offloaded_collectives_match_their_references() {
    for ranks in 2..=5 {
        let job = job(ranks, "", "", COLLECTIVES, "3 60 13").succeeds();
        OFFLOAD.reached(&job, "teams collectives send_tasks wait_tasks sleeps free_list_growths");
    }
}

#[test]
fn offloaded_collectives_match_with_everything_at_its_least() {
    for ranks in 2..=5 {
        OFFLOAD.reached(
            &job(ranks, OFFLOAD.least, "", COLLECTIVES, "5 60 7").succeeds(),
            "collectives pipelined",
        );
    }
    for (settings, counter) in [
        ("max_mqe_tasks=2", "pended_for_credits"),
        ("free_list_num=1 free_list_max=1", "pended_for_fragments"),
    ] {
        OFFLOAD.reached(&job(3, settings, "", AWAY, "20000").succeeds(), counter);
    }
}

#[test]
fn offload_smoke_an_all_reduce_ends_while_all_ranks_are_away() {
    OFFLOAD.reached(&job(3, "", "", AWAY, "50000").succeeds(), "reduce_tasks pipelined sleeps");
}

#[test]
fn offload_serves_separate_hosts_and_their_leaders_in_the_guest() {
    let on_hosts = |hosts, ranks, source, arguments: &str| {
        let job = verbs::on_pretended_hosts(hosts, ranks).mca("bcol", "iboffload,sm,basic");
        let job = job.arg(compile(source));
        job.args(arguments.split_whitespace()).succeeds()
    };
    OFFLOAD.reached(&on_hosts("a:1,b:1", 2, AWAY, "50000"), "reduce_tasks");
    OFFLOAD.reached(&on_hosts("a:2,b:2", 4, AWAY, "50000"), "reduce_tasks");
    OFFLOAD.reached(&on_hosts("a:2,b:2", 4, COLLECTIVES, "3 60 10"), "collectives");
}

#[test]
fn offload_is_declined_by_all_if_one_rank_cannot() {
    let [no_port, other_size] = ["if_include=absent0", "max_frag_size=1k"]
        .map(|setting| format!("export OMPI_MCA_bcol_iboffload_{setting}"));
    let no_devices = r#"{ [ $(id -u) = 0 ] && spaces=-m || spaces=-rm
        set -- unshare $spaces sh -c 'mount -t tmpfs none /dev && exec "$@"' sh "$@"; }"#;
    for lack in [&no_port, &other_size, no_devices] {
        let job = job(3, "", &format!("[ $TUTTI_RANK != 1 ] || {lack}"), COLLECTIVES, "3 20 8")
            .succeeds();
        assert_eq!(OFFLOAD.count(&job, "collectives"), 0, "{job}");
    }
}

#[test]
fn offload_says_why_it_steps_aside_only_if_it_is_named() {
    let portless = || job(2, "if_include=absent0", "", AWAY, "1 1");
    assert_eq!(portless().succeeds().count("iboffload"), 0);
    let named = portless().env("OMPI_MCA_bcol", "iboffload,basic");
    named.fails().says(&["bcol iboffload was asked for", "no port", "bcol_iboffload_if_include"]);
}

#[test]
fn offload_names_bad_lengths_and_settings_in_the_guest() {
    job(2, "", "", AWAY, "50000 10").fails().says(&["All ranks must give the same length"]);
    job(2, "max_frag_size=1g", "", AWAY, "1").fails().says(&["max_frag_size asks for", "limit of"]);
    let limited =
        r#"ulimit -l 64; set -- setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock "$@""#;
    job(2, "", limited, COLLECTIVES, "3 5 8").succeeds().says(&["ulimit -l", "64 KiB"]);
}

#[test]
fn offload_smoke_it_is_not_opened_unless_it_is_asked_for_in_the_guest() {
    let job = verbs::on_pretended_hosts("a:1,b:1", 2).arg("--explain").arg(compile("ring.c"));
    let job = job.succeeds().says(&["not iboffload", "runs only if named or given a priority"]);
    assert_eq!(job.count("bcol_iboffload_"), 0, "{job}");
}

/// The two ranks' devices are on different cables.
const UNCABLED: &str = "export OMPI_MCA_bcol_iboffload_if_include=rxe$((2 * TUTTI_RANK))";

#[test]
fn offload_falls_back_with_one_warning_if_its_packets_are_lost_in_the_guest() {
    let job = job(2, "path_timeout=1s", UNCABLED, COLLECTIVES, "3 20 8").succeeds();
    assert_eq!(job.count("will not be offloaded"), 1, "{job}");
    assert_eq!(OFFLOAD.count(&job, "collectives"), 0, "{job}");
}

#[test]
fn offload_prefers_the_port_that_ucx_is_given_in_the_guest() {
    let each_rank = format!("{UNCABLED},rxe3 UCX_NET_DEVICES=rxe3:1");
    OFFLOAD.reached(&job(2, "", &each_rank, AWAY, "1").succeeds(), "collectives");
}

#[test]
fn offload_names_peer_port_and_status_of_a_dead_link_in_the_guest() {
    let at_own_end = "export OMPI_MCA_bcol_iboffload_if_include=rxe$TUTTI_RANK";
    // Soft-RoCE takes 7 retries to mean for ever.
    let job = job(2, "ib_timeout=14 ib_retry_count=6", at_own_end, "rdma/cut.c", "");
    let job = verbs::with_a_cable_cut(job);
    let job = job.says(&["lost rank", "a transfer on rxe", "retry counter exceeded"]);
    assert!(!job.status.success());
}

#[test]
fn a_deadlock_in_an_offloaded_collective_is_found_and_a_slow_job_is_left_alone() {
    let stuck = job(4, "", "", "trouble/wrong.c", "late_barrier").fails();
    stuck.says(&["deadlock:", "MPI_Barrier", "rank 0, which has called MPI_Finalize"]);
    OFFLOAD.reached(&job(3, "", "", "trouble/slow.c", "relay").succeeds(), "collectives");
}
