//! A long reduction in a tree, in one step after the meeting. At each node, every rank below it combines
//! a slice of the chunk, and on the way back it copies the rest of its slice at the node before. So all
//! ranks work at every level, and each boundary is crossed once in each direction.
//!
//! A rank has the whole chunk in one buffer, and overwrites a part only with what it has from the ranks
//! that were to read that part. Chunks use two buffers in turn: a rank that has climbed to the root has
//! heard, through others, that every rank has finished the chunk before.

use super::Tree;
use super::shape::Fraction;
use crate::exchange::pieces;
use crate::protocol::Room;
use crate::reduce::unit_of_slices;
use crate::segment::ControlSegment;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use tutti_abi::bcol::Call;
use tutti_abi::{Source, Target};

/// A rank's progress rises by this with each chunk: first by the heights of the nodes that it has
/// combined at, and then by those at which its slice is final.
const STAGES: usize = 128;

impl Tree {
    /// `out` is the part of the result that this rank gets, with its offset. Returns the number of chunks.
    pub(super) fn reduce_in_slices(
        &self,
        (segment, call): (&ControlSegment, &Call<'_>),
        mine: Source<'_>,
        out: Option<(usize, Target<'_>)>,
        spare: Target<'_>,
    ) -> usize {
        let (rank, unit) = (segment.rank, unit_of_slices(call));
        let (chunk, partners) = (segment.tuning.chunk / unit * unit, self.partners.iter().copied());
        let terms = (mine.len(), Room::AllBuffers);
        segment.raise_flag_for(call, partners.clone(), terms, |_| {
            segment.progress(rank).store(0, Relaxed)
        });
        for (number, (at, len)) in pieces(mine.len(), chunk).enumerate() {
            let bytes = |piece: &Range<Fraction>| {
                let [start, end] =
                    [piece.start, piece.end].map(|it| (it.of(len.div_ceil(unit)) * unit).min(len));
                start..end
            };
            let buffer = |rank, part: Range<usize>| {
                segment.buffers(rank, number % 2 * segment.tuning.chunk + part.start, part.len())
            };
            let stage = |offset: usize| (number * STAGES + offset) as u64;
            let (combined, is_final) =
                (|height| stage(1 + height), |height| stage(STAGES - 1 - height));
            let announce = |stage, readers: &mut dyn Iterator<Item = usize>| {
                segment.progress(rank).store(stage, Release);
                readers.for_each(|reader| segment.wake(reader));
            };
            let await_stage = |owner, stage, len| {
                if owner != rank {
                    call.wait_until(|| {
                        segment.has_posted(owner) && segment.progress(owner).load(Acquire) >= stage
                    });
                    self.note_read(owner, len);
                }
            };

            buffer(rank, 0..len).overwrite_with(mine.slice(at, len));
            for level in &self.levels {
                announce(combined(level.height_below), &mut level.takers());
                for (part, owners) in
                    level.inward.iter().map(|(piece, owners)| (bytes(piece), owners))
                {
                    for (&owner, (_, height)) in owners.iter().zip(&level.children) {
                        await_stage(owner, combined(*height), part.len());
                    }
                    if !part.is_empty() {
                        let operand = |child: usize| buffer(owners[child], part.clone()).source();
                        level.fold(call, operand, spare, buffer(rank, part.clone()));
                    }
                }
            }
            for level in self.levels.iter().rev() {
                announce(is_final(level.height), &mut level.givers());
                for (part, owner) in
                    level.outward.iter().map(|(piece, owner)| (bytes(piece), *owner))
                {
                    if level.height_below > 0 {
                        await_stage(owner, is_final(level.height), part.len());
                        if owner != rank {
                            buffer(rank, part.clone()).copy_from(buffer(owner, part).source());
                        }
                    } else if let Some((first, out)) = out {
                        let (start, end) =
                            ((at + part.start).max(first), (at + part.end).min(first + out.len()));
                        if start < end {
                            await_stage(owner, is_final(level.height), end - start);
                            let source = buffer(owner, start - at..end - at).source();
                            out.slice(start - first, end - start).copy_from(source);
                        }
                    }
                }
            }
        }
        segment.finish_after(partners);
        mine.len().div_ceil(chunk)
    }
}
