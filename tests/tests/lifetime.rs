//! Sessions, `MPI_Finalize` and the end of a process, in every order and under every launcher.

use std::thread;
use tutti_tests::{Fabric, Run, cluster, compile, each_mpiexec, other_launchers};

const RIGHT: [&str; 7] = [
    "after_finalize",
    "one_had_a_session",
    "quick_exit_after_finalize",
    "quick_exit_after_session",
    "late_contact",
    "outlived",
    "one_goes_first",
];

fn run(job: Run, case: &str) -> Run {
    job.arg(compile("lifetime/sessions_and_exits.c")).arg(case).limit_seconds(90)
}

fn succeed_at_once(job: impl Fn() -> Run + Sync, cases: &[&str]) {
    let check = |case: &str| {
        let folder = tempfile::tempdir().unwrap();
        let finished = run(job(), case).arg(folder.path().join("sign")).succeeds();
        assert_eq!(finished.count("ran on"), usize::from(case == "quick_exit_after_finalize"));
        assert_eq!(finished.count("tutti:") + finished.count("error"), 0, "{finished}");
    };
    thread::scope(|scope| cases.iter().for_each(|case| drop(scope.spawn(|| check(case)))));
}

#[test]
fn on_one_host() {
    for fabric in [Fabric::Host, Fabric::Tcp] {
        succeed_at_once(|| fabric.mpiexec(4), &RIGHT);
    }
}

/// It cannot pause, so a process that has had a session meets the others at its exit.
#[test]
fn over_ucx() {
    let job = || Fabric::Ucx("self,tcp").mpiexec(4);
    succeed_at_once(job, &RIGHT[..3]);
    run(job(), "quick_exit_after_session").fails().says(&["without calling"]);
}

#[test]
fn under_other_launchers() {
    for launcher in 0..other_launchers(2).len() {
        succeed_at_once(|| other_launchers(2).into_iter().nth(launcher).unwrap().1, &RIGHT);
    }
}

#[test]
fn a_session_starts_after_a_finalize_that_prterun_took_for_a_death() {
    let job = cluster("4 prterun --allow-run-as-root --bind-to none --host n1,n2,n3,n4");
    run(job, "stalled_daemon").succeeds();
}

#[test]
fn under_mpiexec_across_hosts() {
    let jobs = || each_mpiexec("--host n1:2,n2:1,n3:1");
    for launcher in 0..jobs().len() {
        succeed_at_once(|| jobs().into_iter().nth(launcher).unwrap(), &RIGHT);
    }
}

#[test]
fn a_rank_that_leaves_too_soon_is_named() {
    // libpmix has an active thread, so under it no deadlock of a job with sessions is certain.
    let hydra = || cluster("2 mpiexec --mca plm_launcher mpiexec.hydra --host n1:1,n2:3");
    for job in [|| Fabric::Host.mpiexec(4), || Fabric::Tcp.mpiexec(4), hydra] {
        let fails = |case, words| run(job(), case).fails().says(&[words]);
        fails("only_some_come_back", "without calling MPI_Init or MPI_Session_init again");
        fails("waiting_for_one_that_left", "rank 0 waits for rank 1, which has exited");
        fails("exit_within_a_second_session", "without calling MPI_Finalize");
    }
}
