//! Reductions to one rank or to all, and the barrier, which is a reduction of nothing.

use crate::SharedMemory;
use crate::bcast::OVERLAP;
use crate::exchange::{clipped, pieces_backwards};
use crate::fold::Fold;
use crate::layout::SHORT;
use crate::segment::ControlSegment;
use tutti_abi::bcol::{Call, Collective, Ended};
use tutti_abi::{Outcome, Source, Target};

/// One rank's arguments.
#[derive(Clone, Copy)]
struct Operands<'a> {
    mine: Source<'a>,
    /// Absent if another rank alone gets the result.
    out: Option<Target<'a>>,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    fn of(segment: &ControlSegment, call: &Call<'a>) -> Self {
        let wanted = call.collective() == Collective::ALLREDUCE || call.root() == segment.rank;
        Self { mine: call.send_block(0), out: wanted.then(|| call.receive_block(0)) }
    }
}

impl SharedMemory {
    #[inline]
    pub fn barrier(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        segment.post(call, 0, 0, |_| {});
        self.used.barrier_flat.add(1);
        segment.wait_for_all(call, 0)?;
        segment.finish();
        Ok(())
    }

    #[inline]
    pub fn reduce(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let operands = Operands::of(segment, call);
        let (total, tuning) = (operands.mine.len(), &segment.tuning);
        let needless = total * (segment.size - 2);
        if needless <= tuning.whole_limit && total <= tuning.chunk {
            self.used.reduce_whole.add(1);
            return whole(segment, call, &Fold::new(call, segment.size, total)?, operands, total);
        }
        self.reduce_in_steps(segment, call)
    }

    #[inline(never)]
    fn reduce_in_steps(&self, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let all = Operands::of(segment, call);
        let (total, tuning) = (all.mine.len(), &segment.tuning);
        let unit = unit_of_slices(call);
        if unit > tuning.chunk {
            return segment.decline(call, total);
        }
        let chunk = tuning.chunk / unit * unit;
        let chunks = |chunk| {
            pieces_backwards(total, chunk).map(|(at, len)| Operands {
                mine: all.mine.slice(at, len),
                out: all.out.map(|out| out.slice(at, len)),
            })
        };
        // Two ranks pass each other as many bytes whole as they would in slices.
        if segment.size == 2 {
            let fold = Fold::new(call, 2, total)?;
            if call.collective() == Collective::ALLREDUCE && total > tuning.pair_limit {
                let half = segment.pair_buffer_bytes / unit * unit;
                for operands in chunks(2 * half) {
                    self.used.reduce_halves.add(1);
                    halves(segment, call, &fold, operands, total)?;
                }
            } else if call.collective() == Collective::REDUCE && !tuning.crowded {
                let piece = (total / OVERLAP).max(chunk / 2).next_multiple_of(unit).min(chunk);
                // Ranks that differ on the root must not go on, each waiting for the other.
                let signature = total + ((1 + call.root()) << 56);
                for (index, operands) in chunks(piece).enumerate() {
                    self.used.reduce_piped.add(1);
                    match index {
                        0 => whole(segment, call, &fold, operands, signature)?,
                        _ => piped(segment, call, &fold, operands, signature),
                    }
                }
            } else {
                for operands in chunks(chunk) {
                    self.used.reduce_whole.add(1);
                    whole(segment, call, &fold, operands, total)?;
                }
            }
            return Ok(());
        }
        let width = |len: usize| len.div_ceil(segment.size).next_multiple_of(unit);
        let widest = width(chunk.min(total));
        let (fold, spare) = (Fold::new(call, segment.size, widest)?, call.scratch(widest)?);
        for operands in chunks(chunk) {
            self.used.reduce_slices.add(1);
            slices(segment, call, &fold, operands, total, width(operands.mine.len()), spare)?;
        }
        Ok(())
    }
}

/// Slices keep to whole cache lines where elements allow.
pub fn unit_of_slices(call: &Call<'_>) -> usize {
    let element = call.reducer().facts().element_bytes;
    if 64usize.is_multiple_of(element) { 64 } else { element }
}

/// The offset and length of each of two ranks' slices of `len` bytes.
pub fn halves_of(call: &Call<'_>, len: usize) -> [(usize, usize); 2] {
    let cut = len.div_ceil(2).next_multiple_of(unit_of_slices(call)).min(len);
    [(0, cut), (cut, len - cut)]
}

