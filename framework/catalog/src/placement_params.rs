//! The parameters that say where ranks run.

tutti_abi::params! {
    pub struct PlacementParams {
        /// What each rank is bound to, as with `--bind-to`. Empty gives each an equal share of the
        /// cores, if there are enough.
        hwloc_base_binding_policy: Text = "", level "2", synonym "hwloc_default_binding_policy";
        /// The cores that the job may use on each host, as with `--cpu-list`.
        hwloc_base_cpu_list: List = "", level "3", synonym "hwloc_default_cpu_list",
            synonym "hwloc_base_cpu_set", synonym "hwloc_base_slot_list";
        /// Count each hardware thread as a core.
        hwloc_base_use_hwthreads_as_cpus: Flag = "false", level "3";
        /// Show each rank's CPUs.
        hwloc_base_report_bindings: Flag = "false", level "3";
        /// An hwloc XML file that takes the place of the machine. Empty leaves it to `HWLOC_XMLFILE`.
        hwloc_base_topo_file: Text = "", synonym "hwloc_use_topo_file";
        /// An hwloc synthetic description, such as `pack:2 l3:8 core:8 pu:2`, that takes the place
        /// of the machine. Empty leaves it to `HWLOC_SYNTHETIC`.
        hwloc_base_topo_synthetic: Text = "", conflicts "hwloc_base_topo_file";
        /// How ranks are spread over the hosts and within each, as with `--map-by`.
        rmaps_base_mapping_policy: Text = "", level "2", synonym "rmaps_default_mapping_policy";
        /// How ranks are numbered, as with `--rank-by`.
        rmaps_base_ranking_policy: Text = "", level "3", synonym "rmaps_default_ranking_policy";
        /// `seq` is `--map-by seq`. Open MPI's other mappers are chosen by their own settings.
        rmaps: Text = "";
        /// Cores for each rank, as with `--map-by slot:PE=N`. 0 leaves it to the binding.
        rmaps_base_cpus_per_proc: Count = "0", max "8192", synonym "rmaps_base_cpus_per_rank";
        /// The most ranks on each host, in place of its slots, as with `-N`. 0 leaves it to the slots.
        rmaps_ppr_n_pernode: Count = "0", max "4m", level "3", synonym "rmaps_base_n_pernode";
        /// One rank on each host, as with `--pernode`.
        rmaps_ppr_pernode: Flag = "false", synonym "rmaps_base_pernode";
        /// Ranks on each socket, as with `--map-by ppr:N:socket`. 0 leaves it to the mapping.
        rmaps_ppr_n_persocket: Count = "0", synonym "rmaps_base_n_persocket";
        /// `N:WHAT`, as with `--map-by ppr:N:WHAT`.
        rmaps_ppr_pattern: Text = "", synonym "rmaps_base_pattern";
        /// Ranks that each host gets in its turn, as with `-ppn`: a number, `allcores`, or `all` for
        /// its hardware threads. After the last host, the first has another turn.
        rmaps_base_per_turn: Text = "";
        /// Whether a host may get more ranks than it has slots.
        rmaps_base_oversubscribe: Flag = "true", level "3";
        /// The opposite, as with `--nooversubscribe`.
        rmaps_base_no_oversubscribe: Flag = "false", level "3";
        /// Keep ranks off the host of `mpiexec`, as with `--nolocal`.
        rmaps_base_no_schedule_local: Flag = "false", level "3";
        /// Show each host's ranks.
        rmaps_base_display_map: Flag = "false";
        /// The adapter or interface whose cores `--map-by dist` fills first. Empty or `auto` is the
        /// first RDMA adapter.
        rmaps_dist_device: Text = "", synonym "rmaps_base_dist_hca";
        /// A file that gives each rank its host and cores, as with `--rankfile`.
        rmaps_rank_file_path: Text = "", level "3", synonym "orte_rankfile", synonym "prte_rankfile";
        /// Take a rank file's numbers for the kernel's numbers of CPUs.
        rmaps_rank_file_physical: Flag = "false";
        /// The host file to use when no flag or allocation names hosts.
        orte_default_hostfile: Text = "", level "3", synonym "prte_default_hostfile";
        /// The `--host` list to use when no flag names hosts.
        orte_default_dash_host: List = "", synonym "prte_default_dash_host";
        /// The slots of a host that nothing gives any: a number, `cores`, `hwthreads`, `numas` or
        /// `sockets`. Empty is as many ranks as its cores have room for.
        orte_set_default_slots: Text = "", synonym "prte_set_default_slots";
        /// Refuse to run outside a batch system's allocation, as on a login node.
        orte_allocation_required: Flag = "false", level "3", synonym "prte_allocation_required";
        /// Show the hosts and their slots.
        orte_display_alloc: Flag = "false", synonym "ras_base_display_alloc";
    }
}
