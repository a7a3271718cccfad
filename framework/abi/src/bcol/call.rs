//! One collective in flight: its arguments, its messages and its scratch memory.

use super::{Collective, Ended, Team};
use crate::raw::{Blocks, Buffer, Envelope, RawCall, Reduction, Request};
use crate::{Outcome, Source, Target};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};

/// A collective on this rank. Memory with the lifetime `'a` lasts until all its messages are done.
pub struct Call<'a> {
    raw: &'a RawCall,
    team: &'a Team,
    blocking: bool,
    spares: &'a Spares,
    /// Absent until the call first needs it, so that one that sends nothing costs nothing.
    workspace: RefCell<Option<Box<Workspace>>>,
    invariant: PhantomData<Cell<&'a ()>>,
}

/// Names a message that a [`Call`] has started.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(usize);

impl Ticket {
    const SENT_AT_ONCE: Self = Self(usize::MAX);
}

/// Workspaces between calls, so that a call in steady state allocates nothing.
#[derive(Default)]
#[allow(clippy::vec_box)] // Moving a box in and out is cheaper than moving its contents.
pub(super) struct Spares(RefCell<Vec<Box<Workspace>>>);

#[derive(Default)]
struct Workspace {
    /// Leaked boxes, since the PML holds their addresses. The first `started` belong to the call.
    requests: Vec<NonNull<Request>>,
    started: usize,
    /// Requests before this one have been seen to end.
    ended: usize,
    scratch: Vec<Vec<Line>>,
    scratch_in_use: usize,
}