/// Each rank that wants the result combines all the operands itself: one step.
#[inline(always)]
fn whole<'a>(
    segment: &ControlSegment,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    total: usize,
) -> Ended {
    if segment.size == 2
        && mine.len() > SHORT
        && let Some(out) = out.filter(|_| call.collective() == Collective::ALLREDUCE)
    {
        return whole_in_pair_buffers(segment, call, fold, mine, out, total);
    }
    // No other rank reads the operand of a root.
    match out.is_some() && call.collective() == Collective::REDUCE {
        true => segment.post_as_root(call, total, mine.len()),
        false => segment.post_copy(call, total, mine),
    }
    match out {
        Some(out) => {
            segment.wait_for_all(call, total)?;
            let operand =
                |rank| if rank == segment.rank { mine } else { segment.read(rank, mine.len()) };
            fold.all(segment.size, operand, out);
        }
        None if mine.len() == total => segment.wake(call.root()),
        // With more chunks to come, running ahead of a root that disagrees would lose step.
        None => segment.wait_for_all(call, total)?,
    }
    segment.finish();
    Ok(())
}

/// [`whole`], for two ranks that both want the result.
#[inline(never)]
fn whole_in_pair_buffers<'a>(
    segment: &ControlSegment,
    call: &Call<'a>,
    fold: &Fold<'a>,
    mine: Source<'a>,
    out: Target<'a>,
    total: usize,
) -> Ended {
    let other = 1 - segment.rank;
    segment.pair_buffer(other, mine.len()).copy_from(mine);
    segment.swap_pair_buffers(call, total)?;
    let theirs = segment.pair_buffer(other, mine.len()).source();
    fold.all(2, |rank| if rank == other { theirs } else { mine }, out);
    Ok(())
}

/// A piece goes to the root as one of a broadcast does, and its sender runs ahead. The two must have agreed
/// in an earlier step, or they would lose their common place in the broadcast ring.
fn piped<'a>(
    segment: &ControlSegment,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    signature: usize,
) {
    let other = 1 - segment.rank;
    if let Some(out) = out {
        segment.wait_for(call, other);
        let theirs = segment.read_bcast(other, mine.len());
        fold.all(2, |rank| if rank == other { theirs } else { mine }, out);
    } else {
        segment.post_bcast(call, signature, mine);
        segment.wake(other);
    }
    segment.finish();
}

/// Each rank combines a slice of `width` bytes, and then posts the result: two steps.
fn slices<'a>(
    segment: &ControlSegment,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    total: usize,
    width: usize,
    spare: Target<'a>,
) -> Ended {
    let len = mine.len();
    let slice = |rank: usize| clipped(len, rank * width, width);
    let (at, share) = slice(segment.rank);
    segment.post(call, total, len, |post| {
        for (start, len) in [(0, at), (at + share, len - at - share)] {
            segment.copy_in(post.slice(start, len), mine.slice(start, len));
        }
    });
    segment.wait_for_all(call, total)?;
    let result = out.map_or(spare.slice(0, share), |out| out.slice(at, share));
    let operand = |rank| if rank == segment.rank { mine } else { segment.read(rank, len) };
    fold.all(segment.size, |rank| operand(rank).slice(at, share), result);
    segment.finish();

    segment.post_copy(call, total, result.source());
    if let Some(out) = out {
        segment.wait_for_all(call, total)?;
        for (rank, (at, share)) in segment.others().map(|rank| (rank, slice(rank))) {
            out.slice(at, share).copy_from(segment.read(rank, share));
        }
    } else {
        segment.wake(call.root());
    }
    segment.finish();
    Ok(())
}

/// Each of two ranks combines a half, and returns the result in the pair buffer that brought the other's
/// operand: two steps, with half the combining.
fn halves<'a>(
    segment: &ControlSegment,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    total: usize,
) -> Ended {
    let (out, other) = (out.ok_or(Outcome::DECLINED)?, 1 - segment.rank);
    let halves = halves_of(call, mine.len());
    let ((at, share), (other_at, other_share)) = (halves[segment.rank], halves[other]);
    segment.pair_buffer(other, other_share).copy_from(mine.slice(other_at, other_share));
    segment.swap_pair_buffers(call, total)?;
    let pair_buffer = segment.pair_buffer(other, share);
    let operand = |rank| if rank == other { pair_buffer.source() } else { mine.slice(at, share) };
    fold.all(2, operand, out.slice(at, share));
    pair_buffer.copy_from(out.slice(at, share).source());
    segment.swap_pair_buffers(call, total)?;
    out.slice(other_at, other_share).copy_from(segment.pair_buffer(other, other_share).source());
    Ok(())
}
