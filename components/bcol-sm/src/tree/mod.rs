//! Collectives of a team that is too large for all ranks to watch one another. A rank reads only its
//! few relatives in a [tree](shape) along the machine's caches and sockets.
//!
//! All but a broadcast, a gather and a scatter begin with a *meeting*: one step up the tree, in which
//! signatures are compared, and one down. Short data goes along. So a call fails on all ranks or on none,
//! and a rank that abstains knows which steps to take.

mod bcast;
mod shape;
mod slices;

use crate::layout::LINE;
use crate::protocol::DISAGREED;
use crate::reduce::unit_of_slices;
use crate::segment::{ControlSegment, failure, signature_of_abstainer};
use crate::uneven::{forgive, longest_and_signature};
use crate::{SharedMemory, exceeds};
use shape::{Level, Node};
use std::cell::Cell;
use std::ops::Range;
use tutti_abi::bcol::{Call, Collective as C, Ended, Team};
use tutti_abi::{Counter, Outcome, Source, Target};

/// The least that the blocks of a long all-gather have on average for each to be a broadcast.
const WORTH_A_BCAST: usize = 16 << 10;
/// No node's brackets nest deeper.
const DEEPEST: usize = 6;

pub struct Tree {
    /// The lowest first.
    levels: Vec<Level>,
    /// The ranks that this one reads or is read by in a long reduction.
    partners: Vec<usize>,
    /// By rank, whether it is in another socket.
    is_far: Vec<bool>,
    lines_read: Counter,
    socket_bytes: Counter,
}

impl Tree {
    pub fn of(bcol: &SharedMemory, team: &Team) -> Self {
        let places: Vec<_> =
            (0..team.size()).map(|rank| bcol.host.locality(team.peer(rank))).collect();
        let levels = Node::of(&places).levels(team.rank());
        let mut partners: Vec<_> =
            levels.iter().flat_map(|it| it.givers().chain(it.takers())).collect();
        partners.retain(|&rank| rank != team.rank());
        partners.sort_unstable();
        partners.dedup();
        let is_far =
            places.iter().map(|place| place.socket != places[team.rank()].socket).collect();
        Self {
            levels,
            partners,
            is_far,
            lines_read: bcol.used.lines_read,
            socket_bytes: bcol.used.socket_bytes,
        }
    }

    /// Counts a look at the flag of `rank`, and `len` bytes of its data.
    fn note_read(&self, rank: usize, len: usize) {
        self.lines_read.add(1 + len / LINE);
        self.socket_bytes.add(if self.is_far[rank] { len } else { 0 });
    }

    /// The nodes that `rank`, which is this one, leads. Each is led by `root` or else by its first rank.
    fn led(&self, rank: usize, root: usize) -> &[Level] {
        &self.levels[..self.levels.iter().take_while(|it| leader(&it.ranks, root) == rank).count()]
    }

    fn parent(&self, rank: usize, root: usize) -> Option<usize> {
        self.levels.get(self.led(rank, root).len()).map(|level| leader(&level.ranks, root))
    }

    /// The farthest first, since they have the most ranks waiting behind them.
    fn children(&self, rank: usize, root: usize) -> impl Iterator<Item = usize> + Clone {
        let nodes = self.led(rank, root).iter().rev().flat_map(|level| &level.children);
        nodes.map(move |(ranks, _)| leader(ranks, root)).filter(move |&child| child != rank)
    }

