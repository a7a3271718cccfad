//! A broadcast down a tree, in one step. Each rank passes long data on piece by piece, and its
//! [progress](ControlSegment::progress) tells its children what has come and its parent what is free.

use super::Tree;
use crate::bcast::SHORTEST_PIECE;
use crate::exchange::pieces;
use crate::protocol::{BUFFERS, DISAGREED, Room};
use crate::segment::{ControlSegment, failure};
use crate::{SharedMemory, exceeds};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use tutti_abi::bcol::{Call, Ended};
use tutti_abi::{Outcome, Target};

/// Pieces that data is cut into if it can be, so that all levels work at once.
const OVERLAP: usize = 8;

impl SharedMemory {
    /// All go by the root's length, so a rank that disagrees still passes the data on.
    pub fn bcast_in_tree(
        &self,
        tree: &Tree,
        (segment, call): (&ControlSegment, &Call<'_>),
        root: usize,
        data: Target<'_>,
    ) -> Ended {
        let (parent, children) =
            (tree.parent(segment.rank, root), tree.children(segment.rank, root));
        let total =
            parent.map_or(data.len(), |parent| segment.wait_for_data(call, parent, data.len()));
        let ended = match total {
            DISAGREED.. => Err(failure(total)),
            _ if exceeds(total, self.params.bcast_limit) => Err(Outcome::DECLINED),
            _ => Ok(()),
        };
        let destination = Some(data).filter(|data| parent.is_some() && data.len() == total);
        self.used.bcast.add(ended.is_ok().into());
        if ended.is_ok() && total > SHORTEST_PIECE.min(segment.tuning.chunk) {
            relay(self, tree, (segment, call), root, (data, total));
        } else {
            let len = if ended.is_ok() { total } else { 0 };
            let source = parent
                .map_or_else(|| data.source().slice(0, len), |parent| segment.read(parent, len));
            parent.inspect(|&parent| tree.note_read(parent, len));
            if children.clone().next().is_some() {
                segment.post_for(call, children, (total, len), |to| to.copy_from(source));
            }
            destination.filter(|_| ended.is_ok()).inspect(|to| to.copy_from(source));
            segment.finish_after(parent);
        }
        ended.and((data.len() == total).then_some(()).ok_or(Outcome::TRUNCATED))
    }
}

fn relay(
    bcol: &SharedMemory,
    tree: &Tree,
    (segment, call): (&ControlSegment, &Call<'_>),
    root: usize,
    (data, total): (Target<'_>, usize),
) {
    let (rank, chunk) = (segment.rank, segment.tuning.chunk);
    let (parent, children) = (tree.parent(rank, root), tree.children(rank, root));
    let (has_children, ring) = (children.clone().next().is_some(), BUFFERS * chunk);
    let piece = match total > ring {
        _ if segment.tuning.crowded => chunk,
        true => chunk / 2,
        false => (total / OVERLAP / 64 * 64).max(SHORTEST_PIECE).min(chunk),
    };
    let room = if has_children && total > chunk {
        Room::AllBuffers
    } else {
        Room::buffer_if(has_children)
    };
    // Only a parent whose buffers fill up looks at its children.
    let watcher = parent.filter(|_| total > ring);
    let readers = children.clone().chain(watcher);
    segment.raise_flag_for(call, readers.clone(), (total, room), |_| {
        segment.progress(rank).store(0, Relaxed)
    });
    let has_got = |rank, len: usize| segment.progress(rank).load(Acquire) >= len as u64;
    for (at, len) in pieces(total, piece) {
        let source = parent.map_or_else(
            || data.source().slice(at, len),
            |parent| {
                call.wait_until(|| has_got(parent, at + len));
                tree.note_read(parent, len);
                segment.buffers(parent, at % ring, len).source()
            },
        );
        if has_children {
            for child in children.clone().filter(|_| at + len > ring) {
                let is_out = || segment.signature_of(child) >= DISAGREED;
                call.wait_until(|| {
                    segment.has_posted(child) && (is_out() || has_got(child, at + len - ring))
                });
                tree.note_read(child, 0);
            }
            segment.buffers(rank, at % ring, len).overwrite_with(source);
        }
        let destination = (parent.is_some() && data.len() == total).then(|| data.slice(at, len));
        destination.filter(|_| !has_children).inspect(|&to| bcol.deliver_piece(to, source, total));
        segment.progress(rank).store((at + len) as u64, Release);
        readers.clone().for_each(|reader| segment.wake(reader));
        let kept = || segment.buffers(rank, at % ring, len).source();
        destination.filter(|_| has_children).inspect(|&to| bcol.deliver_piece(to, kept(), total));
    }
    segment.finish_after(parent.into_iter().chain(children));
}
