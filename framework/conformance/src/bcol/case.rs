//! One call of the suite: each rank's arguments, and what it is defined to get.

use super::operands::Arithmetic;
use crate::sample::TestBuffer;
use tutti_abi::raw::{Blocks, Buffer, Collective as C, Neighbor, RawCall};
use tutti_core::{Edges, Kind};

/// Who has data for whom.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    Intra,
    /// The lower half of the ranks, and the rest.
    Inter,
    /// A ring, with an edge from each rank to itself.
    Neighbors,
    /// All ranks, in falling order.
    Group,
}

impl Pattern {
    pub fn kind(self, rank: usize, ranks: usize) -> Kind {
        let edges = |ranks: Vec<usize>| {
            (0..).zip(ranks).map(|(block, rank)| Neighbor { rank: rank as u32, block }).collect()
        };
        let sources = edges(self.sources(rank, ranks));
        match self {
            Self::Intra => Kind::Intra,
            Self::Inter => Kind::Inter { first_group_size: ranks / 2 },
            Self::Neighbors => {
                let destinations =
                    edges(vec![(rank + 1) % ranks, (rank + ranks - 1) % ranks, rank]);
                Kind::Neighbors(Edges::new(sources, destinations))
            }
            Self::Group => Kind::Group(Edges::new(sources, Vec::new())),
        }
    }

    pub fn collectives(self) -> impl Iterator<Item = C> {
        (0..C::NAMES.len() as u32).map(C).filter(move |collective| match self {
            Self::Intra => true,
            Self::Inter => ![C::REDUCE_SCATTER, C::SCAN, C::EXSCAN].contains(collective),
            Self::Neighbors => [C::ALLGATHER, C::ALLTOALL].contains(collective),
            Self::Group => *collective == C::ALLGATHER,
        })
    }

    pub fn name_of(self, collective: C) -> String {
        let prefix = match self {
            Self::Intra => "",
            Self::Inter => "inter ",
            Self::Neighbors => "neighbor ",
            Self::Group => "group ",
        };
        format!("{prefix}{}", C::NAMES[collective.0 as usize])
    }

    /// Whom `rank` has a receive block for, where it has one for each.
    fn sources(self, rank: usize, ranks: usize) -> Vec<usize> {
        match self {
            Self::Intra => (0..ranks).collect(),
            Self::Inter if rank < ranks / 2 => (ranks / 2..ranks).collect(),
            Self::Inter => (0..ranks / 2).collect(),
            Self::Neighbors => vec![(rank + ranks - 1) % ranks, (rank + 1) % ranks, rank],
            Self::Group => (0..ranks).rev().collect(),
        }
    }
}

/// One call, as all ranks know it.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub pattern: Pattern,
    pub collective: C,
    pub ranks: usize,
    pub elements: usize,
    pub root: usize,
    pub arithmetic: Arithmetic,
    pub in_place: bool,
}

/// One rank's side of a case.
pub struct Arguments {
    pub case: Case,
    pub call: RawCall,
    results: Vec<Expectation>,
}

struct Expectation {
    block: TestBuffer,
    before: Vec<u8>,
    /// `None` if any bytes will do.
    after: Option<Vec<u8>>,
}

impl Arguments {
    /// The first receive block that does not hold its result or, unless `is_done`, what it held before.
    pub fn wrong_block(&self, is_done: bool) -> Option<usize> {
        self.results.iter().position(|Expectation { block, before, after }| {
            let expected = if is_done { after.as_ref() } else { Some(before) };
            expected.is_some_and(|bytes| !block.holds(bytes))
        })
    }

    /// Makes the blocks ready for another start.
    pub fn reset(&self) {
        self.results.iter().for_each(|result| result.block.target().write(&result.before));
    }
}

impl Case {
    pub fn reduces(&self) -> bool {
        self.collective.0 >= C::REDUCE.0
    }

