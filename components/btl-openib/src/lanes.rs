//! Which receive queues a link uses. Each costs a queue pair for every peer and rail, and a per-peer
//! one costs receives too, so in a large job a link makes do with one shared queue.

use crate::queues::Queue;
use std::ops::Range;
use tutti_support::Window;

/// What a port must be able to serve: every rank of the host talking to every rank elsewhere.
pub struct Demand {
    pub peers: usize,
    pub local_ranks: usize,
}

/// What it has.
pub struct Room {
    /// For all of the host's processes.
    pub queue_pairs: usize,
    /// Entries of the completion queue that are kept for the first receives of new links.
    pub receives: usize,
}

/// Whether there is room for every link to use all the `queues`. A quarter of the queue pairs is
/// left to others, such as the file system.
pub fn all_fit(queues: &[Queue], demand: &Demand, room: &Room) -> bool {
    let private = queues.iter().filter(|queue| queue.shared.is_none());
    let receives: usize = private.map(|queue| Window::new(queue.window).size()).sum();
    demand.peers * receives <= room.receives
        && demand.peers * demand.local_ranks * queues.len() <= room.queue_pairs / 4 * 3
}

/// The queues of a link that must save room. It is the same at both ends, which have queues of the
/// same kinds and sizes.
pub fn fewest(queues: &[Queue]) -> Range<usize> {
    /// Enough to keep an adapter busy, and the shorter the buffers, the more a shared queue has.
    const LONG_ENOUGH: usize = 8 << 10;
    let least = LONG_ENOUGH.min(queues[queues.len() - 1].size);
    let found = queues.iter().position(|queue| queue.shared.is_some() && queue.size >= least);
    found.map_or(0..queues.len(), |queue| queue..queue + 1)
}

#[test]
fn large_jobs_use_one_shared_queue() {
    let parse = |text| crate::queues::parse(text).unwrap();
    let queues = parse("P,256,128:S,12288,512:S,65536,128");
    let fits = |hosts: usize, local_ranks, queue_pairs| {
        let demand = Demand { peers: (hosts - 1) * local_ranks, local_ranks };
        all_fit(&queues, &demand, &Room { queue_pairs, receives: 2048 })
    };
    assert!(fits(3, 128, 131_072) && !fits(4, 128, 131_072) && !fits(8, 128, 262_144));
    assert!(fits(513, 1, 131_072) && !fits(514, 1, 131_072));
    assert_eq!(
        [&queues, &parse("P,1k,8:S,2k,8"), &parse("S,1k,8:P,2k,8")].map(|it| fewest(it)),
        [1..2, 1..2, 0..2]
    );
}
