//! The commands in the guides work as they are written.

use std::{env, fs};
use tutti_tests::{Finished, Run, Tree, repository};

/// Runs the `sh` blocks of a page as one script, with a tree and a home folder of its own.
fn follow(page: &str) -> Finished {
    let text = fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let tree = Tree::copy();
    let home = tree.prefix.parent().unwrap();
    Run::new("bash")
        .args(["-eu", "-o", "pipefail", "-c", &blocks.collect::<String>()])
        .env("PREFIX", &tree.prefix)
        .env("PATH", format!("{}/bin:{}", tree.prefix.display(), env::var("PATH").unwrap()))
        .env("HOME", home)
        .in_folder(home)
        .succeeds()
}

#[test]
fn running() {
    let finished = follow("running.md").says(&["rank 3 of 4", "excluded by bcol = ^sm"]);
    assert_eq!(finished.count("there is no parameter"), 0, "{finished}");
}

#[test]
fn tuning() {
    let finished = follow("tuning.md").says(&["btl_sm_eager_limit = 16384", "has no effect"]);
    assert_eq!(finished.count("there is no parameter"), 0, "{finished}");
}
