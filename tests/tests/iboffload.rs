//! bcol-iboffload on real verbs. It runs where and as `openib.rs` does.

use std::env;
use std::path::PathBuf;
use tutti_tests::{Finished, Run, Tree, compile, repository};

const COLLECTIVES: &str = "collectives/reference.c";
const AWAY: &str = "rdma/away.c";

/// Everything that can be small is as small as it can be.
const LEAST: &str = "max_frag_size=64 receives_ahead=1 max_pipeline_depth=1 max_mqe_tasks=1 \
    free_list_num=1 free_list_max=1 free_list_inc=1";

fn program(source: &str) -> PathBuf {
    let built = Tree::staged().prefix.with_extension("programs").join(source.replace('/', "-"));
    let is_guest = env::var_os("TUTTI_TEST_RXE").is_some();
    if is_guest { built.with_extension("") } else { compile(source) }
}

/// Installs them the first time, which the guest cannot do.
fn launchers() -> PathBuf {
    let prepare = Run::new(repository().join("tests/cluster/prepare")).limit_seconds(1200);
    prepare.succeeds().stdout.trim().into()
}

fn with_settings(run: Run, settings: &str) -> Run {
    // Ranks that spin would take the guest's two processors from the executors.
    let run = run.env("OMPI_MCA_mpi_awake_time", "0");
    let settings = settings.split_whitespace().map(|each| each.split_once('=').unwrap());
    settings
        .fold(run, |run, (name, value)| run.env(&format!("OMPI_MCA_bcol_iboffload_{name}"), value))
}

/// `each_rank` is a shell command that comes before the program.
fn job(ranks: usize, settings: &str, each_rank: &str, source: &str, arguments: &str) -> Run {
    let hosts = env::var("TUTTI_TEST_HOSTS").into_iter().flat_map(|hosts| ["--host".into(), hosts]);
    let job = Tree::staged().mpiexec(ranks).arg("--stats").mca("btl", "self,sm,tcp").args(hosts);
    let job = job.args(["sh", "-c", &format!("{each_rank}\nexec \"$@\""), "sh"]);
    let job = with_settings(job, &format!("share_hosts=1 {settings}"));
    job.arg(program(source)).args(arguments.split_whitespace())
}

fn count(job: &Finished, counter: &str) -> u64 {
    job.counter(&format!("bcol_iboffload_{counter}"))
}

#[track_caller]
fn reached(job: &Finished, counters: &str) {
    let missed: Vec<_> = counters.split_whitespace().filter(|name| count(job, name) == 0).collect();
    assert!(missed.is_empty(), "{missed:?} stayed at zero in {job}");
}

#[test]
fn programs_compile() {
    assert!(program(COLLECTIVES).exists() && program(AWAY).exists());
    assert!(launchers().exists());
}

/// The jobs of `tutti component check` but that of 7 ranks, which outlasts its patience in the guest.
#[test]
fn offload_conformance() {
    for ranks in 2..=4 {
        let job = Tree::staged().mpiexec(ranks).arg("--stats").limit_seconds(300);
        let job = job.arg(Tree::staged().prefix.join("bin/tutti"));
        let job = with_settings(job.args(["component", "check-rank", "bcol"]), "share_hosts=1");
        reached(&job.succeeds().says(&["that it closes"]), "collectives overlapped pipelined");
    }
}

#[test]
fn offloaded_collectives_match_their_references() {
    for ranks in 2..=5 {
        let job = job(ranks, "", "", COLLECTIVES, "3 60 13").succeeds();
        reached(&job, "teams collectives send_tasks wait_tasks sleeps free_list_growths");
    }
}

#[test]
fn offloaded_collectives_match_with_everything_at_its_least() {
    for ranks in 2..=5 {
        reached(&job(ranks, LEAST, "", COLLECTIVES, "5 60 7").succeeds(), "collectives pipelined");
    }
    for (settings, counter) in [
        ("max_mqe_tasks=2", "pended_for_credits"),
        ("free_list_num=1 free_list_max=1", "pended_for_fragments"),
    ] {
        reached(&job(3, settings, "", AWAY, "20000").succeeds(), counter);
    }
}

#[test]
fn offload_smoke_an_all_reduce_ends_while_all_ranks_are_away() {
    reached(&job(3, "", "", AWAY, "50000").succeeds(), "reduce_tasks pipelined sleeps");
}

#[test]
fn offload_serves_separate_hosts_and_their_leaders_in_the_guest() {
    // Hydra can start the ranks of any host on this one.
    let hydra = launchers().join("mpiexec.hydra");
    let on_hosts = |hosts: &str, ranks, source, arguments: &str| {
        let job = Tree::staged().mpiexec(ranks).args(["--stats", "--host", hosts]);
        let job = job.mca("plm_launcher", hydra.display()).env("HYDRA_LAUNCHER", "fork");
        let job = job.mca("btl", "self,sm,openib").mca("btl_openib_max_btls", 1);
        job.arg(program(source)).args(arguments.split_whitespace()).succeeds()
    };
    reached(&on_hosts("a:1,b:1", 2, AWAY, "50000"), "reduce_tasks");
    reached(&on_hosts("a:2,b:2", 4, COLLECTIVES, "3 60 10"), "collectives");
}

#[test]
fn offload_is_declined_by_all_if_one_rank_cannot() {
    let on_rank_1 = |setting| format!("[ $TUTTI_RANK != 1 ] || export OMPI_MCA_bcol_{setting}");
    for setting in ["iboffload_if_include=absent0", "iboffload_max_frag_size=1k"] {
        let job = job(3, "", &on_rank_1(setting), COLLECTIVES, "3 20 8").succeeds();
        assert_eq!(count(&job, "collectives"), 0, "{job}");
    }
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
fn offload_names_peer_port_and_status_of_a_dead_link_in_the_guest() {
    let tc = |words: &str| {
        Run::new("sh").args(["-c", &format!("PATH=$PATH:/usr/sbin:/sbin tc qdisc {words}")])
    };
    let at_own_end = "export OMPI_MCA_bcol_iboffload_if_include=rxe$TUTTI_RANK";
    // This also teaches each end the other's address, without which they would not connect.
    reached(&job(2, "", at_own_end, AWAY, "1").succeeds(), "reduce_tasks");
    tc("add dev rail0 root netem loss 100%").succeeds();
    // Soft-RoCE takes 7 retries to mean for ever.
    let job = job(2, "ib_timeout=14 ib_retry_count=6", at_own_end, AWAY, "1").finish();
    tc("del dev rail0 root").succeeds();
    let job = job.says(&["lost rank", "a transfer on rxe", "retry counter exceeded"]);
    assert!(!job.status.success());
}
