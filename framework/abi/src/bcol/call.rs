//! One collective in flight: its arguments, its messages and its scratch memory.

use super::workspace::{Spares, Terms, Workspace};
use super::{Collective, Ended, Reducer, StallTimer, Team};
use crate::raw::{Blocks, Buffer, Envelope, RawCall, Request, Stalled};
use crate::{Outcome, Source, Target};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::task::{Context, Poll, Waker};

/// A collective on this rank. Memory with the lifetime `'a` lasts until all its messages are done.
///
/// A message of the wrong length is an [`Outcome::TRUNCATED`] for whatever waits for it. End the
/// call with any such error, and pass no data on: the ranks that wait for this one will find out.
pub struct Call<'a> {
    pub(super) raw: &'a RawCall,
    team: &'a Team,
    blocking: bool,
    spares: &'a Spares,
    /// Absent until the call first needs it, so that one that sends nothing costs nothing.
    workspace: RefCell<Option<Box<Workspace>>>,
    tag: Cell<i32>,
    mismatched: Cell<bool>,
    /// [`Outcome::PENDING`], unless it has failed and is being drained.
    failure: Cell<Outcome>,
    stall: StallTimer,
    /// Whether awaiting a message waits there and then.
    pub(super) waits_in_place: Cell<bool>,
    invariant: PhantomData<Cell<&'a ()>>,
}

/// Names a message that a [`Call`] has started.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(usize);

impl Ticket {
    /// Stands for no message, or one that has already ended.
    pub const DONE: Self = Self(usize::MAX);
}

impl<'a> Call<'a> {
    /// # Safety
    /// `raw` is valid throughout `'a`, and the call is drained before it is dropped.
    #[inline(always)]
    pub(super) unsafe fn new(
        raw: &'a RawCall,
        team: &'a Team,
        spares: &'a Spares,
        blocking: bool,
    ) -> Self {
        Self {
            raw,
            team,
            blocking,
            spares,
            workspace: RefCell::new(None),
            tag: Cell::new(raw.tag),
            mismatched: Cell::new(false),
            failure: Cell::new(Outcome::PENDING),
            stall: StallTimer::default(),
            waits_in_place: Cell::new(false),
            invariant: PhantomData,
        }
    }

    /// Which collective. Its documentation says which blocks there are.
    #[inline(always)]
    pub fn collective(&self) -> Collective {
        self.raw.collective
    }

