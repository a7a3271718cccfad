//! The commands in the guides work as they are written.

use std::path::PathBuf;
use std::{env, fs};
use tutti_tests::{Finished, Run, Tree, repository, tool};

/// A folder that a variable names, or else that is in the real home folder.
fn of_developer(variable: &str, usual: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| env::home_dir().unwrap().join(usual), PathBuf::from)
}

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
        .env("CARGO_HOME", of_developer("CARGO_HOME", ".cargo"))
        .env("RUSTUP_HOME", of_developer("RUSTUP_HOME", ".rustup"))
        .limit_seconds(900)
        .in_folder(home)
        .succeeds()
}

#[test]
fn components() {
    follow("components.md").says(&[
        "btl acme has passed the check",
        "acme to ranks 0-2",
        "btl_acme_messages_sent",
    ]);
}

#[test]
fn the_parameter_reference_is_up_to_date() {
    let generated = tool("tutti").args(["config", "reference"]).succeeds().stdout;
    let committed = fs::read_to_string(repository().join("docs/parameters.md")).unwrap();
    assert!(generated == committed, "run `make reference`");
}

/// A heading as a link names it.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let pages = ["", "docs"].map(|it| repository().join(it).read_dir().unwrap());
    let pages = pages.into_iter().flatten().map(|it| it.unwrap().path());
    let mut broken = Vec::new();
    for page in pages.filter(|it| it.extension() == Some("md".as_ref())) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|it| Some(it.split_once(')')?.0));
        for link in links.filter(|it| !it.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_it = |line: &str| line.starts_with('#') && anchor(line) == heading;
            let has_heading = || fs::read_to_string(&target).unwrap().lines().any(is_it);
            if !target.exists() || !heading.is_empty() && !has_heading() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn running() {
    let finished = follow("running.md").says(&["rank 3 of 4", "excluded by bcol = ^sm"]);
    assert_eq!(finished.count("there is no parameter"), 0, "{finished}");
}

#[test]
fn placement() {
    follow("placement.md").says(&["host b runs hostname as rank(s) 1,3", "is bound to CPUs 48-63"]);
}

#[test]
fn tuning() {
    let finished = follow("tuning.md").says(&["btl_sm_eager_limit = 16384", "has no effect"]);
    assert_eq!(finished.count("there is no parameter"), 0, "{finished}");
}

#[test]
fn fortran() {
    follow("fortran.md").says(&[" 0 6 0 0"]);
}
