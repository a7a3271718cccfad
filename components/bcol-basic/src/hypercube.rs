//! The steps that reductions share. One rank of each leaf of the [`Brackets`] is a node of a
//! hypercube, which costs the others a message of `n` bytes each way.

use crate::pieces::Pieces;
use crate::powers;
use std::ops::Range;
use tutti_abi::bcol::{Brackets, Call, Ended};
use tutti_abi::{Outcome, Source, Target};

/// A rank's view of a reduction by recursive doubling or halving.
pub struct Hypercube<'c, 'a> {
    call: &'c Call<'a>,
    brackets: Brackets,
    pub leaf: usize,
    /// The other rank of this leaf, if there is one.
    pub partner: Option<usize>,
    /// What has been combined so far: at first the program's operand, and later `out`.
    pub partial: Source<'a>,
    out: Target<'a>,
    spare: Target<'a>,
}

impl<'c, 'a> Hypercube<'c, 'a> {
    pub fn new(call: &'c Call<'a>, operand: Source<'a>, out: Target<'a>) -> Result<Self, Outcome> {
        let (rank, brackets) = (call.team().rank(), Brackets::new(call.team().size()));
        let (leaf, spare) = (brackets.leaf(rank), call.scratch(out.len())?);
        let partner = brackets.ranks(leaf).find(|&other| other != rank);
        Ok(Self { call, brackets, leaf, partner, partial: operand, out, spare })
    }

    /// Combines the operands of a leaf. If this rank is not the one to go on, returns that one.
    pub async fn enter(&mut self) -> Result<Option<usize>, Outcome> {
        let Some(partner) = self.partner else { return Ok(None) };
        if self.rank_at(self.leaf) == partner {
            self.call.wait(self.call.send(partner, self.partial)).await?;
            return Ok(Some(partner));
        }
        self.absorb(partner, None).await.map(|()| None)
    }

    /// The distances to this node's neighbours, nearest first.
    pub fn edges(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (0..self.brackets.leaves().ilog2()).map(|bit| 1 << bit)
    }

    /// The rank at the other end of an edge.
    pub fn neighbor(&self, edge: usize) -> usize {
        self.rank_at(self.leaf ^ edge)
    }

    /// Whether an edge leads from here towards the root.
    pub fn leads_to_root(&self, edge: usize) -> bool {
        (self.leaf ^ self.brackets.leaf(self.call.root())) & edge != 0
    }

    /// Combines the whole vector of rank `from` with this one's, while sending it `reply`.
    pub async fn absorb(&mut self, from: usize, reply: Option<Source<'a>>) -> Ended {
        self.exchange(from, reply, Pieces::new(self.out.len(), 1, 1), 0..1).await
    }

    /// Recursive halving, which leaves each node its [slice](Self::slice_of) of the result in `out`.
    pub async fn halve(&mut self) -> Ended {
        let pieces = self.pieces();
        for edge in self.edges() {
            let given = pieces.source(self.partial, self.held(self.leaf ^ edge, 2 * edge));
            let kept = self.held(self.leaf, 2 * edge);
            self.exchange(self.neighbor(edge), Some(given), pieces, kept).await?;
        }
        Ok(())
    }

    /// The part of `out` that `leaf` is left with once halving has crossed `edge`.
    pub fn slice_of(&self, leaf: usize, edge: usize) -> Target<'a> {
        self.pieces().target(self.out, self.held(leaf, 2 * edge))
    }

    /// The pieces that `leaf` holds when groups of `width` leaves share the vector.
    fn held(&self, leaf: usize, width: usize) -> Range<usize> {
        let leaves = self.brackets.leaves();
        let first = powers(2, width).filter(|edge| leaf & edge != 0).map(|e| leaves / 2 / e).sum();
        first..first + leaves / width
    }

    fn pieces(&self) -> Pieces {
        let element = self.call.reducer().facts().element_bytes;
        Pieces::new(self.out.len(), element, self.brackets.leaves())
    }

    async fn exchange(
        &mut self,
        from: usize,
        reply: Option<Source<'a>>,
        pieces: Pieces,
        kept: Range<usize>,
    ) -> Ended {
        let (mine, out) =
            (pieces.source(self.partial, kept.clone()), pieces.target(self.out, kept));
        // While `out` is unused, receiving into it keeps one buffer fewer in the cache.
        let unused = !self.partial.is_same_as(&self.out);
        let theirs = if unused { out } else { self.spare.slice(0, out.len()) };
        if let Some(reply) = reply {
            self.call.send(from, reply);
        }
        self.call.receive(from, theirs);
        self.call.wait_all().await?;
        match from < self.call.team().rank() {
            true => self.call.reducer().combine(theirs.source(), mine, out),
            false => self.call.reducer().combine(mine, theirs.source(), out),
        }
        self.partial = self.out.source();
        Ok(())
    }

    /// The root stands for its own leaf.
    fn rank_at(&self, leaf: usize) -> usize {
        let ranks = self.brackets.ranks(leaf);
        if ranks.contains(&self.call.root()) { self.call.root() } else { ranks.start }
    }
}
