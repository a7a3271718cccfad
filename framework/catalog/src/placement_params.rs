//! The parameters that say where ranks run.

tutti_abi::params! {
    pub struct PlacementParams {
        /// What each rank is bound to, as with `--bind-to`. Empty gives each an equal share of the
        /// cores, if there are enough.
        hwloc_base_binding_policy: Text = "", level "2", synonym "hwloc_default_binding_policy";
        /// How ranks are spread over the machine, as with `--map-by`.
        rmaps_base_mapping_policy: Text = "", level "2", synonym "rmaps_default_mapping_policy";
        /// The host file to use when no flag names hosts.
        orte_default_hostfile: Text = "", level "3", synonym "prte_default_hostfile";
    }
}
