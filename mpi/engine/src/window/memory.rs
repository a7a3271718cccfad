//! The memory that MPI allocates for a window: a segment for each host, or else each rank's own.

use super::Target;
use super::shared::Locks;
use crate::{Comm, Result, fail};
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use tutti_abi::raw::Mapping;
use tutti_core::Runtime;

/// Of each rank's memory, unless it must follow another rank's or a hint asks for more.
pub(super) const ALIGNMENT: usize = 4096;

pub(super) enum Memory {
    Segment(&'static Runtime, Mapping),
    Private(NonNull<u8>, Layout),
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the window that used it has ended.
        unsafe {
            match *self {
                Self::Segment(runtime, mapping) => runtime.detach_segment(mapping, true),
                Self::Private(base, layout) => dealloc(base.as_ptr(), layout),
            }
        }
    }
}

impl Memory {
    /// Collective. Maps one segment on the ranks of each host, and tells the targets of `neighbours`,
    /// which are those of this one, where their parts are. The first part is aligned, and the others
    /// too unless `is_contiguous`.
    pub fn shared(
        comm: &Comm,
        targets: &mut [Target],
        neighbours: &[usize],
        (alignment, is_contiguous): (usize, bool),
    ) -> Result<Self> {
        let aligned = |len: usize| len.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        let mut len = aligned(neighbours.len() * size_of::<Locks>());
        let mut place = |&rank: &usize| {
            let start = if is_contiguous { len } else { aligned(len) };
            len = start.saturating_add(targets[rank].size as usize);
            start..len
        };
        let parts: Vec<_> = neighbours.iter().map(&mut place).collect();
        let (runtime, local_rank) = (comm.runtime, neighbours.binary_search(&(comm.rank as usize)));
        let local_rank = local_rank.expect("a rank is on its own host");
        let own = |mapping: std::result::Result<Mapping, tutti_core::Error>| {
            let mapping = mapping.map_err(|why| fail!(ERR_NO_MEM, "{why}"))?;
            let memory = Self::Segment(runtime, mapping);
            let backed = runtime.back_segment(mapping, parts[local_rank].clone());
            backed.map(|()| (memory, mapping)).map_err(|why| fail!(ERR_NO_MEM, "{why}"))
        };
        let created = (local_rank == 0).then(|| own(runtime.create_segment(len, alignment)));
        let key = created.iter().flatten().next().map_or(0, |(_, mapping)| mapping.key);
        let (created, keys) = super::create::agree(comm, created.transpose(), key)?;
        let attach = || own(runtime.attach_segment(keys[neighbours[0]], len, alignment));
        let ((memory, mapping), _) =
            super::create::agree(comm, created.map_or_else(attach, Ok), 0_u8)?;
        // A rank that is alone on its host leaves updates to its server, which can then lend them out.
        let is_shared = neighbours.len() > 1 || targets.len() == 1;
        for (local_rank, (&rank, part)) in neighbours.iter().zip(parts).enumerate() {
            let locks = mapping.base.cast::<Locks>().wrapping_add(local_rank);
            targets[rank].shared = NonNull::new(locks).filter(|_| is_shared);
            targets[rank].mapped = mapping.base.wrapping_add(part.start);
        }
        Ok(memory)
    }

    pub fn private(runtime: &Runtime, target: &mut Target, alignment: usize) -> Result<Self> {
        let len = target.size as usize;
        let layout = Layout::from_size_align(len.max(1), alignment).ok();
        let memory =
            layout.filter(|it| runtime.has_room_for(it.size() + alignment)).and_then(|it| {
                // SAFETY: the size is not zero.
                target.mapped = unsafe { alloc_zeroed(it) };
                Some(Self::Private(NonNull::new(target.mapped)?, it))
            });
        memory.ok_or_else(|| {
            fail!(ERR_NO_MEM, "size is {len}, and there is not that much memory; check `ulimit -v`")
        })
    }
}
