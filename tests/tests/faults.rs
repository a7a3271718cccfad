//! Jobs that go on when ranks die.

use tutti_tests::{Fabric, Run, Ugni, compile, script_under, under_each_launcher};

const FABRICS: [Fabric; 2] = [Fabric::Host, Fabric::Tcp];

fn tolerant(fabric: Fabric, ranks: usize) -> Run {
    fabric.mpiexec(ranks).args(["--with-ft", "ulfm"]).limit_seconds(60)
}

#[test]
fn each_call_reports_a_death_and_the_survivors_recover() {
    for fabric in FABRICS.into_iter().chain([Fabric::Ugni(Ugni::Usual)]) {
        let finished = tolerant(fabric, 4).arg(compile("faults/calls.c")).succeeds();
        assert_eq!(finished.says(&["rank 3", "signal 9", "goes on"]).count("not true"), 0);
    }
}

#[test]
fn without_the_flag_a_death_ends_the_job_and_agreement_still_works() {
    let program = compile("faults/calls.c");
    Fabric::Host.mpiexec(4).arg(&program).fails().says(&["rank 3", "signal 9"]);
    Fabric::Host.mpiexec(4).arg(&program).arg("nobody dies").succeeds();
}

#[test]
fn a_solver_that_loses_ranks_at_random_moments_gets_the_right_answer() {
    let program = compile("faults/solver.c");
    for (fabric, seed) in FABRICS.into_iter().flat_map(|it| (1..=200).map(move |seed| (it, seed))) {
        let finished =
            tolerant(fabric, 4 + seed % 3).arg(&program).arg(seed.to_string()).succeeds();
        let (right, dead) = (finished.count("right answer"), finished.count("signal 9"));
        assert!(dead > 0 && right + dead == 4 + seed % 3, "{finished}");
    }
}

#[test]
fn across_hosts_it_outlives_ranks_and_whole_hosts() {
    let script = r#"for seed in 1 2 3; do
        mpiexec --with-ft ulfm --host n1:2,n2:2,n3:2 "$1" $seed host >>hosts
        mpiexec --with-ft ulfm --host n1:2,n2:2,n3:2 "$1" $seed >>ranks
    done; cat hosts; grep -c 'right answer' ranks"#;
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).arg(compile("faults/solver.c")).succeeds();
        assert_eq!(job.count("right answer with 4 of 4 left"), 3 * 4, "{job}");
    });
}

#[test]
fn what_cannot_tolerate_faults_says_so() {
    let program = compile("ring.c");
    tolerant(Fabric::Ucx("self,sm"), 2).arg(&program).fails().says(&["pml ucx cannot", "ob1"]);
}
