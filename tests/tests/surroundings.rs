//! Jobs in hostile surroundings, and jobs that are harmed: each works, or ends with the cause.

use std::{env, thread};
use tutti_tests::{Fabric, Finished, Run, Tree, compile, eventually, tool};

const TRANSPORTS: [&str; 2] = ["self,sm", "self,tcp"];

/// Checked traffic on three ranks, after `prelude` has run in a shell with namespaces of its own.
fn after(prelude: &str, btl: &str, hazard: &str) -> Finished {
    let script = format!("ip link set lo up && {prelude} && exec \"$@\"");
    let job = Run::new("unshare").args(["--mount", "--net", "bash", "-c", &script, "bash"]);
    let job = job.arg(Tree::staged().prefix.join("bin/mpiexec")).args(["-n", "3"]).mca("btl", btl);
    job.arg(compile("trouble/soak.c")).args(["0.3", "1", hazard]).finish()
}

#[test]
fn a_job_works_wherever_it_can() {
    let quota = "mount -t tmpfs none /sys/fs/cgroup && echo 50000 100000 >/sys/fs/cgroup/cpu.max";
    let full = "mount -t tmpfs -o size=64m none /dev/shm && fallocate -l 64m /dev/shm/all";
    for btl in TRANSPORTS {
        for prelude in [full, quota, "ulimit -l 0", "ulimit -n 40", "exec >&-", "exec <&- >&- 2>&-"]
        {
            let finished = after(prelude, btl, "");
            assert!(finished.status.success(), "{finished}");
        }
        for hazard in ["signals", "forks"] {
            let finished = after("true", btl, hazard);
            assert!(finished.status.success(), "{finished}");
        }
    }
}

#[test]
fn nothing_of_the_librarys_takes_a_closed_standard_descriptor() {
    let program = compile("trouble/closed_streams.c");
    for fabric in [Fabric::Host, Fabric::Tcp] {
        for script in [r#"exec "$0" <&- >&- 2>&-"#, r#"exec "$0" late"#] {
            fabric.mpiexec(2).args(["sh", "-c", script]).arg(&program).limit_seconds(60).succeeds();
        }
    }
}

#[test]
fn a_limit_that_is_too_low_is_named() {
    let files = (6..24).step_by(3).map(|most| format!("ulimit -n {most}"));
    let memory = [14, 18, 22, 26].map(|mib| format!("ulimit -v {}", mib << 10));
    for prelude in files.chain(memory).chain(["ulimit -f 1000".into()]) {
        for btl in TRANSPORTS {
            let finished = after(&prelude, btl, "");
            // The program's own threads and buffers need room too.
            let is_named = finished.count("ulimit") + finished.count("soak.c:") > 0;
            assert!(finished.status.success() || is_named, "{prelude}: {finished}");
        }
    }
}

#[test]
fn another_user_learns_nothing_of_a_job() {
    let as_another = Run::new("setpriv").args(["--reuid=65534", "true"]).finish();
    assert!(as_another.status.success(), "cannot run here: needs root, to be a second user");
    let soak = Fabric::Host.mpiexec(2).arg(compile("trouble/soak.c")).args(["3", "1"]);
    let finished = soak.finish_after(|job| {
        let job = job.as_raw_nonzero().to_string();
        eventually(|| tool("tutti").args(["status", &job]).finish().status.success());
        let script = "import glob, os, socket, sys
os.setuid(65534)
names = {line.split()[-1][1:] for line in open('/proc/net/unix') if '@tutti-status-0-%s-' % sys.argv[1] in line}
assert len(names) == 1
door = socket.socket(socket.AF_UNIX)
door.connect('\\0' + names.pop())
assert door.recv(1) == b'' and not glob.glob('/proc/%s/fd/*' % sys.argv[1])";
        Run::new("python3").args(["-c", script, &job]).succeeds();
    });
    assert!(finished.status.success(), "{finished}");
}

/// `make trials` runs 500.
#[test]
fn a_job_that_is_harmed_ends_in_time_and_leaves_nothing() {
    const AT_ONCE: usize = 4;
    let count = env::var("TUTTI_TEST_TRIALS").map_or(24, |count| count.parse().unwrap());
    let (trial, soak) = (compile("trouble/trial.c"), compile("trouble/soak.c"));
    let run = |seed: usize| {
        let script =
            "ip link set lo up && mount -t tmpfs none /dev/shm && cd /dev/shm && exec \"$@\"";
        let job =
            Run::new("unshare").args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]);
        let job = job.args(["sh", "-c", script, "sh"]).arg(&trial).arg(seed.to_string());
        let job =
            if seed % 2 == 1 { job.env("OVER_TCP", "1") } else { job }.env("TMPDIR", "/dev/shm");
        let job = job.arg(Tree::staged().prefix.join("bin/mpiexec")).args(["-n", "3"]);
        let job = job.mca("btl", TRANSPORTS[seed % 2]).mca("btl_tcp_link_timeout", "2s");
        job.arg(&soak).args(["100", "1"]).succeeds().says(&["harm"]);
    };
    thread::scope(|scope| {
        for lane in 0..AT_ONCE {
            scope
                .spawn(move || (1..=count).filter(|seed| seed / 2 % AT_ONCE == lane).for_each(run));
        }
    });
}

#[test]
fn connections_to_every_rank_fit_under_a_low_soft_limit_on_files() {
    let job = Fabric::Tcp.mpiexec(16).args(["sh", "-c", r#"ulimit -Sn 16 && exec "$0""#]);
    job.arg(compile("all_to_all.c")).succeeds();
}