#[repr(align(64))]
struct Line(#[allow(dead_code)] MaybeUninit<[u8; 64]>);

const SPARE_WORKSPACES: usize = 8;
const SPARE_SCRATCH_BYTES: usize = 32 << 20;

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
        Self { raw, team, blocking, spares, workspace: RefCell::new(None), invariant: PhantomData }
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

    /// One of the blocks that this rank gives.
    #[inline(always)]
    pub fn send_block(&self, index: usize) -> Source<'a> {
        // SAFETY: a call's blocks are valid throughout `'a`.
        unsafe { Source::from_raw(block(&self.raw.send, index)) }
    }

    /// One of the blocks that this rank gets.
    #[inline(always)]
    pub fn receive_block(&self, index: usize) -> Target<'a> {
        // SAFETY: a call's blocks are valid throughout `'a`.
        unsafe { Target::from_raw(block(&self.raw.receive, index)) }
    }

    /// `count` send blocks from `first` on as one, if they lie side by side in this rank's memory.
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

    /// `len` bytes, of no particular value and aligned to 64, that last as long as the call.
    pub fn scratch(&self, len: usize) -> Result<Target<'a>, Outcome> {
        self.with_workspace(|workspace| {
            if workspace.scratch_in_use == workspace.scratch.len() {
                workspace.scratch.push(Vec::new());
            }
            let lines = &mut workspace.scratch[workspace.scratch_in_use];
            if lines.capacity() * size_of::<Line>() < len {
                *lines = Vec::new();
                let wanted = len.div_ceil(size_of::<Line>());
                lines.try_reserve_exact(wanted).map_err(|_| Outcome::NO_MEMORY)?;
            }
            workspace.scratch_in_use += 1;
            // SAFETY: the allocation is left alone until the call is dropped.
            Ok(unsafe { Target::from_raw(Buffer::contiguous(lines.as_mut_ptr().cast(), len)) })
        })
    }

    /// Starts a message to rank `to`. Messages between two ranks match in the order started.
    #[inline]
    pub fn send(&self, to: usize, data: impl Into<Source<'a>>) -> Ticket {
        let (envelope, data) =
            (Envelope { tag: self.raw.tag, ..self.team.address(to) }, data.into());
        let messenger = &self.team.raw.messenger;
        // SAFETY: a call runs under the core's lock, and is drained while `data` is valid.
        unsafe {
            if messenger.send_now(envelope, data) {
                return Ticket::SENT_AT_ONCE;
            }
            self.start(Request::new(envelope, *data.raw(), 0), |request| messenger.send(request))
        }
    }

    /// Starts to receive a message from rank `from`.
    #[inline]
    pub fn receive(&self, from: usize, room: Target<'a>) -> Ticket {
        let (peer, context) = (self.team.address(from).peer, self.team.raw.context);
        let envelope = Envelope { peer, context, source: from as i32, tag: self.raw.tag };
        // SAFETY: a call runs under the core's lock, and is drained while `room` is valid.
        let post = |request| unsafe { self.team.raw.messenger.receive(request) };
        self.start(Request::new(envelope, *room.raw(), 0), post)
    }

    /// Waits for one message.
    pub fn wait(&self, ticket: Ticket) -> impl Future<Output = Ended> {
        poll_fn(move |_| {
            if ticket.0 == Ticket::SENT_AT_ONCE.0 {
                return Poll::Ready(Ok(()));
            }
            match self.with_workspace(|workspace| workspace.outcome(ticket.0)) {
                Outcome::PENDING => Poll::Pending,
                outcome => Poll::Ready(outcome.into_result()),
            }
        })
    }

    /// Waits for every message started so far, or until one fails.
    pub fn wait_all(&self) -> impl Future<Output = Ended> {
        poll_fn(move |_| match self.workspace.borrow_mut().as_mut() {
            Some(workspace) => workspace.poll_all(),
            None => Poll::Ready(Ok(())),
        })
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
        let (mut future, mut result) = (std::pin::pin!(future), None);
        self.wait_until(|| {
            if let Poll::Ready(value) =
                future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                result = Some(value);
            }
            result.is_some()
        });
        result.expect("the wait ends only with a result")
    }

    #[inline(always)]
    pub(super) fn has_messages(&self) -> bool {
        self.workspace.borrow().as_ref().is_some_and(|each| each.ended < each.started)
    }

    /// Sees every message out. After a failure, receives that may never match are withdrawn.
    pub(super) async fn drain(&self, mut ended: Ended) -> Ended {
        if ended.is_ok() {
            ended = self.wait_all().await;
        }
        if self.has_messages() {
            self.with_workspace(|workspace| {
                for request in &workspace.requests[workspace.ended..workspace.started] {
                    // SAFETY: the request is this call's, and the core's lock is held.
                    unsafe { self.team.raw.messenger.cancel(request.as_ptr()) }
                }
            });
            while self.wait_all().await.is_err() {}
        }
        ended
    }

    #[inline(always)]
    fn start(&self, request: Request, post: impl FnOnce(*mut Request)) -> Ticket {
        self.with_workspace(|workspace| {
            let ticket = workspace.started;
            match workspace.requests.get(ticket) {
                // SAFETY: the box is allocated, and whichever call last used it has drained.
                Some(spare) => unsafe { spare.write(request) },
                None => workspace.requests.push(Box::leak(Box::new(request)).into()),
            }
            workspace.started += 1;
            post(workspace.requests[ticket].as_ptr());
            Ticket(ticket)
        })
    }

    #[inline(always)]
    fn with_workspace<T>(&self, body: impl FnOnce(&mut Workspace) -> T) -> T {
        let spare = || self.spares.0.borrow_mut().pop().unwrap_or_default();
        body(self.workspace.borrow_mut().get_or_insert_with(spare))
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

impl Spares {
    fn keep(&self, mut workspace: Box<Workspace>) {
        (workspace.started, workspace.ended, workspace.scratch_in_use) = (0, 0, 0);
        let lines: usize = workspace.scratch.iter().map(Vec::capacity).sum();
        if lines * size_of::<Line>() > SPARE_SCRATCH_BYTES {
            workspace.scratch.clear();
        }
        let mut spares = self.0.borrow_mut();
        if spares.len() < SPARE_WORKSPACES {
            spares.push(workspace);
        }
    }
}

impl Workspace {
    #[inline(always)]
    fn outcome(&self, ticket: usize) -> Outcome {
        // SAFETY: the box is allocated, and the PML writes it only under the lock that is held.
        unsafe { (*self.requests[..self.started][ticket].as_ptr()).outcome }
    }

    fn poll_all(&mut self) -> Poll<Ended> {
        while self.ended < self.started {
            let outcome = self.outcome(self.ended);
            if outcome == Outcome::PENDING {
                return Poll::Pending;
            }
            self.ended += 1;
            outcome.into_result()?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // SAFETY: each was leaked from a box, and the last call to use it has drained.
        self.requests
            .drain(..)
            .for_each(|request| drop(unsafe { Box::from_raw(request.as_ptr()) }));
    }
}

#[inline(always)]
fn block(blocks: &Blocks, index: usize) -> Buffer {
    assert!(index < blocks.count, "this rank has no block {index} on that side");
    if blocks.list.is_null() {
        let base = blocks.first.base.wrapping_offset(blocks.stride * index as isize);
        Buffer { base, ..blocks.first }
    } else {
        // SAFETY: a call's list has `count` entries.
        unsafe { *blocks.list.add(index) }
    }
}

fn span(blocks: &Blocks, first: usize, count: usize) -> Option<Buffer> {
    let mut all = Buffer::EMPTY;
    for next in (first..first + count).map(|index| block(blocks, index)).filter(|b| b.len > 0) {
        if all.len == 0 {
            all.base = next.base;
        }
        if !next.layout.is_null() || next.base != all.base.wrapping_add(all.len) {
            return None;
        }
        all.len += next.len;
    }
    Some(all)
}

/// The operation of a reduction.
#[derive(Clone, Copy)]
pub struct Reducer<'a>(*const Reduction, PhantomData<&'a Reduction>);

impl<'a> Reducer<'a> {
    /// Its element size, and whether it commutes.
    #[inline(always)]
    pub fn facts(&self) -> &'a Reduction {
        // SAFETY: a call's reduction is valid throughout `'a`.
        unsafe { &*self.0 }
    }

    /// `out = left op right`, where `left` stands for the lower ranks. `out` may be either operand.
    ///
    /// # Panics
    /// Unless all three are contiguous and of one length.
    #[inline(always)]
    pub fn combine(&self, left: Source<'_>, right: Source<'_>, out: Target<'_>) {
        let start = |data: &Source<'_>| {
            data.address().filter(|_| data.len() == out.len()).expect("operands of another shape")
        };
        let (left, right, result) = (start(&left), start(&right), start(&out));
        // SAFETY: all three are valid for that length, and the engine's kernels stay within it.
        unsafe { (self.facts().combine)(self.0, left, right, result, out.len()) }
    }
}
