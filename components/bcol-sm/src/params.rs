tutti_abi::params! {
    pub struct Params {
        /// Calls on a new communicator that are left to the next BCOL, so that a short-lived one
        /// never pays for shared memory.
        warm_up_calls: Count = "16", agreed_by "peers";
        /// A reduction of at least this many bytes ends the warm-up at once.
        warm_up_limit: Bytes = "64k", agreed_by "peers";
        /// Whether the `crowded_` parameters apply. With `auto`, they do where there are more ranks
        /// than cores.
        crowded: Choice = "auto", choices "auto,yes,no";

        /// Bytes that a rank posts at once. Smaller chunks stay in faster caches; larger ones take
        /// fewer steps. Each communicator uses up to seven for each rank, or ten for each of two
        /// ranks, and 33 for long broadcasts. It gets smaller ones while mpi_shared_memory_budget is short.
        chunk: Bytes = "32k", min "64", max "64m", agreed_by "peers";
        /// `chunk`, where there are more ranks than cores and each step costs a context switch.
        crowded_chunk: Bytes = "128k", min "64", max "64m", agreed_by "peers";

        /// Long chunks are written past the caches while a cache line takes at least this long to
        /// come from the next rank, as it does from another socket or chiplet. On Intel's
        /// processors it must take half as long again, and from Zen 5 on three times as long. 0 means
        /// always.
        streaming_latency: Duration = "70ns";

        /// Shortest broadcast that its receivers write past the caches. 0 means 16m from Zen 5 on, and
        /// never on other processors.
        streaming_min: Bytes = "0";

        /// Most ranks that all watch one another in a collective, which takes few steps. More form a
        /// tree along the caches and sockets, which takes more steps but far fewer reads.
        flat_ranks: Count = "16", min "2", agreed_by "peers";
        /// `flat_ranks`, where there are more ranks than cores.
        crowded_flat_ranks: Count = "64", min "2", agreed_by "peers";

        /// Bytes that a rank may combine needlessly so that a reduction takes one step. Beyond
        /// that, each rank combines only its own slice and a second step shares the results.
        whole_limit: Bytes = "4k", agreed_by "peers";
        /// `whole_limit`, where there are more ranks than cores.
        crowded_whole_limit: Bytes = "32k", agreed_by "peers";
        /// Two ranks each combine a half of an all-reduce that is longer than this and than a chunk.
        pair_limit: Bytes = "32k", agreed_by "peers";

        /// Longest broadcast that is not left to the next BCOL, or -1 for no limit. Shared memory
        /// copies twice, on several cores at once; messages may copy just once.
        bcast_limit: Int = "-1", min "-1", agreed_by "peers";
        /// Longest block of an all-gather that is not left to the next BCOL, or -1 for no limit.
        allgather_limit: Int = "-1", min "-1", agreed_by "peers";
        /// Longest block of an all-to-all that is not left to the next BCOL, or -1 for no limit. It also
        /// holds for one of varying lengths in which each of two ranks sends more than block_limit.
        alltoall_limit: Int = "256k", min "-1", agreed_by "peers";
        /// Longest block of a gather, a scatter, or an all-to-all of varying lengths that goes through
        /// the communicator's shared memory. A longer one goes as a message.
        block_limit: Bytes = "1k", agreed_by "peers";
        /// `block_limit`, where there are more ranks than cores.
        crowded_block_limit: Bytes = "16k", agreed_by "peers";

        /// Whether short non-blocking and persistent collectives are taken too.
        slots: Flag = "true", agreed_by "peers";
    }
}

/// The least that a chunk should hold for each rank, as a fraction of the parameter.
const RANKS_PER_CHUNK: usize = 16;
/// Chunks are not made smaller than this for the budget's sake.
const LEAST_CHUNK: usize = 4 << 10;
/// The length of the one pair buffer of two ranks. Every swap starts the copies anew, at the cost of
/// several crossings, and nothing overlaps that.
const CHUNKS_OF_A_PAIR: usize = 4;

/// The parameters as they apply to one team.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// A multiple of 64, with at least that much for each rank, or in a tree a quarter of it.
    pub chunk: usize,
    pub flat: bool,
    pub whole_limit: usize,
    pub pair_limit: usize,
    pub block_limit: usize,
    pub crowded: bool,
    pub streaming_latency: std::time::Duration,
}

impl Params {
    pub fn tuning(&self, size: usize, crowded: bool) -> Tuning {
        let (chunk, flat_ranks, whole_limit) = match crowded {
            true => (self.crowded_chunk, self.crowded_flat_ranks, self.crowded_whole_limit),
            false => (self.chunk, self.flat_ranks, self.whole_limit),
        };
        let flat = size <= flat_ranks;
        let share = if flat { (self.chunk / RANKS_PER_CHUNK).max(64) } else { 16 };
        let chunk = chunk.max(share * size).next_multiple_of(64);
        Tuning {
            chunk,
            flat,
            whole_limit,
            pair_limit: self.pair_limit,
            block_limit: if crowded { self.crowded_block_limit } else { self.block_limit },
            crowded,
            streaming_latency: self.streaming_latency,
        }
    }
}

impl Tuning {
    /// The chunks that a rank's pair buffers take together. Ranks that form a tree have none.
    #[inline(always)]
    pub fn chunks_for_pairs(self, size: usize) -> usize {
        if size == 2 && !self.crowded { CHUNKS_OF_A_PAIR } else { self.flat.into() }
    }

    /// This tuning, and then those with ever smaller chunks.
    pub fn and_smaller(self, size: usize) -> impl Iterator<Item = Self> {
        let least = LEAST_CHUNK.max(size * if self.flat { 64 } else { 16 });
        std::iter::successors(Some(self), move |larger| {
            let chunk = (larger.chunk / 2).next_multiple_of(64);
            (chunk >= least).then_some(Self { chunk, ..*larger })
        })
    }
}
