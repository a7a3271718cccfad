//! Standard input and output: whole, on their own streams, in time, and never in the job's way.

use std::fs;
use tempfile::TempDir;
use tutti_tests::{Finished, compile, mpiexec, script_under, under_each_launcher};

const HYDRA: &str = "mpiexec.hydra";

/// Runs `script` with `$WHERE` the flags for two ranks on this host, and then for two on others.
fn on_one_host_and_on_two(script: &str) -> [Finished; 2] {
    let run = |flags| script_under(HYDRA, script).env("WHERE", flags).succeeds();
    std::thread::scope(|scope| {
        let jobs = ["-n 2", "--host n1,n2"].map(|flags| scope.spawn(move || run(flags)));
        jobs.map(|job| job.join().unwrap())
    })
}

#[test]
fn a_hundred_megabytes_go_through_rank_0_unchanged_under_every_launcher() {
    let script = r#"
        head -c 100000000 /dev/urandom >input
        mpiexec --host n1,n2 cat <input | cmp - input
        head -c 3000000 input >short
        cat short | mpiexec --host n1,n2,n3 --stdin 2 sh -c 'cat >&2; echo $PMI_RANK' 2>errors | sort
        # The other launcher may have a word of its own.
        tail -c 3000000 errors | cmp - short"#;
    under_each_launcher(|launcher| {
        assert_eq!(script_under(launcher, script).succeeds().stdout, "0\n1\n2\n");
    });
}

#[test]
fn all_ranks_may_read_the_input_and_none_has_to() {
    let script = r#"
        seq 300000 | mpiexec $WHERE --stdin all wc -l
        seq 300000 | mpiexec $WHERE --stdin all sh -c '[ $PMI_RANK = 0 ] || exec wc -l >read
            until [ -s read ]; do sleep 0.05; done; cat read'
        { yes || true; } | mpiexec $WHERE head -n 1"#;
    for job in on_one_host_and_on_two(script) {
        assert_eq!(job.stdout, "300000\n300000\n300000\ny\n");
    }
}

#[test]
fn what_ranks_have_printed_is_in_the_log_however_the_job_ends() {
    let (program, folder) = (compile("launch/printing.c"), TempDir::new().unwrap());
    for (way, has_half_a_line) in [("abort", 1), ("crash", 1), ("kill", 0)] {
        let job = mpiexec(2).arg(&program).arg(way).fails();
        let counts = ["before MPI_Init", "has come far", "half a line"].map(|it| job.count(it));
        assert_eq!(counts, [2, 2, has_half_a_line], "{job}");
    }
    let job = mpiexec(2).in_folder(&folder).args(["--output-filename", "logs"]);
    job.arg(&program).arg("kill").fails();
    let log = fs::read_to_string(folder.path().join("logs/1/rank.0/stdout")).unwrap();
    assert_eq!(log, "before MPI_Init\nrank 0 has come far\n");

    let python = "import os; print('from Python'); os.kill(os.getpid(), 9)";
    assert_eq!(mpiexec(1).args(["python3", "-c", python]).fails().stdout, "from Python\n");
    let buffered =
        mpiexec(2).mca("iof_base_line_buffered", false).arg(&program).arg("kill").fails();
    assert_eq!(buffered.stdout, "");
}

#[test]
fn the_log_keeps_up_with_a_running_job() {
    let script = format!(
        r#"mpiexec $WHERE {} wait >log &
        until [ "$(grep -c 'has come far' log)" = 2 ]; do sleep 0.05; done
        kill $!; wait $! || echo $?"#,
        compile("launch/printing.c").display()
    );
    on_one_host_and_on_two(&script).iter().for_each(|job| assert_eq!(job.stdout, "143\n"));
}

#[test]
fn a_prompt_comes_through_a_pipe_before_its_answer() {
    let script = r#"
        coproc mpiexec $WHERE sh -c '[ $PMI_RANK != 0 ] || { printf "steps?"; read n; echo " got $n"; }'
        exec 3<&${COPROC[0]} 4>&${COPROC[1]}
        read -r -d '?' prompt <&3
        echo 12 >&4
        echo "$prompt" $(cat <&3)"#;
    on_one_host_and_on_two(script).iter().for_each(|job| assert_eq!(job.stdout, "steps got 12\n"));
}

#[test]
fn long_lines_stay_whole_behind_a_slow_reader() {
    let script = r#"
        mpiexec $WHERE sh -c 'for n in 1 2 3; do head -c 700000 /dev/zero | tr "\\0" $PMI_RANK; echo; done' |
            { sleep 2; cat; } >log
        awk '{ print length($0) }' log | uniq; tr -s 01 <log | sort | xargs"#;
    for job in on_one_host_and_on_two(script) {
        assert_eq!(job.stdout, "700000\n0 0 0 1 1 1\n");
    }
}

#[test]
fn a_stalled_reader_delays_no_verdict_and_loses_nothing() {
    let script = r#"
        mkfifo pipe; exec 3<>pipe
        mpiexec $WHERE sh -c '[ $PMI_RANK = 1 ] || exec seq 9999999; sleep 1; exit 3' >pipe 2>errors 3<&- &
        until grep -q 'rank 1 .* status 3' errors; do sleep 0.05; done
        exec 4<pipe 3<&-
        cat <&4 >log; wait $! || echo $?
        cmp -n $(($(wc -c <log) - 1)) log <(seq 9999999)"#;
    on_one_host_and_on_two(script).iter().for_each(|job| assert_eq!(job.stdout, "3\n"));
}

#[test]
fn a_stalled_reader_delays_no_signal_and_no_time_limit() {
    let script = r#"
        mkfifo pipe; exec 3<>pipe
        mpiexec $WHERE --timeout 1 yes >pipe & limited=$!
        mpiexec $WHERE sh -c 'trap "touch heard.$PMI_RANK" USR1; yes & touch up.$PMI_RANK; wait; wait' >pipe 2>&1 &
        await up.0 up.1; kill -USR1 $!; await heard.0 heard.1; kill $!
        wait $! || echo $?
        wait $limited || echo $?"#;
    for job in on_one_host_and_on_two(script) {
        assert_eq!(job.says(&["time limit", "output is lost"]).stdout, "143\n110\n");
    }
}

#[test]
fn lines_get_their_time_and_tag_and_go_to_the_files_named() {
    let script = r#"
        mpiexec --host n1:2,n2 --timestamp-output -prepend-pattern '%r@%h ' -errfile-pattern 'err.%h' \
            -outfile-pattern all sh -c 'echo out; echo err >&2'
        for file in all err.n1 err.n2; do
            sed -E 's/^\[[0-9-]{10}T[0-9:.]{12}Z\] /T /' $file | sort | xargs
        done
        mpiexec --host n1,n2 -print-all-exitcodes sh -c 'sleep 0.$((PMI_RANK * 9)); exit $PMI_RANK' || true"#;
    let job = script_under(HYDRA, script).succeeds().says(&["exit codes by rank: 0,1"]);
    let expected = ["T 0@n1 out T 1@n1 out T 2@n2 out", "T 0@n1 err T 1@n1 err", "T 2@n2 err"];
    assert!(job.stdout.lines().eq(expected), "{job}");
}
