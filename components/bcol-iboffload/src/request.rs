//! One collective, in the form in which it goes to the executor's thread.

use crate::chain::{self, Chain, Slice};
use crate::engine::{Extent, Task};
use std::ops::Range;
use tutti_abi::bcol::{Call, Collective, Reducer};
use tutti_abi::raw::Buffer;
use tutti_abi::{Outcome, Target};

/// The caller's memory, which is the executor's until it reports the request's end.
pub struct Request {
    pub chain: Chain,
    pub extent: Extent,
    /// Whether it ends only when its sends have arrived. A process may exit after a barrier.
    pub awaits_delivery: bool,
    piece_len: usize,
    given: Vec<Buffer>,
    results: Vec<Buffer>,
    /// Memory for two pieces. Pieces run one after the other, so all can use it.
    spare: Buffer,
    reducer: Option<Reducer<'static>>,
}

// SAFETY: all its memory is contiguous, and its reduction is a built-in one, which has no state.
unsafe impl Send for Request {}

/// Results that the executor leaves packed, each with its true place. Datatypes belong to the
/// threads that hold the core's lock.
pub type Unpacking<'a> = Vec<(Target<'a>, Target<'a>)>;

impl Request {
    /// # Safety
    /// The call lasts until neither the request nor any of its tasks is used any more.
    pub unsafe fn compile<'a>(
        call: &Call<'a>,
        longest_piece: usize,
    ) -> Result<(Self, Unpacking<'a>), Outcome> {
        let (rank, size, root) = (call.team().rank(), call.team().size(), call.root());
        let (collective, at_root) = (call.collective(), usize::from(rank == root));
        let (chain, given, results) = match collective {
            Collective::BARRIER => (chain::barrier(rank, size), 0, 0),
            Collective::BCAST => (chain::bcast(rank, size, root), at_root, 1 - at_root),
            Collective::REDUCE => (chain::reduce(rank, size, root), 1, at_root),
            Collective::ALLREDUCE => (chain::allreduce(rank, size), 1, 1),
            Collective::ALLGATHER => (chain::exchange(rank, size, |_| Slice::Given(0)), 1, size),
            Collective::ALLTOALL => (chain::exchange(rank, size, Slice::Given), size, size),
            _ => return Err(Outcome::DECLINED),
        };
        let reducer = matches!(collective, Collective::REDUCE | Collective::ALLREDUCE)
            .then(|| call.reducer());
        let element = reducer.map_or(1, |reducer| reducer.facts().element_bytes);
        if element > longest_piece || reducer.is_some_and(|reducer| reducer.facts().user_defined) {
            return Err(Outcome::DECLINED);
        }

        let (mut sources, mut targets, mut unpacking) = (Vec::new(), Vec::new(), Vec::new());
        for index in 0..given {
            let mut block = match collective {
                Collective::BCAST => call.receive_block(0).source(),
                _ => call.send_block(index),
            };
            if block.address().is_none() {
                let packed = call.scratch(block.len())?;
                packed.copy_from(block);
                block = packed.source();
            }
            sources.push(*block.raw());
        }
        for mut block in (0..results).map(|index| call.receive_block(index)) {
            if block.address().is_none() {
                let packed = call.scratch(block.len())?;
                unpacking.push((packed, std::mem::replace(&mut block, packed)));
            }
            targets.push(*block.raw());
        }

        let mut lens = sources.iter().chain(&targets).map(|block| block.len);
        let len = lens.clone().min().unwrap_or(0);
        if lens.any(|other| other != len) {
            call.note_mismatch();
        }
        let piece_len = (longest_piece / element * element).min(len).max(1);
        let request = Self {
            chain,
            extent: Extent { len: len as u64, pieces: len.div_ceil(piece_len).max(1) as u64 },
            awaits_delivery: collective == Collective::BARRIER,
            piece_len,
            given: sources,
            results: targets,
            spare: *call.scratch(if reducer.is_some() { 2 * piece_len } else { 0 })?.raw(),
            // SAFETY: only the lifetime changes, for which the caller vouches.
            reducer: unsafe {
                std::mem::transmute::<Option<Reducer<'a>>, Option<Reducer<'static>>>(reducer)
            },
        };
        Ok((request, unpacking))
    }

    /// Some steps of the chain, applied to one piece.
    pub fn tasks(&self, piece: usize, steps: Range<usize>) -> impl Iterator<Item = Task> {
        let start = piece * self.piece_len;
        let len = self.piece_len.min(self.extent.len as usize - start);
        let find = move |place| {
            let (buffer, start) = match place {
                Slice::Nothing => (Buffer::EMPTY, 0),
                Slice::Given(index) => (self.given[index], start),
                Slice::Result(index) => (self.results[index], start),
                Slice::Partial => (self.spare, 0),
                Slice::Operand => (self.spare, self.piece_len),
            };
            // SAFETY: the promise made to `compile`. No chain writes what is given.
            unsafe { Target::from_raw(buffer) }.slice(start, len)
        };
        let (extent, reducer) = (self.extent, self.reducer);
        self.chain[steps].iter().map(move |step| Task { step: step.map(find), extent, reducer })
    }
}
