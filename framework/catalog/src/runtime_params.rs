//! The parameters of the library itself, by their full names.

tutti_abi::params! {
    /// What the core and the engine may be told.
    pub struct RuntimeParams {
        /// Print which components were chosen, and why the others lost, as `mpiexec --explain` does.
        mpi_explain: Flag = "false", level "1";
        /// Print the components' counters at the end of the job, as `mpiexec --stats` does.
        mpi_stats: Flag = "false", level "1", agreed_by "job";
        /// Give up the core as soon as there is nothing to do. Tutti does so by itself when a job
        /// has more ranks than cores; set this when it shares them with other work.
        mpi_yield_when_idle: Flag = "false", level "2";
        /// Where ranks share cores, one that waits may move to a core that has fewer ranks and no
        /// more work. It stays within the cores that it is bound to.
        mpi_balance_cores: Flag = "true", level "4";
        /// How long a wait spins before it starts to offer its core to other processes. Longer
        /// answers a late message a little sooner.
        mpi_spin_time: Duration = "50us";
        /// How long a wait stays awake before it sleeps. A sleeping rank uses no processor, but
        /// takes tens of microseconds to wake. A wait also sleeps, and does not yield, while other
        /// processes hold on to a yielded core for an eighth of this time or more.
        mpi_awake_time: Duration = "5ms";
        /// How many channels a rank opens if its program asks for MPI_THREAD_MULTIPLE. Threads whose
        /// communicators are on different channels run in parallel, and each channel that is used has
        /// queues and connections of its own. 0 means one for each of the rank's cores, up to 8.
        mpi_channels: Count = "0", max "16", level "2";
        /// Look for mistakes in the program's use of MPI, as `mpiexec --check` does. It is slow.
        mpi_check: Flag = "false", level "1", agreed_by "peers";
        /// A folder that all hosts see, for a profile of the job, as with `mpiexec --profile`.
        mpi_profile: Text = "", level "1", agreed_by "peers";
        /// Add a timeline to the profile, as `mpiexec --trace` does.
        mpi_trace: Flag = "false", level "1", agreed_by "peers";
        /// Most calls and ends of messages in that timeline. Each rank has an equal share, and keeps
        /// its first.
        mpi_trace_events: Count = "1m", level "2";
        /// End a job in which ranks are certain to wait for each other for ever. Turn it off to
        /// keep such a job for a debugger; `tutti status` still shows what they wait for.
        mpi_find_deadlocks: Flag = "true", level "2";
        /// Show a backtrace when a rank dies of a signal for which the program has no handler.
        mpi_backtrace: Flag = "true", level "2";
        /// Seconds for which a rank that crashes or aborts is held, having printed its process id, so
        /// that a debugger can attach to it. -1 holds it until the job is ended.
        opal_abort_delay: Int = "0", level "2", synonym "mpi_abort_delay";
        /// Go on when ranks die, and let the program recover with the MPIX_ calls for fault
        /// tolerance, as `mpiexec --with-ft ulfm` does.
        mpi_ft_enable: Flag = "false", level "2", agreed_by "peers";
        /// How long MPI_Comm_connect waits to be accepted, unless its info has a `timeout`.
        mpi_connect_timeout: Duration = "10min";
        /// How long the messages may take that test a fabric in MPI_Init, before the job falls back
        /// on the next transport. 0 leaves the test out.
        mpi_fabric_timeout: Duration = "5s", level "2";
        /// A folder that all hosts see, in which MPI_Publish_name keeps names. Without it a name is
        /// known only in its own job and on its own host.
        mpi_names_folder: Text = "";
        /// Shared memory that a host's ranks may take in all for what only makes them faster: two thirds
        /// for the transports' queues, and the rest for collectives. Each rank has an equal share.
        mpi_shared_memory_budget: Bytes = "384m", level "3";
        /// Kinds of memory that the program means to use, as with `mpiexec --memory-alloc-kinds`. It
        /// changes only what the info key of this name reports: GPU buffers work without it.
        mpi_memory_alloc_kinds: List = "", level "3";
        /// The length of the pinned buffers through which a GPU's data goes. Longer ones take fewer
        /// driver calls, and delay the start of a message.
        accelerator_base_chunk: Bytes = "512k", min "64", max "1g";
        /// Most of those buffers that a rank keeps for each GPU context. While all are in use, further
        /// copies do not overlap with the transport.
        accelerator_base_chunks: Count = "32", min "1";
        /// GPU memory that a rank allocates, at its first long message to a GPU of its own host, for
        /// copies from device to device. With 0, they go through the host's memory.
        accelerator_base_ipc_bytes: Bytes = "16m", level "3";
        /// Most ranks of a communicator that copy or split it by gathering a record from each. More
        /// take a few all-reduces instead, whose length does not grow with their number.
        mpi_gather_ranks: Count = "512", agreed_by "peers";
        /// Most contexts that a rank uses, of which each communicator takes five. The PML may allow
        /// fewer. A low value tests their reuse.
        mpi_contexts: Count = "4g", min "32", level "9";
        /// Most collectives of one form on a communicator that have different tags, rounded down to
        /// a power of two. The PML may allow fewer. A low value tests the wrap of the tags.
        bcol_base_tags: Count = "16m", min "2", level "9", agreed_by "peers";
    }
}

impl RuntimeParams {
    /// Where `--profile` and `--trace` write, unless they are told.
    pub const PROFILE_FOLDER: &str = "tutti-profile";

    /// `None` unless the job is profiled.
    pub fn profile_folder(&self) -> Option<std::path::PathBuf> {
        let named = Some(self.mpi_profile.as_str()).filter(|name| !name.is_empty());
        named.or(self.mpi_trace.then_some(Self::PROFILE_FOLDER)).map(Into::into)
    }
}
