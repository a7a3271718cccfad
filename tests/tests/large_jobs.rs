//! What one rank pays for being in a large job.

use tutti_tests::vendor::{NewComponent, search_path};
use tutti_tests::{Fabric, Finished, Run, compile, ranks_of, repository};

const MILLION: usize = 1 << 20;

/// Each of `ranks` in turn, alone, in a network namespace that has only loopback.
fn among(size: usize, ranks: &[usize]) -> Run {
    let lone = ["--map-root-user", "--net", "sh", "-c", r#"/sbin/ip link set lo up && exec "$@""#];
    let job = Run::new("unshare").args(lone).arg("sh").arg(compile("scale/mock_launcher.c"));
    let job = job.arg(size.to_string()).args(ranks.iter().map(usize::to_string));
    job.arg("--").arg(compile("scale/one_of_many.c")).env("TUTTI_MCA_btl_tcp_if_include", "lo")
}

fn figures(text: &str, name: &str) -> Vec<usize> {
    text.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse().ok()).collect()
}

#[test]
fn one_rank_of_a_million_starts_with_one_fence_and_little_memory() {
    let [few, many] = [16, MILLION].map(|size| among(size, &[0, size - 1]).succeeds());
    let of = |job: &Finished, name| figures(&job.stdout, name);
    assert_eq!([of(&many, "size"), of(&many, "fences")], [[MILLION; 2], [1; 2]]);
    assert_eq!(of(&many, "gets"), of(&few, "gets"));
    assert!(of(&many, "kib").iter().all(|kib| (1..4096).contains(kib)), "{many}");
    println!("{many}");
}

#[test]
fn messages_and_bytes_of_a_collective_a_copy_and_a_split_grow_with_the_logarithm() {
    let component = NewComponent::new("pml", "mirror");
    let source = repository().join("tests/faults/mirror.rs");
    std::fs::copy(source, component.folder().join("src/lib.rs")).unwrap();
    let library = component.build();
    let [thousand, million] = [1 << 10, MILLION].map(|size| {
        let job =
            among(size, &[0]).env("TUTTI_MCA_mca_base_component_path", search_path(&[&library]));
        let job = job.arg("collectives").succeeds();
        assert!(figures(&job.stdout, "kib").iter().all(|&kib| kib < 4096), "{job}");
        let calls = job.stdout.split("call ").skip(1).take(4).map(|call| figures(call, "sent"));
        Vec::from_iter(calls.map(|sent| [sent.len(), sent.iter().sum()]))
    });
    println!("messages and bytes: {thousand:?}, and then {million:?}");
    assert_eq!(million.len(), 4);
    for ([few, short], [many, long]) in thousand.into_iter().zip(million) {
        assert!(few > 0 && many <= 2 * few && long <= 2 * short);
    }
}

#[test]
fn communicators_that_are_made_without_gathering_behave_alike() {
    for source in [
        "library/communicators.c",
        "library/topologies.c",
        "cases/dup_in_threads.c",
        "scale/splits.c",
    ] {
        let job = Fabric::Host.mpiexec(ranks_of(source)).mca("mpi_gather_ranks", 0);
        job.arg(compile(source)).succeeds();
    }
    let job = Fabric::Cluster.mpiexec(7).mca("mpi_gather_ranks", 0);
    job.arg(compile("scale/splits.c")).succeeds();
}
