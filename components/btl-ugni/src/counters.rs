tutti_abi::counters! {
    pub struct Counters {
        bytes_sent: "Bytes sent, put or got",
        connections: "Pairs of mailboxes set up",
        mailbox_blocks: "Blocks of mailboxes registered",
        smsg_sends: "Messages that went whole through a mailbox",
        eager_sends: "Messages left for the receiver to get",
        credit_stalls: "Times that an endpoint joined the wait list for lack of credit",
        local_cq_stalls: "Times that work waited for room in a local completion queue",
        remote_cq_overruns: "Overruns of the remote completion queue, each recovered",
        deferred: "Eager gets and their replies that waited on the retry list",
        smsg_fragments: "Fragments made for short messages",
        rdma_fragments: "Fragments made for transfers",
        eager_buffers: "Registered eager buffers made",
        fma_posts: "Transfers posted to FMA",
        bte_posts: "Transfers posted to the block transfer engine",
        gets: "Gets of the program's memory",
        puts: "Puts into the program's memory",
        rdma_retries: "Transfers that failed and were posted again",
    }
}
