tutti_abi::params! {
    pub struct Params {
        /// Use only these devices or ports, such as mlx5_0,mlx5_1:2.
        if_include: List = "", conflicts "if_exclude", level "1";

        /// Use all devices and ports but these.
        if_exclude: List = "", level "1";

        /// Most ports to use, or -1 for as many as can be, which is 4. Those on the rank's own
        /// socket are preferred.
        max_btls: Int = "-1", min "-1", level "2";

        /// Which of a port's addresses to use. At -1, RoCE v2 with an IPv4 address is preferred on
        /// Ethernet, and the first is taken on InfiniBand.
        gid_index: Int = "-1", min "-1", max "255", level "2";

        /// The InfiniBand partition, or 0 for the first of which the port is a full member.
        pkey: Count = "0", max "65535", level "2", deprecated "ib_pkey_val";

        /// Longest packet on the wire. `auto` is the smaller of the two ports' active MTUs.
        mtu: Choice = "auto", choices "auto=0,256B=1,512B=2,1k=3,2k=4,4k=5", deprecated "ib_mtu";

        /// The ports' shares of a long message, in Mbit/s and in the order of the ports; the last
        /// figure serves for the rest. 0 is the port's own rate.
        bandwidth: List = "0";

        /// Receive queues by rising size, separated by colons; a message takes the first that it
        /// fits. `P,size,count,low mark,credits per update` is one for each peer, under credits.
        /// `S,size,count,low mark,sends per peer,first count,limit` is shared by all peers, which
        /// saves memory. Only size and count are needed. All ranks must have the same sizes. A
        /// job too large for a connection to each queue uses only the first shared one of 8k or more.
        receive_queues: Text = "P,256,128:S,12288,512:S,65536,128", syntax "receive_queues";

        /// Send buffers of each size that are made at the start.
        free_list_num: Count = "8", min "1", max "64k", at_most "free_list_max";

        /// Most send buffers of each size, or -1 for no limit. It bounds pinned memory, and how far
        /// a sender can run ahead.
        free_list_max: Int = "-1", min "-1";

        /// Send buffers that are added when they run out.
        free_list_inc: Count = "32", min "1", max "64k";

        /// Longest message that is sent before its receive is posted. Higher saves a round trip;
        /// lower bounds the memory that early messages take at the receiver.
        eager_limit: Bytes = "12k", max "16m";

        /// Longest piece of a message that is copied. At most the last receive queue's size is used.
        max_send_size: Bytes = "64k", min "128", max "8m";

        /// Longest packet that is written into the request itself, which saves the adapter a read
        /// and makes send queues larger. -1 is as much of 256 as the device takes.
        max_inline_data: Int = "-1", min "-1", max "4k", deprecated "ib_max_inline_data";

        /// Requests that each connection may have with the adapter. More wait in software.
        send_queue_size: Count = "64", min "1";

        /// Packets for one peer that may wait for credit or a connection before sends wait too, and
        /// likewise reads, writes and atomics that wait for the adapter.
        backlog_size: Count = "64", min "1";

        /// Completions that each port can hold. Half is for posted receives and a quarter for sends.
        cq_size: Count = "16k", min "16", deprecated "ib_cq_size";

        /// Whether busy peers write short messages straight into a ring in each other's memory: 0
        /// for no, and 1 or -1 for yes. A rank that has a ring sleeps for a millisecond at most.
        use_eager_rdma: Int = "-1", min "-1", max "1";

        /// Packets from a peer after which it is offered a ring.
        eager_rdma_threshold: Count = "16";

        /// Slots in a ring.
        eager_rdma_num: Count = "16", min "1", max "16k";

        /// Longest message that goes through a ring. The receiver checksums each.
        eager_rdma_size: Bytes = "2k", max "64k";

        /// Most peers that are given a ring. Each costs memory, and a little time in every poll.
        max_eager_rdma: Count = "16";

        /// Whether short messages are gathered into one packet while they wait for credit, and in a
        /// burst, of which the first four never wait.
        use_message_coalescing: Flag = "true";

        /// Shortest message that is moved by RDMA. Shorter ones are copied, and pin nothing.
        min_rdma_size: Bytes = "12k";

        /// Shortest message that is shared among the rails.
        min_rdma_pipeline_size: Bytes = "256k";

        /// Longest single RDMA read or write, and so the most that is repeated for each when a rail
        /// fails.
        rdma_pipeline_frag_size: Bytes = "1m", min "1k", max "1g";

        /// Memory that may stay pinned after its message has gone, so that the next from the same
        /// buffer need not register it. 0 turns the cache off.
        reg_cache_size: Bytes = "1g";

        /// Most registrations that the cache keeps.
        reg_cache_entries: Count = "1k";

        /// How long a peer may leave a request to connect unanswered before it counts as
        /// unreachable. One that is computing answers within two seconds; raise this for ranks that
        /// a debugger may stop.
        connect_timeout: Duration = "60s";

        /// The adapter sends a packet again after 4.096 microseconds times 2 to this power. With
        /// ib_retry_count it sets how long a dead rail takes to show: 30 seconds by default.
        ib_timeout: Count = "20", max "31";

        /// How often the adapter sends a packet again before the rail has failed.
        ib_retry_count: Count = "7", max "7";

        /// The pause when a shared receive queue is empty, as InfiniBand's code: 12 is 0.64 ms, and
        /// 25 is 61 ms.
        ib_min_rnr_timer: Count = "12", max "31";

        /// How often to try a shared receive queue that is empty. 7 is for ever.
        ib_rnr_retry: Count = "7", max "7";

        /// Reads and atomics that a connection may have under way.
        ib_qp_ous_rd_atom: Count = "4", min "1", max "255";

        /// Reads and atomics that a connection answers at once.
        ib_max_rdma_dst_ops: Count = "4", min "1", max "255";

        /// The InfiniBand service level.
        ib_service_level: Count = "0", max "15";

        /// The traffic class of packets that have a routing header. On RoCE v2 it is four times the
        /// DSCP: 104 selects a lossless class that the switches know by DSCP 26.
        traffic_class: Count = "0", max "255", level "2";
    }
}

impl Params {
    /// The share of a completion queue that growing windows leave for peers yet to come.
    pub fn spare_receives(&self) -> usize {
        self.cq_size / 8
    }
}
