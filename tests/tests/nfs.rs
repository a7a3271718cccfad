//! Files on real NFS, in the guest. `make test-rdma` runs this.

use tutti_tests::{Run, Tree, compile, repository};

#[test]
fn hosts_share_a_file_with_locks_and_without() {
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
