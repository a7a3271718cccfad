//! The tree of a team, as logic with no I/O.
//!
//! Its nodes are among those of the [`Brackets`], so reductions keep their order. A node is cut into
//! children where its ranks stop spanning the same parts of the machine: where ranks are numbered by
//! core, the levels are the caches, the memory nodes and the sockets.

use std::ops::Range;
use tutti_abi::Locality;
use tutti_abi::bcol::Brackets;

/// A node has at most two to this power of children, unless it has only so few ranks.
const MOST_DEPTH: usize = 3;
const FEW_RANKS: usize = 12;

/// Ranks that the brackets combine before any other comes in.
#[derive(Clone)]
struct Span {
    ranks: Range<usize>,
    leaves: Range<usize>,
}

pub struct Node {
    pub ranks: Range<usize>,
    /// In rank order. A single rank has none.
    pub children: Vec<Node>,
    /// In postfix: `true` takes the next child, and `false` combines the last two values.
    pub brackets: Vec<bool>,
    pub height: usize,
    /// The ranks in the order of the equal slices that they own at this node. A slice lies within or
    /// near the one that its rank owns in its child.
    pub owners: Vec<usize>,
}

struct Builder<'a> {
    brackets: Brackets,
    places: &'a [Locality],
}

impl Node {
    /// The root, for ranks in those places.
    pub fn of(places: &[Locality]) -> Self {
        let brackets = Brackets::new(places.len());
        Builder { brackets, places }
            .node(Span { ranks: 0..places.len(), leaves: 0..brackets.leaves() })
    }
}

impl Builder<'_> {
    fn node(&self, span: Span) -> Node {
        let (mut children, mut brackets) = (Vec::new(), Vec::new());
        if span.ranks.len() > 1 {
            let depth = if span.ranks.len() <= FEW_RANKS { usize::MAX } else { MOST_DEPTH };
            self.cut(&span, self.reach(&span), depth, (&mut children, &mut brackets));
        }
        let height = children.iter().map(|child: &Node| child.height + 1).fold(0, usize::max);
        let middles = children.iter().flat_map(|child| {
            let count = child.owners.len();
            child
                .owners
                .iter()
                .zip(0..)
                .map(move |(&rank, it)| (Fraction(2 * it + 1, 2 * count), rank))
        });
        let mut middles: Vec<_> = middles.collect();
        middles.sort();
        let owners = match middles.is_empty() {
            true => vec![span.ranks.start],
            false => middles.into_iter().map(|(_, rank)| rank).collect(),
        };
        Node { ranks: span.ranks, children, brackets, height, owners }
    }

    fn cut(
        &self,
        span: &Span,
        reach: [bool; 3],
        depth: usize,
        into: (&mut Vec<Node>, &mut Vec<bool>),
    ) {
        let (children, brackets) = into;
        let is_child = span.ranks.len() == 1 || depth == 0 || self.reach(span) != reach;
        match is_child {
            true => children.push(self.node(span.clone())),
            false => self
                .halves(span)
                .iter()
                .for_each(|half| self.cut(half, reach, depth - 1, (children, brackets))),
        }
        brackets.push(is_child);
    }

    fn halves(&self, Span { ranks, leaves }: &Span) -> [Span; 2] {
        let leaf = leaves.start + leaves.len() / 2;
        let rank =
            if leaves.len() == 1 { ranks.start + 1 } else { self.brackets.ranks(leaf).start };
        [
            Span { ranks: ranks.start..rank, leaves: leaves.start..leaf },
            Span { ranks: rank..ranks.end, leaves: leaf..leaves.end },
        ]
    }

    /// Whether it spans several sockets, memory nodes and caches.
    fn reach(&self, span: &Span) -> [bool; 3] {
        let places = &self.places[span.ranks.clone()];
        let parts: [fn(&Locality) -> u32; 3] = [|it| it.socket, |it| it.memory_node, |it| it.cache];
        parts.map(|part| places.iter().any(|place| part(place) != part(&places[0])))
    }
}

/// A place in a chunk, whatever its length.
#[derive(Clone, Copy, Debug)]
pub struct Fraction(pub usize, pub usize);

impl Fraction {
    /// Rounded down.
    pub fn of(self, count: usize) -> usize {
        self.0 * count / self.1
    }
}

impl Ord for Fraction {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.0 * other.1).cmp(&(other.0 * self.1))
    }
}

