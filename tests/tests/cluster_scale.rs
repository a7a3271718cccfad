//! Jobs too large for `make test`.

use tutti_tests::{cluster, compile, script_under, under_each_launcher};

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

#[test]
fn a_job_that_tolerates_faults_outlives_a_host_that_falls_silent() {
    let script = r#"mpiexec --with-ft ulfm --mca btl_tcp_link_timeout 3s --host n1:2,n2:2,n3:2 \
        "$1" 1 'nsenter --target 1 --net ip link set "eth0-$(hostname)" nomaster'"#;
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).arg(compile("faults/solver.c")).succeeds();
        assert_eq!(job.says(&["has been silent"]).count("right answer with 4 of 4 left"), 4);
    });
}

#[test]
fn a_solver_that_loses_a_whole_host_gets_the_right_answer_fifty_times_under_each_launcher() {
    let script = r#"for seed in {1..50}; do mpiexec --with-ft ulfm --host n1:2,n2:2,n3:2 "$1" $seed host; done"#;
    under_each_launcher(|launcher| {
        let job = script_under(launcher, script).arg(compile("faults/solver.c")).limit_seconds(900);
        assert_eq!(job.succeeds().count("right answer with 4 of 4 left"), 50 * 4);
    });
}
