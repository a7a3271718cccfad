//! Reductions to one rank or to all, and the barrier, which is a reduction of nothing.

use crate::SharedMemory;
use crate::board::{Board, DISAGREED, SHORT, failure};
use crate::exchange::{clipped, pieces};
use crate::fold::Fold;
use tutti_abi::bcol::{Brackets, Call, Collective, Ended};
use tutti_abi::{Outcome, Source, Target};

/// Operands that a node of the tree combines. A power of two, so as to keep to the brackets.
const RADIX: usize = 8;

/// One rank's arguments.
#[derive(Clone, Copy)]
struct Operands<'a> {
    mine: Source<'a>,
    /// Absent if another rank alone gets the result.
    out: Option<Target<'a>>,
}

impl SharedMemory {
    #[inline]
    pub fn barrier(&self, board: &Board, call: &Call<'_>) -> Ended {
        if !board.tuning.flat {
            self.used.barrier_tree.add(1);
            let nothing = Target::from(&mut [][..]);
            return tree(board, call, Operands { mine: nothing.source(), out: Some(nothing) });
        }
        board.post(call, 0, 0, |_| {});
        self.used.barrier_flat.add(1);
        board.meet(call, 0)?;
        board.finish();
        Ok(())
    }

    #[inline]
    pub fn reduce(&self, board: &Board, call: &Call<'_>) -> Ended {
        let wanted = call.collective() == Collective::ALLREDUCE || call.root() == board.rank;
        let operands =
            Operands { mine: call.send_block(0), out: wanted.then(|| call.receive_block(0)) };
        let (total, tuning) = (operands.mine.len(), &board.tuning);
        let needless = total * (board.size - 2);
        if tuning.flat && needless <= tuning.whole_limit && total <= tuning.chunk {
            self.used.reduce_whole.add(1);
            return whole(board, call, &Fold::new(call, board.size, total)?, operands, total);
        }
        self.reduce_in_steps(board, call, operands)
    }

    #[inline(never)]
    fn reduce_in_steps<'a>(&self, board: &Board, call: &Call<'a>, all: Operands<'a>) -> Ended {
        let (total, tuning) = (all.mine.len(), &board.tuning);
        if !tuning.flat && total <= tuning.whole_limit.min(tuning.chunk) {
            self.used.reduce_tree.add(1);
            return tree(board, call, all);
        }
        let element = call.reducer().facts().element_bytes;
        // Slices keep to whole cache lines where elements allow.
        let unit = if 64usize.is_multiple_of(element) { 64 } else { element };
        if unit > tuning.chunk {
            return board.decline(call, total);
        }
        let chunk = tuning.chunk / unit * unit;
        let chunks = |chunk| {
            pieces(total, chunk).map(|(at, len)| Operands {
                mine: all.mine.slice(at, len),
                out: all.out.map(|out| out.slice(at, len)),
            })
        };
        // Two ranks pass each other as many bytes whole as they would in slices.
        if board.size == 2 {
            let fold = Fold::new(call, 2, chunk)?;
            if call.collective() == Collective::ALLREDUCE && total > tuning.pair_limit {
                for operands in chunks(2 * chunk) {
                    self.used.reduce_halves.add(1);
                    halves(board, call, &fold, operands, total, unit)?;
                }
            } else {
                for operands in chunks(chunk) {
                    self.used.reduce_whole.add(1);
                    whole(board, call, &fold, operands, total)?;
                }
            }
            return Ok(());
        }
        let width = |len: usize| len.div_ceil(board.size).next_multiple_of(unit);
        let widest = width(chunk.min(total));
        let (fold, spare) = (Fold::new(call, board.size, widest)?, call.scratch(widest)?);
        for operands in chunks(chunk) {
            self.used.reduce_slices.add(1);
            slices(board, call, &fold, operands, total, width(operands.mine.len()), spare)?;
        }
        Ok(())
    }
}

/// Each rank that wants the result combines all the operands itself: one step.
#[inline(always)]
fn whole<'a>(
    board: &Board,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    total: usize,
) -> Ended {
    if board.size == 2
        && mine.len() > SHORT
        && let Some(out) = out.filter(|_| call.collective() == Collective::ALLREDUCE)
    {
        return whole_in_trays(board, call, fold, mine, out, total);
    }
    let unread = out.is_some() && call.collective() == Collective::REDUCE;
    board.post_copy(call, total, if unread { mine.slice(0, 0) } else { mine });
    match out {
        Some(out) => {
            board.meet(call, total)?;
            let operand =
                |rank| if rank == board.rank { mine } else { board.read(rank, mine.len()) };
            fold.all(board.size, operand, out);
        }
        None if mine.len() == total => board.ring(call.root()),
        // With more chunks to come, running ahead of a root that disagrees would lose step.
        None => board.meet(call, total)?,
    }
    board.finish();
    Ok(())
}

