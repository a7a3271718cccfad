//! A team's control segment: the data that goes with the steps of the [protocol](crate::protocol).
//!
//! Every call that is offered the segment takes at least one step, even if it fails or is declined,
//! and fails in its first step if it fails at all. So ranks stay in step whatever their arguments.
//!
//! Data for just one reader goes in a *pair buffer*. Each pair of ranks has two, and swaps them in a
//! step in which all post. Between swaps only its holder touches one, so a rank writes the cache
//! lines that it last read. They are never streamed, since they are wanted in the other's cache.
//!
//! Where one rank alone posts, long data goes in the *broadcast ring*, which is so long that its
//! lines have left the readers' nearest caches by the time they are written again. All ranks move
//! through it alike, and a part of it is free once the flag that it went with is.

use crate::SharedMemory;
use crate::layout::{self, Annexes, DATA, LINE, PAGE, Regions, SHORT, SharedWords, buffer_at};
use crate::params::Tuning;
use crate::protocol::{ABSTAINED, BUFFERS, DISAGREED, Room, Steps, Waiter, Words};
use crate::setup::Memory;
use crate::tree::Tree;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use tutti_abi::bcol::{Call, Ended, Team};
use tutti_abi::{Allowance, Counter, Distance, Doorbell, Outcome, Source, Target};

/// How far a reader fetches ahead: beyond the flags that a rank in step with it is about to write.
const STEPS_AHEAD: u64 = 6;
/// The same for an annex, which is fetched only once it has been posted.
const ANNEXES_AHEAD: u64 = 2;

/// How a call ends that has seen `signature` in place of its own.
#[cold]
pub fn failure(signature: usize) -> Outcome {
    if signature == ABSTAINED { Outcome::ABSTAINED } else { Outcome::TRUNCATED }
}

pub fn signature_of_abstainer(cause: Outcome) -> usize {
    if cause == Outcome::TRUNCATED { DISAGREED } else { ABSTAINED }
}

impl Waiter for Call<'_> {
    #[inline(always)]
    fn wait_until(&self, condition: impl FnMut() -> bool) {
        self.wait_until(condition)
    }
}

/// Keeps a cache line on its way while it waits.
struct Prefetching<'c, 'a>(&'c Call<'a>, *const u8);

impl Waiter for Prefetching<'_, '_> {
    #[inline(always)]
    fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        self.0.wait_until(|| {
            tutti_abi::prepare_to_read(self.1);
            condition()
        })
    }
}

/// Whether a post of `len` bytes follows its flag, and runs into the next cache line.
#[inline(always)]
fn reaches_second_line(len: usize) -> bool {
    (LINE - DATA + 1..=SHORT).contains(&len)
}

pub struct ControlSegment {
    steps: Steps<SharedWords>,
    pub tuning: Tuning,
    /// Whether this rank holds the pair buffers that lie with the others, and they hold its own.
    swapped: Cell<bool>,
    /// The length of this rank's last post, if it has seen no other's since.
    unanswered: Cell<Option<usize>>,
    /// Where the next data in the broadcast ring begins.
    bcast_cursor: Cell<usize>,
    annexes: Annexes,
    pub pair_buffer_bytes: usize,
    doorbells: Vec<Doorbell>,
    streamed: Counter,
    /// Unless all ranks watch one another.
    pub tree: Option<Box<Tree>>,
    _allowance: Allowance,
}

impl std::ops::Deref for ControlSegment {
    type Target = Steps<SharedWords>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.steps
    }
}

impl ControlSegment {
    pub fn new(bcol: &SharedMemory, team: &Team, memory: Memory, tuning: Tuning) -> Self {
        let (rank, size, host) = (team.rank(), team.size(), bcol.host);
        let (Memory { segment: memory, allowance }, lines_read) = (memory, bcol.used.lines_read);
        let (next, distance) = ((rank + 1) % size, Distance::new(tuning.streaming_latency));
        Self {
            steps: Steps::new(
                SharedWords { memory, regions: Regions::new(tuning), next, distance, lines_read },
                rank,
                size,
            ),
            tuning,
            swapped: Cell::new(false),
            unanswered: Cell::new(None),
            bcast_cursor: Cell::new(0),
            annexes: Annexes::new(size, tuning),
            pair_buffer_bytes: match tuning.chunk * tuning.chunks_for_pairs(size).max(1)
                / (size - 1).max(1)
            {
                share @ ..LINE => share,
                share => share / LINE * LINE,
            },
            streamed: bcol.used.streamed_bytes,
            tree: (!tuning.flat).then(|| Box::new(Tree::of(bcol, team))),
            _allowance: allowance,
            doorbells: (0..size).map(|rank| host.doorbell(team.peer(rank))).collect(),
        }
    }

