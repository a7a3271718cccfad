//! How the ranks of a team keep in step through shared words.
//!
//! All ranks count the same steps. In a step a rank may *post* once, read what others have posted,
//! and then *finishes*. A post raises the next of the rank's ring of flags. A flag is a step's
//! number, a *signature*, and the number of the buffer that has the data, unless the data is short
//! enough to go with the flag.
//!
//! # Invariants
//!
//! 1. Only its owner writes a flag, a buffer or a `finished` word, so plain stores suffice.
//! 2. A post's data and signature are written before its step is stored, with release ordering, and
//!    are read only after that step has been loaded, with acquire ordering.
//! 3. A rank reads a post only until it finishes that post's step, which it stores with release
//!    ordering. Its later posts show that too.
//! 4. Every *reader* of this rank's posts up to step `all_finished` has finished them, and this rank has
//!    acquired that. A post's readers are all ranks, unless it names them.
//! 5. A flag or a buffer is written again only when the step of its last post is at most
//!    `all_finished`. So no write meets a read, and no reader misses a post.
//!
//! A rank raises `all_finished` for nothing when it has seen all others post, and otherwise only on
//! running out of flags or buffers. So no collective ends with a barrier, and a root can run ahead.
//! `model` tries these rules under loom. Wake-ups are not part of them: a sleeper looks again by itself.

#[cfg(test)]
mod model;

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

/// The most buffers that a rank may have.
pub const BUFFERS: usize = 4;
const BUFFER_BITS: u32 = BUFFERS.ilog2();

/// Signatures that no length equals: of a rank that takes no part, and of one that has seen lengths differ.
pub const ABSTAINED: usize = usize::MAX >> BUFFER_BITS;
pub const DISAGREED: usize = ABSTAINED - 1;

/// An atomic word: the real thing, or loom's.
pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn fetch_max(&self, value: u64, order: Ordering);
}

/// Where the words are. All begin as zero.
pub trait Words {
    type Word: Word;
    /// How many buffers each rank has.
    const BUFFERS: usize;

    /// How many are in each rank's ring: at least two.
    fn flags(&self) -> u64;
    /// The step of the flag that `rank` uses in `step`.
    fn flag(&self, rank: usize, step: u64) -> &Self::Word;
    /// That flag's signature, shifted over the number of its buffer.
    fn signature(&self, rank: usize, step: u64) -> &Self::Word;
    /// The last step that `rank` has finished.
    fn finished(&self, rank: usize) -> &Self::Word;
    /// The latest step that some rank has had to wait for the others to finish.
    fn awaited(&self) -> &Self::Word;
    /// Told that this rank has just read so many `finished` words, which may be all the others'.
    fn saw_finished(&self, _count: usize, _are_all: bool) {}
}

/// A way to wait.
pub trait Waiter {
    fn wait_until(&self, condition: impl FnMut() -> bool);
}

/// One rank's side of the protocol.
pub struct Steps<W> {
    pub words: W,
    pub rank: usize,
    pub size: usize,
    /// The step in progress, counting from 1.
    step: Cell<u64>,
    all_finished: Cell<u64>,
    /// The step in which each of this rank's buffers was last posted.
    posted: [Cell<u64>; BUFFERS],
    /// The last step in which it has posted for all, and for each rank that a post has named.
    posted_for_all: Cell<u64>,
    posted_for: RefCell<Vec<(usize, u64)>>,
    /// Until then it waits for all ranks, as memory that they take turns to write needs.
    has_named_readers: Cell<bool>,
}

/// What a post needs besides its flag.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    None,
    Buffer,
    AllBuffers,
}

impl Room {
    #[inline(always)]
    pub fn buffer_if(is_needed: bool) -> Self {
        if is_needed { Self::Buffer } else { Self::None }
    }
}

