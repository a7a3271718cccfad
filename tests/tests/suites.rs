//! `scripts/run-suites` tells a test that cannot run from one that fails.

use tutti_tests::{Run, repository};

/// A command that prints what cargo does when tests have failed with these outputs.
fn cargo(outputs: &[&str]) -> String {
    let section = |(index, output)| format!("---- number_{index} stdout ----\n{output}\n\n");
    format!(
        "echo '     Running tests/jobs.rs (target/debug/deps/jobs-0f)\nfailures:\n{}failures:\n\
         test result: FAILED.\nerror: test failed, to rerun pass'; exit 101",
        outputs.iter().enumerate().map(section).collect::<String>()
    )
}

fn suites(commands: &[&str]) -> Run {
    Run::new(repository().join("scripts/run-suites")).args(commands).env("CI", "")
}

const LACKING: &str = "cannot run here: needs gdb";

#[test]
fn what_cannot_run_is_listed_and_fails_only_in_ci() {
    let commands = [&*cargo(&[LACKING]), &format!("echo {LACKING}; false"), "echo $((6 * 7))"];
    let listing = ["Could not run:\n  jobs::number_0: needs gdb\n", "; false: needs gdb\n", "42"];
    suites(&commands).succeeds().says(&listing);
    suites(&commands).env("CI", "true").fails().says(&listing);
    suites(&["true"]).env("CI", "true").succeeds().says(&["Every test ran"]);
}

#[test]
fn no_failure_hides_behind_a_test_that_cannot_run() {
    let with_crash = format!("echo 'error: test failed, to rerun pass'; {}", cargo(&[LACKING]));
    for command in [&cargo(&[LACKING, "wrong"]), &cargo(&["wrong", LACKING]), &with_crash, "false"]
    {
        suites(&[command, "true"]).fails().says(&["Failed: ", "true: comes after the failure"]);
    }
}
