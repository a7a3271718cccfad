//! Names that Open MPI has and Tutti has no need of, so that existing job scripts run.
//!
//! Only names that nothing declares are looked up here. A trailing `*` matches any ending.

/// What to do with such a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// It asks for quiet, or for what is already so.
    Accept,
    /// It has no effect, and the user is told.
    Ignore,
}

const ACCEPTED: &[&str] = &[
    "btl_base_warn_component_unused",
    "mca_base_component_show_load_errors",
    "mca_component_show_load_errors",
    "opal_warn_on_missing_libcuda",
    "rmaps_base_oversubscribe",
];

/// Frameworks and components: each name, and all that starts with it and `_`.
const IGNORED_PARTS: &[&str] = &[
    "accelerator",
    "allocator",
    "btl_ofi",
    "btl_portals4",
    "btl_smcuda",
    "btl_uct",
    "btl_usnic",
    "coll",
    "errmgr",
    "ess",
    "fbtl",
    "fcoll",
    "fs",
    "grpcomm",
    "hook",
    "hwloc",
    "io",
    "iof",
    "memory",
    "mpool",
    "mtl",
    "odls",
    "ompi",
    "oob",
    "op",
    "opal",
    "orte",
    "osc",
    "part",
    "patcher",
    "plm",
    "pmix",
    "pml_cm",
    "pml_monitoring",
    "prte",
    "ras",
    "rcache",
    "rmaps",
    "rml",
    "routed",
    "sharedfp",
    "shmem",
    "spml",
    "topo",
    "vprotocol",
];

const IGNORED: &[&str] = &[
    "btl_openib_allow_ib",
    "btl_openib_cpc_*",
    "btl_openib_want_*",
    "btl_openib_warn_*",
    "btl_sm_backing_directory",
    "btl_vader_backing_directory",
    "mpi_abort_*",
    "mpi_cuda_support",
    "mpi_leave_pinned*",
    "mpi_oversubscribe",
    "mpi_param_check",
    "mpi_preconnect_*",
    "mpi_warn_on_fork",
    "pml_ucx_devices",
    "pml_ucx_tls",
];

pub(crate) fn treatment(name: &str) -> Option<Treatment> {
    let belongs_to = |part: &&str| {
        name.strip_prefix(part).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    };
    if ACCEPTED.contains(&name) {
        Some(Treatment::Accept)
    } else if IGNORED_PARTS.iter().any(belongs_to) || IGNORED.iter().any(matches) {
        Some(Treatment::Ignore)
    } else {
        None
    }
}
