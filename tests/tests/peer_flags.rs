//! The flags, variables and files of other MPIs' launchers: each is obeyed, reported or refused.

use std::fs;
use tempfile::TempDir;
use tutti_tests::{cluster, command_line, folder_with, tool};

#[test]
fn a_file_lists_the_programs_however_it_is_saved() {
    let show = "echo $PMI_RANK $# $1 $A$B $(pwd -P)";
    let clean = "-n 1 -x A=a sh show land\n-n 2 -env B b -wdir in sh ../show 'open sea'\n";
    let untidy = "\u{feff}# coupled\r\n\r\n-genv C c\r\n -np 1\t-x A=a sh show land # first\r\n\
        -n 2 -env B=b \\\r\n  -wdir\u{a0}in sh ../show \"open sea\" :";
    for (flag, text) in [("--app", clean), ("-configfile", untidy)] {
        let folder = folder_with("programs", text);
        fs::write(folder.path().join("show"), show).unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        let job = tool("mpiexec").args([flag, "programs"]).in_folder(&folder).succeeds();
        let here = folder.path().canonicalize().unwrap().display().to_string();
        let expected = ["0 1 land a .", "1 1 open sea b ./in", "2 1 open sea b ./in"];
        assert_eq!(job.sorted_lines(), expected.map(|line| line.replace('.', &here)), "{job}");
    }
}

#[test]
fn a_bad_file_of_programs_starts_no_rank_and_names_its_line() {
    for (text, phrase) in [
        ("# none\n", "p names no program"),
        ("echo ran\n-n two echo\n", "p:2: -n two"),
        ("echo ran\n-n 2\n", "p:2: no program is named"),
        ("echo ran\necho 'open\n", "p:2: a quote is not closed"),
        ("echo ran\n–n 2 echo\n", "p:2: –n starts with a dash"),
        ("--app p\n", "p:1: --help, --version and --app belong"),
    ] {
        let folder = folder_with("p", text);
        assert_eq!(command_line("--app p").in_folder(&folder).fails().says(&[phrase]).stdout, "");
    }
    command_line("--app p echo").fails().says(&["p lists the programs"]);
}

#[test]
fn what_has_no_effect_is_reported_by_name_once() {
    for (words, name) in [
        ("-membind interleave:0,1", "-membind"),
        ("--debug-daemons --debug-daemons", "--debug-daemons"),
        ("--runtime-options get-stack-traces", "get-stack-traces"),
        ("--prtemca ras_base_multiplier 2", "ras_base_multiplier"),
        ("PRTE_MCA_rmaps_default_inherit=1", "PRTE_MCA_rmaps_default_inherit"),
        ("HYDRA_MEMBIND=interleave:0", "HYDRA_MEMBIND"),
        ("I_MPI_JOB_TIMEOUT_SIGNAL=9", "I_MPI_JOB_TIMEOUT_SIGNAL"),
        ("-genv I_MPI_PIN_DOMAIN 4:platform", "I_MPI_PIN_DOMAIN"),
        ("I_MPI_PIN=0 I_MPI_PIN_DOMAIN=core", "I_MPI_PIN_DOMAIN"),
        ("-env I_MPI_PIN 0 true :", "I_MPI_PIN"),
    ] {
        let job = command_line(&format!("{words} -n 2 true")).succeeds().says(&["ignored"]);
        assert_eq!((job.count(name), job.stderr.lines().count()), (1, 1), "{job}");
    }
}

#[test]
fn what_asks_for_what_is_so_or_is_set_by_a_launcher_passes_in_silence() {
    let job = command_line(
        "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=localhost HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP=slurm \
         HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher PRTE_MCA_plm_slurm_args=--external-launcher \
         HYDRA_BSTRAP_PGID=0 I_MPI_PIN_MAPPING=1:0 I_MPI_PIN_INFO=x1 I_MPI_ROOT=/opt MPIEXEC_TIMEOUT=-1 \
         --tmpdir /tmp -ordered-output -disable-x -rmk slurm -usize SYSTEM -n 1 echo ran",
    );
    let job = job.succeeds();
    assert_eq!((&*job.stdout, &*job.stderr), ("ran\n", ""));
}

#[test]
fn what_would_change_the_job_and_is_not_supported_is_refused_with_a_cure() {
    for (words, phrase) in [
        ("--preload-binary", "--preload-binary is not supported: copy"),
        ("-disable-auto-cleanup", "--with-ft"),
        ("--output xml", "\"xml\" is not one of tag"),
        ("-prepend-pattern %p", "%p is not supported"),
        ("--runtime-options recoverable", "\"recoverable\" is not one of"),
        ("-usize many", "give a number"),
        ("HYDRA_BINDING=gpu:1", "HYDRA_BINDING"),
        ("I_MPI_JOB_TIMEOUT=soon", "I_MPI_JOB_TIMEOUT=soon"),
    ] {
        assert_eq!(
            command_line(&format!("{words} -n 1 echo ran")).fails().says(&[phrase]).stdout,
            ""
        );
    }
}

#[test]
fn time_limits_and_the_universe_are_taken_in_every_spelling() {
    for words in ["I_MPI_JOB_TIMEOUT=0.1", "-genv I_MPI_MPIEXEC_TIMEOUT 0.1", "--rtos timeout=0.1"]
    {
        let job = command_line(&format!("{words} -n 1 sleep 100")).limit_seconds(30).fails();
        assert_eq!(job.status.code(), Some(110), "{job}");
    }
    let job = command_line("MPIEXEC_UNIVERSE_SIZE=5 -usize 77 -n 1 printenv OMPI_UNIVERSE_SIZE");
    assert_eq!(job.succeeds().stdout, "77\n");
}

#[test]
fn output_takes_open_mpis_directives() {
    let folder = TempDir::new().unwrap();
    let run = |how: &str| {
        command_line(&format!("--output {how} -n 1 echo x")).in_folder(&folder).succeeds()
    };
    assert_eq!(
        (&*run("TAG").stdout, &*run("rank,tag=0").stdout),
        ("[1,0]<stdout>: x\n", "[0] x\n")
    );
    for (how, file) in [
        ("dir=d", "d/1/rank.0/stdout"),
        ("file=f:nocopy", "f.0.out"),
        ("file=r%r:pattern", "r0.out"),
    ] {
        assert_eq!(run(how).stdout, "");
        assert_eq!(fs::read_to_string(folder.path().join(file)).unwrap(), "x\n");
    }
}

#[test]
fn a_job_that_is_not_launched_is_checked_and_starts_nothing() {
    assert_eq!(command_line("--do-not-launch -n 2 echo ran").succeeds().stdout, "");
    command_line("--do-not-launch -bind-to user:8000 -n 1 echo").fails().says(&["no CPU 8000"]);
}

#[test]
fn the_other_launcher_does_not_obey_the_same_variables_again() {
    let job = cluster("2 sh -ec").arg(
        r#"export HYDRA_BINDING=core PRTE_MCA_hwloc_default_cpu_list=0
        for launcher in prterun mpiexec.hydra; do
            mpiexec --mca plm_launcher $launcher --mca hwloc_base_cpu_list "" --bind-to none --host n1,n2 \
                grep Cpus_allowed_list /proc/self/status
        done
        grep Cpus_allowed_list /proc/self/status"#,
    );
    let job = job.limit_seconds(60).succeeds();
    let mut masks = job.sorted_lines();
    assert_eq!(masks.len(), 5);
    masks.dedup();
    assert_eq!(masks.len(), 1, "{job}");
}
