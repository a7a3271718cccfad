//! What is said of jobs that hang, crash, flood a rank or misuse MPI.

use rustix::process::{Pid, Signal, kill_process_group};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};
use tutti_tests::{Fabric, Finished, Run, compile, eventually, ranks_of, tool};

const FABRICS: [Fabric; 2] = [Fabric::Host, Fabric::Tcp];
const UCX: Fabric = Fabric::Ucx("self,tcp");

fn job(fabric: Fabric, ranks: usize, flags: &[&str], program: &str) -> Run {
    fabric
        .mpiexec(ranks)
        .args(flags)
        .arg(compile(&format!("trouble/{program}.c")))
        .limit_seconds(60)
}

/// They mostly sleep, so all run at once.
fn each_at_once<T: Sync>(cases: &[T], test: impl Fn(&T) + Sync) {
    thread::scope(|scope| cases.iter().for_each(|case| drop(scope.spawn(|| test(case)))));
}

const DEADLOCKS: &[(&str, &[&str])] = &[
    (
        "ring",
        &["rank 0 waits for rank 3, which waits for rank 2", "ranks 0-3", "its rank-1, tag 3"],
    ),
    ("long_sends", &["MPI_Send at wrong.c:", "sending to rank 1, tag 0, on MPI_COMM_WORLD"]),
    ("to_itself", &["rank 2 waits for rank 2", "MPI_Ssend"]),
    ("nobody_sends", &["any rank, any tag", "which has called MPI_Finalize"]),
    ("probe", &["MPI_Probe", "rank 3, tag 5"]),
    ("while_others_compute", &["rank 0 waits for rank 1, which waits for rank 0"]),
    ("barrier_against_receive", &["ranks 1-3", "MPI_Barrier on MPI_COMM_WORLD", "MPI_Recv"]),
    ("wrong_source", &["holds a message from rank 2 with tag 1, and waits for one from rank 1"]),
    ("wrong_comm", &["tag 1 on halo, and waits on another communicator, MPI_COMM_WORLD"]),
    ("waitall", &["MPI_Waitall", "with tag 2, and waits for tag 1"]),
    ("skipped_ibarrier", &["MPI_Wait", "MPI_Finalize"]),
    ("skipped_split", &["MPI_Comm_split", "rank 0, which has called MPI_Finalize"]),
    ("late_barrier", &["MPI_Barrier", "rank 0, which has called MPI_Finalize"]),
    ("lock", &["MPI_Win_", "MPI_Barrier"]),
    ("threads", &["MPI_Recv", "tag 6"]),
    ("catching_interrupts", &["MPI_Recv", "tag 7"]),
];

#[test]
fn each_deadlock_is_found_and_explained() {
    for fabric in [Fabric::Host, Fabric::Tcp, UCX] {
        each_at_once(DEADLOCKS, |(name, words)| {
            let finished = job(fabric, 4, &[], "wrong").arg(name).fails().says(words);
            assert_eq!((finished.status.code(), finished.count("deadlock:")), (Some(35), 1));
        });
    }
}

#[test]
fn a_deadlock_across_hosts_is_found() {
    each_at_once(&DEADLOCKS[..2], |(name, words)| {
        job(Fabric::Cluster, 4, &[], "wrong").arg(name).fails().says(words).says(&["deadlock:"]);
    });
}

#[test]
fn a_deadlock_between_connected_jobs_is_found_and_a_slow_pair_is_left_alone() {
    let cases: [(_, &[&str]); 4] = [
        ("both_receive", &["rank 0 waits for rank 0 of job", "from rank 0 of another job, tag 4"]),
        ("barrier", &["MPI_Barrier", "MPI_Recv at connected.c:"]),
        ("finished", &["of job", "which has exited"]),
        ("in_turn", &[]),
    ];
    let all = FABRICS.map(|fabric| cases.map(|case| (fabric, case))).concat();
    each_at_once(&all, |&(fabric, (name, words))| {
        let finished = job(fabric, 2, &[], "connected").arg(name).finish().says(words);
        assert_eq!(
            finished.status.code(),
            Some(if words.is_empty() { 0 } else { 35 }),
            "{finished}"
        );
    });
}

