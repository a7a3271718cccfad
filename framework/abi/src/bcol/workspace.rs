//! The requests and scratch memory of a call, which are kept for the next one.

use super::Ended;
use crate::Outcome;
use crate::raw::{Buffer, Request};
use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::task::Poll;

const SPARE_WORKSPACES: usize = 8;
const SPARE_SCRATCH_BYTES: usize = 32 << 20;

/// Workspaces between calls, so that a call in steady state allocates nothing.
#[derive(Default)]
#[allow(clippy::vec_box)] // Moving a box in and out is cheaper than moving its contents.
pub(super) struct Spares(RefCell<Vec<Box<Workspace>>>);

#[derive(Default)]
pub(super) struct Workspace {
    /// The first `started` belong to the call.
    messages: Vec<Message>,
    started: usize,
    /// Messages before this one have been seen to end.
    ended: usize,
    scratch: Vec<Vec<Line>>,
    scratch_in_use: usize,
}

struct Message {
    /// A leaked box, since the PML holds its address.
    request: NonNull<Request>,
    terms: Terms,
}

#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// The rank at the other end.
    pub rank: u32,
    pub is_send: bool,
    /// A receive of fewer bytes than this shows that ranks disagree on a length.
    pub least: usize,
}

#[repr(align(64))]
struct Line(#[allow(dead_code)] MaybeUninit<[u8; 64]>);

impl Spares {
    #[inline]
    pub fn take(&self) -> Box<Workspace> {
        self.0.borrow_mut().pop().unwrap_or_default()
    }

    /// Every message of `workspace` has ended.
    pub fn keep(&self, mut workspace: Box<Workspace>) {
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
    /// Memory that is left alone until the workspace is kept or dropped.
    pub fn scratch(&mut self, len: usize) -> Result<Buffer, Outcome> {
        if self.scratch_in_use == self.scratch.len() {
            self.scratch.push(Vec::new());
        }
        let lines = &mut self.scratch[self.scratch_in_use];
        if lines.capacity() * size_of::<Line>() < len {
            *lines = Vec::new();
            let wanted = len.div_ceil(size_of::<Line>());
            lines.try_reserve_exact(wanted).map_err(|_| Outcome::NO_MEMORY)?;
        }
        self.scratch_in_use += 1;
        Ok(Buffer::contiguous(lines.as_mut_ptr().cast(), len))
    }

    /// Gives `request` a number and a fixed address.
    #[inline(always)]
    pub fn hold(&mut self, request: Request, terms: Terms) -> (usize, *mut Request) {
        let index = self.started;
        match self.messages.get_mut(index) {
            Some(spare) => {
                // SAFETY: the box is allocated, and whichever call last used it has drained.
                unsafe { spare.request.write(request) };
                spare.terms = terms;
            }
            None => {
                self.messages.push(Message { request: Box::leak(Box::new(request)).into(), terms })
            }
        }
        self.started += 1;
        (index, self.messages[index].request.as_ptr())
    }

    /// The requests that have not been seen to end.
    #[inline(always)]
    pub fn outstanding(&self) -> impl ExactSizeIterator<Item = (*mut Request, Terms)> {
        self.messages[self.ended..self.started]
            .iter()
            .map(|each| (each.request.as_ptr(), each.terms))
    }

    /// A message of the wrong length ends as [`Outcome::TRUNCATED`].
    #[inline(always)]
    pub fn poll(&self, index: usize) -> Poll<Ended> {
        let Message { request, terms: Terms { least, .. } } = self.messages[..self.started][index];
        // SAFETY: the box is allocated, and the PML writes it only under the lock that is held.
        let request = unsafe { request.as_ref() };
        match request.outcome {
            Outcome::PENDING => Poll::Pending,
            Outcome::DONE if request.message_len < least => Poll::Ready(Err(Outcome::TRUNCATED)),
            outcome => Poll::Ready(outcome.into_result()),
        }
    }

    /// Ready when every message has ended, or with each failure in turn.
    #[inline]
    pub fn poll_all(&mut self) -> Poll<Ended> {
        while self.ended < self.started {
            let ended = std::task::ready!(self.poll(self.ended));
            self.ended += 1;
            ended?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: it was leaked from a box, and the last call to use it has drained.
        drop(unsafe { Box::from_raw(self.request.as_ptr()) })
    }
}
