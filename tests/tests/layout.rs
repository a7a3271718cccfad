//! A tree in a distribution's folders, and what it says of itself.

use std::fs;
use tutti_tests::foreign::built;
use tutti_tests::{Run, Tree, repository, tool};

#[test]
fn a_tree_follows_libdir_and_sysconfdir_and_still_moves() {
    let tree = Tree::copy();
    let (staging, root) =
        (tree.prefix.with_file_name("destdir"), tree.prefix.with_file_name("root"));
    fs::create_dir_all(staging.join("usr/lib64")).unwrap();
    fs::rename(&tree.prefix, staging.join("usr/lib64/tutti")).unwrap();
    // The second time is an upgrade.
    for _ in 0..2 {
        let spread = Run::new(repository().join("packaging/spread")).arg(&staging);
        spread.args(["/usr", "/usr/lib64", "/etc"]).succeeds();
    }
    fs::rename(staging, &root).unwrap();
    assert!(root.join("etc/tutti/mca-params.toml.sample").is_file());
    fs::write(root.join("etc/tutti/mca-params.conf"), "btl_sm_eager_limit = 3k").unwrap();

    let compile = r#"cc "$0/tests/projects/ranks.c" $(pkg-config --cflags --libs mpi) "$@""#;
    let compiler = Run::new("sh").args(["-c", compile]).arg(repository());
    let program = built(compiler.env("PKG_CONFIG_PATH", root.join("usr/lib64/pkgconfig")));
    let job = Run::new(root.join("usr/bin/mpirun")).args(["-n", "2", "--explain"]).arg(program);
    job.succeeds().says(&["2 ranks on Tutti", "btl_sm_eager_limit = 3"]);
}

#[test]
fn ompi_info_gives_the_folders_and_the_bindings() {
    let prefix = Tree::staged().prefix.canonicalize().unwrap();
    let answer = tool("ompi_info").args(["--path", "prefix", "--parsable"]).succeeds().stdout;
    assert_eq!(answer, format!("path:prefix:{}\n", prefix.display()));
    tool("ompi_info").args(["--path", "nowhere"]).fails().says(&["libdir"]);
    tool("ompi_info").arg("-c").succeeds().says(&["use mpi_f08: yes", "standard, mpich, openmpi"]);
}