    /// Posts `len` bytes, at most a chunk, that `fill` writes. The signature is the length of the
    /// whole collective, by which readers see whether they agree. Wake whoever may be waiting for it.
    #[inline(always)]
    pub fn post(
        &self,
        call: &Call<'_>,
        signature: usize,
        len: usize,
        fill: impl FnOnce(Target<'_>),
    ) {
        let step = self.step();
        self.raise_flag(
            call,
            signature,
            self.needs_buffer(len),
            #[inline(always)]
            |buffer| fill(self.data(self.rank, step, buffer, len)),
        );
        // A rank that runs ahead needs the next flag at once. One that waits first would only delay this one.
        if self.unanswered.replace(Some(len)).is_some() {
            self.prepare_next_post(len);
        }
    }

    /// Posts nothing, for a rank that will read `len` bytes of the others' and may post as many in its next step.
    #[inline(always)]
    pub fn post_as_root(&self, call: &Call<'_>, signature: usize, len: usize) {
        self.post(call, signature, 0, |_| {});
        self.unanswered.set(Some(len));
        self.others().for_each(|rank| self.look_ahead(rank, len));
    }

    /// [`Self::post`] for `readers` alone, whom it wakes.
    pub fn post_for(
        &self,
        call: &Call<'_>,
        readers: impl Iterator<Item = usize> + Clone,
        (signature, len): (usize, usize),
        fill: impl FnOnce(Target<'_>),
    ) {
        let (step, room) = (self.step(), Room::buffer_if(self.needs_buffer(len)));
        let fill = |buffer| fill(self.data(self.rank, step, buffer, len));
        self.raise_flag_for(call, readers.clone(), (signature, room), fill);
        readers.for_each(|reader| self.wake(reader));
    }

    /// The word that follows the flag of a post without short data, by which its rank says how far it
    /// has come within the step.
    pub fn progress(&self, rank: usize) -> &AtomicU64 {
        self.words.memory.word(self.words.regions.flag_at(rank, self.step()) + DATA)
    }

    /// Part of the buffers of `rank`, counting from the one that it has been seen to post.
    pub fn buffers(&self, rank: usize, at: usize, len: usize) -> Target<'_> {
        let first = buffer_at(self.size, rank, self.buffer_of(rank), self.tuning);
        self.words.memory.bytes(first + at, len)
    }

    /// Waits for a post of about `len` bytes, and returns its signature. Both lines of a flag are
    /// fetched at once.
    #[inline(always)]
    pub fn wait_for_data(&self, call: &Call<'_>, rank: usize, len: usize) -> usize {
        let signature = if reaches_second_line(len) {
            let second = self.address_of_flag(rank, self.step()).wrapping_add(LINE);
            self.wait_for(&Prefetching(call, second), rank)
        } else {
            self.wait_for(call, rank)
        };
        if self.annexes.are_prefetched_for(len) {
            self.prefetch_annex(rank, self.step(), len, tutti_abi::prepare_to_read);
        }
        // Ranks that answer each other are likely to go on, and this overlaps the way to the next call.
        self.unanswered.take().inspect(|&len| self.prepare_next_post(len));
        signature
    }

    /// [`Self::wait_for_data`], for a rank that does not wait for this one.
    #[inline(always)]
    pub fn wait_for_leader(&self, call: &Call<'_>, rank: usize, len: usize) -> usize {
        self.look_ahead(rank, len);
        self.wait_for_data(call, rank, len)
    }

    /// Such a rank may be many steps ahead, and each of its posts would then be a cache miss of its own.
    #[inline(always)]
    fn look_ahead(&self, rank: usize, len: usize) {
        let later = self.address_of_flag(rank, self.step() + STEPS_AHEAD);
        tutti_abi::prepare_to_read(later);
        if reaches_second_line(len) {
            tutti_abi::prepare_to_read(later.wrapping_add(LINE));
        } else if self.annexes.are_prefetched_for(len)
            && self.has_posted_in(rank, self.step() + ANNEXES_AHEAD)
        {
            self.prefetch_annex(rank, self.step() + ANNEXES_AHEAD, len, tutti_abi::prepare_to_read);
        }
    }

    /// Takes this rank's next flag back from the readers, who still hold it from its last lap.
    #[inline(always)]
    pub fn prepare_next_post(&self, len: usize) {
        let next = self.address_of_flag(self.rank, self.step() + 1);
        tutti_abi::prepare_to_write(next);
        if reaches_second_line(len) {
            tutti_abi::prepare_to_write(next.wrapping_add(LINE));
        } else if self.annexes.are_prefetched_for(len) {
            self.prefetch_annex(self.rank, self.step() + 1, len, tutti_abi::prepare_to_write);
        }
    }

    #[inline(never)]
    fn prefetch_annex(&self, rank: usize, step: u64, len: usize, prefetch: impl Fn(*const u8)) {
        let annex = self.words.memory.base().wrapping_add(self.annexes.at(rank, step));
        (0..len).step_by(LINE).for_each(|at| prefetch(annex.wrapping_add(at)));
    }

    /// [`Steps::claim_next_flag`], after a post of about `len` bytes. With two lines it does not pay.
    #[inline(always)]
    pub fn claim_next_post(&self, len: usize) {
        if !reaches_second_line(len) {
            self.claim_next_flag();
        }
    }

    #[inline(always)]
    fn address_of_flag(&self, rank: usize, step: u64) -> *const u8 {
        self.words.memory.base().wrapping_add(self.words.regions.flag_at(rank, step))
    }

    /// Posts a copy of `data`.
    #[inline(always)]
    pub fn post_copy(&self, call: &Call<'_>, signature: usize, data: Source<'_>) {
        self.post(
            call,
            signature,
            data.len(),
            #[inline(always)]
            |to| self.copy_in(to, data),
        );
    }

    /// [`Self::post_copy`], for the only rank that posts in this step.
    #[inline(always)]
    pub fn post_bcast(&self, call: &Call<'_>, signature: usize, data: Source<'_>) {
        match self.next_in_bcast_ring(data.len()) {
            Some(to) => self.post(call, signature, 0, |_| self.copy_in(to, data)),
            None => self.post_copy(call, signature, data),
        }
    }

    /// The `len` bytes of a [`Self::post_bcast`] that this rank has seen. Every other rank asks, once.
    #[inline(always)]
    pub fn read_bcast(&self, rank: usize, len: usize) -> Source<'_> {
        self.next_in_bcast_ring(len).map_or_else(|| self.read(rank, len), |data| data.source())
    }

