//! Threads on different communicators, which run in parallel.

use tutti_tests::{Fabric, Run, compile, ranks_of};

const FABRICS: [Fabric; 4] = [Fabric::Host, Fabric::Tcp, Fabric::Ucx("self,sm"), Fabric::Cluster];

fn job(fabric: Fabric, source: &str, channels: usize) -> Run {
    let job = fabric.mpiexec(ranks_of(source)).mca("mpi_channels", channels);
    job.arg(compile(source)).in_folder(env!("CARGO_TARGET_TMPDIR"))
}

#[test]
fn a_thread_that_is_stopped_inside_one_channel_holds_up_no_other() {
    let verdict = |fabric: Fabric, channels: usize, patience| {
        let job = fabric.mpiexec(1).mca("mpi_channels", channels).env("UCX_HANDLE_ERRORS", "none");
        job.arg(compile("threads/stalled_channel.c")).arg(patience).succeeds().stdout
    };
    for fabric in [Fabric::Host, Fabric::Ucx("self,sm")] {
        assert_eq!(verdict(fabric, 2, "20000"), "parallel\n", "{fabric:?}");
        assert_eq!(verdict(fabric, 1, "100"), "in turn\n", "{fabric:?}");
    }
}

#[test]
fn threaded_programs_are_right_on_several_channels() {
    for source in ["library/threads.c", "cases/dup_in_threads.c", "threads/other_channels.c"] {
        FABRICS.iter().for_each(|&fabric| _ = job(fabric, source, 3).succeeds());
    }
}

#[test]
fn no_lock_is_held_in_the_programs_callbacks_or_in_a_file_call() {
    for channels in [1, 2] {
        job(Fabric::Host, "threads/unlocked.c", channels).succeeds();
    }
}

#[test]
fn ranks_may_have_different_numbers_of_channels() {
    let program = compile("threads/other_channels.c");
    let job = Fabric::Host.mpiexec(1).args(["env", "TUTTI_MCA_mpi_channels=4"]).arg(&program);
    job.args([":", "-n", "1", "env", "TUTTI_MCA_mpi_channels=3"]).arg(&program).succeeds();
}

#[test]
fn only_a_program_that_asks_for_threads_gets_several() {
    let explains_channels = |source| {
        let job = Fabric::Host.mpiexec(2).mca("mpi_channels", 3).arg("--explain");
        job.arg(compile(source)).succeeds().stderr.contains("3 channels")
    };
    assert!(explains_channels("library/threads.c") && !explains_channels("ring.c"));
}
