tutti_abi::params! {
    pub struct Params {
        /// The UCC library to open, by name or by path.
        library: Text = "libucc.so.1", level "3";

        /// Also give UCC reductions of floating-point numbers. It combines them in an order of its own,
        /// so their last bits may differ from those of other BCOLs, and from rank to rank.
        float_reductions: Flag = "false", level "2", agreed_by "peers";
    }
}

tutti_abi::counters! {
    pub struct Counters {
        barrier: "Barriers that UCC took",
        bcast: "Broadcasts that UCC took",
        gather: "Gathers that UCC took",
        scatter: "Scatters that UCC took",
        allgather: "All-gathers that UCC took",
        alltoall: "All-to-alls that UCC took",
        reduce: "Reductions to a root that UCC took",
        allreduce: "All-reductions that UCC took",
        nonblocking: "Those of them all that were non-blocking",
        persistent: "Those of them all that were starts of persistent ones",
        on_devices: "Those of them all that UCC took in a GPU's memory",
        declined: "Calls that were left to another BCOL",
        teams: "UCC teams made",
    }
}
