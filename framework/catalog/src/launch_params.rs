//! The parameters that say how `mpiexec` reaches other hosts, and how it ends a job.

tutti_abi::params! {
    pub struct LaunchParams {
        /// The program that starts ranks on other hosts: `srun`, `prterun` or `mpiexec.hydra`, by
        /// name or by path. Empty means `srun` in a Slurm allocation, and else whichever is installed.
        plm_launcher: Text = "", level "2";
        /// The program that logs in to other hosts, with any arguments. Empty means `ssh`.
        plm_rsh_agent: Text = "", level "2", synonym "plm_ssh_agent", synonym "orte_rsh_agent", separator " ";
        /// More arguments for that program.
        plm_rsh_args: Text = "", level "3", synonym "plm_ssh_args", separator " ";
        /// The interfaces, by name or as subnets, through which other hosts call `mpiexec`. Empty
        /// allows all.
        oob_tcp_if_include: List = "", level "3", synonym "prte_if_include", syntax "interfaces";
    }
}
