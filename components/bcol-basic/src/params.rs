tutti_abi::params! {
    pub struct Params {
        /// Rules that name an algorithm, such as `allreduce ring ranks=3-64 hosts=2- bytes=1m-`. The
        /// first that fits a call is used. Where none does, the other parameters decide.
        rules: List = "", agreed_by "peers",
            algorithms "barrier:direct,barrier:dissemination,bcast:tree,bcast:scatter,bcast:chain",
            algorithms "gather:linear,gather:tree,scatter:linear,scatter:tree",
            algorithms "allgather:direct,allgather:doubling,allgather:ring,alltoall:bruck,alltoall:pairwise",
            algorithms "reduce:tree,reduce:halving,reduce_scatter:doubling,reduce_scatter:pairwise",
            algorithms "allreduce:direct,allreduce:doubling,allreduce:halving,allreduce:ring";

        /// Most ranks of one host that each send to every other in a barrier, or in a short all-reduce
        /// or all-gather. That takes one step, and more messages.
        direct_ranks: Count = "8", agreed_by "peers";
        /// Longest all-reduce, and most bytes over all ranks of an all-gather, that goes so.
        direct_limit: Bytes = "1k", agreed_by "peers";

        /// A barrier's rounds multiply by this the ranks that each has heard from. More means fewer
        /// rounds, but more messages in each.
        barrier_radix: Count = "2", min "2", max "1024", agreed_by "peers";

        /// Fan-out of the tree for short broadcasts. More means a shallower tree, but more sends
        /// from its root.
        bcast_radix: Count = "4", min "2", max "1024", agreed_by "peers";
        /// Longest broadcast that goes whole down a tree. A longer one is split, so that every link
        /// carries a part at once, at the price of more messages.
        bcast_tree_limit: Bytes = "256k", agreed_by "peers";
        /// Size of the segments that a very long broadcast is relayed in, once it has four of them
        /// for each rank. Smaller ones fill the pipeline sooner, and cost more messages.
        bcast_segment: Bytes = "256k", min "1", max "1g", agreed_by "peers";

        /// Most ranks that always gather or scatter by a message each with the root. Larger teams
        /// use a tree for short blocks, which spares the root but forwards data.
        gather_linear_ranks: Count = "16", agreed_by "peers";
        /// Longest block that a larger team gathers or scatters through a tree.
        gather_tree_limit: Bytes = "4k", agreed_by "peers";

        /// Most bytes, over all ranks, that an all-gather moves in a logarithmic number of steps.
        /// More go round a ring, which takes a step per rank but needs no extra copy.
        allgather_doubling_limit: Bytes = "128k", agreed_by "peers";

        /// Fewest ranks for which short all-to-all blocks are bundled and forwarded, which saves
        /// messages and moves more bytes.
        alltoall_bruck_ranks: Count = "12", agreed_by "peers";
        /// Longest all-to-all block that is bundled and forwarded.
        alltoall_bruck_limit: Bytes = "256", agreed_by "peers";
        /// Ranks that one rank exchanges all-to-all blocks with at a time. More hides more latency,
        /// and congests the network more.
        alltoall_window: Count = "16", min "1", max "1m", agreed_by "peers";

        /// Longest reduction that goes whole up a tree. A longer one is split among the ranks,
        /// which shares the work and doubles the steps.
        reduce_tree_limit: Bytes = "64k", agreed_by "peers";
        /// Longest all-reduce in which ranks exchange whole vectors. A longer one is split among
        /// the ranks, which shares the work and doubles the steps.
        allreduce_doubling_limit: Bytes = "32k", agreed_by "peers";
        /// Least bytes per rank for which an all-reduce goes round a ring, if the ranks are not a
        /// power of two and the operation commutes. It moves less data in more steps.
        allreduce_ring_slice: Bytes = "512k", agreed_by "peers";
        /// Most bytes, over all ranks, for which a reduce-scatter is done as an all-reduce, in few
        /// steps. Above it, each rank is sent only its own block.
        reduce_scatter_doubling_limit: Bytes = "8k", agreed_by "peers";
    }
}
