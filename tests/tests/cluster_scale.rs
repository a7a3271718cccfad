//! Jobs too large for `make test`.

use tutti_tests::{cluster, compile};

#[test]
fn memory_and_sockets_grow_no_faster_than_the_logarithm_up_to_256_ranks_on_32_hosts() {
    let ring = compile("ring.c");
    let [small, large] = [2, 32].map(|hosts| {
        let job = cluster(&format!("--slurm {hosts} srun --mpi=pmi2 -N {hosts} -n {}", 8 * hosts));
        let job = job.arg(&ring).limit_seconds(300).succeeds();
        let job = job.says(&[&format!("{} ranks on {hosts} hosts", 8 * hosts)]);
        let numbers = job.stdout.split_whitespace().filter_map(|word| word.parse().ok());
        let [_, _, memory, sockets]: [u64; 4] = numbers.collect::<Vec<_>>().try_into().unwrap();
        (memory, sockets)
    });
    // The logarithm of the ranks doubles, and that of the hosts rises by four: two sockets each at most.
    assert!(large.0 <= 2 * small.0, "{small:?} {large:?}");
    assert!(large.1 <= small.1 + 4 * 2, "{small:?} {large:?}");
}
