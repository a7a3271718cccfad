//! One call as a list of steps, which serves its blocking and non-blocking forms alike. Calls that
//! would gain nothing, or need too much memory at the leader, go to a BCOL whole.

use super::Levels;
use crate::team::ledger::Stage;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall};

pub(super) enum Level {
    Local,
    Leaders,
}

pub(super) enum Step {
    Call(Level, RawCall),
    Copy { from: Buffer, to: Buffer },
}

/// The steps of one call on one rank, and the memory that they point to.
pub struct Plan<'a> {
    pub(super) levels: &'a Levels,
    pub(super) whole: RawCall,
    pub(super) steps: Vec<Step>,
    scratch: Vec<Vec<u8>>,
    lists: Vec<Vec<Buffer>>,
}

impl Levels {
    /// `None`, on all ranks alike, if the call is not to be split.
    ///
    /// # Safety
    /// As for [`crate::Team::run`], until the plan has been carried out.
    pub unsafe fn plan(&self, call: &RawCall) -> Option<Plan<'_>> {
        let mut plan = Plan {
            levels: self,
            whole: *call,
            steps: Vec::new(),
            scratch: Vec::new(),
            lists: Vec::new(),
        };
        // SAFETY: the caller's promise.
        let (send, receive, may_regroup) = unsafe {
            let commutes = call.reduction.as_ref().is_none_or(|reduction| reduction.commutative);
            let list = |blocks: &Blocks| {
                (0..blocks.count).map(|index| blocks.get(index)).collect::<Vec<_>>()
            };
            (list(&call.send), list(&call.receive), commutes || self.in_rank_order)
        };
        let (root, size) = (call.root as usize, self.layout.size);
        let fits = |bytes: usize| bytes <= self.gather_limit;
        match call.collective {
            Collective::BARRIER => plan.barrier(),
            Collective::BCAST => plan.bcast(receive[0], root),
            Collective::ALLREDUCE if may_regroup => plan.allreduce(send[0], receive[0]),
            Collective::REDUCE if may_regroup => {
                plan.reduce(send[0], receive.first().copied(), root)
            }
            Collective::GATHER if fits(send[0].len * size) => plan.gather(send[0], &receive, root),
            Collective::SCATTER if fits(receive[0].len * size) => {
                plan.scatter(&send, receive[0], root)
            }
            Collective::ALLGATHER | Collective::ALLGATHERV
                if fits(receive.iter().map(|b| b.len).sum()) =>
            {
                plan.allgather(send[0], &receive)
            }
            Collective::ALLTOALL if fits(send[0].len * size * self.most_per_host) => {
                plan.alltoall(&send, &receive)
            }
            _ => return None,
        }
        Some(plan)
    }
}

