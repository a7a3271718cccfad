//! Puts, gets and atomics, by FMA or by the block transfer engine.

use crate::memory;
use crate::nic::{Nic, Work};
use crate::queue::{self, Status};
use crate::wire::{Packet, Remote};
use ugni_sys::*;

const LONGEST_FMA: u64 = 1 << 30;
const LONGEST_BTE: u64 = 0xFFC0_0000;

pub struct Post {
    queue: usize,
    /// Where the descriptor is, and what it held.
    address: usize,
    descriptor: PostDescriptor,
}

/// What the hardware would say of a descriptor on sight.
fn check(post: &PostDescriptor, by_fma: bool) -> Result<(), Code> {
    let aligned = |to| (post.local_addr | post.remote_addr | post.length).is_multiple_of(to);
    let (fits_engine, shortest, alignment) = match post.post_type {
        POST_FMA_PUT => (by_fma, 0, 1),
        POST_FMA_GET => (by_fma, 1, 4),
        POST_AMO => (
            by_fma
                && post.length == 8
                && (FMA_ATOMIC_FADD..=FMA_ATOMIC_CSWAP).contains(&post.amo_cmd),
            8,
            8,
        ),
        POST_RDMA_PUT => (!by_fma, 1, 1),
        POST_RDMA_GET => (!by_fma, 1, 4),
        _ => (false, 0, 1),
    };
    let longest = if by_fma { LONGEST_FMA } else { LONGEST_BTE };
    if !fits_engine
        || post.cq_mode != CQMODE_GLOBAL_EVENT
        || !(shortest..=longest).contains(&post.length)
    {
        return Err(RC_INVALID_PARAM);
    }
    if aligned(alignment) { Ok(()) } else { Err(RC_ALIGNMENT_ERROR) }
}

fn is_put(post: &PostDescriptor) -> bool {
    matches!(post.post_type, POST_FMA_PUT | POST_RDMA_PUT)
}

impl Nic {
    /// `queue` is that of a BTE post; an FMA post completes on its endpoint's.
    pub fn post(
        &mut self,
        endpoint: usize,
        queue: Option<usize>,
        address: usize,
        descriptor: PostDescriptor,
    ) -> Result<(), Code> {
        let peer = self.endpoints[endpoint].peer.ok_or(RC_INVALID_STATE)?;
        check(&descriptor, queue.is_none())?;
        if !self.has_local_side(&descriptor) {
            return Err(RC_PERMISSION_ERROR);
        }
        let queue = queue.unwrap_or(self.endpoints[endpoint].queue);
        self.queues[queue].dedicate(false)?;
        self.accept(peer, Work::Post(Post { queue, address, descriptor }));
        Ok(())
    }

    fn has_local_side(&self, post: &PostDescriptor) -> bool {
        let registered = self.memory.covering(
            post.local_mem_hndl.0,
            post.local_addr,
            post.length,
            !is_put(post),
        );
        post.post_type == POST_FMA_PUT || registered.is_some()
    }

    pub fn start_post(&mut self, work: usize) -> Result<(Packet, Vec<u8>), Status> {
        if self.faults.post_fails() {
            return Err(Status::Dropped);
        }
        let (_, Work::Post(Post { descriptor: post, .. })) = &self.work[work] else {
            unreachable!("it is a post")
        };
        assert!(self.has_local_side(post), "memory was deregistered during a transfer");
        let remote = Remote { handle: post.remote_mem_hndl.0, address: post.remote_addr };
        let (command, operands) = (post.amo_cmd, [post.first_operand, post.second_operand]);
        Ok(match post.post_type {
            // SAFETY: the source is lent until the global event.
            _ if is_put(post) => (Packet::Put { work, to: remote }, unsafe {
                memory::read(post.local_addr, post.length)
            }),
            POST_AMO => (Packet::Atomic { work, at: remote, command, operands }, Vec::new()),
            _ => (Packet::Get { work, from: remote, len: post.length }, Vec::new()),
        })
    }

    pub fn complete_post(&mut self, post: Post, status: Status, fetched: &[u8]) {
        assert!(self.has_local_side(&post.descriptor), "memory was deregistered during a transfer");
        // SAFETY: only a get or an atomic fetches anything, and its local side is registered.
        unsafe { memory::write(post.descriptor.local_addr, fetched) };
        let number = self.completed.insert(post.address);
        self.queues[post.queue].push(queue::entry(number as u32, status));
    }

    pub fn serve_put(&self, to: Remote, bytes: &[u8]) -> Option<Vec<u8>> {
        self.memory.covering(to.handle, to.address, bytes.len() as u64, true)?;
        // SAFETY: those bytes are registered.
        unsafe { memory::write(to.address, bytes) };
        Some(Vec::new())
    }

    pub fn serve_get(&self, from: Remote, len: u64) -> Option<Vec<u8>> {
        // SAFETY: those bytes are registered.
        self.memory
            .covering(from.handle, from.address, len, false)
            .map(|_| unsafe { memory::read(from.address, len) })
    }

    /// A read and then a write, so not atomic against the processor's own.
    pub fn serve_atomic(
        &self,
        at: Remote,
        command: u32,
        [first, second]: [u64; 2],
    ) -> Option<Vec<u8>> {
        let before = self.serve_get(at, 8)?;
        let old = u64::from_ne_bytes(before.as_slice().try_into().ok()?);
        let new = match command {
            FMA_ATOMIC_FADD => old.wrapping_add(first),
            FMA_ATOMIC_FAND => old & first,
            FMA_ATOMIC_FOR => old | first,
            FMA_ATOMIC_FXOR => old ^ first,
            FMA_ATOMIC_FAX => old & first ^ second,
            _ if old == first => second,
            _ => old,
        };
        self.serve_put(at, &new.to_ne_bytes()).map(|_| before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_get_must_be_aligned_and_a_put_need_not() {
        let post = |post_type, length| PostDescriptor {
            post_type,
            length,
            cq_mode: CQMODE_GLOBAL_EVENT,
            ..Default::default()
        };
        assert_eq!(check(&post(POST_FMA_GET, 8), true), Ok(()));
        assert_eq!(check(&post(POST_FMA_GET, 7), true), Err(RC_ALIGNMENT_ERROR));
        assert_eq!(
            check(&PostDescriptor { remote_addr: 2, ..post(POST_RDMA_GET, 8) }, false),
            Err(RC_ALIGNMENT_ERROR)
        );
        assert_eq!(check(&post(POST_RDMA_PUT, 7), false), Ok(()));
        assert_eq!(check(&post(POST_RDMA_PUT, 8), true), Err(RC_INVALID_PARAM));
        assert_eq!(check(&post(POST_FMA_PUT, LONGEST_FMA + 1), true), Err(RC_INVALID_PARAM));
    }
}
