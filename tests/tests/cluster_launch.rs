//! Starting and ending jobs on the test cluster, under each launcher.

use std::fs;
use tutti_tests::{Tree, cluster, compile, each_mpiexec, other_launchers, tool};

#[test]
fn one_binary_runs_under_every_launcher() {
    let ring = compile("ring.c");
    for (client, job) in other_launchers(2) {
        let job = job.arg("env").arg("OMPI_MCA_mpi_explain=1");
        job.arg(&ring).succeeds().says(&["4 ranks on 2 hosts", &format!("pmi   {client} ")]);
    }
    for job in each_mpiexec("--host n2:3,n1:1,n3:2 --map-by node") {
        job.arg(&ring).succeeds().says(&["6 ranks on 3 hosts"]);
    }
}

#[test]
fn slurm_may_place_ranks_in_any_way() {
    let ring = compile("ring.c");
    for client in ["pmi2", "pmix"] {
        for placement in ["-N 3 -m cyclic", "-m arbitrary -w n2,n1,n1,n3,n2"] {
            let job = cluster(&format!("--slurm 3 srun --mpi={client} -n 5 {placement}"));
            job.arg(&ring).succeeds().says(&["5 ranks on 3 hosts"]);
        }
    }
}

#[test]
fn the_parts_of_a_heterogeneous_step_agree_on_where_ranks_are() {
    let ring = compile("ring.c");
    let job = cluster("--slurm 4 salloc -N 2 -n 4 : -N 2 -n 4 srun --mpi=pmi2 -m block").arg(&ring);
    job.args([":", "-m", "cyclic"]).arg(&ring).succeeds().says(&["8 ranks on 4 hosts"]);
}

/// The model of uGNI reaches only the processes of its own host.
#[test]
fn a_fabric_that_does_not_join_the_hosts_gives_way_to_tcp_under_every_launcher() {
    let ring = compile("ring.c");
    let model = Tree::staged().prefix.join("lib/tutti/models/libugni.so");
    for (launcher, job) in other_launchers(2) {
        // prterun does not pass its environment on.
        let library = format!("TUTTI_MCA_btl_ugni_library={}", model.display());
        let job = job.args(["env", &library, "TUTTI_MCA_mpi_fabric_timeout=1s"]).arg(&ring);
        assert_eq!(job.succeeds().count("falls back"), 1, "{launcher}");
    }
}

#[test]
fn plain_srun_is_an_error_and_never_four_jobs_of_one() {
    let job = cluster("--slurm 2 srun -n 4").arg(compile("launch.c")).fails();
    assert_eq!(job.says(&["--mpi=pmi2"]).count("rank 0 of 1"), 0);
}

#[test]
fn a_failure_ends_the_job_under_every_other_launcher() {
    let program = compile("launch.c");
    for (ranks_each, way) in [(2, "crash"), (1, "exit-unseen"), (2, "exit-unseen")] {
        for (_, job) in other_launchers(ranks_each) {
            job.arg(&program).arg(way).fails();
        }
    }
    for (_, job) in other_launchers(2) {
        job.arg(&program).args(["abort", "7"]).fails().says(&["last words", "error code 7"]);
    }
}

#[test]
fn mpiexec_gives_the_same_account_of_a_failure_as_on_one_host() {
    let program = compile("launch.c");
    let never_joins = format!("[ $PMI_RANK = 1 ] || exec {}", program.display());
    let program = program.to_str().unwrap();
    for (words, status, phrases) in [
        (&[program, "crash"][..], 139, &["rank 1 on n2 was killed by signal 11"][..]),
        (&[program, "exit-unseen"], 1, &["rank 1 on n2 exited with status 0 without"]),
        (&[program, "abort", "7"], 7, &["last words", "rank 1 on n2", "error code 7"]),
        (&[program, "fail-late"], 5, &["rank 2 finished its work", "exited with status 5"]),
        (&["sh", "-c", &never_joins], 1, &["rank 1 on n2 exited without calling MPI_Init"]),
        (&["/no/such/program"], 127, &["cannot start /no/such/program"]),
        (&["--timeout", "1", "sleep", "100"], 110, &["time limit"]),
    ] {
        for job in each_mpiexec("--host n1,n2,n3") {
            let job = job.args(words).fails().says(phrases);
            assert_eq!(job.status.code(), Some(status), "{job}");
        }
    }
}

#[test]
fn a_launcher_that_stays_after_all_its_ranks_is_ended() {
    let script = r#"
        printf '#!/bin/sh\nmpiexec.hydra "$@"\nexec sleep 1000\n' >/run/slow.hydra
        chmod +x /run/slow.hydra
        mpiexec --mca plm_launcher /run/slow.hydra --host n1,n2 hostname"#;
    let job = cluster("2 sh -c").arg(script).limit_seconds(60).succeeds();
    assert_eq!(job.sorted_lines(), ["n1", "n2"]);
}

