tutti_abi::counters! {
    /// How often each algorithm was chosen.
    pub struct Counters {
        boards: "Communicators for which shared memory was set up",
        growths: "Times that a communicator has moved to more of it",
        slot_sets: "Sets of slots, for non-blocking or persistent collectives",
        in_slots: "Collectives that went through such slots",
        streamed_bytes: "Bytes written past the caches",
        lines_read: "Cache lines that trees have read of other ranks, and that any rank has read to reuse a buffer",
        socket_bytes: "Bytes that trees have read from another socket",
        barrier_flat: "Barriers in which all ranks watched all",
        barrier_tree: "Barriers up a tree",
        bcast: "Broadcasts",
        reduce_whole: "Chunks of reductions that were combined whole",
        reduce_slices: "Chunks of reductions of which each rank combined a slice",
        reduce_halves: "Chunks of all-reduces that a pair of ranks shared",
        reduce_tree: "Reductions up a tree",
        reduce_levels: "Chunks of reductions that were sliced at each level of a tree",
        reduce_scatter: "Reduce-scatters",
        allgather: "All-gathers",
        allgatherv: "All-gathers of blocks that may differ in length",
        alltoall: "All-to-alls",
        alltoallv: "All-to-alls of blocks that may differ in length",
        gather: "Gathers",
        scatter: "Scatters",
        scan: "Scans",
    }
}
