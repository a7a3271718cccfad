//! Components from outside the tree: making, checking, and loading them across versions.

use std::fs;
use std::path::Path;
use tutti_tests::vendor::{NewComponent, check, search_path};
use tutti_tests::{Finished, Run, Tree, compile, mpiexec, repository, tool};

fn with(libraries: &[&Path]) -> Run {
    mpiexec(3).mca("mca_base_component_path", search_path(libraries)).args(["--explain", "--stats"])
}

fn real_job(job: Run) -> Finished {
    job.arg(compile("matching.c")).args(["1", "5", "100", "70000"]).succeeds()
}

/// A new component whose raw table has passed through `tests/faults/KIND.rs`.
fn planted(kind: &str, export: &str) -> NewComponent {
    let component = NewComponent::new(kind, "faulty");
    fs::copy(
        repository().join(format!("tests/faults/{kind}.rs")),
        component.folder().join("src/faults.rs"),
    )
    .unwrap();
    let (old, new) = (
        format!("{kind} \"faulty\": {export}"),
        format!("table {kind} \"faulty\": faults::table()"),
    );
    component.edit("src/lib.rs", "#![forbid(unsafe_code)]", "mod faults;").edit(
        "src/lib.rs",
        &old,
        &new,
    )
}

#[test]
fn every_component_in_the_tree_passes_the_check() {
    for name in ["btl_self", "btl_sm", "btl_tcp", "pml_ob1", "bcol_basic", "bcol_sm"] {
        let library = Tree::staged().prefix.join(format!("lib/tutti/mca_{name}.so"));
        check(&library).succeeds().says(&["has passed"]);
    }
}

#[test]
fn a_new_component_of_each_kind_builds_passes_wins_and_carries_a_job() {
    let kinds = [
        ("btl", "acme to ranks 0-2", "btl_acme_messages_sent"),
        ("pml", "acme (priority 60)", "pml_acme_messages_sent"),
        ("bcol", "acme, or if it declines", "bcol_acme_calls"),
    ];
    for (kind, choice, counter) in kinds {
        let component = NewComponent::new(kind, "acme");
        component.cargo(env!("CARGO")).args(["clippy", "--", "-D", "warnings"]).succeeds();
        let library = component.build();
        check(&library).succeeds().says(&["has passed"]);
        assert!(real_job(with(&[&library])).says(&[choice]).counter(counter) > 0);
    }
}

#[test]
fn a_rank_that_picks_another_pml_stops_the_job() {
    let component = NewComponent::new("pml", "other");
    let script = "[ $OMPI_COMM_WORLD_RANK = 2 ] && export TUTTI_MCA_pml=^other; exec \"$0\" 1 1";
    let job = with(&[&component.build()]).args(["sh", "-c", script]).arg(compile("traffic.c"));
    job.fails().says(&[
        "rank 2",
        "picked pml ob1",
        "rank 0",
        "picked other",
        "not other: excluded",
    ]);
}

#[test]
fn a_fault_planted_in_a_btl_fails_the_check_and_reordering_is_repaired_if_declared() {
    let component = planted("btl", "Datagrams");
    let library = component.build();
    let faults = [
        ("drops", "one was lost or overtaken"),
        ("reorders", "one was lost or overtaken"),
        ("completes twice", "completed twice"),
        ("panics", "btl faulty: panicked at src/lib.rs"),
    ];
    for (fault, report) in faults {
        check(&library)
            .env("PLANTED_FAULT", fault)
            .fails()
            .says(&[report, "btl faulty has failed"]);
    }
    check(&library).env("PLANTED_FAULT", "reorders and says so").succeeds();
    let job = real_job(
        with(&[&library]).mca("bcol", "basic").env("PLANTED_FAULT", "reorders and says so"),
    );
    assert!(job.counter("pml_ob1_reordered") > 0);
}

#[test]
fn a_fault_planted_in_a_pml_or_bcol_fails_the_check() {
    check(&planted("pml", "Plain").build()).fails().says(&["a request was completed twice"]);
    check(&planted("bcol", "Star").build()).fails().says(&["gets bcast right", "wrong bytes"]);
}

#[test]
fn components_for_an_older_and_a_newer_interface_load_together_in_either_order() {
    let older = (NewComponent::new("btl", "older").with_own_interface())
        .edit("abi/src/raw/btl.rs", "    pub pause: unsafe", "    // pub pause: unsafe")
        .edit("abi/src/btl/table.rs", "pause: pause::<B>,", "");
    let later = "    pub later: extern \"C\" fn(),\n}\n";
    let newer = (NewComponent::new("btl", "newer").with_own_interface())
        .edit("abi/Cargo.toml", "version = \"1.1.0\"", "version = \"1.7.0\"")
        .edit("abi/src/raw/btl.rs", "}\n\nsuper::root_of", &format!("{later}\nsuper::root_of"))
        .edit("abi/src/raw/host.rs", "    // New entries go here.\n}\n", later)
        .edit(
            "abi/src/btl/table.rs",
            "BtlTable {\n        open",
            "extern \"C\" fn later() {}\nBtlTable { later, open",
        )
        .edit(
            "abi/src/host.rs",
            "Self(handle)",
            "assert!(handle.table.later().is_none());\nSelf(handle)",
        );
    // With this reach, the one that loses is opened too.
    let [older, newer] =
        [older, newer].map(|each| each.edit("src/lib.rs", "reach \"host\"", "reach \"network\""));
    let libraries = [older.build(), newer.build()];
    for (winner, loser) in [("older", "newer"), ("newer", "older")] {
        let job =
            with(&[&libraries[0], &libraries[1]]).mca(&format!("btl_{winner}_priority"), 80000);
        let opened = format!("opened {loser}");
        real_job(job.mca("btl_base_verbose", 10))
            .says(&[&format!("{winner} to ranks 0-2"), &opened]);
    }
    libraries.iter().for_each(|library| drop(check(library).succeeds()));
}

#[test]
fn a_changed_struct_is_refused_at_load_in_a_few_words() {
    let component = (NewComponent::new("btl", "bent").with_own_interface()).edit(
        "abi/src/raw/btl.rs",
        "pub token: u64,",
        "pub token: u64,\n/// More.\npub more: u64,",
    );
    let library = component.build();
    real_job(with(&[&library])).says(&["sm to ranks 1-2", "not bent: ", "Transfer"]);
    let named = with(&[&library]).mca("btl", "self,bent").arg(compile("traffic.c")).fails();
    assert!(named.stderr.len() < 600, "{named}");
    named.says(&["btl bent was asked for", "layout", "Transfer", "Rebuild it"]);
}

#[test]
fn the_interface_crate_packages_on_its_own() {
    let component = NewComponent::new("bcol", "packer").with_own_interface();
    let package =
        component.cargo(env!("CARGO")).args(["package", "--allow-dirty", "-p", "tutti-abi"]);
    package.succeeds().says(&["Verifying tutti-abi"]);
}

#[test]
fn bad_names_and_files_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    let new = |name| tool("tutti").args(["component", "new", "btl", name]).in_folder(folder.path());
    new("My_Net").fails().says(&["lower-case"]);
    new("twice").succeeds();
    new("twice").fails().says(&["btl-twice", "exists"]);
    check(&folder.path().join("btl-twice/Cargo.toml")).fails().says(&["Cargo.toml"]);
}