#[test]
fn no_process_outlives_mpiexec() {
    let script = r#"
        mpiexec --mca plm_launcher "$0" --host n1,n2 sh -c 'touch /run/$PMI_RANK; exec sleep 777' &
        until [ -e /run/0 ] && [ -e /run/1 ]; do sleep 0.1; done
        kill -KILL $!
        while grep -qaxz '77[7]' /proc/[0-9]*/cmdline; do sleep 0.1; done"#;
    for (words, launcher) in
        [("2", "prterun"), ("2", "mpiexec.hydra"), ("--slurm 2 salloc --quiet -N 2", "srun")]
    {
        cluster(words).args(["sh", "-c", script, launcher]).limit_seconds(60).succeeds();
    }
}

#[test]
fn ranks_get_their_hosts_variables_folders_and_input() {
    let show = "echo $(hostname) $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE $A $B $C \
        $PWD $([ $PMI_RANK != 0 ] || cat)";
    for job in each_mpiexec("-l --host n3:2,n1:1 -x A=a -n 2") {
        let job = job.env("C", "c").in_folder("/usr").stdin(b"typed\n").args(["sh", "-c", show]);
        let job = job.args(": -n 1 -env B b --wdir /etc sh -c".split(' ')).arg(show).succeeds();
        let expected =
            ["[0] n3 0/2 a c /usr typed", "[1] n3 1/2 a c /usr", "[2] n1 0/1 a b c /etc"];
        assert_eq!(job.sorted_lines(), expected, "{job}");
    }
}

#[test]
fn programs_parameters_bindings_and_output_files_work_as_on_one_host() {
    let (program, folder) = (compile("launch.c"), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("hosts"), "n1 slots=1\nn2:2\n").unwrap();
    for job in each_mpiexec("-f hosts --explain --mca bcol ^sm --bind-to core --report-bindings") {
        let job = job.in_folder(&folder).args(["--outfile-pattern", "out.%r", "-n", "2"]);
        let job = job.arg(&program).args(["appnum", ":"]).arg(&program).arg("appnum").succeeds();
        job.says(&["excluded by bcol = ^sm", "rank 0 on n1 is", "rank 2 on n2 is"]);
        for (rank, number) in [0, 0, 1].into_iter().enumerate() {
            let path = folder.path().join(format!("out.{rank}"));
            let expected = format!("rank {rank} runs program {number}\n");
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
            fs::remove_file(path).unwrap();
        }
    }
}

#[test]
fn an_allocation_gives_the_hosts_and_their_slots() {
    let hosts = |flags: &str| {
        let words =
            format!("--slurm 3 salloc -Q -N 3 --ntasks-per-node 2 mpiexec -l {flags} hostname");
        cluster(&words).succeeds().sorted_lines().join(" ")
    };
    assert_eq!(hosts(""), "[0] n1 [1] n1 [2] n2 [3] n2 [4] n3 [5] n3");
    assert_eq!(hosts("-n 3"), "[0] n1 [1] n1 [2] n2");
    assert_eq!(hosts("-ppn 1"), "[0] n1 [1] n2 [2] n3");
    assert_eq!(hosts("--map-by ppr:3:node -n 4"), "[0] n1 [1] n1 [2] n1 [3] n2");
}

#[test]
fn the_login_program_is_the_one_named_with_its_arguments() {
    let script = r#"
        printf '#!/bin/sh\necho "$*" >>/run/logins\nexec ssh "$@"\n' >/run/agent; chmod +x /run/agent
        mpiexec --mca plm_launcher "$0" --mca plm_rsh_agent /run/agent --mca plm_rsh_args "-p 2222" \
            --host n1,n2 true && grep -c -e "-p 2222" /run/logins"#;
    for launcher in ["prterun", "mpiexec.hydra"] {
        assert_eq!(cluster("2 sh -c").args([script, launcher]).succeeds().stdout, "2\n");
    }
}

#[test]
fn a_missing_launcher_or_host_is_named() {
    let job = tool("mpiexec").env("PATH", "/nonexistent").args(["--host", "n1", "true"]);
    job.fails().says(&["n1", "mpich", "prterun"]);
    cluster("1 mpiexec --host n1,n9 true")
        .limit_seconds(60)
        .fails()
        .says(&["n9", "prterun failed"]);
}

#[test]
fn ranks_on_other_hosts_that_pick_other_components_stop_the_job() {
    let program = compile("launch.c");
    let job = cluster("2 mpiexec --host n1,n2").arg(&program);
    let job = job.args([":", "env", "OMPI_MCA_bcol=basic"]).arg(&program);
    job.fails().says(&["picked bcol hier, basic", "rank 0 on n1 picked"]);
}

#[test]
fn a_name_is_found_from_every_host_of_its_job() {
    let jobs = other_launchers(2).map(|(_, job)| job);
    for job in jobs.into_iter().chain(each_mpiexec("--host n1:2,n2:1,n3:1")) {
        job.arg(compile("dynamic/names.c")).succeeds();
    }
}

#[test]
fn a_list_of_variables_holds_on_other_hosts_and_the_job_still_starts() {
    for job in each_mpiexec("--host n1,n2 -genvlist WANTED") {
        let job = job.args(["sh", "-c", r#"echo "$WANTED/$PRIVATE"; exec "$0""#]);
        let job = job.arg(compile("ring.c")).env("WANTED", "yes").env("PRIVATE", "leaked");
        assert_eq!(job.succeeds().says(&["2 ranks on 2 hosts"]).count("yes/\n"), 2);
    }
}