    /// A meeting. For each node that this rank leads, `absorb` takes in the posts of its children, and
    /// returns what stands for the node; `own` stands for this rank. `take` gets what stands for all,
    /// which has `len` bytes.
    fn meet<'d>(
        &self,
        (segment, call): (&ControlSegment, &Call<'_>),
        (signature, len): (usize, usize),
        own: Source<'d>,
        mut absorb: impl FnMut(&Level) -> Source<'d>,
        take: impl FnOnce(Source<'_>),
    ) -> Ended {
        let rank = segment.rank;
        let (parent, children) = (self.parent(rank, 0), self.children(rank, 0));
        let (mut partial, mut heard) = (own, signature);
        for level in self.led(rank, 0) {
            for (child, _) in &level.children[1..] {
                let theirs = segment.wait_for_data(call, child.start, len);
                self.note_read(child.start, 0);
                heard = if theirs == heard { heard } else { heard.max(theirs).max(DISAGREED) };
            }
            partial = if heard < DISAGREED { absorb(level) } else { partial.slice(0, 0) };
        }
        if let Some(parent) = parent {
            let terms = (heard, partial.len());
            segment.post_for(call, std::iter::once(parent), terms, |to| to.copy_from(partial));
        }
        segment.finish_after(children.clone());

        let mut result = partial;
        if let Some(parent) = parent {
            heard = segment.wait_for_data(call, parent, len);
            result = segment.read(parent, if heard < DISAGREED { len } else { 0 });
            self.note_read(parent, result.len());
        }
        if children.clone().next().is_some() {
            segment.post_for(call, children, (heard, result.len()), |to| to.copy_from(result));
        }
        segment.all_had_posted();
        let ended = (heard < DISAGREED).then(|| take(result)).ok_or_else(|| failure(heard));
        segment.finish_after(parent);
        ended
    }

    /// A meeting with no data.
    pub fn agree(&self, segment: &ControlSegment, call: &Call<'_>, signature: usize) -> Ended {
        let nothing = Source::from(&[][..]);
        self.meet((segment, call), (signature, 0), nothing, |_| nothing, |_| {})
    }

    /// The post of a child in a meeting.
    fn read<'s>(&self, segment: &'s ControlSegment, rank: usize, len: usize) -> Source<'s> {
        self.lines_read.add(len / LINE);
        self.socket_bytes.add(if self.is_far[rank] { len } else { 0 });
        segment.read(rank, len)
    }

    /// Takes the steps that the other ranks will expect of one that has no part in `call`.
    pub fn abstain(&self, segment: &ControlSegment, call: &Call<'_>, cause: Outcome) -> Ended {
        match call.collective() {
            C::BCAST | C::GATHER | C::GATHERV | C::SCATTER | C::SCATTERV => {
                segment.abstain(call, cause);
                segment.finish();
            }
            C::ALLTOALL | C::ALLTOALLV | C::SCAN | C::EXSCAN => return Err(Outcome::DECLINED),
            _ => _ = self.agree(segment, call, signature_of_abstainer(cause)),
        }
        Ok(())
    }
}

fn leader(ranks: &Range<usize>, root: usize) -> usize {
    if ranks.contains(&root) { root } else { ranks.start }
}

impl Level {
    /// The ranks whose slices in the children make up this rank's here.
    fn givers(&self) -> impl Iterator<Item = usize> {
        self.inward.iter().flat_map(|(_, owners)| owners).copied()
    }

    /// The ranks whose slices here make up this rank's in its child.
    fn takers(&self) -> impl Iterator<Item = usize> {
        self.outward.iter().map(|&(_, owner)| owner)
    }

    /// Combines an operand for each child. `out` is written last, and `spare` is [`DEEPEST`] times as long.
    fn fold<'o>(
        &self,
        call: &Call<'_>,
        operand: impl Fn(usize) -> Source<'o>,
        spare: Target<'o>,
        out: Target<'_>,
    ) {
        let (mut stack, mut depth, mut children) = ([spare.source(); DEEPEST], 0, 0..);
        for &takes_child in &self.brackets[..self.brackets.len() - 1] {
            if takes_child {
                stack[depth] = operand(children.next().unwrap_or(0));
                depth += 1;
            } else {
                depth -= 1;
                let partial = spare.slice((depth - 1) * out.len(), out.len());
                call.reducer().combine(stack[depth - 1], stack[depth], partial);
                stack[depth - 1] = partial.source();
            }
        }
        call.reducer().combine(stack[0], stack[1], out);
    }
}

impl SharedMemory {
    /// All-to-alls and scans are left to messages, which take a logarithmic number of steps for short
    /// blocks, and memory only for what is in flight.
    #[inline(never)]
    pub fn run_in_tree(&self, tree: &Tree, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        match call.collective() {
            C::BARRIER => {
                self.used.barrier_tree.add(1);
                tree.agree(segment, call, 0)
            }
            C::BCAST => {
                self.bcast_in_tree(tree, (segment, call), call.root(), call.receive_block(0))
            }
            C::REDUCE | C::ALLREDUCE | C::REDUCE_SCATTER => {
                self.reduce_in_tree(tree, segment, call)
            }
            C::ALLGATHER => self.allgather_in_tree(tree, segment, call),
            C::ALLGATHERV => self.allgather_in_tree(tree, segment, call).map_err(forgive),
            C::GATHER | C::GATHERV => self.gather(segment, call),
            C::SCATTER | C::SCATTERV => self.scatter(segment, call),
            _ => Err(Outcome::DECLINED),
        }
    }

