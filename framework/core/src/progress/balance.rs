//! Keeps ranks that share cores spread evenly over them.
//!
//! A rank that yields looks busy to the kernel, and its cache always warm, so the kernel may leave three
//! ranks on one core and one on the next for a long time. A rank therefore moves to a core that has at
//! least two ranks fewer, if that core is also yielded as often. One that is yielded less has more
//! work, or something else runs there.

use crate::host::{Board, Core, move_thread_to};
use rustix::time::{ClockId, Timespec, clock_gettime};
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use tutti_topology::{Cpus, Topology};

/// One yield in so many is counted, since a count touches pages that a switch of processes leaves cold.
const SAMPLING: u32 = 8;

pub struct Balance {
    board: &'static Board,
    uncounted_left: Cell<u32>,
    /// The core among whose ranks this one is counted.
    core: Cell<Option<usize>>,
    /// The kernel's tick in which the cores were last compared.
    tick: Cell<Timespec>,
    /// The cores that share a cache with this one. A move to any other would leave the data behind.
    neighbours: RefCell<Cpus>,
    candidate: Cell<Option<Candidate>>,
    last_tried: Cell<Option<usize>>,
}

/// An emptier core, with its count of yields and that of this rank's core when it was found.
#[derive(Clone, Copy)]
struct Candidate {
    core: usize,
    yields_there: u32,
    yields_here: u32,
}

impl Balance {
    pub fn new(board: &'static Board) -> Self {
        let (uncounted_left, core, tick, neighbours, candidate, last_tried) = Default::default();
        Self { board, uncounted_left, core, tick, neighbours, candidate, last_tried }
    }

    #[inline(always)]
    pub fn note_yield(&self) {
        if self.uncounted_left.replace(self.uncounted_left.get().wrapping_sub(1)) == 0 {
            self.sample();
        }
    }

    /// For a rank that stops running. The kernel chooses a core for it when it wakes.
    pub fn leave(&self) {
        if let Some(core) = self.core.take() {
            self.board.core(core).ranks.fetch_sub(1, Relaxed);
        }
        self.uncounted_left.set(0);
        self.candidate.set(None);
    }

    #[inline(never)]
    fn sample(&self) {
        let here = rustix::thread::sched_getcpu();
        self.count_yield_on(here);
        let tick = clock_gettime(ClockId::MonotonicCoarse);
        if self.tick.replace(tick) != tick {
            self.rebalance(here);
        }
    }

    fn count_yield_on(&self, here: usize) {
        let Core { ranks, yields, .. } = self.board.core(here);
        if self.core.get() != Some(here) {
            self.leave();
            self.core.set(Some(here));
            ranks.fetch_add(1, Relaxed);
        }
        self.uncounted_left.set(SAMPLING - 1);
        yields.store(yields.load(Relaxed).wrapping_add(1), Relaxed);
    }

    #[cold]
    fn rebalance(&self, here: usize) {
        // A core that has two fewer must still have one, or its yields would say nothing.
        if self.board.core(here).ranks.load(Relaxed) < 3 {
            return self.candidate.set(None);
        }
        let mut neighbours = self.neighbours.borrow_mut();
        if !neighbours.contains(&here) {
            *neighbours = Topology::this_machine().sharing_cache_with(here);
        }
        if let Some(there) = self.claim_among(&neighbours, here) {
            // If the move is refused, the next yield counts the rank where it is.
            move_thread_to(there);
        }
    }

    /// Counts this rank on the core that it should move to, if there is one.
    fn claim_among(&self, neighbours: &[usize], here: usize) -> Option<usize> {
        let ranks = |core| self.board.core(core).ranks.load(Relaxed);
        let yields = |core| self.board.core(core).yields.load(Relaxed);
        let is_emptier = |count: u32| count > 0 && count + 2 <= ranks(here);
        let Some(Candidate { core, yields_there, yields_here }) = self.candidate.take() else {
            // Each core gets its turn, and ranks begin from their own, so that they choose differently.
            let last = self.last_tried.get().unwrap_or(here);
            let (below, above) = neighbours.split_at(neighbours.partition_point(|&it| it <= last));
            let found = above.iter().chain(below).copied().find(|&core| is_emptier(ranks(core)));
            self.last_tried.set(found);
            let candidate =
                |core| Candidate { core, yields_there: yields(core), yields_here: yields(here) };
            self.candidate.set(found.map(candidate));
            return None;
        };
        if yields(core).wrapping_sub(yields_there) < yields(here).wrapping_sub(yields_here) {
            return None;
        }
        let join = |count| is_emptier(count).then_some(count + 1);
        self.board.core(core).ranks.fetch_update(Relaxed, Relaxed, join).ok()?;
        self.leave();
        self.core.set(Some(core));
        Some(core)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::HostMemory;
    use rustix::fs::{MemfdFlags, memfd_create};

    /// Ranks start on the cores that `places` lists. In each tick, each yields as often as `pace` says
    /// for its core. Returns how many ranks each core has in the end, and how many moves were made.
    fn settle<const CORES: usize>(places: &[usize], pace: [u32; CORES]) -> ([u32; CORES], usize) {
        let memory = HostMemory::new(memfd_create("test", MemfdFlags::CLOEXEC).unwrap()).unwrap();
        let board = &*Box::leak(Box::new(Board::join(&memory, 0, 1).unwrap()));
        let mut ranks: Vec<_> = places.iter().map(|&core| (Balance::new(board), core)).collect();
        let (neighbours, mut moves) = (Vec::from_iter(0..CORES), 0);
        for _ in 0..100 {
            for (rank, core) in &ranks {
                (0..pace[*core]).for_each(|_| rank.count_yield_on(*core));
            }
            for (rank, core) in &mut ranks {
                if let Some(there) = rank.claim_among(&neighbours, *core) {
                    (*core, moves) = (there, moves + 1);
                }
            }
        }
        let counts = || std::array::from_fn(|core| board.core(core).ranks.load(Relaxed));
        let settled = counts();
        ranks.iter().for_each(|(rank, _)| rank.leave());
        assert_eq!(counts(), [0; CORES]);
        (settled, moves)
    }

    #[test]
    fn just_enough_ranks_move_to_cores_that_have_fewer_and_are_idler() {
        assert_eq!(settle(&[0, 0, 0, 1], [1, 10]), ([2, 2], 1));
        assert_eq!(settle(&[0, 1, 1, 1, 1, 1, 1, 1], [10, 1]), ([4, 4], 3));
        assert_eq!(settle(&[0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 3], [1, 10, 1, 10]), ([3; 4], 4));
        assert_eq!(settle(&[0, 0, 0, 1, 2], [5, 1, 50]), ([2, 1, 2], 1));
    }

    #[test]
    fn no_rank_moves_for_a_difference_of_one_or_to_a_core_that_is_busier_or_unknown() {
        assert_eq!(settle(&[0, 0, 0, 1, 1], [1, 10]), ([3, 2], 0));
        assert_eq!(settle(&[0, 0, 0, 1], [10, 1]), ([3, 1], 0));
        assert_eq!(settle(&[0, 0, 0, 0], [1, 1]), ([4, 0], 0));
    }
}
