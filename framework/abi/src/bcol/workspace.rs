//! The requests and scratch memory of a call, which are kept for the next one.

use super::Ended;
use crate::raw::{Buffer, Instance, Request};
use crate::{Outcome, SpareBox};
use std::alloc::{Layout, alloc_zeroed};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::task::Poll;

const SPARE_WORKSPACES: usize = 8;
const SPARE_SCRATCH_BYTES: usize = 32 << 20;
const SCRATCH_ALIGNMENT: usize = 64;

/// Workspaces between calls, so that a call in steady state allocates nothing.
#[derive(Default)]
#[allow(clippy::vec_box)] // Moving a box in and out is cheaper than moving its contents.
pub(super) struct Spares {
    workspaces: RefCell<Vec<Box<Workspace>>>,
    /// For a non-blocking call's future.
    pub future: SpareBox,
}

#[derive(Default)]
pub(super) struct Workspace {
    /// The first `started` belong to the call.
    messages: Vec<Message>,
    started: usize,
    /// Messages before this one have been seen to end.
    ended: usize,
    scratch: Vec<Scratch>,
    scratch_in_use: usize,
    /// Bytes allocated for all of `scratch`.
    scratch_bytes: usize,
    /// Steps in flight on sub-teams, each with the lists of blocks that it points to.
    pub steps: Vec<(Instance, Vec<Buffer>)>,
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

/// Initialised memory, of which `len` bytes from `start` on are aligned.
struct Scratch {
    memory: Vec<u8>,
    start: *mut u8,
    len: usize,
}

impl Scratch {
    /// Aligned by hand, since only unaligned zeros come from the allocator without being written.
    fn new(len: usize) -> Option<Self> {
        let size = len.checked_add(SCRATCH_ALIGNMENT)?;
        // SAFETY: the layout is that of `size` bytes, which is not zero, and all are initialised.
        let mut memory = unsafe {
            let base = NonNull::new(alloc_zeroed(Layout::array::<u8>(size).ok()?))?;
            Vec::from_raw_parts(base.as_ptr(), size, size)
        };
        let start = memory.as_mut_ptr().map_addr(|at| at.next_multiple_of(SCRATCH_ALIGNMENT));
        Some(Self { memory, start, len })
    }
}

impl Spares {
    #[inline]
    pub fn take(&self) -> Box<Workspace> {
        self.workspaces.borrow_mut().pop().unwrap_or_default()
    }

    /// Every message of `workspace` has ended.
    pub fn keep(&self, mut workspace: Box<Workspace>) {
        (workspace.started, workspace.ended, workspace.scratch_in_use) = (0, 0, 0);
        if workspace.scratch_bytes > SPARE_SCRATCH_BYTES {
            (workspace.scratch, workspace.scratch_bytes) = (Vec::new(), 0);
        }
        let mut spares = self.workspaces.borrow_mut();
        if spares.len() < SPARE_WORKSPACES {
            spares.push(workspace);
        }
    }
}

impl Workspace {
    /// Memory that is left alone until the workspace is kept or dropped.
    #[inline]
    pub fn scratch(&mut self, len: usize) -> Result<Buffer, Outcome> {
        let start = match self.scratch.get(self.scratch_in_use) {
            Some(spare) if spare.len >= len => spare.start,
            _ => self.grow_scratch(len).ok_or(Outcome::NO_MEMORY)?,
        };
        self.scratch_in_use += 1;
        Ok(Buffer::contiguous(start, len))
    }

    #[cold]
    fn grow_scratch(&mut self, len: usize) -> Option<*mut u8> {
        let index = self.scratch_in_use;
        if index < self.scratch.len() {
            self.scratch_bytes -= self.scratch.remove(index).memory.len();
        }
        self.scratch.insert(index, Scratch::new(len)?);
        self.scratch_bytes += self.scratch[index].memory.len();
        Some(self.scratch[index].start)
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

    pub fn request(&self, index: usize) -> *mut Request {
        self.messages[..self.started][index].request.as_ptr()
    }

    /// Has a message that has ended count as a success.
    pub fn excuse(&mut self, index: usize) {
        assert!(self.poll(index).is_ready());
        self.messages[index].terms.least = 0;
        // SAFETY: the box is allocated, and the PML has forgotten it.
        unsafe { (*self.request(index)).outcome = Outcome::DONE };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    #[test]
    fn new_scratch_memory_is_zeroed_and_aligned_and_too_much_is_an_error() {
        let spares = Spares::default();
        for len in [0, 1, 700, 701, 5000] {
            // Leaves the allocator a block of that size that is not zero.
            drop(std::hint::black_box(vec![0xa5_u8; len + SCRATCH_ALIGNMENT]));
            let mut workspace = spares.take();
            let buffer = workspace.scratch(len).unwrap();
            assert_eq!(buffer.base.addr() % SCRATCH_ALIGNMENT, 0);
            // SAFETY: the workspace is still in use.
            assert_eq!(unsafe { Source::from_raw(buffer) }.to_vec(), vec![0; len]);
            assert_eq!(workspace.scratch(usize::MAX - 9).err(), Some(Outcome::NO_MEMORY));
            spares.keep(workspace);
        }
    }
}
