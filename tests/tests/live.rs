//! Looking into a running job: `tutti status`, and debuggers.

use rustix::process::Pid;
use serde_json::Value;
use std::cell::RefCell;
use std::fs;
use tempfile::TempDir;
use tutti_tests::{Fabric, Finished, Run, Tree, cluster, compile, eventually, tool};

fn status_of(job: Pid, flags: &[&str]) -> Finished {
    tool("tutti").args(["status", &job.as_raw_nonzero().to_string()]).args(flags).finish()
}

const PICTURE: [&str; 4] = [
    "ranks 0-1: in MPI for 100% of",
    "ranks 2-3: in MPI for 0% of",
    "ranks 0-1:\n    in MPI_Allreduce\n",
    "ranks 2-3:\n    in relax (live.c:6)\n    in main (live.c:11)\n",
];

#[test]
fn status_shows_shares_processes_and_like_stacks_folded() {
    let (folder, program) = (TempDir::new().unwrap(), compile("trouble/live.c"));
    let end = folder.path().join("end");
    // The wrapper is not the process to show.
    let job =
        Fabric::Host.mpiexec(4).args(["sh", "-c", r#""$0" "$1"; exit"#]).arg(&program).arg(&end);
    let finished = job.finish_after(|job| {
        let last = RefCell::new(None);
        eventually(|| {
            let status = status_of(job, &["--stacks"]);
            let is_whole = PICTURE.iter().all(|words| status.count(words) == 1);
            last.replace(Some(status));
            is_whole
        });
        let jobs: Value = serde_json::from_str(&status_of(job, &["--json"]).stdout).unwrap();
        let ranks = jobs[0]["ranks"].as_array().unwrap();
        let ids = Vec::from_iter(ranks.iter().map(|rank| rank["process"].to_string()));
        ids.iter()
            .for_each(|id| assert_eq!(fs::read_link(format!("/proc/{id}/exe")).unwrap(), program));
        last.take().unwrap().says(&[&format!("processes {}", ids.join(" "))]);
        assert!(ranks[3]["share_in_mpi"] == 0.0 && ranks[3].get("stack").is_none());
        fs::write(&end, "").unwrap();
    });
    assert!(finished.status.success(), "{finished}");
}

#[test]
fn status_reaches_every_host() {
    let folder = TempDir::new().unwrap();
    let script = r#"mpiexec --host n1:2,n2:1,n3:1 -n 4 "$0" end & job=$!
        until tutti status $job --stacks >seen 2>&1 && [ $(grep -c -e 'for 100%' -e 'for 0%' -e 'in relax' seen) = 3 ] &&
            grep -q '^  ranks 2-3: in MPI' seen && grep -q '^  ranks 0-1: in MPI' seen; do sleep 0.2; done
        cat seen; touch end; wait $job"#;
    let job =
        cluster("3 sh -c").arg(script).arg(compile("trouble/live.c")).in_folder(folder.path());
    job.succeeds().says(&PICTURE).says(&["ranks 0-1 on n1: processes", "rank 3 on n3: process "]);
}

#[test]
fn a_debugger_that_starts_the_job_gets_its_processes_before_any_leaves_mpi_init() {
    let commands = [
        "break MPIR_Breakpoint",
        "starti",
        "set language c",
        "set *(int *)&MPIR_being_debugged = 1",
        "continue",
        "set $table = *(char ***)&MPIR_proctable",
        r#"printf "state %d, size %d\n", *(int *)&MPIR_debug_state, *(int *)&MPIR_proctable_size"#,
        r#"printf "last runs %s\n", $table[7]"#,
        r#"eval "shell sleep 0.5; grep -az TUTTI_RANK /proc/%d/environ; echo released", *(int *)&$table[8]"#,
        "continue",
    ];
    let debugger = Run::new("gdb").arg("--batch").args(commands.iter().flat_map(|it| ["-ex", it]));
    let (mpiexec, program) =
        (Tree::staged().prefix.join("bin/mpiexec"), compile("trouble/joins.c"));
    let job = debugger.arg("--args").arg(mpiexec).args(["-n", "3"]).arg(&program).succeeds();
    let runs = format!("last runs {}", program.display());
    let job = job.says(&["state 1, size 3", &runs, "TUTTI_RANK=2", "exited normally"]);
    assert_eq!(job.stdout.split("released").nth(1).unwrap().matches("joined").count(), 3, "{job}");
}

#[test]
fn a_rank_that_crashes_or_aborts_is_held_when_asked() {
    for (fate, cause) in
        [("fault", "has crashed with signal 11"), ("gives-up", "is ending the job")]
    {
        let held = |seconds| Fabric::Host.mpiexec(3).mca("mpi_abort_delay", seconds);
        let job =
            held(-1).args(["--timeout", "3"]).arg(compile("trouble/crash.c")).arg(fate).fails();
        let job = job.says(&["rank 1 on", "is held (opal_abort_delay) for `gdb -p ", cause]);
        assert_eq!(job.status.code(), Some(110), "{job}");
    }
    let briefly =
        Fabric::Host.mpiexec(3).mca("opal_abort_delay", 1).arg(compile("trouble/crash.c"));
    briefly.arg("fault").fails().says(&["is held", "killed by signal 11", "stumble (crash.c:"]);
}
