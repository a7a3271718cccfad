//! What files cost, and how ranks on several hosts share one. The `file_*` programs of `cases.rs`
//! check the rest.

use tutti_tests::{Fabric, compile, ranks_of};

fn run(fabric: Fabric, source: &str) {
    let job = fabric.mpiexec(ranks_of(source)).arg(compile(source));
    job.in_folder(env!("CARGO_TARGET_TMPDIR")).succeeds();
}

#[test]
fn memory_follows_the_buffers_and_not_the_access() {
    run(Fabric::Host, "library/file_bounds.c");
}

#[test]
fn ranks_on_two_hosts_share_a_file() {
    run(Fabric::Cluster, "library/file_sharing.c");
}
