//! Components from outside the tree: making, checking, and loading them across versions.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use tutti_tests::vendor::{NewComponent, check, search_path};
use tutti_tests::{Finished, Run, Tree, cluster, compile, mpiexec, repository, tool};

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
    for (name, never_exercised) in [
        ("btl_self", "remote memory: "),
        ("btl_sm", "messages: between hosts"),
        ("btl_tcp", "atomics"),
        ("pml_ob1", "optional entries: "),
        ("bcol_basic", "it:\n  teams: of several hosts"),
        ("bcol_sm", "\n  non-blocking collectives: gather, "),
        ("bcol_inter", "it:\n  teams: of several hosts"),
        ("bcol_neighbor", "it:\n  teams: of several hosts"),
        ("bcol_group", "it:\n  teams: of several hosts"),
    ] {
        check(&installed(name)).succeeds().says(&["has passed", never_exercised]);
    }
}

fn installed(name: &str) -> PathBuf {
    Tree::staged().prefix.join(format!("lib/tutti/mca_{name}.so"))
}

#[test]
fn a_bcol_that_takes_no_call_has_not_passed_and_the_hierarchy_passes_on_several_hosts() {
    check(&installed("bcol_hier")).fails().says(&["has not been checked"]);
    let job =
        cluster("2 mpiexec --stats --host n1:3,n2:2").arg(Tree::staged().prefix.join("bin/tutti"));
    let job = job.args(["component", "check-rank", "bcol", "hier"]).succeeds();
    assert!(job.counter("bcol_hier_schedules") > 1000, "{job}");
}

#[test]
fn a_bcol_that_adds_floats_itself_passes_and_one_that_subtracts_them_fails() {
    let takes_only_sums = "use tutti_abi::bcol::{ElementType, Operation};
        let what = || (call.reducer().operation(), call.reducer().element_type());
        if call.collective() != Collective::ALLREDUCE || what() != (Operation::SUM, ElementType::FLOAT32) {
            return Err(Outcome::DECLINED);
        }
        self.calls.add(1);";
    let computes = "let floats = |block: Target<'_>| -> Vec<f32> {
            block.to_vec().chunks(4).map(|it| f32::from_ne_bytes(it.try_into().unwrap())).collect()
        };
        let sign = if std::env::var_os(\"SUBTRACTS\").is_some() { -1.0 } else { 1.0 };
        let sums = floats(result).into_iter().zip(floats(theirs)).map(|(a, b)| a + sign * b);
        result.write(&sums.flat_map(f32::to_ne_bytes).collect::<Vec<_>>());";
    let component = NewComponent::new("bcol", "fsum")
        .edit("src/lib.rs", "self.calls.add(1);", takes_only_sums)
        .edit(
            "src/lib.rs",
            "call.reducer().combine(result.source(), theirs.source(), result);",
            computes,
        );
    let library = component.build();
    let passed =
        check(&library).succeeds().says(&["MPI_MAX,", "MPI_DOUBLE,", "one that does not commute"]);
    assert_eq!(passed.count("MPI_SUM") + passed.count("MPI_FLOAT,"), 0, "{passed}");
    check(&library)
        .env("SUBTRACTS", "1")
        .fails()
        .says(&["gets allreduce right", "BuiltIn(Sum, Float)"]);
}

#[test]
fn a_bcol_learns_its_peers_sockets_memory_nodes_and_caches() {
    let reports = "fn attach(&self, team: &Team) {
        for rank in 0..team.size() {
            let tutti_abi::Locality { socket, memory_node, cache, .. } = self.host.locality(team.peer(rank));
            println!(\"rank {rank}: {} {} {}\", socket as i32, memory_node as i32, cache as i32);
        }
    }";
    let component = NewComponent::new("bcol", "where")
        .edit("src/lib.rs", "fn attach(&self, _: &Team) {}", reports)
        .edit("src/lib.rs", "calls: Counter,", "calls: Counter, host: Host,")
        .edit("src/lib.rs", "calls })", "calls, host })");
    let (library, program) = (component.build(), compile("collectives/repeat.c"));
    let answers = |level| {
        let job = with(&[&library])
            .mca("hwloc_base_topo_synthetic", "package:2 numa:1 l3:2 core:64 pu:1");
        let job = job
            .args(["--map-by", level, "--bind-to", level])
            .arg(&program)
            .args(["barrier", "0", "1"]);
        let job = job.succeeds();
        let mut lines =
            Vec::from_iter(job.sorted_lines().into_iter().filter(|it| it.starts_with("rank ")));
        lines.dedup();
        lines.join("; ")
    };
    assert_eq!(answers("l3cache"), "rank 0: 0 0 0; rank 1: 0 0 64; rank 2: 128 1 128");
    assert_eq!(answers("socket"), "rank 0: 0 0 -1; rank 1: 128 1 -1; rank 2: 0 0 -1");
}

#[test]
fn a_vendors_hierarchy_replaces_the_built_in_one_when_it_is_listed() {
    let facts = "priority \"100\", serves \"several_hosts\", accepts_memory \"cuda:device\",";
    let component =
        NewComponent::new("bcol", "wide").edit("src/lib.rs", "priority \"100\",", facts);
    let library = component.build();
    let job = |list: &str| {
        let job =
            cluster(&format!("2 mpiexec --explain --stats --host n1:2,n2:2 --mca bcol {list}"));
        let job = job.args(["--mca", "mca_base_component_path", &search_path(&[&library])]);
        job.arg(compile("collectives/repeat.c")).args(["allreduce", "8", "5"]).succeeds()
    };
    let replaced =
        job("wide,sm,basic").says(&["not hier: excluded", "wide, or if it declines basic"]);
    assert!(replaced.counter("bcol_wide_calls") >= 4 * 5, "{replaced}");
    let manifest = tutti_catalog::Component::in_library(&library).unwrap();
    assert_eq!(manifest.accepts_memory, [tutti_abi::MemoryKind::CUDA_DEVICE]);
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
fn the_crates_that_tuttis_own_components_use_are_installed() {
    let kit = Tree::staged().prefix.join("share/tutti");
    let crates = ["support", "pmi-support", "loader", "quiet-thread", "unmap-watch"];
    let lines =
        crates.map(|it| format!("tutti-{it}.path = {:?}\n", kit.join(format!("tutti-{it}"))));
    let wanted = format!("[dependencies]\n{}", lines.concat());
    let component = NewComponent::new("btl", "kit").edit("Cargo.toml", "[dependencies]\n", &wanted);
    check(&component.build()).succeeds().says(&["has passed"]);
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
    let older = NewComponent::new("btl", "older").with_released_source().with_released_interface();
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
    // Cargo keeps what it has once unpacked under a version, so each source needs its own.
    let mut digest = DefaultHasher::new();
    for file in fs::read_dir(component.folder().join("abi/copy/src")).unwrap() {
        fs::read(file.unwrap().path()).unwrap().hash(&mut digest);
    }
    let version = format!("\nversion = \"0.1.0+{:x}\"", digest.finish());
    let component = component.edit("abi/copy/Cargo.toml", "\nversion = \"0.1.0\"", &version);
    let package = component.cargo(env!("CARGO")).args([
        "package",
        "--allow-dirty",
        "-p",
        "tutti-copy",
        "-p",
        "tutti-abi",
    ]);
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