impl Plan<'_> {
    fn barrier(&mut self) {
        for level in [Level::Local, Level::Leaders, Level::Local] {
            self.call(level, Collective::BARRIER, Blocks::NONE, Blocks::NONE, 0);
        }
    }

    fn bcast(&mut self, data: Buffer, root: usize) {
        let (root_host, local_root) = self.levels.layout.place(root);
        let leader_lacks_it = self.levels.host() == root_host && local_root != 0;
        if leader_lacks_it {
            self.spread(Level::Local, data, local_root);
        }
        self.spread(Level::Leaders, data, root_host);
        if !leader_lacks_it {
            self.spread(Level::Local, data, 0);
        }
    }

    fn allreduce(&mut self, own: Buffer, result: Buffer) {
        self.call(
            Level::Local,
            Collective::REDUCE,
            Blocks::one(own),
            self.at_leader(Blocks::one(result)),
            0,
        );
        self.call(
            Level::Leaders,
            Collective::ALLREDUCE,
            Blocks::one(result),
            Blocks::one(result),
            0,
        );
        self.spread(Level::Local, result, 0);
    }

    fn reduce(&mut self, own: Buffer, result: Option<Buffer>, root: usize) {
        let (root_host, local_root) = self.levels.layout.place(root);
        let result = result.filter(|_| self.levels.rank == root);
        let sum =
            result.filter(|_| local_root == 0).unwrap_or_else(|| self.leader_scratch(own.len));
        self.call(
            Level::Local,
            Collective::REDUCE,
            Blocks::one(own),
            self.at_leader(Blocks::one(sum)),
            0,
        );
        let total = self.on_host(root_host, Blocks::one(sum));
        self.call(Level::Leaders, Collective::REDUCE, Blocks::one(sum), total, root_host);
        if local_root != 0 {
            self.hand_to_root(sum, result, root);
        }
    }

    fn gather(&mut self, own: Buffer, blocks: &[Buffer], root: usize) {
        let (levels, each) = (self.levels, own.len);
        let root_host = levels.layout.place(root).0;
        let ours = self.leader_scratch(each * levels.neighbours().len());
        self.call(Level::Local, Collective::GATHER, Blocks::one(own), self.per_neighbour(ours), 0);
        let all = self.leader_scratch(if levels.host() == root_host {
            each * levels.layout.size
        } else {
            0
        });
        let per_host = self.per_host(all, |_| each);
        self.call(
            Level::Leaders,
            Collective::GATHERV,
            Blocks::one(ours),
            self.on_host(root_host, per_host),
            root_host,
        );
        let copy = (levels.rank == root).then(|| self.scratch(each * levels.layout.size));
        self.hand_to_root(all, copy, root);
        copy.inspect(|&copy| self.unpack(copy, blocks));
    }

    fn scatter(&mut self, blocks: &[Buffer], own: Buffer, root: usize) {
        let (levels, each) = (self.levels, own.len);
        let ((root_host, local_root), whole) =
            (levels.layout.place(root), each * levels.layout.size);
        let all = self.leader_scratch(if levels.host() == root_host { whole } else { 0 });
        if levels.host() == root_host {
            let packed = if levels.rank == root { self.pack(blocks, each) } else { Buffer::EMPTY };
            let places = self.only(local_root, all);
            self.call(Level::Local, Collective::GATHERV, Blocks::one(packed), places, 0);
        }
        let (per_host, ours) =
            (self.per_host(all, |_| each), self.leader_scratch(each * levels.neighbours().len()));
        self.call(
            Level::Leaders,
            Collective::SCATTERV,
            self.on_host(root_host, per_host),
            Blocks::one(ours),
            root_host,
        );
        // An in-place root's own block is part of what it sends, which must not be written.
        let in_place = blocks
            .get(root)
            .is_some_and(|block| (block.base, block.layout) == (own.base, own.layout));
        let own = if in_place { self.scratch(each) } else { own };
        self.call(Level::Local, Collective::SCATTER, self.per_neighbour(ours), Blocks::one(own), 0);
        self.let_last_step_take_short_blocks();
    }

    fn allgather(&mut self, own: Buffer, blocks: &[Buffer]) {
        let (levels, len_of) = (self.levels, |rank: usize| blocks[rank].len);
        let all = self.scratch(blocks.iter().map(|block| block.len).sum());
        let per_host = self.per_host(all, len_of);
        let ours = self.lists[self.lists.len() - 1][levels.host()];
        let places = self.cut(ours, levels.neighbours().map(len_of));
        self.call(Level::Local, Collective::GATHERV, Blocks::one(own), self.at_leader(places), 0);
        if self.whole.collective == Collective::ALLGATHERV || own.len < len_of(levels.rank) {
            self.let_last_step_take_short_blocks();
        }
        self.call(Level::Leaders, Collective::ALLGATHERV, Blocks::one(ours), per_host, 0);
        self.spread(Level::Local, all, 0);
        self.unpack(all, blocks);
    }

    /// A leader holds a row for each neighbour, with a column for every rank, and swaps rectangles
    /// of that table with the other leaders.
    fn alltoall(&mut self, send: &[Buffer], receive: &[Buffer]) {
        let (levels, each) = (self.levels, send[0].len);
        let (size, here) = (levels.layout.size, levels.neighbours().len());
        let row = self.pack(send, each);
        let [rows, columns] = [(); 2].map(|()| self.leader_scratch(here * size * each));
        self.call(Level::Local, Collective::GATHER, Blocks::one(row), self.per_neighbour(rows), 0);
        let cell = |table, index: usize, cells: usize| part(table, index * each, cells * each);
        let leading = 0..if levels.leaders.is_some() { here } else { 0 };
        let mut first = 0;
        for there in levels.layout.groups().map(|ranks| ranks.len()) {
            self.steps.extend(leading.clone().map(|sender| Step::Copy {
                from: cell(rows, sender * size + first, there),
                to: cell(columns, first * here + sender * there, there),
            }));
            first += there;
        }
        let [outgoing, incoming] =
            [columns, rows].map(|table| self.per_host(table, |_| here * each));
        self.call(Level::Leaders, Collective::ALLTOALLV, outgoing, incoming, 0);
        for receiver in leading {
            self.steps.extend((0..size).map(|sender| Step::Copy {
                from: cell(rows, sender * here + receiver, 1),
                to: cell(columns, receiver * size + sender, 1),
            }));
        }
        self.call(
            Level::Local,
            Collective::SCATTER,
            self.per_neighbour(columns),
            Blocks::one(row),
            0,
        );
        self.unpack(row, receive);
    }

    fn call(
        &mut self,
        level: Level,
        collective: Collective,
        send: Blocks,
        receive: Blocks,
        root: usize,
    ) {
        let stage = match level {
            Level::Leaders => Stage::Leaders,
            Level::Local if self.steps.iter().any(Step::is_among_leaders) => Stage::Outward,
            Level::Local => Stage::Inward,
        };
        let reduces = [Collective::REDUCE, Collective::ALLREDUCE].contains(&collective);
        let reduction = if reduces { self.whole.reduction } else { std::ptr::null() };
        let (root, tag) = (root as u32, self.whole.tag + stage as i32);
        let flags = self.whole.flags | RawCall::EXACT;
        let call = RawCall { collective, send, receive, root, tag, flags, reduction, ..self.whole };
        self.steps.push(Step::Call(level, call));
    }

    /// For a step whose blocks each have their own place, as they would if the call were not split.
    fn let_last_step_take_short_blocks(&mut self) {
        if let Some(Step::Call(_, call)) = self.steps.last_mut() {
            call.flags &= !RawCall::EXACT;
        }
    }

    fn spread(&mut self, level: Level, data: Buffer, root: usize) {
        self.call(level, Collective::BCAST, Blocks::NONE, Blocks::one(data), root);
    }

    /// On the root's host, moves `held` from the leader into the root's `result`.
    fn hand_to_root(&mut self, held: Buffer, result: Option<Buffer>, root: usize) {
        let (root_host, local_root) = self.levels.layout.place(root);
        if self.levels.host() == root_host {
            let (shares, own) = (self.only(local_root, held), result.unwrap_or(Buffer::EMPTY));
            self.call(Level::Local, Collective::SCATTERV, shares, Blocks::one(own), 0);
        }
    }

    /// Copies a block per rank, each `each` long, into scratch memory, host after host.
    fn pack(&mut self, blocks: &[Buffer], each: usize) -> Buffer {
        let packed = self.scratch(each * blocks.len());
        let copy = |(index, rank): (usize, usize)| Step::Copy {
            from: blocks[rank],
            to: part(packed, index * each, each),
        };
        self.steps.extend(self.levels.by_host().enumerate().map(copy));
        packed
    }

    /// The reverse of [`Self::pack`], for blocks of any lengths that add up to that of `packed`.
    fn unpack(&mut self, packed: Buffer, blocks: &[Buffer]) {
        if blocks.iter().map(|block| block.len).sum::<usize>() != packed.len {
            // The lengths given and wanted disagree, which this step reports.
            return self
                .steps
                .push(Step::Copy { from: Buffer { len: 1, ..packed }, to: Buffer::EMPTY });
        }
        let mut offset = 0;
        for to in self.levels.by_host().map(|rank| blocks[rank]) {
            self.steps.push(Step::Copy { from: part(packed, offset, to.len), to });
            offset += to.len;
        }
    }

    fn scratch(&mut self, len: usize) -> Buffer {
        let mut bytes = Vec::with_capacity(len);
        let buffer = Buffer::contiguous(bytes.as_mut_ptr(), len);
        self.scratch.push(bytes);
        buffer
    }

    /// Empty on other ranks, which never use it.
    fn leader_scratch(&mut self, len: usize) -> Buffer {
        self.scratch(if self.levels.leaders.is_some() { len } else { 0 })
    }

    fn at_leader(&self, blocks: Blocks) -> Blocks {
        if self.levels.leaders.is_some() { blocks } else { Blocks::NONE }
    }

    fn on_host(&self, host: usize, blocks: Blocks) -> Blocks {
        if self.levels.host() == host { blocks } else { Blocks::NONE }
    }

    /// At the leader, `whole` in equal blocks, one for each rank of the host.
    fn per_neighbour(&self, whole: Buffer) -> Blocks {
        let count = self.levels.neighbours().len();
        let each = whole.len / count;
        self.at_leader(Blocks::strided(part(whole, 0, each), each as isize, count))
    }

    /// At the leader, a block for each rank of the host, all empty but that of `local`.
    fn only(&mut self, local: usize, whole: Buffer) -> Blocks {
        let lens = (0..self.levels.neighbours().len())
            .map(|each| if each == local { whole.len } else { 0 });
        let blocks = self.cut(whole, lens);
        self.at_leader(blocks)
    }

    fn per_host(&mut self, whole: Buffer, len_of: impl Fn(usize) -> usize) -> Blocks {
        self.cut(whole, self.levels.layout.groups().map(|ranks| ranks.map(&len_of).sum()))
    }

    fn cut(&mut self, whole: Buffer, lens: impl Iterator<Item = usize>) -> Blocks {
        let next = |offset: &mut usize, len| {
            Some(part(whole, std::mem::replace(offset, *offset + len), len))
        };
        let list: Vec<_> = lens.scan(0, next).collect();
        let blocks = Blocks::listed(&list);
        self.lists.push(list);
        blocks
    }
}

/// Of scratch memory.
fn part(whole: Buffer, offset: usize, len: usize) -> Buffer {
    Buffer::contiguous(whole.base.wrapping_add(offset), len)
}
