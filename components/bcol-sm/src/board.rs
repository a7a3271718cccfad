//! A team's shared memory, and the rules for writing and reading it.
//!
//! All ranks count the same steps. In a step a rank may post one note, read the others', and then
//! finishes. Only its owner writes a note, so plain stores suffice.
//!
//! ```text
//! header │ for each rank: last step finished, a ring of notes │ for each rank: buffers, trays │ stage
//! ```
//!
//! A note is its step, a label, and short data, all starting in one cache line. Longer data is in
//! one of the poster's buffers. Neither is written again until every rank has finished its step.
//! A rank learns that for nothing when it meets the others, and otherwise looks only on running out
//! of room, so no collective ends with a barrier and a root can run ahead.
//!
//! Every call that is offered the board takes at least one step, even if it fails or is declined, and
//! fails in its first step if it fails at all. So ranks stay in step whatever their arguments.
//!
//! A piece for just one reader goes in a *tray*. Each pair of ranks has two, and swaps them at every
//! use, so that a rank writes the cache lines that it last read and need not take them back first.
//! Trays are never streamed, since their lines are wanted in the other's cache.
//!
//! Where one rank alone posts, a long piece goes on the *stage*: a ring so long that its lines have
//! left the readers' nearest caches by the time they are written again.

use crate::params::Tuning;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use tutti_abi::bcol::{Call, Ended, Team};
use tutti_abi::{Counter, CounterKind, Distance, Doorbell, Host, Outcome, Segment, Source, Target};

pub const LINE: usize = 64;
/// Two cache lines, since CPUs fetch them in pairs.
const CELL: usize = 2 * LINE;
const NOTES: usize = 32;
const BUFFERS: usize = 4;
const PAGE: usize = 4096;

/// In the header: the latest step that some rank has had to wait for the others to finish.
const AWAITED: usize = 0;
/// In the header: how many ranks have let go of the board.
const DEPARTED: usize = 8;

/// In a note, after the step: the label, shifted over the number of the buffer.
const LABEL: usize = 8;
const BUFFER_BITS: u32 = BUFFERS.ilog2();
const DATA: usize = 16;
pub const SHORT: usize = CELL - DATA;

/// Labels that no length equals: of a rank that takes no part, and of one that has seen lengths differ.
const ABSTAINED: usize = usize::MAX >> BUFFER_BITS;
pub const DISAGREED: usize = ABSTAINED - 1;

/// How a call ends that has seen `label` in place of its own.
#[cold]
pub fn failure(label: usize) -> Outcome {
    if label == ABSTAINED { Outcome::ABSTAINED } else { Outcome::TRUNCATED }
}

pub struct Board {
    memory: Segment,
    pub rank: usize,
    pub size: usize,
    pub tuning: Tuning,
    /// The step in progress, counting from 1.
    step: Cell<u64>,
    /// Every rank is known to have finished this step.
    settled: Cell<u64>,
    /// The step in which each of this rank's buffers was last posted.
    posted: [Cell<u64>; BUFFERS],
    /// Whether this rank has the trays that lie with the others, and they have its own.
    swapped: Cell<bool>,
    /// Where the next piece on the stage begins.
    staged: Cell<usize>,
    /// Bytes in a tray.
    pub tray: usize,
    doorbells: Vec<Doorbell>,
    /// To the next rank, which stands for all.
    distance: Distance,
    streamed: Counter,
}

impl Board {
    pub fn bytes(size: usize, tuning: Tuning) -> usize {
        buffer_at(size, size, 0, tuning) + stage_bytes(tuning)
    }

    pub fn new(host: Host, team: &Team, mut memory: Segment, tuning: Tuning) -> Self {
        let (rank, size) = (team.rank(), team.size());
        memory.discard_with_last(size, DEPARTED);
        Self {
            memory,
            rank,
            size,
            tuning,
            step: Cell::new(1),
            settled: Cell::new(0),
            posted: Default::default(),
            swapped: Cell::new(false),
            staged: Cell::new(0),
            tray: tuning.chunk / (size - 1).max(1) / LINE * LINE,
            distance: Distance::new(tuning.streaming_latency),
            streamed: host.counter(
                "streamed_bytes",
                CounterKind::TOTAL,
                "Bytes written past the caches",
            ),
            doorbells: (0..size).map(|rank| host.doorbell(team.peer(rank))).collect(),
        }
    }