    pub fn arguments_of(self, rank: usize) -> Arguments {
        let (collective, reduces, (sent, wanted)) =
            (self.collective, self.reduces(), self.blocks_of(rank));
        // Ranks differ in contiguity, on which no decision may depend.
        let own_len = self.given(rank, 0).len();
        let block = |bytes: &Option<Vec<u8>>| {
            TestBuffer::new(bytes.as_ref().map_or(own_len, Vec::len), !reduces && rank % 3 == 1)
        };
        let blocks: Vec<_> = wanted.iter().map(block).collect();
        let mut send: Vec<Buffer> = if reduces {
            let (whole, mut offset) = (TestBuffer::holding(&sent.concat(), false).target(), 0);
            let next = |bytes: &Vec<u8>| {
                offset += bytes.len();
                *whole.slice(offset - bytes.len(), bytes.len()).raw()
            };
            sent.iter().map(next).collect()
        } else {
            sent.iter().map(|bytes| TestBuffer::holding(bytes, rank % 3 == 2).buffer).collect()
        };
        if collective == C::BCAST && rank == self.root {
            blocks[0].target().write(&self.given(rank, 0));
        }
        if self.in_place && sent.len() == 1 && !blocks.is_empty() {
            let own = blocks[if blocks.len() > 1 { rank } else { 0 }];
            own.target().write(&sent[0]);
            send[0] = own.buffer;
        }
        let receive: Vec<_> = blocks.iter().map(|block| block.buffer).collect();
        let call =
            RawCall::new(collective, Blocks::listed(send.leak()), Blocks::listed(receive.leak()));
        let root = match self.has_root() {
            true if self.is_bystander(rank) => RawCall::NO_ROOT,
            true => self.root as u32,
            false => 0,
        };
        let reduction = if reduces { self.arithmetic.reduction() } else { std::ptr::null() };
        let expect = |(block, after): (TestBuffer, _)| Expectation {
            block,
            before: block.target().to_vec(),
            after,
        };
        let results = blocks.into_iter().zip(wanted).map(expect).collect();
        Arguments { case: self, call: RawCall { root, reduction, ..call }, results }
    }

    /// What `rank` sends, and what it should receive.
    fn blocks_of(&self, rank: usize) -> (Vec<Vec<u8>>, Vec<Option<Vec<u8>>>) {
        let (peers, is_root) = (self.pattern.sources(rank, self.ranks), rank == self.root);
        // Among neighbours, a block goes by the number of its edge.
        let by_edge = |edge, to| if self.pattern == Pattern::Neighbors { edge } else { to };
        let edges = || peers.iter().copied().enumerate();
        let each_sent = || edges().map(|(edge, to)| self.given(rank, by_edge(edge, to))).collect();
        let each_received =
            || edges().map(|(edge, from)| Some(self.given(from, by_edge(edge, rank)))).collect();
        let (mut own, mut from_root) =
            (vec![self.given(rank, 0)], vec![Some(self.given(self.root, rank))]);
        if self.pattern == Pattern::Inter
            && self.has_root()
            && is_root
            && self.collective != C::BCAST
        {
            (own, from_root) = (vec![], vec![]);
        }
        match self.collective {
            _ if self.has_root() && self.is_bystander(rank) => (vec![], vec![]),
            C::BARRIER => (vec![], vec![]),
            C::BCAST => (vec![], from_root),
            C::GATHER | C::GATHERV => (own, if is_root { each_received() } else { vec![] }),
            C::SCATTER | C::SCATTERV => (if is_root { each_sent() } else { vec![] }, from_root),
            C::ALLGATHER | C::ALLGATHERV => (own, each_received()),
            C::ALLTOALL | C::ALLTOALLV => (each_sent(), each_received()),
            C::REDUCE if !is_root => (own, vec![]),
            C::REDUCE | C::ALLREDUCE => (own, vec![self.reduced(&peers, 0)]),
            C::REDUCE_SCATTER => (each_sent(), vec![self.reduced(&peers, rank)]),
            C::SCAN => (own, vec![self.reduced(&peers[..=rank], 0)]),
            _ => (own, vec![self.reduced(&peers[..rank], 0)]),
        }
    }

    fn has_root(&self) -> bool {
        [C::BCAST, C::GATHER, C::GATHERV, C::SCATTER, C::SCATTERV, C::REDUCE]
            .contains(&self.collective)
    }

    /// Whether `rank` is in the root's group of two, and is not the root.
    fn is_bystander(&self, rank: usize) -> bool {
        let is_first = |rank| rank < self.ranks / 2;
        self.pattern == Pattern::Inter && rank != self.root && is_first(rank) == is_first(self.root)
    }

    /// The block that `from` gives, or gives for `to`.
    fn given(&self, from: usize, to: usize) -> Vec<u8> {
        let (from, to, uneven) = match self.collective {
            C::GATHERV | C::ALLGATHERV => (from, 0, from),
            C::SCATTERV | C::REDUCE_SCATTER => (from, to, to),
            C::ALLTOALLV => (from, to, from + 2 * to),
            C::SCATTER | C::ALLTOALL => (from, to, 1),
            _ => (from, 0, 1),
        };
        self.arithmetic.operand((from * 1000 + to) as u64, self.elements * (uneven % 3))
    }

    /// The blocks for `to` of `ranks`, combined in order. `None` if there are none.
    fn reduced(&self, ranks: &[usize], to: usize) -> Option<Vec<u8>> {
        ranks.iter().map(|&from| self.given(from, to)).reduce(|mut left, right| {
            let (operation, at) = (self.arithmetic.reduction(), left.as_mut_ptr());
            // SAFETY: the two are of one length, a whole number of elements.
            unsafe { (operation.combine)(operation, at, right.as_ptr(), at, right.len()) };
            left
        })
    }
}
