//! The protocol under loom, which tries the orders that the memory model allows, and fails on any
//! access to data that is not ordered after the last write. `make loom` allows more preemptions.

use super::*;
use loom::cell::Cell as Data;
use loom::sync::atomic::AtomicU64;
use std::rc::Rc;

/// Few enough that flags and buffers are used again.
const FLAGS: usize = 2;

#[derive(Default)]
struct Region {
    flags: [AtomicU64; FLAGS],
    signatures: [AtomicU64; FLAGS],
    finished: AtomicU64,
    /// What follows each flag.
    short: [Data<u64>; FLAGS],
    buffer: Data<u64>,
    pair_buffer: Data<u64>,
}

struct Shared {
    regions: Vec<Region>,
    awaited: AtomicU64,
}

impl Word for AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order)
    }

    fn fetch_max(&self, value: u64, order: Ordering) {
        self.fetch_max(value, order);
    }
}

impl Words for Rc<Shared> {
    type Word = AtomicU64;
    const BUFFERS: usize = 1;

    fn flags(&self) -> u64 {
        FLAGS as u64
    }

    fn flag(&self, rank: usize, step: u64) -> &AtomicU64 {
        &self.regions[rank].flags[step as usize % FLAGS]
    }

    fn signature(&self, rank: usize, step: u64) -> &AtomicU64 {
        &self.regions[rank].signatures[step as usize % FLAGS]
    }

    fn finished(&self, rank: usize) -> &AtomicU64 {
        &self.regions[rank].finished
    }

    fn awaited(&self) -> &AtomicU64 {
        &self.awaited
    }
}

struct Spin;

impl Waiter for Spin {
    fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            loom::thread::yield_now();
        }
    }
}

type Rank = Steps<Rc<Shared>>;

impl Rank {
    fn data(&self, rank: usize, is_long: bool) -> &Data<u64> {
        let region = &self.words.regions[rank];
        if is_long { &region.buffer } else { &region.short[self.step() as usize % FLAGS] }
    }

    /// What `rank` posts in this step.
    fn value(&self, rank: usize) -> u64 {
        10 * self.step() + rank as u64
    }

    fn post(&self, is_long: bool) {
        let fill = |_| self.data(self.rank, is_long).set(self.value(self.rank));
        self.raise_flag(&Spin, self.step() as usize, is_long, fill);
    }

    fn read(&self, rank: usize, is_long: bool) {
        assert_eq!(self.wait_for(&Spin, rank), self.step() as usize);
        assert_eq!(self.data(rank, is_long).get(), self.value(rank));
    }

    fn bcast(&self, root: usize, is_long: bool) {
        if self.rank == root {
            self.post(is_long)
        } else {
            self.read(root, is_long)
        }
        self.end_step();
    }

    fn allgather(&self, is_long: bool) {
        self.post(is_long);
        self.claim_next_flag();
        self.others().for_each(|rank| self.read(rank, is_long));
        self.all_have_posted();
        self.end_step();
    }
}

fn check(size: usize, body: fn(&Rank)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(move || {
        let regions = (0..size).map(|_| Region::default()).collect();
        let shared = Rc::new(Shared { regions, awaited: AtomicU64::new(0) });
        let start = |rank| {
            let steps = Steps::new(shared.clone(), rank, size);
            loom::thread::spawn(move || body(&steps))
        };
        let others: Vec<_> = (1..size).map(start).collect();
        body(&Steps::new(shared.clone(), 0, size));
        others.into_iter().for_each(|rank| rank.join().unwrap());
    });
}

#[test]
fn a_root_that_runs_ahead_waits_for_its_flags() {
    check(2, |rank| (0..4).for_each(|_| rank.bcast(0, false)));
}

#[test]
fn a_root_that_runs_ahead_waits_for_its_buffer_to_be_read() {
    check(2, |rank| (0..3).for_each(|_| rank.bcast(0, true)));
}

#[test]
fn ranks_that_have_all_posted_need_no_other_sign_that_a_step_is_over() {
    check(2, |rank| [true, true, false].into_iter().for_each(|is_long| rank.allgather(is_long)));
}

#[test]
fn pair_buffers_change_hands_with_a_step() {
    check(2, |rank| {
        let buffer = |swaps: usize| &rank.words.regions[(rank.rank + swaps) % 2].pair_buffer;
        for swaps in 0..2 {
            let expected = rank.value(1 - rank.rank);
            buffer(swaps).set(rank.value(rank.rank));
            rank.allgather(false);
            assert_eq!(buffer(swaps + 1).get(), expected);
        }
    });
}

#[test]
fn a_rank_that_abstains_from_a_broadcast_finds_the_root_and_stays_in_step() {
    check(2, |rank| {
        if rank.rank == 0 {
            rank.bcast(0, true);
        } else {
            rank.raise_flag(&Spin, ABSTAINED, false, |_| {});
            assert_eq!(rank.find_poster(&Spin), Some(0));
            rank.bcast(0, true);
        }
        rank.allgather(true);
    });
}

#[test]
fn a_post_that_names_its_reader_waits_for_that_rank_alone() {
    check(3, |rank| {
        for _ in 0..2 {
            match rank.rank {
                0 => {
                    let fill = |_| rank.data(0, true).set(rank.value(0));
                    let terms = (rank.step() as usize, Room::AllBuffers);
                    rank.raise_flag_for(&Spin, [1].into_iter(), terms, fill);
                }
                1 => rank.read(0, true),
                _ => return,
            }
            rank.end_step();
        }
    });
}
