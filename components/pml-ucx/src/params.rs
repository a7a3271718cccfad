tutti_abi::params! {
    pub struct Params {
        /// The UCX library to load: a path, or a name for the dynamic loader to find.
        library: Text = "libucp.so.0", level "3";
        /// UCX workers, over which communicators are spread; the same on all ranks. Threads that
        /// wait for different ones move data at the same time, but each costs memory, connections and
        /// time in every poll.
        num_workers: Count = "1", min "1", max "16";
        /// How long MPI_Finalize waits for peers to acknowledge that endpoints are closing.
        close_timeout: Duration = "2s";
    }
}
