tutti_abi::params! {
    pub struct Params {
        /// Longest message that is sent before its receive is posted. Higher saves a handshake;
        /// lower bounds the memory that early messages take at the receiver.
        eager_limit: Bytes = "64k", max "64m";

        /// Longest piece of a message. Pieces let the receiver copy out while the sender copies in:
        /// smaller ones start that sooner, and longer ones are copied faster. At most a quarter of
        /// ring_size is used, and less where many ranks share mpi_shared_memory_budget. Up to four pieces
        /// go as one where there is room and that keeps no receiver waiting.
        max_send_size: Bytes = "64k", min "128", max "16m";

        /// Size of the pieces of a message that would make only a few of max_send_size, or that is
        /// not contiguous. One that fits in max_send_size goes whole in MPI_Sendrecv and in a blocking
        /// collective's exchanges, and a contiguous one in a non-blocking send on a crowded host. It is not used
        /// in a burst of messages, or while a rank has other long messages under way.
        min_send_size: Bytes = "16k", min "128", max "16m";

        /// Room for payloads in a queue that has grown, rounded up to a power of two and to 4k. More lets a
        /// sender run further ahead, and finds fewer lines still in the reader's cache, but takes more
        /// memory. 0 means 512k from Zen 5 on, and 1m on other processors.
        ring_size: Bytes = "0", max "256m";

        /// Messages that each queue holds, rounded up to a power of two.
        ring_slots: Count = "256", min "8", max "32k";

        /// When a cache line takes at least this long to come from the receiver, as from another socket
        /// or chiplet, long messages are written to its queue with stores that bypass the caches. The
        /// limit is half as long again on Intel's processors, and three times as long from Zen 5 on.
        /// 0 means always. With any other value it is never done where ranks outnumber cores.
        streaming_latency: Duration = "70ns";

        /// Senders to whom a rank gives a queue of their own, which is faster than the one that the
        /// rest share. Each costs memory, and a little time in every poll. A sender that has gone
        /// quiet gives its queue up to one that is busy.
        fbox_max: Count = "16", max "1k";

        /// Messages that a rank sends to a peer before it takes a queue of its own there.
        fbox_threshold: Count = "16";

        /// Room that comes with such a queue when it grows, in blocks of max_send_size. A rank sends in the
        /// part that it has last read, which is in its cache, so traffic in both directions is faster.
        fbox_blocks: Count = "12", max "128";

        /// How long messages are moved in one copy: `cma` for the kernel's cross-memory attach, or
        /// `none`. Where the kernel refuses, they are copied twice.
        single_copy_mechanism: Choice = "cma", choices "cma=1,none=3", fallback "xpmem,knem,emulated", level "3";

        /// Shortest message that is moved in one copy. Below it, a system call costs more than the
        /// second copy does.
        single_copy_min: Bytes = "64k";
    }
}
