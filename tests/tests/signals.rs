//! Signals that `mpiexec` is sent reach the ranks, on this host and on others.

use tutti_tests::{Finished, compile, script_under, under_each_launcher};

/// Calls `check` on `script` for two ranks here, and for two on other hosts under each launcher.
/// `$WHERE` has the flags, and `$1` is `checkpoint.c`. Each job has its own process group.
fn everywhere(script: &str, check: impl Fn(Finished) + Sync) {
    let (program, script) = (compile("launch/checkpoint.c"), format!("set -m\n{script}"));
    let run = |launcher: &str, flags: &str| {
        check(script_under(launcher, &script).arg(&program).env("WHERE", flags).succeeds());
    };
    run("prterun", "-n 2");
    under_each_launcher(|launcher| run(launcher, "--host n1,n2"));
}

#[test]
fn each_signal_that_the_peers_pass_on_reaches_each_rank_once() {
    let script = r#"
        cat >listen <<'END'
for name in USR1 USR2 ALRM ABRT URG XCPU; do trap "echo $name; touch $name.$PMI_RANK" $name; done
touch up.$PMI_RANK; until [ -e done ]; do read -t 0.05 <>quiet; done; true
END
        mkfifo quiet; mpiexec $WHERE bash listen & await up.0 up.1
        for name in USR1 ALRM ABRT URG XCPU; do kill -$name $!; await $name.0 $name.1; done
        kill -USR2 -- -$!; await USR2.0 USR2.1
        sleep 0.3; touch done; wait $!"#;
    everywhere(script, |job| {
        let names = ["ABRT", "ALRM", "URG", "USR1", "USR2", "XCPU"];
        assert_eq!(job.sorted_lines(), names.map(|name| [name; 2]).concat(), "{job}");
    });
}

#[test]
fn a_job_is_suspended_with_all_its_processes_and_goes_on() {
    // It is bash that loops, since dash does not show as stopped while its child has yet to `exec`.
    let script = r#"
        mpiexec $WHERE --mca btl_tcp_link_timeout 2s sh -c 'bash -c "echo \$\$ >new.$PMI_RANK
            mv new.$PMI_RANK pid.$PMI_RANK; while [ ! -e done ]; do sleep 0.05; done"; echo ended' &
        job=$!; await pid.0 pid.1
        stopped() { for pid in $job $(cat pid.*); do grep '^State:.T' /proc/$pid/status; done | wc -l; }
        kill -TSTP $job; until [ $(stopped) = 3 ]; do sleep 0.05; done
        sleep 3; touch done; kill -CONT $job; wait -f $job"#;
    everywhere(script, |job| assert_eq!(job.stdout, "ended\nended\n", "{job}"));
}

#[test]
fn after_sigterm_ranks_have_time_for_a_checkpoint() {
    // To mpiexec alone with a wrapper that the signal ends, and to its whole group, as `timeout` does.
    let script = r#"
        mpiexec $WHERE sh -c '"$0"; true' "$1" & await running; kill $!; wait $! || echo $?
        rm running; mpiexec $WHERE "$1" & await running; kill -- -$!; wait $! || echo $?"#;
    everywhere(script, |job| {
        assert_eq!([job.count("has saved its state"), job.count("143\n")], [4, 2], "{job}");
    });
}

#[test]
fn that_time_ends_at_its_limit_or_with_a_crash() {
    let script = r#"
        mpiexec $WHERE --mca odls_base_sigkill_timeout 100ms "$1" & await running; kill $!; wait $! || echo $?
        rm running; mpiexec $WHERE --mca odls_base_sigkill_timeout 1h "$1" crash &
        await running; kill $!; wait $! || echo $?"#;
    everywhere(script, |job| assert_eq!(job.stdout, "143\n143\n", "{job}"));
}

#[test]
fn a_batch_system_that_signals_the_step_leaves_that_time_too() {
    let script = r#"
        mpiexec --host n1,n2 "$1" & await running
        # Slurm 22.05 reports an error, though it sends the signal.
        scancel --signal=TERM $SLURM_JOB_ID.0 || true; wait $! || echo $?"#;
    let job = script_under("srun", script).arg(compile("launch/checkpoint.c")).succeeds();
    assert_eq!([job.count("has saved its state"), job.count("143\n")], [2, 1], "{job}");
}
