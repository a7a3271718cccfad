//! `mpiexec --profile` and `--trace`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use tempfile::TempDir;
use tutti_tests::foreign::{built, source, with_peer};
use tutti_tests::profile::{Profiled, json_in, marked};
use tutti_tests::{Fabric, Run, compile, other_launchers, tool};

static PLANTED: LazyLock<PathBuf> = LazyLock::new(|| compile("profile/planted.c"));

fn planted(mpiexec: Run, words: &str) -> Profiled {
    Profiled::run(mpiexec, |job| job.arg(&*PLANTED).args(words.split(' ')))
}

#[test]
fn the_first_finding_names_the_planted_rank_and_place_on_one_host_and_on_several() {
    for fabric in [Fabric::Host, Fabric::Cluster] {
        for (cause, late, advice) in [
            ("imbalance", 3, "imbalance: rank 3"),
            ("sender", 2, "a late sender: rank 2"),
            ("receiver", 1, "a late receiver: rank 1"),
            ("serial", 0, "imbalance: rank 0"),
            ("chain", 3, "a late sender: rank 3"),
            ("halo", 1, "imbalance: rank 1"),
        ] {
            let profiled = planted(fabric.mpiexec(4), cause);
            profiled.blames(late, "planted.c", cause);
            let stretch =
                ["before imbalance", "imbalance"].map(|it| marked("planted.c", it)).join(" and ");
            let job = profiled.job.says(&[advice]);
            // On a busy machine, ranks that wake late are a second finding in the same stretch.
            if cause == "imbalance" {
                job.says(&[&format!("for rank 3, which was between {stretch}")]);
            }
        }
    }
}

#[test]
fn a_loop_of_tests_and_a_slow_file_are_blamed_too() {
    planted(Fabric::Host.mpiexec(2), "polling").blames(1, "planted.c", "polling");
    let folder = TempDir::new().unwrap();
    let profiled =
        planted(Fabric::Host.mpiexec(3), &format!("file {}/data", folder.path().display()));
    profiled.blames(1, "planted.c", "file");
    let write = format!("in MPI_File_write_at at {}", marked("planted.c", "before file"));
    profiled.job.says(&[&write, "a slow file"]);
}

#[test]
fn each_start_of_a_persistent_send_counts_all_its_bytes() {
    let program = compile("profile/persistent.c");
    let report = Profiled::run(Fabric::Host.mpiexec(3), |job| job.arg(program)).report;
    assert_eq!(report["matrix"]["cells"], serde_json::json!([[0, 1, 10, 400], [0, 2, 10, 4000]]));
}

#[test]
fn places_are_the_programs_own_in_fortran_and_through_every_interface() {
    let fortran = built(tool("mpifort").arg("-g").arg(source("profile/planted.f90")));
    Profiled::run(Fabric::Host.mpiexec(3), |job| job.arg(fortran)).blames(
        2,
        "planted.f90",
        "imbalance",
    );
    for name in ["mpich", "openmpi"] {
        let program = built(with_peer(name, "cc", &[&source("profile/planted.c")]).arg("-g"));
        let profiled = Profiled::run(Fabric::Host.mpiexec(4), |job| job.arg(program).arg("halo"));
        profiled.blames(1, "planted.c", "halo");
        assert_eq!(profiled.report["matrix"]["cells"][1], serde_json::json!([0, 3, 20, 20_000]));
    }
}

#[test]
fn advice_follows_only_from_evidence() {
    assert_eq!(planted(Fabric::Host.mpiexec(4), "balanced").job.count("advice"), 0);
    planted(Fabric::Tcp.mpiexec(2), "tiny")
        .job
        .says(&["120000 had under 256 bytes", "TCP was used between ranks of one host"]);
    let on_one_core = Fabric::Host.mpiexec(3).args(["--cpu-list", "0", "--bind-to", "none"]);
    planted(on_one_core, "tiny").job.says(&["shared cores: ranks 0-2"]);
}

#[test]
fn a_job_that_is_killed_or_meets_its_time_limit_still_gets_its_report() {
    for (flags, words, verdict) in [
        (["--timeout", "1"], "stuck", "time limit"),
        (["--timeout", "60"], "stuck dies", "signal 9"),
    ] {
        let profiled = planted(Fabric::Host.mpiexec(3).args(flags), words);
        profiled.blames(1, "planted.c", "stuck");
        assert!(!profiled.job.says(&[verdict, "did not finish"]).status.success());
    }
}

#[test]
fn a_parameter_does_the_same_under_another_launcher() {
    let ([(_, srun), ..], folder) = (other_launchers(2), TempDir::new().unwrap());
    let job =
        srun.env("OMPI_MCA_mpi_profile", folder.path()).arg(&*PLANTED).arg("chain").succeeds();
    Profiled::read(job, folder).blames(3, "planted.c", "chain");
}

#[test]
fn a_folder_that_cannot_be_written_starts_no_rank() {
    let job = Fabric::Host.mpiexec(1).args(["--profile=/proc/absent", "echo", "started"]).fails();
    assert_eq!(
        job.says(&["cannot write the profile to /proc/absent", "--profile=FOLDER"]).stdout,
        ""
    );
}

#[test]
fn pcontrol_leaves_out_what_happens_while_it_is_off() {
    let Profiled { report, folder, .. } =
        planted(Fabric::Host.mpiexec(2).arg("--trace"), "switched");
    assert_eq!((&report["sites"][0]["calls"], &report["is_complete"]), (&4.into(), &true.into()));
    let trace = std::fs::read_to_string(folder.path().join("trace.json")).unwrap();
    assert_eq!(trace.matches("MPI_Barrier").count(), 4);
}

#[test]
fn a_trace_has_an_arrow_for_each_message_on_one_clock_though_the_hosts_differ_by_minutes() {
    let own_clock = r#"exec unshare --time --monotonic $((1000 * ${HOSTNAME#n})) "$0" halo"#;
    let arrows = |bound: usize| {
        let job = Fabric::Cluster.mpiexec(4).arg("--trace").mca("mpi_trace_events", bound);
        let profiled = Profiled::run(job, |job| job.args(["bash", "-c", own_clock]).arg(&*PLANTED));
        let trace = json_in(&profiled.folder.path().join("trace.json")).unwrap();
        let mut arrows = BTreeMap::<u64, Vec<f64>>::new();
        for event in
            trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "message")
        {
            arrows
                .entry(event["id"].as_u64().unwrap())
                .or_default()
                .push(event["ts"].as_f64().unwrap());
        }
        assert!(
            arrows.values().all(|ends| (-1e4..1e6).contains(&(ends[1] - ends[0]))),
            "{arrows:?}"
        );
        (arrows.len(), profiled.job.count("it ends early"))
    };
    assert_eq!(arrows(100_000), (4 * 2 * 20, 0));
    assert!(matches!(arrows(200), (1..100, 1)));
}