    fn reduce_in_tree(&self, tree: &Tree, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        // The operand, the signature, and the part of the result that this rank gets, by its offset.
        let (mine, signature, out) = match call.collective() {
            C::REDUCE_SCATTER => {
                let len_of = |rank| call.send_block(rank).len();
                let all = call.send_span(0, segment.size).expect("the blocks are contiguous");
                let out = ((0..segment.rank).map(len_of).sum(), call.receive_block(0));
                (all, longest_and_signature(segment, len_of).1, Some(out))
            }
            collective => {
                let is_wanted = collective == C::ALLREDUCE || call.root() == segment.rank;
                let mine = call.send_block(0);
                (mine, mine.len(), is_wanted.then(|| (0, call.receive_block(0))))
            }
        };
        let (len, tuning) = (mine.len(), &segment.tuning);
        let is_short = len <= tuning.whole_limit.min(tuning.chunk);
        let spare =
            call.scratch((DEEPEST + 1) * len.min(tuning.chunk)).inspect_err(|&failure| {
                _ = tree.abstain(segment, call, failure);
            })?;
        if !is_short {
            tree.agree(segment, call, signature)?;
            if unit_of_slices(call) > tuning.chunk {
                return Err(Outcome::DECLINED);
            }
            self.used.reduce_levels.add(tree.reduce_in_slices((segment, call), mine, out, spare));
            return Ok(());
        }
        self.used.reduce_tree.add(1);
        let (sum, partial) = (spare.slice(DEEPEST * len, len), Cell::new(mine));
        let absorb = |level: &Level| {
            let operand = |child: usize| match child {
                0 => partial.get(),
                _ => tree.read(segment, level.children[child].0.start, len),
            };
            if len > 0 {
                level.fold(call, operand, spare, sum);
            }
            partial.set(sum.source());
            sum.source()
        };
        let take = |all: Source<'_>| {
            out.into_iter().for_each(|(at, out)| out.copy_from(all.slice(at, out.len())))
        };
        tree.meet((segment, call), (signature, len), mine, absorb, take)
    }

    fn allgather_in_tree(&self, tree: &Tree, segment: &ControlSegment, call: &Call<'_>) -> Ended {
        let len_of = |rank| call.receive_block(rank).len();
        let sum = |ranks: Range<usize>| ranks.map(len_of).sum::<usize>();
        let ((longest, signature), total) =
            (longest_and_signature(segment, len_of), sum(0..segment.size));
        let (mine, own) = (call.send_block(0), call.receive_block(segment.rank));
        let signature = if mine.len() == own.len() { signature } else { DISAGREED };
        let counter = if call.collective() == C::ALLGATHER {
            self.used.allgather
        } else {
            self.used.allgatherv
        };
        if total > segment.tuning.chunk || exceeds(longest, self.params.allgather_limit) {
            tree.agree(segment, call, signature)?;
            let givers = || (0..segment.size).filter(|&rank| len_of(rank) > 0);
            let limits = [self.params.allgather_limit, self.params.bcast_limit];
            if total < WORTH_A_BCAST * givers().count()
                || limits.iter().any(|&it| exceeds(longest, it))
            {
                return Err(Outcome::DECLINED);
            }
            counter.add(1);
            own.copy_from(mine);
            return givers().try_for_each(|it| {
                self.bcast_in_tree(tree, (segment, call), it, call.receive_block(it))
            });
        }
        counter.add(1);
        // The blocks of the ranks from this one on, as far as it leads.
        let led = call
            .scratch(total.max(mine.len()))
            .inspect_err(|&failure| _ = tree.abstain(segment, call, failure))?;
        led.slice(0, mine.len()).copy_from(mine);
        let mut filled = mine.len();
        let absorb = |level: &Level| {
            for (child, len) in
                level.children[1..].iter().map(|(ranks, _)| (ranks.start, sum(ranks.clone())))
            {
                led.slice(filled, len).copy_from(tree.read(segment, child, len));
                filled += len;
            }
            led.source().slice(0, filled)
        };
        let take = |all: Source<'_>| {
            (0..segment.size).map(|rank| call.receive_block(rank)).fold(0, |at, block| {
                block.copy_from(all.slice(at, block.len()));
                at + block.len()
            });
        };
        let given = led.source().slice(0, if signature == DISAGREED { 0 } else { mine.len() });
        tree.meet((segment, call), (signature, total), given, absorb, take)
    }
}
