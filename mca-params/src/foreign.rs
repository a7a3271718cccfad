//! Names that Open MPI has and Tutti has not, so that existing files and job scripts run.
//!
//! Only names that nothing declares are looked up here. The lists hold patterns, between blanks.

use crate::{Setting, Source, matches, value};

/// What to do with such a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// It asks for quiet, or for what is already so.
    Accept,
    /// It has no effect on what the job does. The text completes "an Open MPI setting".
    Ignore(&'static str),
    /// It asks for something that the job will not get.
    Report(&'static str),
}

/// What Open MPI's launchers set for their own ranks.
const OF_LAUNCHERS: &str = "PREFIXES cpu_type initial_wdir num_procs mpi_oversubscribe ess \
    ess_base_jobid ess_base_vpid orte_app_num orte_bound_at_launch orte_ess_* orte_hnp_uri \
    orte_jobfam_session_dir orte_launch orte_local_daemon_uri orte_num_nodes orte_num_restarts \
    orte_precondition_transports orte_tmpdir_base orte_top_session_dir pmix \
    shmem_RUNTIME_QUERY_hint";

const ASK_FOR_QUIET: &str = "bml_r2_show_unreach_errors btl_base_warn_component_unused \
    btl_base_warn_peer_error hwloc_base_mem_bind_failure_action \
    mca_base_component_show_load_errors mca_component_show_load_errors \
    opal_warn_on_missing_libcuda";

/// A flag for what Tutti does anyway.
const ON_ALREADY: &str = "rmaps_base_oversubscribe";

/// Flags for what Tutti does not do, so that turning them off changes nothing.
const OFF_ALREADY: &str = "coll_hcoll_enable coll_tuned_use_dynamic_rules mpi_show_handle_leaks \
    btl_tcp_progress_thread orte_allocation_required";

const NEEDLESS: Treatment = Treatment::Ignore("that Tutti does not need");

/// The first row that has the name counts.
const ROWS: &[(&str, Treatment)] = &[
    ("*_verbose ras_base_launch_orted_on_hn", NEEDLESS),
    (
        "hwloc_* ras ras_* rmaps rmaps_* orte_allocation_required orte_rankfile \
         orte_default_dash_host orte_set_default_slots prte_set_default_slots orte_fork_agent \
         prte_fork_agent orte_launch_agent prte_launch_agent",
        Treatment::Report("for where or how ranks run, which Tutti does not obey"),
    ),
    // GPU buffers need no switch, and packages ship files that turn these off.
    ("mpi_cuda_support opal_cuda_support", Treatment::Accept),
    (
        "btl_base_include btl_base_exclude",
        Treatment::Report("for choosing transports, which in Tutti only `btl` does"),
    ),
    (
        "oob_tcp_if_exclude",
        Treatment::Report("for the launcher's network, which oob_tcp_if_include chooses in Tutti"),
    ),
    (
        "coll_tuned_*",
        Treatment::Ignore("for its own collective algorithms (see `tutti info bcol` for Tutti's)"),
    ),
    (
        "btl_*_accelerator_* btl_*_atomic_flags btl_*_bandwidth btl_*_flags btl_*_free_list_inc \
         btl_*_free_list_max btl_*_free_list_num btl_*_get_alignment btl_*_get_limit \
         btl_*_max_send_size btl_*_min_rdma_pipeline_size btl_*_put_alignment btl_*_put_limit \
         btl_*_rcache btl_*_rdma_pipeline_frag_size btl_*_rdma_pipeline_send_length \
         btl_*_rndv_eager_limit btl_*_backing_directory btl_*_fbox_size btl_*_max_inline_send \
         btl_*_memcpy_limit btl_*_segment_size btl_openib_latency btl_self_latency btl_sm_latency \
         btl_tcp_latency btl_vader_latency btl_tcp_endpoint_cache btl_tcp_progress_thread \
         btl_tcp_use_nagle btl_tcp_warn_* btl_openib_allow_ib btl_openib_cpc_* btl_openib_want_* \
         btl_openib_warn_* mpi_abort_* mpi_add_procs_cutoff mpi_event_tick_rate mpi_leave_pinned* \
         mpi_oversubscribe mpi_param_check mpi_preconnect_* mpi_show_handle_leaks \
         mpi_warn_on_fork pml_base_check_pml pml_ob1_free_list_inc pml_ob1_free_list_max \
         pml_ob1_free_list_num pml_ob1_max_rdma_per_request pml_ob1_max_send_per_range \
         pml_ob1_recv_pipeline_depth pml_ob1_send_pipeline_depth pml_ob1_use_all_rdma \
         pml_ucx_devices pml_ucx_multi_send_nb pml_ucx_opal_mem_hooks pml_ucx_tls",
        NEEDLESS,
    ),
];

/// Frameworks and components: each name, and all that starts with it and `_`.
const NEEDLESS_PARTS: &str = "accelerator allocator bml btl_ofi btl_portals4 btl_smcuda btl_uct \
    btl_usnic coll errmgr ess fbtl fcoll fs grpcomm hook hwloc io iof memory mpool mtl odls ompi \
    oob op opal orte osc part patcher plm pmix pml_cm pml_monitoring prte rcache rml routed \
    sharedfp shmem smsc spml threads topo vprotocol";

/// The components of Open MPI's releases.
const COMPONENTS: [(&str, &str); 4] = [
    ("accelerator", "cuda null rocm ze"),
    ("btl", "mx ofi openib portals4 scif self sm smcuda tcp uct udapl ugni usnic vader"),
    ("pml", "bfo cm crcpw csum monitoring ob1 ucx v yalla"),
    ("bcol", "basesmuma iboffload ptpcoll"),
];

/// Whether Open MPI has a component of that name, which is then no slip for another.
pub fn is_open_mpi_component(framework: &str, name: &str) -> bool {
    COMPONENTS.iter().any(|row| row.0 == framework && row.1.split(' ').any(|known| known == name))
}

/// The treatment, and whether the name was known to its end. If not, it may be a slip.
pub(crate) fn treatment(Setting { name, value, source }: &Setting) -> Option<(Treatment, bool)> {
    let is_in = |list| find(list, name).is_some();
    if is_in(ASK_FOR_QUIET)
        || matches!(source, Source::Environment { .. }) && is_in(OF_LAUNCHERS)
        || value::flag(value.trim()) == Ok(false) && is_in(OFF_ALREADY)
        || value::flag(value.trim()) == Ok(true) && is_in(ON_ALREADY)
    {
        return Some((Treatment::Accept, true));
    }
    let belongs_to =
        |part| name.strip_prefix(part).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
    let in_row = |&(list, treatment)| {
        let pattern = find(list, name)?;
        Some((treatment, !pattern.ends_with('*') && !pattern.starts_with('*')))
    };
    let in_part = || NEEDLESS_PARTS.split(' ').any(belongs_to).then_some((NEEDLESS, false));
    ROWS.iter().find_map(in_row).or_else(in_part)
}

fn find(list: &'static str, name: &str) -> Option<&'static str> {
    // Names are case-sensitive, which patterns are not.
    let fits = |pattern: &&str| match pattern.split_once('*') {
        Some((start, _)) => name.starts_with(start) && matches(pattern, name),
        None => *pattern == name,
    };
    list.split(' ').find(fits)
}
