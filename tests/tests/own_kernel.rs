//! What needs the guest's kernel: real NFS, and a host that is short of memory. `make test-rdma` runs
//! this.

use tutti_tests::{Run, Tree, compile, repository};

#[test]
fn hosts_share_a_file_on_nfs_with_locks_and_without() {
    let each_mount =
        r#"for way in v4 "v4 refused" nolock v3; do echo "$way"; "$@" /run/$way; done"#;
    Run::new(repository().join("tests/rxe/nfs"))
        .args(["sh", "-ec", each_mount, "sh"])
        .arg(Tree::staged().prefix.join("bin/mpiexec"))
        .args(["-n", "3"])
        .arg(compile("library/file_sharing.c"))
        .limit_seconds(1200)
        .succeeds();
}

#[test]
fn a_window_that_the_host_cannot_back_is_an_error() {
    let script = r#""$@" 1000000000; echo 2 >/proc/sys/vm/overcommit_memory; "$@" 70000000"#;
    let job = Run::new(repository().join("tests/rxe/guest"))
        .env("RXE_GUEST_MEMORY", "1G")
        .args(["sh", "-ec", script, "sh"])
        .arg(Tree::staged().prefix.join("bin/mpiexec"))
        .args(["-n", "2"])
        .arg(compile("overcommit.c"))
        .limit_seconds(600)
        .succeeds();
    // The first is larger than the host. Of the others, two or three fit in half of it.
    let made: Vec<_> = job.stdout.lines().filter_map(|it| it.strip_suffix(" windows")).collect();
    assert!(matches!(made[..], ["0", "0", "2" | "3", "2" | "3"]), "{job}");
}
