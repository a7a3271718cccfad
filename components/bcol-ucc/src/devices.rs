//! Calls whose blocks UCC takes where they lie, in a GPU's memory.
//!
//! UCC picks its algorithm by the kind of memory, so the ranks first make sure that all have the same.
//! That costs an all-gather, and is tried only for long blocking calls.

use crate::plan::{Plan, Shape};
use std::ffi::c_int;
use tutti_abi::bcol::{Call, Collective};
use tutti_abi::{MemoryKind, Source};
use ucc_sys::*;

/// The shortest block for which it is tried.
pub const SHORTEST: usize = 16 << 10;

const TYPES: [(MemoryKind, c_int); 3] = [
    (MemoryKind::CUDA_DEVICE, UCC_MEMORY_TYPE_CUDA),
    (MemoryKind::CUDA_MANAGED, UCC_MEMORY_TYPE_CUDA_MANAGED),
    (MemoryKind::ROCM_DEVICE, UCC_MEMORY_TYPE_ROCM),
];

/// A bit for each of UCC's types of GPU memory that it has started a component for.
pub fn available(ucc: &Ucc) -> u8 {
    // SAFETY: the library has been initialized.
    let has =
        |number: &c_int| ucc.ucc_mc_available.is_some_and(|ask| unsafe { ask(*number) } == UCC_OK);
    TYPES.map(|it| it.1).iter().filter(|it| has(it)).fold(0, |all, number| all | 1 << number)
}

/// The address and UCC's type of `count` blocks of `len` bytes, if they follow one another on a device.
fn span<'a>(
    block: impl Fn(usize) -> Source<'a>,
    (count, len): (usize, usize),
    may_write: bool,
) -> Option<(*mut u8, c_int)> {
    let (_, number) = TYPES.into_iter().find(|it| it.0 == block(0).memory_kind())?;
    let first = block(0).device_address(may_write)?;
    let follows = |at| {
        block(at).len() == len
            && block(at).device_address(may_write) == Some(first.wrapping_add(at * len))
    };
    (0..count).all(follows).then_some((first, number))
}

impl Plan<'_> {
    /// The same call on the program's own blocks, and their type, if that is among `available`.
    pub fn on_devices(&self, call: &Call<'_>, available: u8) -> Option<(Self, c_int)> {
        let (Shape { sends, receives, len }, mut arguments) = (self.shape, self.arguments);
        let send = (sends > 0).then(|| span(|at| call.send_block(at), (sends, len), false));
        let receive = (receives > 0)
            .then(|| span(|at| call.receive_block(at).source(), (receives, len), true));
        let (send, receive) = (send.or(receive)??, receive.or(send)??);
        (send.1 == receive.1 && available >> send.1 & 1 != 0).then_some(())?;
        let [from, to] = [send.0, receive.0].map(<*mut u8>::addr);
        if sends * receives > 0 && from < to + receives * len && to < from + sends * len {
            (call.collective() == Collective::ALLREDUCE && from == to).then_some(())?;
            (arguments.mask, arguments.flags) =
                (UCC_COLL_ARGS_FIELD_FLAGS, UCC_COLL_ARGS_FLAG_IN_PLACE);
        }
        for (side, (buffer, mem_type)) in
            [(&mut arguments.src, send), (&mut arguments.dst, receive)]
        {
            side.0 = BufferInfo { buffer, mem_type, ..side.0 };
        }
        Some((Self { arguments, before: Vec::new(), after: Vec::new(), ..*self }, send.1))
    }
}
