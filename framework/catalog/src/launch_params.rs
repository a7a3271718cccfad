//! The parameters that say how `mpiexec` reaches other hosts, and how it ends a job.

tutti_abi::params! {
    pub struct LaunchParams {
        /// The program that starts an agent on each host: `srun`, `prterun` or `mpiexec.hydra`, by
        /// name or by path. Empty means `srun` in a Slurm allocation, and else whichever is installed.
        plm_launcher: Text = "", level "2";
        /// How that program reaches the hosts, as with `-launcher`: `ssh`, `rsh`, `slurm`, or another
        /// of Hydra's launchers. Empty leaves it to the program.
        plm: Text = "", level "3";
        /// The program that logs in to other hosts, with any arguments. Empty means `ssh`.
        plm_rsh_agent: Text = "", level "2", synonym "plm_ssh_agent", synonym "orte_rsh_agent", separator " ";
        /// More arguments for that program.
        plm_rsh_args: Text = "", level "3", synonym "plm_ssh_args", separator " ";
        /// How long `mpiexec` waits for the next host's agent to call before the job fails. Time in
        /// Slurm's queue does not count, and 0 waits for ever.
        plm_base_startup_timeout: Duration = "5min", level "3", synonym "orte_startup_timeout";
        /// The interfaces, by name or as networks, at which agents call `mpiexec`. Empty allows all.
        oob_tcp_if_include: List = "", level "3", synonym "prte_if_include", syntax "interfaces";
        /// The interfaces at which they do not.
        oob_tcp_if_exclude: List = "", level "3", synonym "prte_if_exclude", syntax "interfaces";
        /// The ports at which they may call, such as 40000-40099, for a firewall's sake. Empty means
        /// those of `btl_tcp`, `MPIEXEC_PORT_RANGE` or Slurm's `SrunPortRange`, where one is set.
        oob_tcp_dynamic_ipv4_ports: Text = "", level "3";
        /// Most agents that `mpiexec`, or one agent, stays connected to. In a job of more hosts, some
        /// agents relay for others. With `--with-ft` none does.
        routed_radix: Count = "256", min "1", level "3";
        /// How long ranks have to write a checkpoint after a `SIGTERM` from outside, before they are
        /// killed. A crash or an abort ends the job at once all the same.
        odls_base_sigkill_timeout: Duration = "30s", level "2";
        /// The signals that `mpiexec` passes on to the ranks, by name or number, or `all` or `none`.
        ess_base_forward_signals: List = "USR1,USR2,ALRM,ABRT,URG,XCPU,TSTP,CONT", level "3";
        /// Have C's `stdout` and Python write each line as it ends, so that a crash loses none. Turn
        /// it off for a program that prints millions of lines.
        iof_base_line_buffered: Flag = "true", level "3";
    }
}