    #[inline(always)]
    fn next_in_bcast_ring(&self, len: usize) -> Option<Target<'_>> {
        let capacity = layout::bcast_ring_bytes(self.tuning);
        (PAGE..=capacity).contains(&len).then(|| {
            let fits = self.bcast_cursor.get() + len <= capacity;
            let at = if fits { self.bcast_cursor.get() } else { 0 };
            self.bcast_cursor.set(at + len.next_multiple_of(LINE));
            self.words.memory.bytes(layout::bcast_ring_at(self.size, self.tuning) + at, len)
        })
    }

    /// Fills part of a post, in the way that suits its readers.
    #[inline(always)]
    pub fn copy_in(&self, to: Target<'_>, data: Source<'_>) {
        match data.len() {
            ..=SHORT => to.copy_from(data),
            // Fresh values, or these would be copied for the call on both paths, which stalls.
            len => self.copy_in_long(to.slice(0, to.len()), data.slice(0, len)),
        }
    }

    #[inline(never)]
    fn copy_in_long(&self, to: Target<'_>, data: Source<'_>) {
        let words = &self.words;
        if words.distance.favours_streaming(data.len(), words.finished(words.next)) {
            to.stream_from(data);
            self.streamed.add(data.len());
        } else {
            to.overwrite_with(data);
        }
    }

    /// After posting, waits for every other rank's post. If any has another signature, all ranks
    /// that wait here see so, and the step is finished.
    #[inline(always)]
    pub fn wait_for_all(&self, call: &Call<'_>, signature: usize) -> Ended {
        let likely = self.unanswered.get().unwrap_or(0);
        self.claim_next_post(likely);
        let mut agreed = true;
        for rank in self.others() {
            agreed &= self.wait_for_data(call, rank, likely) == signature;
        }
        // The last rank to post gets here without sleeping, so nobody is woken in vain before.
        self.wake_all();
        self.all_have_posted();
        if agreed {
            return Ok(());
        }
        let highest = self.others().map(|rank| self.signature_of(rank)).max();
        self.finish();
        Err(failure(highest.unwrap_or(0)))
    }

    /// A whole step, in which ranks make sure that all leave the call to the next BCOL.
    #[cold]
    pub fn decline(&self, call: &Call<'_>, signature: usize) -> Ended {
        self.agree(call, signature).and(Err(Outcome::DECLINED))
    }

    /// A whole step, which fails on all ranks unless they have one signature.
    pub fn agree(&self, call: &Call<'_>, signature: usize) -> Ended {
        self.post(call, signature, 0, |_| {});
        self.wait_for_all(call, signature).map(|()| self.finish())
    }

    /// Posts that this rank takes no part.
    pub fn abstain(&self, call: &Call<'_>, cause: Outcome) {
        self.post(call, signature_of_abstainer(cause), 0, |_| {});
        self.wake_all();
    }

    /// Not zero once a rank has taken a long broadcast into a GPU's memory.
    pub fn has_seen_device(&self) -> &AtomicU64 {
        self.words.memory.word(layout::HAS_SEEN_DEVICE)
    }

    /// The first `len` bytes of the buffer that this rank has with `other`. It holds what `other`
    /// last put in it, and is this rank's to read and write until [`Self::swap_pair_buffers`].
    #[inline(always)]
    pub fn pair_buffer(&self, other: usize, len: usize) -> Target<'_> {
        assert!(len <= self.pair_buffer_bytes);
        let (home, guest) =
            if self.swapped.get() { (other, self.rank) } else { (self.rank, other) };
        let index = guest - usize::from(guest > home);
        let first = buffer_at(self.size, home, BUFFERS, self.tuning);
        self.words.memory.bytes(first + index * self.pair_buffer_bytes, len)
    }

    /// A whole step: posts, and waits as [`Self::wait_for_all`] does. Only if that succeeds, which it
    /// does for all ranks or none, have the pair buffers changed hands.
    #[inline(always)]
    pub fn swap_pair_buffers(&self, call: &Call<'_>, signature: usize) -> Ended {
        self.swap_pair_buffers_during(call, signature, || {})
    }

    /// The same, with `work` done while the posts cross. It must not touch the pair buffers.
    #[inline(always)]
    pub fn swap_pair_buffers_during(
        &self,
        call: &Call<'_>,
        signature: usize,
        work: impl FnOnce(),
    ) -> Ended {
        self.post(call, signature, 0, |_| {});
        work();
        self.wait_for_all(call, signature)?;
        self.finish_with_swap();
        Ok(())
    }

    /// Ends a step in which all ranks have posted, and all do this.
    #[inline(always)]
    pub fn finish_with_swap(&self) {
        self.swapped.set(!self.swapped.get());
        self.finish();
    }

    /// Fails a step on all ranks, for one whose own lengths do not match.
    #[cold]
    pub fn disagree(&self, call: &Call<'_>) -> Ended {
        self.post(call, DISAGREED, 0, |_| {});
        // No post has this signature, so the step fails even if all ranks disagree.
        self.wait_for_all(call, DISAGREED - 1)
    }

    /// The `len` bytes that `rank` has been seen to post.
    #[inline(always)]
    pub fn read(&self, rank: usize, len: usize) -> Source<'_> {
        self.data(rank, self.step(), self.buffer_of(rank), len).source()
    }

    /// Ends the step: this rank will read none of its posts again.
    #[inline(always)]
    pub fn finish(&self) {
        if self.end_step() {
            self.wake_all();
        }
    }

    /// [`Self::finish`], for a rank that has read no others than `posters`.
    #[inline(always)]
    pub fn finish_after(&self, posters: impl IntoIterator<Item = usize>) {
        if self.end_step() {
            posters.into_iter().for_each(|rank| self.wake(rank));
        }
    }

    /// The same in a tree. Elsewhere a rank waits for all to finish, whether or not they read it.
    #[inline(always)]
    pub fn finish_after_or_all(&self, poster: Option<usize>) {
        if self.tuning.flat { self.finish() } else { self.finish_after(poster) }
    }

    #[inline(always)]
    pub fn wake(&self, rank: usize) {
        self.doorbells[rank].ring();
    }

    #[inline(always)]
    pub fn wake_all(&self) {
        self.doorbells.iter().for_each(Doorbell::ring);
    }

    #[inline(always)]
    fn data(&self, rank: usize, step: u64, buffer: usize, len: usize) -> Target<'_> {
        let at = match len {
            ..=SHORT => self.words.regions.flag_at(rank, step) + DATA,
            _ if self.annexes.hold(len) => self.annexes.at(rank, step),
            _ => buffer_at(self.size, rank, buffer, self.tuning),
        };
        self.words.memory.bytes(at, len)
    }

    #[inline(always)]
    fn needs_buffer(&self, len: usize) -> bool {
        len > SHORT && len > self.annexes.longest
    }
}
