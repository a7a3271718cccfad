//! Gather and scatter, which are one another's mirror image.

use crate::choice::Algorithm;
use crate::{Basic, rank_and_size, receive_block};
use std::ops::Range;
use tutti_abi::bcol::{Call, Ended};

impl Basic {
    /// A message from each rank, `(p − 1)(α + nβ)`, or a tree.
    pub async fn gather(&self, call: &Call<'_>) -> Ended {
        let ((rank, size), root, mine) = (rank_and_size(call), call.root(), call.send_block(0));
        let len = if rank == root { call.receive_block(0).len() } else { mine.len() };
        if self.choose(call, len) == Algorithm::Tree {
            self.used.gather_tree.add(1);
            call.choose_algorithm(2);
            return gather_tree(call, len).await;
        }
        self.used.gather_linear.add(1);
        call.choose_algorithm(1);
        if rank != root {
            call.send(root, mine);
            return Ok(());
        }
        for from in (0..size).filter(|&from| from != root) {
            receive_block(call, from, mine);
        }
        call.copy(mine, call.receive_block(root));
        Ok(())
    }

    /// A message to each rank, `(p − 1)(α + nβ)`, or a tree.
    pub async fn scatter(&self, call: &Call<'_>) -> Ended {
        let ((rank, size), root, mine) = (rank_and_size(call), call.root(), call.receive_block(0));
        let len = if rank == root { call.send_block(0).len() } else { mine.len() };
        if self.choose(call, len) == Algorithm::Tree {
            self.used.scatter_tree.add(1);
            call.choose_algorithm(2);
            return scatter_tree(call, len).await;
        }
        self.used.scatter_linear.add(1);
        call.choose_algorithm(1);
        if rank != root {
            call.receive_up_to(root, mine);
            return Ok(());
        }
        for to in (root + 1..size).chain(0..root) {
            call.send(to, call.send_block(to));
        }
        call.copy(call.send_block(root), mine);
        Ok(())
    }
}

/// A binomial tree: `α log p + (p − 1) nβ`.
async fn gather_tree(call: &Call<'_>, len: usize) -> Ended {
    let node = Node::new(call);
    let direct = node.parent.is_none().then(|| call.receive_span(0, node.ranks.len())).flatten();
    let all = direct.map_or_else(|| call.scratch(node.ranks.len() * len), Ok)?;
    let part =
        |ranks: Range<_>| all.slice((ranks.start - node.ranks.start) * len, ranks.len() * len);
    for (child, ranks) in node.children() {
        call.receive(child, part(ranks));
    }
    call.copy(call.send_block(0), part(node.rank..node.rank + 1));
    call.wait_all().await?;
    if let Some(parent) = node.parent {
        call.send(parent, all);
    } else if direct.is_none() {
        for from in node.ranks.clone() {
            call.receive_block(from).copy_from(part(from..from + 1).source());
        }
    }
    Ok(())
}

/// A binomial tree: `α log p + (p − 1) nβ`.
async fn scatter_tree(call: &Call<'_>, len: usize) -> Ended {
    let node = Node::new(call);
    let all = match node.parent.is_none().then(|| call.send_span(0, node.ranks.len())).flatten() {
        Some(direct) => direct,
        None => {
            let all = call.scratch(node.ranks.len() * len)?;
            match node.parent {
                Some(parent) => call.wait(call.receive(parent, all)).await?,
                None => (node.ranks.clone())
                    .for_each(|to| all.slice(to * len, len).copy_from(call.send_block(to))),
            }
            all.source()
        }
    };
    let part =
        |ranks: Range<_>| all.slice((ranks.start - node.ranks.start) * len, ranks.len() * len);
    for (child, ranks) in node.children() {
        call.send(child, part(ranks));
    }
    // An in-place root's block is its own, and may be read-only.
    if node.parent.is_some() || !call.receive_block(0).is_same_as(&call.send_block(node.rank)) {
        call.copy(part(node.rank..node.rank + 1), call.receive_block(0));
    }
    Ok(())
}

/// A rank's place in a tree whose subtrees are aligned groups of `2^level` ranks. A group is led by
/// the root if that is in it, and otherwise by its first rank, so blocks never need rotating.
struct Node {
    rank: usize,
    size: usize,
    level: u32,
    ranks: Range<usize>,
    parent: Option<usize>,
}

impl Node {
    fn new(call: &Call<'_>) -> Self {
        let ((rank, size), root) = (rank_and_size(call), call.root());
        let leader = |level: u32| match rank >> level == root >> level {
            true => root,
            false => rank >> level << level,
        };
        let top = size.next_power_of_two().ilog2();
        let level = (0..top).find(|level| leader(level + 1) != rank).unwrap_or(top);
        let parent = (level < top).then(|| leader(level + 1));
        Self { rank, size, level, ranks: group(rank, level, size), parent }
    }

    /// Each child and its subtree, the largest first.
    fn children(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let groups = (0..self.level).rev().map(|at| group(self.rank ^ 1 << at, at, self.size));
        groups.filter(|ranks| !ranks.is_empty()).map(|ranks| (ranks.start, ranks))
    }
}

fn group(rank: usize, level: u32, size: usize) -> Range<usize> {
    let first = rank >> level << level;
    first..size.min(first + (1 << level))
}
