tutti_abi::params! {
    pub struct Params {
        /// Compose collectives over several hosts of steps within each host and steps among one
        /// rank per host, so that only that rank uses the network.
        enable: Flag = "true", agreed_by "peers", full_synonym "bcol_base_hierarchy";
        /// Most bytes that the one rank of a host holds for the others in a gather, scatter,
        /// all-gather or all-to-all. Beyond it every rank uses the network itself, and saves copies.
        limit: Bytes = "256k", agreed_by "peers", full_synonym "bcol_base_hierarchy_limit";
        /// Ranks of each host that share the network's load in a long broadcast or reduction.
        lanes: Count = "4", min "1", agreed_by "peers";
        /// Longest broadcast or reduction that goes whole through one rank of each host. A longer one
        /// is shared among the lanes, and its parts overlap within and between hosts.
        whole_limit: Bytes = "1m", agreed_by "peers";
    }
}
