//! Random checked traffic from several threads. `make soak` runs it for long, over each transport.

use std::env;
use tutti_tests::vendor::{chaos, check};
use tutti_tests::{Fabric, compile};

fn soak(fabric: Fabric) {
    let seconds = env::var("TUTTI_TEST_SOAK_SECONDS").map_or(2, |it| it.parse().unwrap());
    let job = fabric.mpiexec(3).mca("pml_ucx_num_workers", 2).mca("mpi_channels", 3);
    let job = job.arg(compile("trouble/soak.c")).args([&seconds.to_string(), "1"]);
    print!(
        "{fabric:?}: {}",
        job.limit_seconds(seconds + 300).succeeds().says(&["3 rank(s)"]).stdout
    );
}

#[test]
fn over_the_chosen_fabric() {
    soak(Fabric::chosen());
}

#[test]
fn over_a_transport_that_does_all_the_mischief_it_may() {
    check(chaos()).succeeds();
    soak(Fabric::Chaos);
    Fabric::Chaos.mpiexec(3).arg(compile("matching.c")).args(["1", "5", "100", "70000"]).succeeds();
    // Below `self`, since the program expects a message to itself to take no time.
    let job = Fabric::Chaos.mpiexec(2).mca("btl_chaos_priority", "60000");
    job.arg(compile("cancel_sends.c")).succeeds();
}

#[test]
fn a_transport_that_says_it_is_busy_is_polled_while_the_program_is_away() {
    Fabric::Chaos.mpiexec(2).env("CHAOS_IS_BUSY", "1").arg(compile("threads/away.c")).succeeds();
}
