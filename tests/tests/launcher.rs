//! `mpiexec` as a launcher of any program: flags, environment, streams and binding.

use std::fs;
use tempfile::TempDir;
use tutti_tests::{Run, Tree, compile, mpiexec, tool};

fn shell(launcher: Run, script: &str) -> Run {
    launcher.args(["sh", "-c", script])
}

#[test]
fn ranks_get_the_variables_that_scripts_read() {
    let script =
        "echo $OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_LOCAL_RANK $PMI_RANK $OMPI_COMM_WORLD_SIZE";
    let finished = shell(tool("mpirun").args(["-np", "3"]), script).succeeds();
    assert_eq!(finished.sorted_lines(), ["0 0 0 3", "1 1 1 3", "2 2 2 3"]);
    assert_eq!(finished.stderr, "");
}

#[test]
fn each_program_has_its_own_ranks_folder_and_variables() {
    let script = "echo $PMI_RANK $A $B $C $(pwd -P)";
    let first =
        mpiexec(1).in_folder("/").args(["-x", "A=a=1", "-genv", "B", "b", "-env", "C", "first"]);
    let second = shell(first, script).args([":", "-n", "2", "--wdir=/dev", "-env", "C=second"]);
    let finished = shell(second, script).succeeds();
    assert_eq!(
        finished.sorted_lines(),
        ["0 a=1 b first /", "1 a=1 b second /dev", "2 a=1 b second /dev"]
    );
}

#[test]
fn several_programs_are_one_job() {
    let program = compile("launch.c");
    let first = mpiexec(1).arg(&program).arg("appnum");
    let finished = first.args([":", "-n", "2"]).arg(&program).arg("appnum").succeeds();
    assert_eq!(
        finished.sorted_lines(),
        ["rank 0 runs program 0", "rank 1 runs program 1", "rank 2 runs program 1"]
    );
}

#[test]
fn wrappers_may_close_descriptors_and_run_one_program_after_another() {
    let script = r#"for n in $(seq 3 64); do eval "exec $n>&-"; done; "$0" && "$0""#;
    let finished = mpiexec(3).args(["bash", "-c", script]).arg(compile("launch.c")).succeeds();
    assert_eq!((finished.count("rank 2 of 3"), finished.count("of 3")), (2, 6));
}

#[test]
fn a_program_that_a_rank_starts_is_a_job_of_its_own() {
    let program = compile("launch.c");
    let finished = mpiexec(2).arg(&program).arg("system").arg(&program).succeeds();
    assert_eq!(finished.stdout, "rank 0 of 1\n".repeat(2));
}

#[test]
fn with_no_launcher_a_program_is_one_rank_unless_more_were_started() {
    let alone = || Run::new(compile("launch.c"));
    assert_eq!(alone().succeeds().stdout, "rank 0 of 1\n");
    // A batch script sees the size of its allocation, but is no launch.
    alone().env("SLURM_NTASKS", "4").succeeds();
    let in_step = || alone().env("SLURM_STEP_ID", "0").env("SLURM_STEP_NUM_TASKS", "4");
    in_step().fails().says(&["SLURM_STEP_NUM_TASKS=4", "--mpi="]);
    in_step().env("TUTTI_MCA_pmi_single_ignore_launcher", "1").succeeds();
    alone().env("PMI_SIZE", "2").fails().says(&["PMI_SIZE=2"]);
    for variable in ["ALPS_APP_PE", "PALS_RANKID", "MV2_COMM_WORLD_SIZE"] {
        alone().env(variable, "3").fails().says(&[&format!("{variable}=3")]);
    }
}

#[test]
fn a_program_outlives_a_move_of_the_tree() {
    let tree = Tree::copy();
    let program = tree.compile("launch.c");
    let moved = tree.prefix.with_file_name("moved here");
    fs::rename(&tree.prefix, &moved).unwrap();
    Run::new(moved.join("bin/mpiexec"))
        .args(["-n", "2"])
        .arg(program)
        .succeeds()
        .says(&["rank 1 of 2"]);
}

#[test]
fn lines_stay_whole() {
    let script = "for n in $(seq 200); do printf $PMI_RANK; printf -- -; printf $PMI_RANK; echo; done; printf end";
    let finished = shell(mpiexec(4), script).succeeds();
    let mut expected = ["0-0", "1-1", "2-2", "3-3"].repeat(200);
    expected.extend(["end"; 4]);
    expected.sort_unstable();
    assert_eq!(finished.sorted_lines(), expected);
}

#[test]
fn input_of_any_size_goes_to_one_rank_and_comes_back_unchanged() {
    let input = "0123456789\r\n".repeat(1 << 20) + "no newline";
    assert!(mpiexec(3).arg("cat").stdin(input.as_bytes()).succeeds().stdout == input);
    let reader = |rank| mpiexec(2).args(["-l", "--stdin", rank, "cat"]).stdin(b"x\n").succeeds();
    assert_eq!((&*reader("1").stdout, &*reader("none").stdout), ("[1] x\n", ""));
}

#[test]
fn output_is_tagged_or_sent_to_files() {
    const BOTH: &str = "echo out$PMI_RANK; echo err$PMI_RANK >&2";
    let tagged = shell(mpiexec(1).arg("-tag-output"), BOTH).succeeds();
    assert_eq!(
        (&*tagged.stdout, &*tagged.stderr),
        ("[1,0]<stdout>: out0\n", "[1,0]<stderr>: err0\n")
    );
    assert_eq!(
        shell(mpiexec(1).arg("--merge-stderr-to-stdout"), BOTH).succeeds().stdout,
        "out0\nerr0\n"
    );

    let folder = TempDir::new().unwrap();
    for flags in [["--output-filename", "logs"], ["-outfile-pattern", "out.%r"]] {
        assert_eq!(shell(mpiexec(2).in_folder(&folder).args(flags), BOTH).succeeds().stdout, "");
    }
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!([read("logs/1/rank.1/stderr"), read("out.0")], ["err1\n", "out0\n"]);
}