#[test]
fn the_check_names_each_mistake() {
    let mistakes: &[(&str, &[&str])] = &[
        ("calls", &["disagree", "MPI_Barrier", "MPI_Bcast"]),
        ("roots", &["root 1", "root 0", "wrong.c:"]),
        ("operations", &["MPI_MAX", "MPI_SUM"]),
        ("sizes", &["16 bytes", "8 bytes"]),
        ("collective_types", &["type MPI_FLOAT", "type MPI_INT"]),
        ("started_roots", &["MPI_Ibcast", "root"]),
        ("types", &["rank 1, MPI_Recv at wrong.c:", "sent MPI_INT with tag 9", "as MPI_DOUBLE"]),
        ("changed", &["MPI_Isend at wrong.c:", "changed before the send was complete"]),
        ("buffering", &["deadlock", "MPI_Send", "relies on buffering"]),
        ("own_slot", &["MPI_Allgather", "same memory", "MPI_IN_PLACE"]),
        ("request_left", &["rank 1", "1 request(s) are still active"]),
        ("message_left", &["rank 2", "never received", "tag 12"]),
    ];
    each_at_once(mistakes, |(name, words)| {
        job(Fabric::Host, 4, &["--check"], "wrong").arg(name).fails().says(words);
    });
    job(Fabric::Host, 4, &[], "wrong").arg("buffering").succeeds();
}

#[test]
fn the_check_finds_nothing_in_correct_programs() {
    for name in ["alltoall_in_place", "bcast_mixed_types", "type_odd_extents"] {
        let source = format!("cases/{name}.c");
        let finished = Fabric::Checked.mpiexec(ranks_of(&source)).arg(compile(&source)).succeeds();
        assert_eq!(finished.stderr, "");
    }
    // Among these are freed sends, whose buffers are used again once a reply has come.
    let messages = Fabric::Checked.mpiexec(2).arg(compile("gpu/messages.c"));
    assert_eq!(messages.args(["30", "150", "17"]).succeeds().stderr, "");
}

#[test]
fn a_slow_job_is_left_alone() {
    let cases = [Fabric::Host, Fabric::Tcp, UCX]
        .map(|fabric| ["thread", "relay", "stopped"].map(|name| (fabric, name)));
    each_at_once(&cases.concat(), |&(fabric, name)| {
        assert_eq!(job(fabric, 3, &[], "slow").arg(name).succeeds().stderr, "");
    });
}

#[test]
fn a_job_that_something_could_still_wake_is_described_once_and_runs_on() {
    let cases = [
        ("named", None),
        ("timer", None),
        ("alarm", Some("rank 0: a handler for signal 14")),
        ("signal", Some("rank 0: a handler for signal 15")),
        ("semaphore", Some("rank 0: another process could")),
        ("futex", Some("rank 0: another process could")),
    ];
    each_at_once(&cases, |&(name, doubt)| {
        let finished = job(Fabric::Host, 2, &[], "woken").arg(name).succeeds();
        assert_eq!(finished.count("may be stuck"), doubt.iter().count(), "{finished}");
        doubt.map(|doubt| finished.says(&[doubt, "MPI_Recv at woken.c:"]));
    });
}

fn over_a_cut_link(settings: &str, outage: u32, source: &str) -> Finished {
    let script = format!(
        "ip link set lo up && \"$@\" 'ip link set lo down; (sleep {outage}; ip link set lo up) &'"
    );
    let mpiexec = tutti_tests::Tree::staged().prefix.join("bin/mpiexec");
    let job = Run::new("unshare").args(["--net", "sh", "-c", &script, "sh"]).arg(mpiexec);
    let job = job.args(["-n", "3", "--mca", "btl", "self,tcp"]).args(settings.split_whitespace());
    job.env("UCX_TLS", "self,tcp").arg(compile(source)).finish()
}

#[test]
fn a_message_on_its_way_is_no_deadlock_until_its_link_times_out() {
    let programs = ["trouble/slow.c", "trouble/amid_transfer.c"];
    let cases = ["", "--mca pml ucx"].map(|pml| programs.map(|program| (pml, program)));
    each_at_once(&cases.concat(), |(pml, program)| {
        let patient = over_a_cut_link(pml, 5, program);
        assert!(patient.status.success(), "{patient}");
    });
    let hasty = over_a_cut_link("--mca btl_tcp_link_timeout 2s", 100, programs[0]);
    let hasty = hasty.says(&["btl_tcp_link_timeout"]);
    assert!(!hasty.status.success() && hasty.count("deadlock") == 0, "{hasty}");
}