impl PartialOrd for Fraction {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Fraction {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Fraction {}

/// One node on the way from a rank to the root, as that rank needs to know it.
pub struct Level {
    pub ranks: Range<usize>,
    pub height: usize,
    /// Each with its height.
    pub children: Vec<(Range<usize>, usize)>,
    /// The height of the child that has this rank.
    pub height_below: usize,
    pub brackets: Vec<bool>,
    /// This rank's slice at this node, in pieces that have one owner in each child.
    pub inward: Vec<(Range<Fraction>, Vec<usize>)>,
    /// Its slice in its child, in pieces that have one owner at this node.
    pub outward: Vec<(Range<Fraction>, usize)>,
}

impl Node {
    /// The nodes that have `rank`, the lowest first.
    pub fn levels(&self, rank: usize) -> Vec<Level> {
        let Some(below) = self.children.iter().find(|child| child.ranks.contains(&rank)) else {
            return Vec::new();
        };
        let inward = pieces(self.slice_of(rank), &self.children).map(|piece| {
            let owners = self.children.iter().map(|child| child.owner_at(piece.start)).collect();
            (piece, owners)
        });
        let outward = pieces(below.slice_of(rank), std::slice::from_ref(self));
        let mut levels = below.levels(rank);
        levels.push(Level {
            ranks: self.ranks.clone(),
            height: self.height,
            children: self
                .children
                .iter()
                .map(|child| (child.ranks.clone(), child.height))
                .collect(),
            height_below: below.height,
            brackets: self.brackets.clone(),
            inward: inward.collect(),
            outward: outward.map(|piece| (piece.clone(), self.owner_at(piece.start))).collect(),
        });
        levels
    }

    fn slice_of(&self, rank: usize) -> Range<Fraction> {
        let place = self.owners.iter().position(|&it| it == rank).expect("the node has the rank");
        Fraction(place, self.owners.len())..Fraction(place + 1, self.owners.len())
    }

    fn owner_at(&self, place: Fraction) -> usize {
        self.owners[place.of(self.owners.len())]
    }
}

/// `slice`, cut wherever one of `nodes` has a new owner.
fn pieces(slice: Range<Fraction>, nodes: &[Node]) -> impl Iterator<Item = Range<Fraction>> {
    let mut start = slice.start;
    std::iter::from_fn(move || {
        let next_cut = |node: &Node| Fraction(start.of(node.owners.len()) + 1, node.owners.len());
        let end = nodes.iter().map(next_cut).fold(slice.end, Fraction::min);
        (start < slice.end).then(|| std::mem::replace(&mut start, end)..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(ranks: usize, per_cache: usize, per_socket: usize) -> Vec<Locality> {
        let (cache, socket) = (|rank| (rank / per_cache) as u32, |rank| (rank / per_socket) as u32);
        (0..ranks)
            .map(|it| Locality { cache: cache(it), socket: socket(it), ..Locality::on_host(0) })
            .collect()
    }

    fn bracketed(node: &Node) -> String {
        let (mut children, mut stack) = (node.children.iter(), vec![node.ranks.start.to_string()]);
        for &takes_child in &node.brackets {
            let value = match takes_child {
                true => bracketed(children.next().unwrap()),
                false => format!("({})", stack.split_off(stack.len() - 2).join(" ")),
            };
            stack.push(value);
        }
        stack.pop().unwrap()
    }

    fn by_the_brackets(brackets: Brackets, leaves: Range<usize>) -> String {
        let (middle, ranks) = (leaves.start + leaves.len() / 2, brackets.ranks(leaves.start));
        match (leaves.len(), ranks.len()) {
            (1, 1) => ranks.start.to_string(),
            (1, _) => format!("({} {})", ranks.start, ranks.start + 1),
            _ => format!(
                "({} {})",
                by_the_brackets(brackets, leaves.start..middle),
                by_the_brackets(brackets, middle..leaves.end)
            ),
        }
    }

    #[test]
    fn every_machine_keeps_the_brackets_and_has_each_rank_read_few_others() {
        for (ranks, per_cache) in
            (2..40).chain([96, 192, 256]).flat_map(|it| [1, 6, 8, 999].map(|per| (it, per)))
        {
            let (root, brackets) =
                (Node::of(&machine(ranks, per_cache, ranks.div_ceil(2))), Brackets::new(ranks));
            assert_eq!(bracketed(&root), by_the_brackets(brackets, 0..brackets.leaves()));
            for levels in (0..ranks).map(|rank| root.levels(rank)) {
                assert!(levels.iter().all(|level| level.children.len() <= FEW_RANKS));
                let outward: usize = levels.iter().map(|level| level.outward.len()).sum();
                assert!(outward <= 8 * ranks.ilog2() as usize, "{ranks} ranks read {outward}");
            }
        }
    }

    #[test]
    fn the_levels_of_an_even_machine_are_its_caches_and_sockets_and_its_slices_nest() {
        let levels = Node::of(&machine(128, 8, 64)).levels(77);
        let sizes = levels.iter().map(|it| (it.ranks.len(), it.inward.len(), it.outward.len()));
        assert!(sizes.eq([(8, 1, 8), (64, 1, 8), (128, 1, 2)]));
    }
}