    /// Posts `len` bytes, at most a chunk, that `fill` writes. The label is the length of the whole
    /// collective, by which readers see whether they agree. Ring whoever may be waiting for it.
    #[inline(always)]
    pub fn post(&self, call: &Call<'_>, label: usize, len: usize, fill: impl FnOnce(Target<'_>)) {
        let (step, note) = (self.step.get(), self.note_at(self.rank));
        if step - self.settled.get() > NOTES as u64 {
            // Waiting for half the ring keeps the readers' lines from being fetched at every step.
            self.settle(call, step - NOTES as u64 / 2);
        }
        let buffer = if len <= SHORT { 0 } else { self.claim_buffer(call) };
        let (label_word, step_word) = (self.word(note + LABEL), self.word(note));
        fill(self.data(self.rank, buffer, len));
        label_word.store((label << BUFFER_BITS | buffer) as u64, Relaxed);
        step_word.store(step, Release);
        // Readers still hold the next note from its last lap.
        tutti_abi::prepare_to_write(self.memory.base().wrapping_add(note_at(self.rank, step + 1)));
    }

    /// Posts a copy of `data`.
    #[inline(always)]
    pub fn post_copy(&self, call: &Call<'_>, label: usize, data: Source<'_>) {
        self.post(call, label, data.len(), |room| self.copy_in(room, data));
    }

    /// [`Self::post_copy`], for the only rank that posts in this step.
    #[inline(always)]
    pub fn announce(&self, call: &Call<'_>, label: usize, data: Source<'_>) {
        match self.next_on_stage(data.len()) {
            Some(stage) => self.post(call, label, 0, |_| self.copy_in(stage, data)),
            None => self.post_copy(call, label, data),
        }
    }

    /// The `len` bytes that `rank` has been seen to announce. Every other rank asks, once.
    #[inline(always)]
    pub fn announced(&self, rank: usize, len: usize) -> Source<'_> {
        self.next_on_stage(len).map_or_else(|| self.read(rank, len), |stage| stage.source())
    }

    #[inline(always)]
    fn next_on_stage(&self, len: usize) -> Option<Target<'_>> {
        let room = stage_bytes(self.tuning);
        (PAGE..=room).contains(&len).then(|| {
            let fits = self.staged.get() + len <= room;
            let at = if fits { self.staged.get() } else { 0 };
            self.staged.set(at + len.next_multiple_of(LINE));
            self.memory.bytes(buffer_at(self.size, self.size, 0, self.tuning) + at, len)
        })
    }

    /// Fills part of a post, in the way that suits its readers.
    #[inline(always)]
    pub fn copy_in(&self, room: Target<'_>, data: Source<'_>) {
        let next = if self.rank + 1 == self.size { 0 } else { self.rank + 1 };
        if data.len() <= SHORT {
            room.copy_from(data);
        } else if self.distance.favours_streaming(data.len(), self.word(region_at(next))) {
            room.stream_from(data);
            self.streamed.add(data.len());
        } else {
            room.overwrite_with(data);
        }
    }

    /// Waits for the note of `rank`, and returns its label.
    #[inline(always)]
    pub fn wait_for(&self, call: &Call<'_>, rank: usize) -> usize {
        let (word, step) = (self.word(self.note_at(rank)), self.step.get());
        call.wait_until(|| word.load(Acquire) == step);
        self.label(rank) >> BUFFER_BITS
    }

    /// After posting, waits for every other rank's note. If any has another label, all ranks that
    /// meet see so, and the step is finished.
    #[inline(always)]
    pub fn meet(&self, call: &Call<'_>, label: usize) -> Ended {
        let mut agreed = true;
        for rank in self.others() {
            agreed &= self.wait_for(call, rank) == label;
        }
        // The last rank to post gets here without sleeping, so nobody is woken in vain before.
        self.ring_all();
        self.all_have_posted();
        if agreed {
            return Ok(());
        }
        let highest = self.others().map(|rank| self.label(rank) >> BUFFER_BITS).max();
        self.finish();
        Err(failure(highest.unwrap_or(0)))
    }

    /// A whole step, in which ranks make sure that all leave the call to the next BCOL.
    #[cold]
    pub fn decline(&self, call: &Call<'_>, label: usize) -> Ended {
        self.post(call, label, 0, |_| {});
        self.meet(call, label)?;
        self.finish();
        Err(Outcome::DECLINED)
    }

    /// Posts that this rank takes no part.
    pub fn abstain(&self, call: &Call<'_>, cause: Outcome) {
        self.post(call, if cause == Outcome::TRUNCATED { DISAGREED } else { ABSTAINED }, 0, |_| {});
        self.ring_all();
    }

    /// Waits to see which rank, if any, posts data in this step.
    pub fn find_poster(&self, call: &Call<'_>) -> Option<usize> {
        let step = self.step.get();
        self.word(AWAITED).fetch_max(step, AcqRel);
        let has_posted = |rank| self.word(self.note_at(rank)).load(Acquire) == step;
        let has_finished = |rank| self.word(region_at(rank)).load(Acquire) >= step;
        let has_data =
            |&rank: &usize| has_posted(rank) && self.label(rank) >> BUFFER_BITS < DISAGREED;
        call.wait_until(|| {
            self.others().any(|rank| has_data(&rank))
                || self.others().all(|rank| has_posted(rank) || has_finished(rank))
        });
        self.others().find(has_data)
    }

    /// The first `len` bytes of the tray that this rank has with `other`. It holds what `other` last
    /// put in it, and is this rank's to read and write until [`Self::swap_trays`].
    #[inline(always)]
    pub fn tray(&self, other: usize, len: usize) -> Target<'_> {
        assert!(len <= self.tray);
        let (home, guest) =
            if self.swapped.get() { (other, self.rank) } else { (self.rank, other) };
        let place = guest - usize::from(guest > home);
        let trays = buffer_at(self.size, home, BUFFERS, self.tuning);
        self.memory.bytes(trays + place * self.tray, len)
    }

    /// A whole step: posts, and meets the others as [`Self::meet`] does. Only if that succeeds, which
    /// it does for all ranks or none, have the trays changed hands.
    #[inline(always)]
    pub fn swap_trays(&self, call: &Call<'_>, label: usize) -> Ended {
        self.post(call, label, 0, |_| {});
        self.meet(call, label)?;
        self.swapped.set(!self.swapped.get());
        self.finish();
        Ok(())
    }

    /// Fails a meeting on all ranks, for one whose own lengths do not match.
    #[cold]
    pub fn disagree(&self, call: &Call<'_>) -> Ended {
        self.post(call, DISAGREED, 0, |_| {});
        // No note has this label, so the meeting fails even if all ranks disagree.
        self.meet(call, DISAGREED - 1)
    }

    /// Notes that every rank has posted in this step, and so has finished the one before.
    #[inline(always)]
    pub fn all_have_posted(&self) {
        self.settled.set(self.step.get() - 1);
    }

    /// The `len` bytes that `rank` has been seen to post.
    #[inline(always)]
    pub fn read(&self, rank: usize, len: usize) -> Source<'_> {
        self.data(rank, self.label(rank) % BUFFERS, len).source()
    }

    /// Ends the step: this rank will read none of its notes again.
    #[inline(always)]
    pub fn finish(&self) {
        let step = self.step.replace(self.step.get() + 1);
        self.word(region_at(self.rank)).store(step, Release);
        if self.word(AWAITED).load(Relaxed) >= step {
            self.ring_all();
        }
    }

    /// The other ranks, starting with the next, so that they do not all read one rank at once.
    #[inline(always)]
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let (rank, size) = (self.rank, self.size);
        (rank + 1..rank + size).map(move |other| if other < size { other } else { other - size })
    }

    #[inline(always)]
    pub fn ring(&self, rank: usize) {
        self.doorbells[rank].ring();
    }

    #[inline(always)]
    pub fn ring_all(&self) {
        self.doorbells.iter().for_each(Doorbell::ring);
    }

    /// The first buffer that is free, so that as few as possible take up the cache.
    fn claim_buffer(&self, call: &Call<'_>) -> usize {
        loop {
            let free = self.posted.iter().position(|step| step.get() <= self.settled.get());
            if let Some(buffer) = free {
                self.posted[buffer].set(self.step.get());
                return buffer;
            }
            self.settle(call, self.posted.iter().map(Cell::get).fold(u64::MAX, u64::min));
        }
    }

    /// Waits until every rank has finished `step`.
    #[inline(never)]
    fn settle(&self, call: &Call<'_>, step: u64) {
        let mut slowest = self.step.get() - 1;
        for finished in self.others().map(|rank| self.word(region_at(rank))) {
            if finished.load(Acquire) < step {
                self.word(AWAITED).fetch_max(step, AcqRel);
                call.wait_until(|| finished.load(Acquire) >= step);
            }
            slowest = slowest.min(finished.load(Acquire));
        }
        self.distance.saw(self.word(region_at((self.rank + 1) % self.size)).load(Relaxed));
        self.settled.set(slowest);
    }

    #[inline(always)]
    fn label(&self, rank: usize) -> usize {
        self.word(self.note_at(rank) + LABEL).load(Relaxed) as usize
    }

    #[inline(always)]
    fn data(&self, rank: usize, buffer: usize, len: usize) -> Target<'_> {
        let at = match len {
            ..=SHORT => self.note_at(rank) + DATA,
            _ => buffer_at(self.size, rank, buffer, self.tuning),
        };
        self.memory.bytes(at, len)
    }

    #[inline(always)]
    fn note_at(&self, rank: usize) -> usize {
        note_at(rank, self.step.get())
    }

    #[inline(always)]
    fn word(&self, at: usize) -> &AtomicU64 {
        self.memory.word(at)
    }
}

/// A region is a cell more than a page, so the notes of one step fall into different cache sets.
#[inline(always)]
fn region_at(rank: usize) -> usize {
    CELL + rank * (1 + NOTES) * CELL
}

#[inline(always)]
fn note_at(rank: usize, step: u64) -> usize {
    region_at(rank) + CELL * (1 + step as usize % NOTES)
}

/// A rank's trays lie where one more buffer would.
#[inline(always)]
fn buffer_at(size: usize, rank: usize, buffer: usize, tuning: Tuning) -> usize {
    region_at(size).next_multiple_of(PAGE) + (rank * (BUFFERS + 1) + buffer) * tuning.chunk
}

/// A chunk for each note, and one that may be skipped at the end, so the wait for a free note is the
/// wait for room on the stage too. Ranks that share cores share caches, and have no stage.
#[inline(always)]
fn stage_bytes(tuning: Tuning) -> usize {
    if tuning.crowded { 0 } else { (NOTES + 1) * tuning.chunk }
}
