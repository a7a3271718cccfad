tutti_abi::params! {
    pub struct Params {
        /// Use only these interfaces, given by name or as networks such as 10.1.0.0/16.
        if_include: List = "", conflicts "if_exclude", level "1", syntax "interfaces";

        /// Use all interfaces but these, given by name or as networks. Setting it replaces the
        /// default. A job on one host that names no interface uses loopback alone.
        if_exclude: List = "127.0.0.1/8,::1/128,sppp", level "1", syntax "interfaces";

        /// Leave out the addresses of one IP version: 4 or 6.
        disable_family: Choice = "0", choices "0=0,4=4,6=6", level "2";

        /// Lowest IPv4 port to listen on, for a firewall's sake. Each rank takes one port.
        port_min_v4: Count = "1024", min "1", max "65535", level "2";

        /// How many IPv4 ports, from port_min_v4 on, may be used.
        port_range_v4: Count = "64511", min "1", max "65535", level "2";

        /// As port_min_v4, for IPv6.
        port_min_v6: Count = "1024", min "1", max "65535", level "2";

        /// As port_range_v4, for IPv6.
        port_range_v6: Count = "64511", min "1", max "65535", level "2";

        /// Connections over each interface among which a long message is shared. More can fill a
        /// fast link that one connection cannot.
        links: Count = "1", min "1", max "64";

        /// A rank that has more connections than this closes those that have been idle for half a
        /// second, and opens them again when it needs them.
        kept_connections: Count = "1024";

        /// Each socket's send buffer. At 0 the kernel sizes it as it goes, which is usually best.
        sndbuf: Bytes = "0", max "1g";

        /// Each socket's receive buffer. At 0 the kernel sizes it as it goes.
        rcvbuf: Bytes = "0", max "1g";

        /// The kernel's congestion control to use, such as dctcp. With `auto` it is the system's,
        /// unless that is BBR, whose pacing suits long paths and holds back a cluster's bursts.
        congestion: Text = "auto";

        /// Longest message that is sent before its receive is posted. Higher saves a round trip;
        /// lower bounds the memory that early messages take at the receiver.
        eager_limit: Bytes = "128k", max "16m";

        /// Longest piece of a message that is eager or not contiguous. Smaller pieces overlap
        /// packing with sending, and each costs a system call.
        max_send_size: Bytes = "128k", min "128", max "16m";

        /// In a burst of messages up to this long, all but the first few are gathered into one
        /// write, which leaves at the next wait or within a millisecond. 0 turns that off.
        coalesce_limit: Bytes = "4k", max "64k";

        /// Longer messages of a burst, up to this long, are written one by one, and the kernel
        /// gathers them into full packets. They are held no longer. 0 turns that off.
        cork_limit: Bytes = "16k";

        /// How long to try a peer's addresses before the job ends with an error.
        connect_timeout: Duration = "30s", min "10ms", level "2";

        /// How long a peer's host may be silent before the connection counts as lost. The host of
        /// a rank that only computes still answers.
        link_timeout: Duration = "60s", min "2s", level "2";

        /// How long an incoming connection has to prove that it belongs to the job.
        handshake_timeout: Duration = "10s", min "10ms";
    }
}
