//! Ranks in containers, made here of namespaces: they form one job, or the job fails and says why.

use std::path::PathBuf;
use tutti_tests::foreign::{built, source, with_peer};
use tutti_tests::{Finished, compile, script_under, under_each_launcher};

/// `box` hides the host's Tutti, as a container does, and `own-pids` gives a rank its own process ids.
const WRAPPERS: &str = r#"
    printf '#!/bin/sh\nexec env -u LD_AUDIT -u LD_LIBRARY_PATH "$@"\n' >box
    printf '#!/bin/sh\nexec unshare --pid --fork --kill-child --mount-proc "$@"\n' >own-pids
    chmod +x box own-pids"#;

fn run(launcher: &str, script: &str, programs: &[&PathBuf]) -> Finished {
    script_under(launcher, &format!("{WRAPPERS}\n{script}")).args(programs).finish()
}

fn for_peer(name: &str, program: &str) -> PathBuf {
    built(with_peer(name, "cc", &[&source(program)]))
}

#[test]
fn ranks_with_process_ids_of_their_own_form_one_job() {
    let script = r#"
        mpiexec -n 3 ./own-pids "$1"
        mpiexec --host n1:2,n2:2 ./own-pids "$1"
        srun --mpi=pmi2 -N 2 -n 4 ./own-pids "$1"
        mpiexec -n 3 ./own-pids "$2" 0.5 1"#;
    let job = run("srun", script, &[&compile("ring.c"), &compile("trouble/soak.c")]);
    assert!(job.status.success(), "{job}");
    assert_eq!([job.count("3 ranks on 1 hosts"), job.count("4 ranks on 2 hosts")], [1, 2]);
}

#[test]
fn a_containers_own_mpich_forms_one_job() {
    let programs = [&for_peer("mpich", "ring.c"), &for_peer("mpich", "launch.c")];
    under_each_launcher(|launcher| {
        let script = r#"mpiexec --host n1:2,n2:1,n3:2 --map-by node ./box "$1""#;
        run(launcher, script, &programs).says(&["5 ranks on 3 hosts"]);
    });
    let script = r#"
        mpiexec --host head:2 ./box sh -c '"$0" && "$0"' "$1"
        mpiexec -n 1 ./box "$2" appnum : -n 1 ./box "$2" appnum
        mpiexec -n 2 ./box "$2" abort 7 || echo status $?
        mpiexec -n 2 ./box "$2" exit 0 || echo status $?"#;
    let job = run("prterun", script, &programs);
    let job = job.says(&["rank 1 runs program 1", "status 7\n", "without calling MPI_Finalize"]);
    assert_eq!(job.count("2 ranks on 1 hosts"), 2, "{job}");
}

#[test]
fn no_mix_runs_as_jobs_of_one_rank() {
    let programs =
        [&compile("launch.c"), &for_peer("mpich", "launch.c"), &for_peer("openmpi", "launch.c")];
    let closing = "import os, subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], env={}))";
    for (words, phrase) in [
        (r#"-n 2 env -i "$1""#, "environment has been cleaned"),
        (r#"-n 2 ./own-pids env -i "$1""#, "environment has been cleaned"),
        (&format!(r#"-n 2 python3 -c '{closing}' "$1""#), "environment has been cleaned"),
        (r#"-n 2 env -i "$2""#, "has run alone"),
        (r#"-n 2 ./box "$3""#, "mpiexec_cannot_start_this_MPI"),
        (r#"--host n1,n2 -n 1 "$1" : -n 1 ./box "$2""#, "two MPIs cannot form one job"),
    ] {
        let job = run("mpiexec.hydra", &format!("mpiexec {words}"), &programs).says(&[phrase]);
        assert!(!job.status.success(), "{job}");
    }
}

#[test]
fn a_cleaned_environment_is_no_fault_where_one_rank_is_meant() {
    let script = r#"
        mpiexec -n 1 env -i "$1"
        mpiexec -n 2 "$1" system "env -i $1"
        mpiexec -n 2 env -i TUTTI_MCA_pmi_single_ignore_launcher=1 sh -c "$1"
        mpiexec -n 2 env -u TUTTI_LAUNCHER "$1""#;
    let job = run("prterun", script, &[&compile("launch.c")]);
    assert!(job.status.success(), "{job}");
    assert_eq!([job.count("rank 0 of 1"), job.count("of 2")], [5, 2], "{job}");
}
