tutti_abi::params! {
    pub struct Params {
        /// Use the first active port among these devices or ports, such as mlx5_0,mlx5_1:2. The
        /// ports that the ranks choose must reach one another. One that UCX_NET_DEVICES lists is
        /// preferred.
        if_include: List = "", conflicts "if_exclude", level "1";

        /// Use none of these devices and ports.
        if_exclude: List = "", level "1";

        /// Which of the port's addresses to use. At -1, RoCE v2 with an IPv4 address is preferred
        /// on Ethernet, and the first is taken on InfiniBand.
        gid_index: Int = "-1", min "-1", max "255", level "2";

        /// The InfiniBand partition, or 0 for the first of which the port is a full member.
        pkey: Count = "0", max "65535", level "2";

        /// Most ranks in a team that it serves. Each rank has a queue pair for every other, and
        /// pins twice receives_ahead times max_frag_size for each.
        max_ranks: Count = "64", min "2", agreed_by "peers";

        /// Whether it also serves teams that have several ranks on a host. Meant for tests.
        share_hosts: Flag = "false", level "7", agreed_by "peers";

        /// Longest piece of a block that one message carries. Longer blocks are pipelined. It must
        /// be the same on all ranks.
        max_frag_size: Bytes = "16k", min "64", max "1g";

        /// Receives that are kept posted for each peer, and sends to it that may be under way.
        receives_ahead: Count = "8", min "1", max "128";

        /// Fragments of one collective that may be posted and not yet released.
        max_pipeline_depth: Count = "8", min "1";

        /// A team's credits: tasks that may be posted and not yet released.
        max_mqe_tasks: Count = "1024", min "1";

        /// Fragments that a team starts with.
        free_list_num: Count = "8", min "1", max "64k", at_most "free_list_max";

        /// Most fragments that a team may have, or -1 for no limit.
        free_list_max: Int = "-1", min "-1";

        /// Fragments that are added when they run out.
        free_list_inc: Count = "32", min "1", max "64k";

        /// How long the packets that test a team's paths may take, before its collectives go to the
        /// next BCOL.
        path_timeout: Duration = "5s";

        /// The adapter sends a packet again after 4.096 microseconds times 2 to this power.
        ib_timeout: Count = "20", max "31";

        /// How often the adapter sends a packet again before the peer counts as lost.
        ib_retry_count: Count = "7", max "7";

        /// The pause of a sender that has used up the receives posted for it, as InfiniBand's code:
        /// 12 is 0.64 ms.
        ib_min_rnr_timer: Count = "12", max "31";

        /// The InfiniBand service level.
        ib_service_level: Count = "0", max "15";

        /// The traffic class of packets that have a routing header. On RoCE v2 it is four times the
        /// DSCP: 104 selects a lossless class that the switches know by DSCP 26.
        traffic_class: Count = "0", max "255", level "2";
    }
}