impl<W: Words> Steps<W> {
    pub fn new(words: W, rank: usize, size: usize) -> Self {
        Self {
            words,
            rank,
            size,
            step: Cell::new(1),
            all_finished: Cell::new(0),
            posted: Default::default(),
            posted_for_all: Cell::new(0),
            posted_for: RefCell::default(),
            has_named_readers: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn step(&self) -> u64 {
        self.step.get()
    }

    /// Raises this step's flag once `fill` has written the data. It is given the number of a buffer,
    /// which is this post's if it `needs_buffer`.
    #[inline(always)]
    pub fn raise_flag(
        &self,
        waiter: &impl Waiter,
        signature: usize,
        needs_buffer: bool,
        fill: impl FnOnce(usize),
    ) {
        self.raise(waiter, signature, Room::buffer_if(needs_buffer), fill);
        self.posted_for_all.set(self.step());
    }

    /// [`Self::raise_flag`], for a post that only `readers` will look at.
    pub fn raise_flag_for(
        &self,
        waiter: &impl Waiter,
        readers: impl Iterator<Item = usize>,
        (signature, room): (usize, Room),
        fill: impl FnOnce(usize),
    ) {
        self.has_named_readers.set(true);
        self.raise(waiter, signature, room, fill);
        let mut posted_for = self.posted_for.borrow_mut();
        for reader in readers {
            match posted_for.binary_search_by_key(&reader, |&(rank, _)| rank) {
                Ok(index) => posted_for[index].1 = self.step(),
                Err(index) => posted_for.insert(index, (reader, self.step())),
            }
        }
    }

    #[inline(always)]
    fn raise(&self, waiter: &impl Waiter, signature: usize, room: Room, fill: impl FnOnce(usize)) {
        let step = self.step();
        if step - self.all_finished.get() > self.words.flags() {
            // Waiting for half the ring keeps the readers' lines from being fetched at every step.
            self.wait_until_finished(waiter, step - self.words.flags() / 2);
        }
        let buffer = match room {
            Room::None => 0,
            Room::Buffer => self.claim_buffer(waiter),
            Room::AllBuffers => self.claim_all_buffers(waiter),
        };
        let (signature_word, flag) =
            (self.words.signature(self.rank, step), self.words.flag(self.rank, step));
        fill(buffer);
        signature_word.store((signature << BUFFER_BITS | buffer) as u64, Relaxed);
        flag.store(step, Release);
    }

    /// Takes this rank's next flag back from its readers by a store, if it is free. That gains more than a
    /// prefetch does, but holds up later stores, so it suits a rank that is about to wait.
    #[inline(always)]
    pub fn claim_next_flag(&self) {
        let next = self.step() + 1;
        if next - self.all_finished.get() <= self.words.flags() {
            self.words.signature(self.rank, next).store(0, Relaxed);
        }
    }

    /// Waits for `rank` to post in this step, and returns its signature.
    #[inline(always)]
    pub fn wait_for(&self, waiter: &impl Waiter, rank: usize) -> usize {
        let step = self.step();
        let flag = self.words.flag(rank, step);
        waiter.wait_until(|| flag.load(Acquire) == step);
        self.signature_of(rank)
    }

    pub fn has_posted(&self, rank: usize) -> bool {
        self.has_posted_in(rank, self.step())
    }

    #[inline(always)]
    pub fn has_posted_in(&self, rank: usize, step: u64) -> bool {
        self.words.flag(rank, step).load(Acquire) == step
    }

    /// Waits to see which rank, if any, posts data in this step.
    pub fn find_poster(&self, waiter: &impl Waiter) -> Option<usize> {
        let step = self.step();
        self.words.awaited().fetch_max(step, AcqRel);
        let has_posted = |rank| self.has_posted(rank);
        let has_finished = |rank| self.words.finished(rank).load(Acquire) >= step;
        let has_data = |&rank: &usize| has_posted(rank) && self.signature_of(rank) < DISAGREED;
        waiter.wait_until(|| {
            self.others().any(|rank| has_data(&rank))
                || self.others().all(|rank| has_posted(rank) || has_finished(rank))
        });
        self.others().find(has_data)
    }

    /// Of a post that this rank has seen in this step.
    #[inline(always)]
    pub fn signature_of(&self, rank: usize) -> usize {
        self.words.signature(rank, self.step()).load(Relaxed) as usize >> BUFFER_BITS
    }

    /// Of a post that this rank has seen in this step.
    #[inline(always)]
    pub fn buffer_of(&self, rank: usize) -> usize {
        self.words.signature(rank, self.step()).load(Relaxed) as usize % BUFFERS
    }

    /// Notes that every rank has posted in this step, and so has finished the one before.
    #[inline(always)]
    pub fn all_have_posted(&self) {
        self.all_finished.set(self.step() - 1);
    }

    /// The same, of the step before this one.
    pub fn all_had_posted(&self) {
        self.all_finished.update(|known| known.max(self.step() - 2));
    }

    /// This rank will read no post of this step again. Returns whether a rank may be waiting for that.
    #[inline(always)]
    pub fn end_step(&self) -> bool {
        let step = self.step.replace(self.step() + 1);
        self.words.finished(self.rank).store(step, Release);
        self.words.awaited().load(Relaxed) >= step
    }

    /// The other ranks, starting with the next, so that they do not all read one rank at once.
    #[inline(always)]
    pub fn others(&self) -> impl Iterator<Item = usize> + Clone + use<W> {
        let (rank, size) = (self.rank, self.size);
        (rank + 1..rank + size).map(move |other| if other < size { other } else { other - size })
    }

    /// Where this rank comes in the [`Self::others`] of `rank`.
    #[inline(always)]
    pub fn place_among_others_of(&self, rank: usize) -> usize {
        if self.rank > rank { self.rank - rank - 1 } else { self.rank + self.size - rank - 1 }
    }

    /// The first buffer that is free, so that as few as possible take up the cache.
    fn claim_buffer(&self, waiter: &impl Waiter) -> usize {
        let posted = &self.posted[..W::BUFFERS];
        loop {
            if let Some(buffer) =
                posted.iter().position(|step| step.get() <= self.all_finished.get())
            {
                posted[buffer].set(self.step());
                return buffer;
            }
            self.wait_until_finished(waiter, posted.iter().map(Cell::get).fold(u64::MAX, u64::min));
        }
    }

    /// Returns the first of them.
    fn claim_all_buffers(&self, waiter: &impl Waiter) -> usize {
        let last = self.posted.iter().map(Cell::get).fold(0, u64::max);
        if last > self.all_finished.get() {
            self.wait_until_finished(waiter, last);
        }
        self.posted.iter().for_each(|posted| posted.set(self.step()));
        0
    }

    /// Waits until this rank's posts up to `step` have been read.
    #[inline(never)]
    fn wait_until_finished(&self, waiter: &impl Waiter, step: u64) {
        let (known, mut slowest) = (self.all_finished.get(), self.step() - 1);
        let mut wait_for_reader = |(rank, last): (usize, u64)| {
            let (finished, step) = (self.words.finished(rank), step.min(last));
            if finished.load(Acquire) < step {
                self.words.awaited().fetch_max(step, AcqRel);
                waiter.wait_until(|| finished.load(Acquire) >= step);
            }
            slowest = Some(finished.load(Acquire))
                .filter(|&it| it < last)
                .map_or(slowest, |it| it.min(slowest));
        };
        if self.posted_for_all.get() > known || !self.has_named_readers.get() {
            self.others().map(|rank| (rank, u64::MAX)).for_each(&mut wait_for_reader);
            self.words.saw_finished(self.size - 1, true);
        } else {
            let mut posted_for = self.posted_for.borrow_mut();
            posted_for.retain(|&(_, last)| last > known);
            posted_for.iter().copied().for_each(&mut wait_for_reader);
            self.words.saw_finished(posted_for.len(), false);
        }
        self.all_finished.set(slowest.max(known));
    }
}