    /// Who takes part.
    #[inline(always)]
    pub fn team(&self) -> &'a Team {
        self.team
    }

    /// The root, if the collective has one.
    #[inline(always)]
    pub fn root(&self) -> usize {
        self.raw.root as usize
    }

    /// See [`RawCall::PERSISTENT`].
    pub fn is_persistent(&self) -> bool {
        self.raw.flags & RawCall::PERSISTENT != 0
    }

    /// See [`RawCall::ordinal`].
    #[inline(always)]
    pub fn ordinal(&self) -> Option<u64> {
        self.raw.ordinal()
    }

    /// See [`RawCall::EXACT`].
    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.raw.flags & RawCall::EXACT != 0
    }

    /// See [`RawCall::BRACKETED`].
    pub fn is_bracketed(&self) -> bool {
        self.raw.flags & RawCall::BRACKETED != 0
    }

    /// Whether it came through [`super::Bcol::run`] or [`super::Bcol::abstain`], and so may wait.
    pub fn is_blocking(&self) -> bool {
        self.blocking
    }

    /// Says which of the BCOL's algorithms for this collective, from 1 to [`RawCall::ALGORITHMS`],
    /// the call's messages belong to. Ranks that disagree on a length may choose differently, and
    /// then fail instead of taking one another's messages. Choose once, and do not decline after.
    #[inline(always)]
    pub fn choose_algorithm(&self, number: i32) {
        assert!((1..=RawCall::ALGORITHMS).contains(&number) && self.tag.get() == self.raw.tag);
        if self.team.stall_clock.is_some() {
            self.tag.set(self.raw.tag + number);
        }
    }

    /// One of the blocks that this rank gives.
    #[inline(always)]
    pub fn send_block(&self, index: usize) -> Source<'a> {
        // SAFETY: a call's blocks are valid throughout `'a`.
        unsafe { Source::from_raw(self.raw.send.get(index)) }
    }

    /// One of the blocks that this rank gets.
    #[inline(always)]
    pub fn receive_block(&self, index: usize) -> Target<'a> {
        // SAFETY: a call's blocks are valid throughout `'a`.
        unsafe { Target::from_raw(self.raw.receive.get(index)) }
    }

    /// `count` send blocks from `first` on as one, if they are contiguous in this rank's memory.
    pub fn send_span(&self, first: usize, count: usize) -> Option<Source<'a>> {
        // SAFETY: the span covers exactly those blocks.
        span(&self.raw.send, first, count).map(|all| unsafe { Source::from_raw(all) })
    }

    /// As [`Self::send_span`], for receive blocks.
    pub fn receive_span(&self, first: usize, count: usize) -> Option<Target<'a>> {
        // SAFETY: the span covers exactly those blocks.
        span(&self.raw.receive, first, count).map(|all| unsafe { Target::from_raw(all) })
    }

    /// The operation of a collective that reduces. It panics for any other.
    #[inline(always)]
    pub fn reducer(&self) -> Reducer<'a> {
        assert!(!self.raw.reduction.is_null(), "this collective has no reduction");
        Reducer(self.raw.reduction, PhantomData)
    }

    /// `len` bytes, aligned to 64, that last as long as the call. They hold zeros, or what an earlier
    /// call of this BCOL left there.
    pub fn scratch(&self, len: usize) -> Result<Target<'a>, Outcome> {
        let buffer = self.with_workspace(|workspace| workspace.scratch(len))?;
        // SAFETY: the memory is left alone until the call is dropped.
        Ok(unsafe { Target::from_raw(buffer) })
    }

    /// Copies as much of `from` as fits, for a block that a rank gives to itself.
    #[inline]
    pub fn copy(&self, from: Source<'_>, to: Target<'_>) {
        if from.len() > to.len() {
            self.note_mismatch();
        }
        to.copy_from(from.slice(0, from.len().min(to.len())));
    }

    /// Notes that ranks disagree on a length. The call goes on, and ends as [`Outcome::TRUNCATED`].
    #[cold]
    pub fn note_mismatch(&self) {
        self.mismatched.set(true);
    }

    /// Starts a message to rank `to`. Messages between two ranks match in the order started.
    #[inline]
    pub fn send(&self, to: usize, data: impl Into<Source<'a>>) -> Ticket {
        let (envelope, data) =
            (Envelope { tag: self.tag.get(), ..self.team.address(to) }, data.into());
        let messenger = &self.team.raw.messenger;
        // SAFETY: a call runs under its channel's lock, and is drained while `data` is valid.
        unsafe {
            if messenger.send_now(envelope, data) {
                return Ticket::DONE;
            }
            let (ticket, request) =
                self.hold(envelope, data, Terms { rank: to as u32, is_send: true, least: 0 });
            (*request).flags = self.flags_of_send();
            messenger.send(request);
            ticket
        }
    }

    #[inline(always)]
    fn flags_of_send(&self) -> u32 {
        use Collective as C;
        match self.collective() {
            _ if !self.blocking => 0,
            C::BCAST | C::GATHER | C::GATHERV | C::SCATTER | C::SCATTERV => Request::AWAITED,
            C::REDUCE | C::SCAN | C::EXSCAN => Request::AWAITED,
            _ => Request::AWAITED | Request::EXCHANGING,
        }
    }

    /// Starts to receive a message from rank `from` that fills `buffer`.
    #[inline]
    pub fn receive(&self, from: usize, buffer: Target<'a>) -> Ticket {
        self.post(from, buffer, buffer.len())
    }

    /// As [`Self::receive`], but the message may be shorter, unless the call is [`RawCall::EXACT`].
    #[inline]
    pub fn receive_up_to(&self, from: usize, buffer: Target<'a>) -> Ticket {
        self.post(from, buffer, if self.is_exact() { buffer.len() } else { 0 })
    }

    /// As [`Self::receive_up_to`], but the message may be empty only if `buffer` is.
    #[inline]
    pub fn receive_some(&self, from: usize, buffer: Target<'a>) -> Ticket {
        self.post(from, buffer, if self.is_exact() { buffer.len() } else { buffer.len().min(1) })
    }

    /// Waits for one message.
    pub fn wait(&self, ticket: Ticket) -> impl Future<Output = Ended> {
        self.polling(move || {
            if ticket.0 == Ticket::DONE.0 {
                return Poll::Ready(Ok(()));
            }
            self.with_workspace(|workspace| workspace.poll(ticket.0))
        })
    }

    /// Waits for every message started so far, or until one fails.
    pub fn wait_all(&self) -> impl Future<Output = Ended> {
        self.polling(move || self.poll_all())
    }

    /// Takes back a receive whose message is known not to have been sent.
    pub async fn withdraw(&self, receive: Ticket) {
        let request = self.with_workspace(|workspace| workspace.request(receive.0));
        // SAFETY: the request is this call's, and its channel's lock is held.
        unsafe { self.team.raw.messenger.cancel(request) };
        if self.wait(receive).await == Err(Outcome::CANCELLED) {
            self.with_workspace(|workspace| workspace.excuse(receive.0));
        }
    }

    #[inline(always)]
    fn poll_all(&self) -> Poll<Ended> {
        let mut workspace = self.workspace.borrow_mut();
        workspace.as_mut().map_or(Poll::Ready(Ok(())), |workspace| workspace.poll_all())
    }

    /// Waits until `condition` holds, which another call of this process will bring about.
    pub fn until(&self, mut condition: impl FnMut() -> bool) -> impl Future<Output = Ended> {
        self.polling(move || if condition() { Poll::Ready(Ok(())) } else { Poll::Pending })
    }

    /// Waits until `condition` holds, which `rank` brings about through shared memory. It fails if
    /// that rank has left the call, as a receive would, or sends a message in its place. The call
    /// must expect no other message from it.
    pub async fn until_rank(&self, rank: usize, mut condition: impl FnMut() -> bool) -> Ended {
        let (timer, clock) = (StallTimer::default(), self.team.stall_clock);
        let is_late = || clock.is_some_and(|clock| timer.is_due(clock.get()));
        let mut has_held = false;
        self.until(|| {
            has_held = condition();
            has_held || is_late()
        })
        .await?;
        if has_held { Ok(()) } else { Box::pin(self.until_late_rank(rank, condition)).await }
    }

    /// The core asks after pending messages only, so this posts a receive that nothing should match.
    #[cold]
    async fn until_late_rank(&self, rank: usize, mut condition: impl FnMut() -> bool) -> Ended {
        let receive = self.receive(rank, Target::from(&mut [][..]));
        let state = || self.with_workspace(|workspace| workspace.poll(receive.0));
        self.until(|| condition() || state().is_ready()).await?;
        if condition() {
            self.withdraw(receive).await;
            return Ok(());
        }
        self.wait(receive).await.and(Err(Outcome::TRUNCATED))
    }

    /// Progresses the job until `condition` holds. Whoever makes it hold through shared memory
    /// rings this process's doorbell afterwards. It panics unless the call is a blocking one.
    #[inline]
    pub fn wait_until(&self, condition: impl FnMut() -> bool) {
        assert!(self.blocking, "only a blocking collective may wait");
        self.team.host.wait_until(condition)
    }

    /// Runs a future to its end, as [`Self::wait_until`] waits.
    #[inline]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        self.until_ready(|| future.as_mut().poll(&mut Context::from_waker(Waker::noop())))
    }

    /// [`Self::block_on`], for a future that never awaits two things at once. It is quicker, as each
    /// message is waited for where it is awaited, and not by polling the whole future.
    #[inline]
    pub fn block_in_place_on<T>(&self, future: impl Future<Output = T>) -> T {
        let before = self.waits_in_place.replace(true);
        let result = self.block_on(future);
        self.waits_in_place.set(before);
        result
    }

    #[inline(always)]
    pub(super) fn polling(
        &self,
        mut poll: impl FnMut() -> Poll<Ended>,
    ) -> impl Future<Output = Ended> {
        let mut poll = move || {
            let state = poll();
            let is_due = |clock: &Cell<u32>| self.stall.is_due(clock.get());
            if state.is_pending() && self.team.stall_clock.is_some_and(is_due) {
                self.report_stall();
                return poll();
            }
            state
        };
        poll_fn(move |_| match self.waits_in_place.get() {
            true => Poll::Ready(self.until_ready(&mut poll)),
            false => poll(),
        })
    }

    #[cold]
    fn report_stall(&self) {
        let (members, call) = (self.team.raw.members, self.failure.get());
        self.with_workspace(|workspace| {
            for (request, Terms { rank, is_send, .. }) in workspace.outstanding() {
                // SAFETY: the request is this call's, and its channel's lock is held.
                unsafe {
                    if (*request).outcome == Outcome::PENDING {
                        self.team.host.stalled(Stalled { members, request, rank, is_send, call });
                    }
                }
            }
        })
    }

    #[inline(always)]
    fn until_ready<T>(&self, mut poll: impl FnMut() -> Poll<T>) -> T {
        let mut result = None;
        self.wait_until(|| {
            if let Poll::Ready(value) = poll() {
                result = Some(value);
            }
            result.is_some()
        });
        result.expect("the wait ends only with a result")
    }

    /// Whether messages or steps are in flight.
    #[inline(always)]
    pub(super) fn is_busy(&self) -> bool {
        let is_busy = |each: &Workspace| each.outstanding().len() > 0 || !each.steps.is_empty();
        self.workspace.borrow().as_deref().is_some_and(is_busy)
    }

    #[inline(always)]
    fn has_messages(&self) -> bool {
        self.workspace.borrow().as_ref().is_some_and(|each| each.outstanding().len() > 0)
    }

    /// How the call ends, given how its algorithm did.
    #[inline(always)]
    pub(super) fn conclude(&self, ended: Ended) -> Outcome {
        if self.mismatched.get() && ended.is_ok() { Outcome::TRUNCATED } else { ended.into() }
    }

    /// Sees every step and message out. After a failure, receives that may never match are withdrawn.
    pub(super) async fn drain(&self, mut ended: Ended) -> Ended {
        let next_step = || self.workspace.borrow().as_ref()?.steps.first().map(|step| step.0);
        while let Some(operation) = next_step() {
            ended = ended.and(poll_fn(|_| self.advance_step(operation)).await);
        }
        while ended.is_ok() && self.has_messages() {
            match self.wait_all().await {
                // Nothing is passed on any more, so the other blocks can still come.
                Err(Outcome::TRUNCATED) => self.note_mismatch(),
                state => ended = state,
            }
        }
        if self.has_messages() {
            if ended != Err(Outcome::DECLINED) {
                self.failure.set(ended.into());
            }
            self.with_workspace(|workspace| {
                for (request, _) in workspace.outstanding() {
                    // SAFETY: the request is this call's, and its channel's lock is held.
                    unsafe { self.team.raw.messenger.cancel(request) }
                }
            });
            while self.wait_all().await.is_err() {}
        }
        ended
    }

    #[inline(always)]
    fn post(&self, from: usize, buffer: Target<'a>, least: usize) -> Ticket {
        let (peer, context) = (self.team.address(from).peer, self.team.raw.context);
        let envelope = Envelope { peer, context, source: from as i32, tag: self.tag.get() };
        let terms = Terms { rank: from as u32, is_send: false, least };
        let (ticket, request) = self.hold(envelope, buffer.source(), terms);
        // SAFETY: a call runs under its channel's lock, and is drained while `buffer` is valid.
        unsafe { self.team.raw.messenger.receive(request) };
        ticket
    }

    #[inline(always)]
    fn hold(&self, envelope: Envelope, data: Source<'a>, terms: Terms) -> (Ticket, *mut Request) {
        let request = Request::new(envelope, *data.raw(), 0);
        let (index, request) = self.with_workspace(|workspace| workspace.hold(request, terms));
        (Ticket(index), request)
    }

    #[inline(always)]
    pub(super) fn with_workspace<T>(&self, body: impl FnOnce(&mut Workspace) -> T) -> T {
        body(self.workspace.borrow_mut().get_or_insert_with(|| self.spares.take()))
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(workspace) = self.workspace.get_mut().take() {
            self.spares.keep(workspace);
        }
    }
}

fn span(blocks: &Blocks, first: usize, count: usize) -> Option<Buffer> {
    let mut all = Buffer::EMPTY;
    // SAFETY: a call's list is valid for as long as the call.
    let block = |index| unsafe { blocks.get(index) };
    for next in (first..first + count).map(block).filter(|b| b.len > 0) {
        if all.len == 0 {
            (all.base, all.memory) = (next.base, next.memory);
        }
        let follows = next.base == all.base.wrapping_add(all.len) && next.memory == all.memory;
        if !next.layout.is_null() || !follows {
            return None;
        }
        all.len += next.len;
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MemoryKind;

    #[test]
    fn a_span_keeps_its_kind_of_memory_and_never_joins_two() {
        let plain = Buffer::contiguous(std::ptr::without_provenance_mut(64), 12);
        let pinned = plain.in_memory(MemoryKind::CUDA_HOST, 1);
        let list = [pinned.part(0, 4), pinned.part(4, 4), plain.part(8, 4)];
        let joined =
            |count| span(&Blocks::listed(&list), 0, count).map(|all| (all.len, all.memory));
        assert_eq!([joined(2), joined(3)], [Some((8, pinned.memory)), None]);
    }
}
