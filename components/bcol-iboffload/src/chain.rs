//! The algorithms. Each gives the steps of one rank for one piece of the data.
//!
//! A chain sends at most one message to each peer, and none of them depends on a length. So the
//! k-th send to a peer meets its k-th wait, and one posted receive is enough to avoid deadlock.

use std::ops::Range;
use tutti_abi::bcol::Brackets;

/// A piece of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slice {
    Nothing,
    Given(usize),
    Result(usize),
    /// A partial result on a rank that gets no result.
    Partial,
    /// The operand that came last.
    Operand,
}

/// One thing to do, with `M` for its memory. It starts when those before it have run.
#[derive(Clone, Copy, Debug)]
pub enum Step<M> {
    /// Has run once the data is copied out.
    Send {
        to: usize,
        data: M,
    },
    /// Takes the next message of that peer.
    Wait {
        from: usize,
        into: M,
    },
    Reduce {
        left: M,
        right: M,
        into: M,
    },
    Copy {
        data: M,
        into: M,
    },
}

impl<M> Step<M> {
    pub fn map<N>(self, find: impl Fn(M) -> N) -> Step<N> {
        match self {
            Self::Send { to, data } => Step::Send { to, data: find(data) },
            Self::Wait { from, into } => Step::Wait { from, into: find(into) },
            Self::Reduce { left, right, into } => {
                Step::Reduce { left: find(left), right: find(right), into: find(into) }
            }
            Self::Copy { data, into } => Step::Copy { data: find(data), into: find(into) },
        }
    }
}

pub type Chain = Vec<Step<Slice>>;

/// Dissemination: log n rounds.
pub fn barrier(rank: usize, size: usize) -> Chain {
    let round = |distance| {
        [
            Step::Send { to: (rank + distance) % size, data: Slice::Nothing },
            Step::Wait { from: (rank + size - distance) % size, into: Slice::Nothing },
        ]
    };
    powers_below(size).flat_map(round).collect()
}

/// A binomial tree: log n rounds.
pub fn bcast(rank: usize, size: usize, root: usize) -> Chain {
    let own = (rank + size - root) % size;
    let data = if own == 0 { Slice::Given(0) } else { Slice::Result(0) };
    let round = |distance| match own / distance {
        0 if own + distance < size => Some(Step::Send { to: (rank + distance) % size, data }),
        1 => Some(Step::Wait { from: (rank + size - distance) % size, into: data }),
        _ => None,
    };
    powers_below(size).filter_map(round).collect()
}

/// Pairwise, for all-gather and all-to-all: n - 1 rounds. `given` is the block for a rank.
pub fn exchange(rank: usize, size: usize, given: fn(usize) -> Slice) -> Chain {
    let mut chain = vec![Step::Copy { data: given(rank), into: Slice::Result(rank) }];
    for distance in 1..size {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        chain.push(Step::Send { to, data: given(to) });
        chain.push(Step::Wait { from, into: Slice::Result(from) });
    }
    chain
}

/// Recursive doubling among the leaves of the [`Brackets`]: log n rounds, and two more for a pair.
pub fn allreduce(rank: usize, size: usize) -> Chain {
    let (brackets, mut sum) = (Brackets::new(size), Sum::new(rank, Slice::Result(0)));
    let leaf = brackets.leaf(rank);
    let Range { start: first, end } = brackets.ranks(leaf);
    if rank != first {
        sum.send(first);
        sum.chain.push(Step::Wait { from: first, into: sum.into });
        return sum.chain;
    }
    (first + 1..end).for_each(|second| sum.add(second));
    for distance in powers_below(brackets.leaves()) {
        let partner = brackets.ranks(leaf ^ distance).start;
        sum.send(partner);
        sum.add(partner);
    }
    (first + 1..end).for_each(|second| sum.send(second));
    sum.chain
}

/// The tree of the [`Brackets`]: log n rounds. The root holds the sum of any run that it is in.
pub fn reduce(rank: usize, size: usize, root: usize) -> Chain {
    let brackets = Brackets::new(size);
    let mut sum = Sum::new(rank, if rank == root { Slice::Result(0) } else { Slice::Partial });
    let (leaf, holder) = (
        brackets.leaf(rank),
        |run: Range<usize>| {
            if run.contains(&root) { root } else { run.start }
        },
    );
    let ranks_around = |leaf: usize, width: usize| {
        let first = leaf / width * width;
        brackets.ranks(first).start..brackets.ranks(first + width - 1).end
    };
    let pair = brackets.ranks(leaf).filter(|&other| other != rank).map(|other| (other, 1));
    let merges = powers_below(brackets.leaves())
        .map(|width| (holder(ranks_around(leaf ^ width, width)), 2 * width));
    for (partner, width) in pair.chain(merges) {
        if holder(ranks_around(leaf, width)) != rank {
            sum.send(partner);
            break;
        }
        sum.add(partner);
    }
    sum.chain
}

