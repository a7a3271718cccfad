tutti_abi::counters! {
    /// How often each algorithm was chosen.
    pub struct Counters {
        barrier_rounds: "Rounds of barriers",
        bcast_tree: "Broadcasts down a tree",
        bcast_tree_parents: "Broadcasts down a tree in which this rank had children",
        bcast_scatter: "Broadcasts by a scatter and an all-gather",
        bcast_chain: "Broadcasts relayed in segments",
        gather_linear: "Gathers straight to the root",
        gather_tree: "Gathers up a tree",
        scatter_linear: "Scatters straight from the root",
        scatter_tree: "Scatters down a tree",
        allgather_doubling: "All-gathers by recursive doubling",
        allgather_bruck: "All-gathers by Bruck's algorithm",
        allgather_ring: "All-gathers round a ring",
        alltoall_bruck: "All-to-alls by Bruck's algorithm",
        alltoall_windows: "Windows of pairwise all-to-all exchanges",
        reduce_tree: "Reductions up a tree",
        reduce_halving: "Reductions by recursive halving and a gather",
        allreduce_doubling: "All-reduces by recursive doubling",
        allreduce_halving: "All-reduces by recursive halving and doubling",
        allreduce_ring: "All-reduces round a ring",
        reduce_scatter_doubling: "Reduce-scatters by an all-reduce",
        reduce_scatter_pairwise: "Reduce-scatters by pairwise exchanges",
        scan_doubling: "Scans by recursive doubling",
    }
}
