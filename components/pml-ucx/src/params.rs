tutti_abi::params! {
    pub struct Params {
        /// The UCX library to load: a path, or a name for the dynamic loader to find.
        library: Text = "libucp.so.0", level "3";
        /// UCX workers of each channel, over which its communicators are spread. Each has its own
        /// matching queues, and costs memory, connections and time in every poll.
        num_workers: Count = "1", min "1", max "16", agreed_by "peers";
        /// Most memory for messages that have come before their receives, counting each as one of
        /// UCX's 8 KiB buffers at least. Beyond it sends end only when they are received, unless this
        /// rank cannot go on without taking more.
        unexpected_limit: Bytes = "128m", min "64k", level "2";
        /// How long a rank that is at unexpected_limit blocks on a sender that it holds back before
        /// it takes more. One that only tests, or blocks on other ranks, holds out 8 times as long,
        /// and again before each further doubling.
        unexpected_patience: Duration = "2s";
        /// Give UCX the addresses of GPU buffers, if it is 1.19 or later and says that it takes them.
        /// Otherwise they go through pinned buffers.
        device_memory: Flag = "true", level "3";
        /// How long MPI_Finalize waits for peers to acknowledge that endpoints are closing.
        close_timeout: Duration = "2s";
    }
}