/// A reduction so far.
struct Sum {
    chain: Chain,
    rank: usize,
    held: Slice,
    into: Slice,
}

impl Sum {
    fn new(rank: usize, into: Slice) -> Self {
        Self { chain: Vec::new(), rank, held: Slice::Given(0), into }
    }

    fn send(&mut self, to: usize) {
        self.chain.push(Step::Send { to, data: self.held });
    }

    fn add(&mut self, from: usize) {
        let (left, right) = if from < self.rank {
            (Slice::Operand, self.held)
        } else {
            (self.held, Slice::Operand)
        };
        self.chain.push(Step::Wait { from, into: Slice::Operand });
        self.chain.push(Step::Reduce { left, right, into: self.into });
        self.held = self.into;
    }
}

fn powers_below(limit: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|exponent| 1 << exponent).take_while(move |&power| power < limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    /// Runs all ranks' chains on words that show where they came from and how they were bracketed.
    fn play(size: usize, chain_of: impl Fn(usize) -> Chain) -> Vec<HashMap<Slice, String>> {
        let mut chains: Vec<_> = (0..size).map(chain_of).collect();
        let given = |rank| (0..size).map(move |to| (Slice::Given(to), format!("{rank}>{to}")));
        let mut memory: Vec<HashMap<_, _>> = (0..size).map(|rank| given(rank).collect()).collect();
        let mut mail = HashMap::<_, Option<String>>::new();
        while let Some(rank) = (0..size).find(|&rank| match chains[rank].first() {
            Some(&Step::Wait { from, .. }) => mail.contains_key(&(from, rank)),
            step => step.is_some(),
        }) {
            let own = &mut memory[rank];
            let (into, word) = match chains[rank].remove(0) {
                Step::Send { to, data } => {
                    let word = own.get(&data).cloned().unwrap_or_default();
                    assert!(mail.insert((rank, to), Some(word)).is_none(), "a second message");
                    continue;
                }
                Step::Wait { from, into } => {
                    (into, mail.get_mut(&(from, rank)).unwrap().take().unwrap())
                }
                Step::Reduce { left, right, into } => {
                    (into, format!("({} {})", own[&left], own[&right]))
                }
                Step::Copy { data, into } => (into, own[&data].clone()),
            };
            own.insert(into, word);
        }
        assert!(chains.iter().all(Vec::is_empty) && mail.values().all(Option::is_none));
        memory
    }

    fn bracketed(size: usize) -> String {
        let join = |words: &[String]| match words {
            [left, right] => format!("({left} {right})"),
            _ => words[0].clone(),
        };
        let (brackets, words) = (Brackets::new(size), (0..size).map(|rank| format!("{rank}>0")));
        let words: Vec<_> = words.collect();
        let mut level: Vec<_> =
            (0..brackets.leaves()).map(|leaf| join(&words[brackets.ranks(leaf)])).collect();
        while level.len() > 1 {
            level = level.chunks(2).map(join).collect();
        }
        level.remove(0)
    }

    #[test]
    fn every_algorithm_is_right_for_every_size_and_root() {
        let result = Slice::Result(0);
        for size in 2..=20 {
            play(size, |rank| barrier(rank, size));
            let sum = bracketed(size);
            assert!(play(size, |rank| allreduce(rank, size)).iter().all(|own| own[&result] == sum));
            let swapped = play(size, |rank| exchange(rank, size, Slice::Given));
            for root in 0..size {
                assert_eq!(play(size, |rank| reduce(rank, size, root))[root][&result], sum);
                let spread = play(size, |rank| bcast(rank, size, root));
                for rank in 0..size {
                    assert_eq!(swapped[rank][&Slice::Result(root)], format!("{root}>{rank}"));
                    assert!(rank == root || spread[rank][&result] == format!("{root}>0"));
                }
            }
        }
    }
}
