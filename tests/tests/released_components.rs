//! The promise to vendors: what was built for the first release still loads, and still builds.
//! These tests need the repository's history.

use std::path::{Path, PathBuf};
use tutti_tests::gpu::{Gpu, REFERENCES, reference};
use tutti_tests::vendor::{NewComponent, check, search_path};
use tutti_tests::{compile, mpiexec, ranks_of};

const COUNTERS: [(&str, &str); 3] = [
    ("btl", "btl_first_messages_sent"),
    ("pml", "pml_first_messages_sent"),
    ("bcol", "bcol_first_calls"),
];

#[test]
fn binaries_of_the_first_interface_carry_threads_windows_and_collectives() {
    let build = |(kind, _)| {
        NewComponent::new(kind, "first").with_released_source().with_released_interface()
    };
    let components = COUNTERS.map(build);
    let libraries = components.each_ref().map(NewComponent::build);
    let libraries = libraries.each_ref().map(PathBuf::as_path);
    for library in libraries {
        let manifest = std::fs::read(library).unwrap();
        assert!(manifest.windows(16).any(|text| text == b"interface 1.0.0\n"));
        check(library).succeeds().says(&["has passed"]);
    }
    // All three together, and the BTL under today's PML.
    carry_jobs(&libraries, &COUNTERS);
    carry_jobs(&libraries[..1], &COUNTERS[..1]);
}

fn carry_jobs(libraries: &[&Path], counters: &[(&str, &str)]) {
    let job = |ranks| {
        mpiexec(ranks).mca("mca_base_component_path", search_path(libraries)).arg("--stats")
    };
    let names =
        ["threads", "window_accesses", "window_atomics", "topologies", "intercommunicators"];
    let sources = names.map(|name| format!("library/{name}.c"));
    let mut runs =
        Vec::from_iter(sources.iter().map(|it| job(ranks_of(it)).arg(compile(it)).succeeds()));
    runs.push(job(4).arg(compile("collectives/reference.c")).args(["7", "150", "12"]).succeeds());
    let on_devices = |program| reference(Gpu::Cuda.on(job(2), "host,device"), program, 7, 13);
    let [messages, _, collectives, ..] = REFERENCES;
    on_devices(messages).succeeds();
    runs.push(on_devices(collectives).succeeds());
    for (run, (_, counter)) in runs.iter().flat_map(|run| counters.iter().map(move |it| (run, it)))
    {
        assert!(run.counter(counter) > 0, "{counter} is zero in {run}");
    }
}

#[test]
fn sources_of_the_first_release_build_against_the_kit_of_today() {
    for (kind, _) in COUNTERS {
        let component = NewComponent::new(kind, "rebuilt").with_released_source();
        check(&component.build()).succeeds().says(&["has passed"]);
    }
}