#[test]
fn status_and_a_time_limit_show_what_each_rank_waits_for() {
    let words = ["rank 0, for", "MPI_Recv at wrong.c:", "from rank 1, tag 0", "ranks 2-3: running"];
    let flags = ["--mca", "mpi_find_deadlocks", "0", "--timeout", "6"];
    let hung =
        job(Fabric::Host, 4, &flags, "wrong").arg("while_others_compute").finish_after(|pid| {
            let ask = |more: &[&str]| {
                tool("tutti")
                    .args(["status", &pid.as_raw_nonzero().to_string()])
                    .args(more)
                    .finish()
            };
            let start = Instant::now();
            while ask(&[]).count("MPI_Recv") < 2 && start.elapsed() < Duration::from_secs(5) {
                sleep(Duration::from_millis(200));
            }
            ask(&[]).says(&words);
            let jobs: serde_json::Value = serde_json::from_str(&ask(&["--json"]).stdout).unwrap();
            assert_eq!(jobs[0]["ranks"][1]["pending"]["first"][0]["peer"], 0);
            assert_eq!(jobs[0]["ranks"][3]["state"], "running");
        });
    assert_eq!(hung.says(&words).says(&["time limit"]).status.code(), Some(110));
    tool("tutti").args(["status", "1"]).fails().says(&["no job 1"]);
}

#[test]
fn status_names_a_stopped_job_and_still_shows_the_others() {
    let idle = || Fabric::Host.mpiexec(1).args(["sleep", "60"]);
    let id = |job: Pid| job.as_raw_nonzero().to_string();
    let answers = |job| tool("tutti").args(["status", &id(job)]).finish().status.success();
    idle().finish_after(|stopped| {
        idle().finish_after(|other| {
            eventually(|| answers(stopped) && answers(other));
            kill_process_group(stopped, Signal::STOP).unwrap();
            eventually(|| !answers(stopped));
            let words =
                [format!("job {} is stopped", id(stopped)), format!("job {}: sleep", id(other))];
            tool("tutti").arg("status").fails().says(&[&words[0], &words[1]]);
            kill_process_group(stopped, Signal::CONT).unwrap();
            assert!(answers(stopped));
            kill_process_group(other, Signal::TERM).unwrap();
        });
        kill_process_group(stopped, Signal::TERM).unwrap();
    });
}

#[test]
fn a_crash_is_reported_once_with_a_backtrace() {
    for fabric in [Fabric::Host, Fabric::Tcp, Fabric::Cluster] {
        let crash = |fate| job(fabric, 3, &[], "crash").arg(fate).fails();
        let words =
            ["rank 1 on", "signal 11", "memory at 0x0", "stumble (crash.c:", "main (crash.c:"];
        let finished = crash("fault").says(&words);
        assert_eq!(
            (
                finished.status.code(),
                finished.stderr.lines().count() - finished.count("plm:ssh: Warning")
            ),
            (Some(139), 4),
            "{finished}"
        );
        crash("abort").says(&["signal 6", "main (crash.c:"]);
        crash("overflow").says(&["descend (crash.c:", "times"]);
    }
}

#[test]
fn the_programs_own_handler_is_left_alone() {
    for fate in ["handled-before", "handled-after"] {
        assert_eq!(job(Fabric::Host, 3, &[], "crash").arg(fate).succeeds().stderr, "");
    }
}

#[test]
fn a_buffer_that_the_cpu_cannot_read_gets_the_cause_and_the_cure() {
    for (fabric, count) in FABRICS.map(|it| [(it, "1"), (it, "9000"), (it, "900000")]).concat() {
        job(fabric, 3, &[], "crash").args(["unreadable", count]).fails().says(&["rank 1", "GPU"]);
    }
}

#[test]
fn ten_million_early_messages_do_not_fill_their_receiver() {
    each_at_once(&FABRICS, |&fabric| {
        let finished =
            job(fabric, 2, &[], "flood").args(["10000000", "10"]).limit_seconds(200).succeeds();
        let most: u32 = finished.stdout.trim_end_matches(" MiB\n").parse().unwrap();
        assert!(most < 256 && finished.stderr.is_empty(), "{finished}");
    });
}

#[test]
fn a_receiver_that_needs_what_is_behind_a_flood_takes_it_with_one_warning() {
    let flags = [
        "--mca",
        "pml_ob1_unexpected_limit",
        "1m",
        "--mca",
        "pml_ob1_unexpected_patience",
        "100ms",
    ];
    for fabric in FABRICS {
        assert_eq!(
            job(fabric, 2, &flags, "flood").arg("300000").succeeds().count("unexpected_limit"),
            1
        );
    }
}
