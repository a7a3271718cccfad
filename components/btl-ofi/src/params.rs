tutti_abi::params! {
    pub struct Params {
        /// The libfabric to open, by name or by path.
        library: Text = "libfabric.so.1", level "3";

        /// The providers that may be used, in order of preference, such as `cxi` or `tcp;ofi_rxm`. Empty
        /// means cxi, efa, opx and psm3, and if the BTL is named, any other that is not excluded.
        provider_include: List = "", level "1", conflicts "provider_exclude",
            full_synonym "opal_common_ofi_provider_include", full_synonym "mtl_ofi_provider_include";

        /// The providers that are never used. Setting it replaces the default.
        provider_exclude: List = "shm,sm2,lnx,sockets,udp,ofi_rxd,rstream,usnic,psm", level "1",
            full_synonym "opal_common_ofi_provider_exclude", full_synonym "mtl_ofi_provider_exclude";

        /// The adapters that may be used, by the names that `fi_info` gives their domains. Each rank and
        /// channel takes one of those nearest to it.
        if_include: List = "", level "2";

        /// Open MPI's choice of a network for its `cm` PML. With `ofi` in it, this BTL counts as named,
        /// whatever `btl` says.
        mtl: List = "", level "3", full_synonym "mtl";

        /// Longest packet, unless the provider's messages end sooner. Beyond 16k, cxi and ofi_rxm add a
        /// rendezvous of their own.
        packet_size: Bytes = "16k", max "1m", agreed_by "peers";

        /// Longest message that is sent before its receive is posted. A longer one is read from its
        /// sender's memory, which takes a round trip more and two copies fewer.
        eager_limit: Bytes = "24k", max "16m";

        /// Receives that are kept posted. Packets beyond them wait in the provider, or in the network.
        receives: Count = "64", min "1", max "4k";

        /// Packets that may be on their way to one peer before it confirms them.
        credits: Count = "64", min "2", max "4k", agreed_by "peers";

        /// Most buffers for sending. When all are in use, sends wait.
        free_list_max: Count = "1024", min "2", fallback "-1";

        /// In a burst of messages up to this long, all but the first few are gathered into one packet,
        /// which leaves at the next wait or within a millisecond. 0 turns that off.
        coalesce_limit: Bytes = "1k";

        /// What is asked of the provider beyond messages. Over TCP, `auto` leaves out atomics, which
        /// would only be emulated, and slow all else down. Over psm3 it asks for nothing, since a read crawls
        /// while its target sleeps.
        remote_memory: Choice = "auto", choices "auto,atomics,rma,none", agreed_by "peers";

        /// Ask the provider to reach GPU memory itself, which can slow its other traffic. `auto` asks in a
        /// process that has loaded a GPU's driver before MPI_Init. Otherwise such data goes as packets.
        device_memory: Choice = "auto", choices "auto,true,false";

        /// How long the provider may refuse a first message to a peer before the job ends with an error.
        connect_timeout: Duration = "60s", min "10ms", level "2";

        /// How long a rank that is finishing waits for a peer to confirm its last messages.
        close_timeout: Duration = "10s";
    }
}

tutti_abi::counters! {
    pub struct Counters {
        addresses: "Peers' addresses given to the provider",
        injected: "Packets that the provider copied at once",
        packets_sent: "Other packets sent",
        coalesced: "Messages that joined an earlier one's packet",
        early: "Packets that came before their turn",
        stalls: "Sends refused for want of credit or of a buffer",
        retries: "Operations that the provider asked to be repeated",
        registrations: "Regions registered",
        puts: "Writes to a peer's memory",
        gets: "Reads from a peer's memory",
        atomics: "Atomic operations on a peer's memory",
    }
}