/// [`whole`], for two ranks that both want the result.
#[inline(never)]
fn whole_in_trays<'a>(
    board: &Board,
    call: &Call<'a>,
    fold: &Fold<'a>,
    mine: Source<'a>,
    out: Target<'a>,
    total: usize,
) -> Ended {
    let other = 1 - board.rank;
    board.tray(other, mine.len()).copy_from(mine);
    board.swap_trays(call, total)?;
    let theirs = board.tray(other, mine.len()).source();
    fold.all(2, |rank| if rank == other { theirs } else { mine }, out);
    Ok(())
}

/// Each rank combines a slice of `width` bytes, and then posts the result: two steps.
fn slices<'a>(
    board: &Board,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    total: usize,
    width: usize,
    spare: Target<'a>,
) -> Ended {
    let len = mine.len();
    let slice = |rank: usize| clipped(len, rank * width, width);
    let (at, share) = slice(board.rank);
    board.post(call, total, len, |room| {
        for (start, len) in [(0, at), (at + share, len - at - share)] {
            board.copy_in(room.slice(start, len), mine.slice(start, len));
        }
    });
    board.meet(call, total)?;
    let result = out.map_or(spare.slice(0, share), |out| out.slice(at, share));
    let operand = |rank| if rank == board.rank { mine } else { board.read(rank, len) };
    fold.all(board.size, |rank| operand(rank).slice(at, share), result);
    board.finish();

    board.post_copy(call, total, result.source());
    if let Some(out) = out {
        board.meet(call, total)?;
        for (rank, (at, share)) in board.others().map(|rank| (rank, slice(rank))) {
            out.slice(at, share).copy_from(board.read(rank, share));
        }
    } else {
        board.ring(call.root());
    }
    board.finish();
    Ok(())
}

/// Each of two ranks combines a half, and returns the result in the tray that brought the other's
/// operand: two steps, with half the combining.
fn halves<'a>(
    board: &Board,
    call: &Call<'a>,
    fold: &Fold<'a>,
    Operands { mine, out }: Operands<'a>,
    total: usize,
    unit: usize,
) -> Ended {
    let (out, other) = (out.ok_or(Outcome::DECLINED)?, 1 - board.rank);
    let cut = mine.len().div_ceil(2).next_multiple_of(unit).min(mine.len());
    let halves = [(0, cut), (cut, mine.len() - cut)];
    let ((at, share), (other_at, other_share)) = (halves[board.rank], halves[other]);
    board.tray(other, other_share).copy_from(mine.slice(other_at, other_share));
    board.swap_trays(call, total)?;
    let tray = board.tray(other, share);
    let operand = |rank| if rank == other { tray.source() } else { mine.slice(at, share) };
    fold.all(2, operand, out.slice(at, share));
    tray.copy_from(out.slice(at, share).source());
    board.swap_trays(call, total)?;
    out.slice(other_at, other_share).copy_from(board.tray(other, other_share).source());
    Ok(())
}

/// Ranks combine up a tree, and all read what rank 0 posts: a step for each level, and one more.
#[inline(never)]
fn tree<'a>(board: &Board, call: &Call<'a>, Operands { mine, out }: Operands<'a>) -> Ended {
    let (len, brackets) = (mine.len(), Brackets::new(board.size));
    let workings = match len {
        0 => None,
        _ => Some((Fold::new(call, RADIX, len)?, call.scratch(len)?)),
    };
    let (mut partial, mut label) = (mine, len);
    // Takes in the `count - 1` children that follow this rank.
    let mut absorb = |count: usize, child: &dyn Fn(usize) -> usize| {
        for index in 1..count {
            let theirs = board.wait_for(call, child(index));
            if theirs != len {
                label = label.max(theirs).max(DISAGREED);
            }
        }
        if let Some((fold, sum)) = workings.as_ref().filter(|_| count > 1 && label == len) {
            let operand = |index| if index == 0 { partial } else { board.read(child(index), len) };
            fold.all(count, operand, *sum);
            partial = sum.source();
        }
    };
    let leaf = brackets.leaf(board.rank);
    let (ranks, mut stride) = (brackets.ranks(leaf), 1);
    let mut parent = ranks.start;
    if board.rank == ranks.start {
        absorb(ranks.len(), &|index| ranks.start + index);
        while stride < brackets.leaves() && leaf.is_multiple_of(stride * RADIX) {
            let count = RADIX.min(brackets.leaves() / stride);
            absorb(count, &|index| brackets.ranks(leaf + index * stride).start);
            stride *= RADIX;
        }
        parent = brackets.ranks(leaf - leaf % (stride * RADIX)).start;
    }
    board.post_copy(call, label, partial);
    if board.rank == 0 {
        board.ring_all()
    } else {
        board.ring(parent)
    }
    if let Some(out) = out {
        label = board.wait_for(call, 0);
        board.all_have_posted();
        if label == len {
            out.copy_from(board.read(0, len));
        }
    }
    board.finish();
    if label == len { Ok(()) } else { Err(failure(label)) }
}
