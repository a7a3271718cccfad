//! However a job ends, it says why once, has the right status, and leaves no process.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::fs;
use tempfile::TempDir;
use tutti_tests::{Finished, Run, compile, eventually, mpiexec};

const RANKS: usize = 3;

/// Each rank starts a process in a session of its own, says so in a file, and waits.
const LINGER: &str = r#"setsid sleep 100 & echo $PPID >"$MARK/$PMI_RANK"; sleep 100"#;

/// A job whose processes can be told by a variable, which names a scratch folder.
struct Job(TempDir);

impl Job {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn mpiexec(&self) -> Run {
        mpiexec(RANKS).env("MARK", self.0.path()).limit_seconds(30)
    }

    fn has_processes(&self) -> bool {
        let mark = format!("MARK={}\0", self.0.path().display());
        fs::read_dir("/proc").unwrap().flatten().any(|process| {
            let environment = fs::read(process.path().join("environ")).unwrap_or_default();
            String::from_utf8_lossy(&environment).contains(&mark)
        })
    }

    /// Waits for all ranks to write their files, and returns their parent.
    fn supervisor(&self) -> Pid {
        let parent = |rank: usize| {
            fs::read_to_string(self.0.path().join(rank.to_string())).ok()?.trim().parse().ok()
        };
        eventually(|| (0..RANKS).all(|rank| parent(rank).is_some()));
        Pid::from_raw(parent(0).unwrap()).unwrap()
    }

    #[track_caller]
    fn check(&self, finished: Finished, status: i32, phrases: &[&str]) -> Finished {
        assert_eq!(finished.status.code(), Some(status), "{finished}");
        let reports = finished.stderr.lines().filter(|line| !line.starts_with("  "));
        assert_eq!(reports.count(), 1, "{finished}");
        assert!(!self.has_processes());
        finished.says(phrases)
    }
}

/// Runs `script` as each rank, with `$0` the MPI program.
#[track_caller]
fn ends(script: &str, status: i32, phrases: &[&str]) -> Finished {
    let job = Job::new();
    let finished = job.mpiexec().args(["sh", "-c", script]).arg(compile("launch.c")).finish();
    job.check(finished, status, phrases)
}

#[test]
fn a_crash() {
    ends(r#"exec "$0" crash"#, 139, &["rank 1", "signal 11"]);
}

#[test]
fn an_exit_without_finalize() {
    ends(r#"exec "$0" exit 0"#, 1, &["rank 1", "without calling MPI_Finalize"]);
    ends(r#"exec "$0" exit 7"#, 7, &["rank 1", "status 7"]);
    ends(r#""$0" exit 0; exec sleep 100"#, 1, &["rank 1", "without calling MPI_Finalize"]);
}

#[test]
fn an_exit_before_init() {
    for (leaver, others) in [("exit 0", "sleep 0.2"), ("sleep 0.2; exit 0", "true")] {
        let script = format!(r#"if [ $PMI_RANK = 1 ]; then {leaver}; fi; {others}; exec "$0""#);
        ends(&script, 1, &["rank 1", "without calling MPI_Init"]);
    }
}

#[test]
fn an_abort() {
    ends(r#"exec "$0" abort 42"#, 42, &["rank 1", "MPI_Abort", "last words"]);
    ends(r#"exec "$0" abort 256"#, 1, &["rank 1", "256"]);
    ends(r#"exec "$0" all-abort 3"#, 3, &["MPI_Abort"]);
}

#[test]
fn a_bad_status_after_finalize_lets_the_others_finish() {
    let finished = ends(r#"exec "$0" fail-late"#, 5, &["rank 1", "status 5"]);
    assert_eq!(finished.count("finished its work"), RANKS - 1);
}

#[test]
fn ranks_that_ignore_the_end_are_killed() {
    let job = Job::new();
    let script = "trap '' TERM; [ $PMI_RANK = 1 ] && exit 3; sleep 100";
    job.check(job.mpiexec().args(["sh", "-c", script]).finish(), 3, &["rank 1"]);
}

#[test]
fn the_time_limit() {
    let job = Job::new();
    job.check(
        job.mpiexec().args(["--timeout", "200ms", "sh", "-c", LINGER]).finish(),
        110,
        &["time limit"],
    );
}

#[test]
fn what_a_good_job_leaves_in_the_background_is_ended() {
    let job = Job::new();
    job.mpiexec().args(["sh", "-c", "setsid sleep 100 &"]).succeeds();
    assert!(!job.has_processes());
}

#[test]
fn ctrl_c_and_other_signals() {
    type Kill = fn(Pid, Signal) -> rustix::io::Result<()>;
    for (kill, signal) in [
        (kill_process_group as Kill, Signal::INT),
        (kill_process, Signal::INT),
        (kill_process, Signal::TERM),
    ] {
        let job = Job::new();
        let finished = job.mpiexec().args(["sh", "-c", LINGER]).finish_after(|mpiexec| {
            job.supervisor();
            kill(mpiexec, signal).unwrap();
        });
        job.check(finished, 128 + signal.as_raw(), &["the job was ended by signal"]);
    }
}

#[test]
fn sigusr1_is_passed_on() {
    let job = Job::new();
    let script = r#"trap 'echo saved; kill $!; exit 0' USR1; sleep 100 & echo $PPID >"$MARK/$PMI_RANK"; wait"#;
    let finished = job.mpiexec().args(["sh", "-c", script]).finish_after(|mpiexec| {
        job.supervisor();
        kill_process(mpiexec, Signal::USR1).unwrap();
    });
    assert!(finished.status.success() && finished.count("saved") == RANKS, "{finished}");
}

#[test]
fn killing_either_half_of_the_launcher_leaves_no_process() {
    for kill_supervisor in [false, true] {
        let job = Job::new();
        let finished = job.mpiexec().args(["sh", "-c", LINGER]).finish_after(|mpiexec| {
            let supervisor = job.supervisor();
            assert!(job.has_processes());
            kill_process(if kill_supervisor { supervisor } else { mpiexec }, Signal::KILL).unwrap();
        });
        assert!(!finished.status.success());
        eventually(|| !job.has_processes());
    }
}

#[test]
fn an_abort_waits_for_no_stream_and_flushes_those_that_it_can() {
    let program = compile("trouble/stuck_streams.c");
    let end = |holder: &str, way: &str, status: i32| {
        let folder = TempDir::new().unwrap();
        let job = mpiexec(1).arg(&program).args([holder, way]).in_folder(folder.path());
        let finished = job.limit_seconds(30).finish();
        assert_eq!(finished.status.code(), Some(status), "{finished}");
        assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), "in the log");
        let has_room = !["writer", "full"].contains(&holder);
        assert_eq!(finished.count("on stdout"), usize::from(has_room), "{finished}");
    };
    std::thread::scope(|scope| {
        scope.spawn(move || end("operation", "abort", 3));
        for holder in ["reader", "holder", "writer", "full", "forks"] {
            // The status of an error is its class, here MPI_ERR_RANK.
            scope.spawn(move || (end(holder, "abort", 3), end(holder, "error", 6)));
        }
    });
}
