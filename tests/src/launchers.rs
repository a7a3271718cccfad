//! Each way to launch a job on the test cluster.

use crate::{Run, cluster};

/// Each runs so many ranks on each of two hosts, and comes with the client that it calls for.
pub fn other_launchers(ranks_each: usize) -> [(&'static str, Run); 4] {
    let (hosts, ranks) = (format!("n1:{ranks_each},n2:{ranks_each}"), 2 * ranks_each);
    let prterun = "prterun --allow-run-as-root --map-by slot --bind-to none";
    [
        ("pmi2", format!("--slurm 2 srun --mpi=pmi2 -N 2 -n {ranks}")),
        ("pmix", format!("--slurm 2 srun --mpi=pmix -N 2 -n {ranks}")),
        ("pmix", format!("2 {prterun} --host {hosts}")),
        ("pmi1", format!("2 mpiexec.hydra -hosts {hosts}")),
    ]
    .map(|(client, words)| (client, cluster(&words).limit_seconds(60)))
}

/// Tutti's `mpiexec FLAGS` on three hosts, by way of each of the others.
pub fn each_mpiexec(flags: &str) -> [Run; 3] {
    [
        "--slurm 3 salloc --quiet -N 3 -n 6 mpiexec",
        "3 mpiexec --mca plm_launcher prterun",
        "3 mpiexec --mca plm_launcher mpiexec.hydra",
    ]
    .map(|words| cluster(&format!("{words} {flags}")).limit_seconds(60))
}

/// A bash `script` in an empty folder of a cluster of three hosts, whose `mpiexec` uses `launcher`.
/// It stops at the first command that fails. `await FILE...` waits until those exist.
pub fn script_under(launcher: &str, script: &str) -> Run {
    const START: &str = r#"set -eo pipefail; mkdir /run/job; cd /run/job
        await() { for file; do until [ -e "$file" ]; do sleep 0.05; done; done; }"#;
    let words = if launcher == "srun" { "--slurm 3 salloc --quiet -N 3 -n 6" } else { "3" };
    let job = cluster(words).env("OMPI_MCA_plm_launcher", launcher).limit_seconds(90);
    job.args(["bash", "-c", &format!("{START}\n{script}"), "bash"])
}

/// Calls `test` with the name of each launcher that `mpiexec` can use, all at once.
pub fn under_each_launcher(test: impl Fn(&str) + Sync) {
    std::thread::scope(|scope| {
        for launcher in ["srun", "prterun", "mpiexec.hydra"] {
            let test = &test;
            scope.spawn(move || test(launcher));
        }
    });
}