#[test]
fn a_reader_that_leaves_or_stalls_or_is_full_does_not_hang_the_job() {
    let piped = |script: &str| {
        let launcher = Tree::staged().prefix.join("bin/mpiexec");
        Run::new("sh").args(["-c", script]).arg(launcher).limit_seconds(30)
    };
    assert_eq!(piped(r#""$0" -n 2 yes | head -1"#).succeeds().stdout, "y\n");
    piped(r#""$0" -n 2 --timeout 200ms yes | { sleep 2; cat >/dev/null; }"#)
        .succeeds()
        .says(&["time limit"]);
    piped(r#""$0" -n 2 echo x >/dev/full"#).fails().says(&["output is lost", "No space"]);
    piped(r#""$0" -n 2 echo x >&- <&-"#).succeeds();
}

#[test]
fn ranks_are_bound_to_separate_cores_unless_there_are_too_few() {
    let allowed = |launcher: Run| {
        launcher.args(["grep", "Cpus_allowed_list", "/proc/self/status"]).succeeds()
    };
    let all = allowed(Run::new("env")).stdout;
    let one_for_each_core = allowed(tool("mpiexec").arg("--report-bindings"));
    let mut masks = one_for_each_core.sorted_lines();
    let cores = masks.len();
    masks.dedup();
    assert_eq!((masks.len(), one_for_each_core.count(" bound")), (cores, cores));
    assert_eq!(allowed(mpiexec(cores + 1)).stdout, all.repeat(cores + 1));
    assert_eq!(allowed(mpiexec(cores).args(["--bind-to", "none"])).stdout, all.repeat(cores));
    let by_parameter = mpiexec(cores).env("OMPI_MCA_hwloc_base_binding_policy", "none");
    assert_eq!(allowed(by_parameter).stdout, all.repeat(cores));
}

#[test]
fn existing_job_scripts_run() {
    let flags = "--allow-run-as-root --oversubscribe -H localhost:3 --map-by slot:OVERSUBSCRIBE \
        --mca btl ^openib,uct --mca btl_base_warn_component_unused 0 --mca osc ^ucx \
        --prtemca routed direct --prefix /opt/openmpi echo ran";
    let finished = tool("mpirun").args(flags.split_whitespace()).succeeds();
    assert_eq!(finished.stdout, "ran\n".repeat(3));
    assert_eq!((finished.stderr.lines().count(), finished.count("ignored")), (2, 2));
}

#[test]
fn a_bad_command_line_starts_nothing() {
    for (words, phrase) in [
        ("-n 0", "whole number from 1"),
        ("-n two", "-n two"),
        ("--tag-ouput", "did you mean --tag-output?"),
        ("--bind-to moon", "none, hwthread"),
        ("--map-by slot:PE=100000", "do not fit"),
        ("--timeout soon", "30s"),
        ("--output-filename /dev/null/logs", "name another place"),
        ("--wdir /dev/null/absent", "no such folder"),
        ("-H elsewhere.invalid:2 --mca plm_launcher absent", "cannot find absent"),
        ("--tune /nonexistent", "/nonexistent: cannot read"),
        ("-n 2 --stdin 2", "the last rank is 1"),
        ("-n 2 :", "no program"),
    ] {
        let finished = tool("mpiexec").args(words.split(' ')).args(["echo", "ran"]).fails();
        assert_eq!(finished.says(&[phrase]).stdout, "");
    }
    let missing = mpiexec(4).arg("./nonexistent").fails();
    assert_eq!((missing.status.code(), missing.count("./nonexistent")), (Some(127), 1));
}

#[test]
fn wrappers_show_their_flags_and_take_other_compilers() {
    let prefix = Tree::staged().prefix.canonicalize().unwrap();
    let shown = |run: Run| run.succeeds().stdout;
    let include = format!("-I{}/include", prefix.display());
    assert_eq!(shown(tool("mpicc").arg("--showme:compile")), format!("{include}\n"));
    assert!(shown(tool("mpicc").arg("-showme:link")).ends_with("-lmpi_abi\n"));
    assert_eq!(
        shown(tool("mpic++").args(["-show", "-c", "a b.cc"])),
        format!("c++ {include} -c \"a b.cc\"\n")
    );
    assert_eq!(
        shown(tool("mpicc").env("OMPI_CC", "echo ran").arg("-c")),
        format!("ran {include} -c\n")
    );
    tool("mpicc").arg("-v").succeeds();
    tool("mpicxx")
        .env("TUTTI_CXX", "nonexistent++")
        .arg("a.cc")
        .fails()
        .says(&["nonexistent++", "TUTTI_CXX"]);
}

#[test]
fn a_program_inherits_only_the_variables_that_are_listed() {
    let seen = |flags: &str| {
        let job = mpiexec(1).env("A", "a").env("B", "b").env("LD_LIBRARY_PATH", "/private");
        let script = "echo $A$B$C $LD_LIBRARY_PATH | sed 's| [^:]*||'";
        job.args(flags.split(' ')).args(["sh", "-c", script]).succeeds().stdout
    };
    assert_eq!(seen("-genvall"), "ab:/private\n");
    assert_eq!(seen("-genvlist A,D"), "a\n");
    assert_eq!(seen("-genvlist A -envlist B,LD_LIBRARY_PATH"), "b:/private\n");
    assert_eq!(seen("-genvnone -genv C c -x B"), "bc\n");
    assert_eq!(seen("-envnone -env C c"), "c\n");
    assert_eq!(seen("-genvnone -envall"), "ab:/private\n");
}
