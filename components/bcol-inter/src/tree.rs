//! Collectives in which a group's first rank, its *leader*, stands for it, at a message or two for each
//! rank. A binomial tree joins the leader to the rest.

use std::ops::Range;
use tutti_abi::bcol::{Call, Collective as C, Ended};
use tutti_abi::{Source, Target};

pub async fn perform(call: &Call<'_>) -> Ended {
    let (tree, root) = (Tree::of(call), call.root());
    let other_leader = call.team().remote_group().start;
    match call.collective() {
        C::BCAST if root == call.team().rank() => {
            _ = call.send(other_leader, call.receive_block(0))
        }
        C::REDUCE if root == call.team().rank() => {
            _ = call.receive(other_leader, call.receive_block(0))
        }
        C::BCAST => tree.pass_down(root, call.receive_block(0)).await?,
        C::REDUCE => tree.combine_up(call.send_block(0), root).await?,
        C::BARRIER => {
            let nothing = Target::from(&mut [][..]);
            tree.combine_up(nothing.source(), other_leader).await?;
            tree.pass_down(other_leader, nothing).await?;
        }
        C::ALLREDUCE => {
            tree.combine_up(call.send_block(0), other_leader).await?;
            tree.pass_down(other_leader, call.receive_block(0)).await?;
        }
        _ => allgather(&tree).await?,
    }
    Ok(())
}

async fn allgather(tree: &Tree<'_, '_>) -> Ended {
    let (call, remote) = (tree.call, tree.call.team().remote_group());
    let blocks = || (0..remote.len()).map(|index| call.receive_block(index));
    let all = call.scratch(blocks().map(|block| block.len()).sum())?;
    let parts = || {
        blocks().scan(0, |at, block| {
            Some(all.slice(std::mem::replace(at, *at + block.len()), block.len()))
        })
    };
    call.send(remote.start, call.send_block(0));
    match tree.parent() {
        Some(parent) => call.wait(call.receive(parent, all)).await?,
        None => {
            let arrivals: Vec<_> =
                remote.clone().zip(parts()).map(|(from, part)| call.receive(from, part)).collect();
            for arrival in arrivals {
                call.wait(arrival).await?;
            }
        }
    }
    tree.children().rev().for_each(|child| _ = call.send(child, all));
    blocks().zip(parts()).for_each(|(block, part)| block.copy_from(part.source()));
    Ok(())
}

/// This rank's place in its own group.
struct Tree<'c, 'a> {
    call: &'c Call<'a>,
    group: Range<usize>,
    index: usize,
}

impl<'c, 'a> Tree<'c, 'a> {
    fn of(call: &'c Call<'a>) -> Self {
        let (team, remote) = (call.team(), call.team().remote_group());
        let group = if remote.start == 0 { remote.end..team.size() } else { 0..remote.start };
        Self { call, index: team.rank() - group.start, group }
    }

    fn parent(&self) -> Option<usize> {
        (self.index > 0).then(|| self.group.start + (self.index & (self.index - 1)))
    }

    /// In rank order.
    fn children(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let (rank, end) = (self.group.start + self.index, self.group.end);
        let levels = self.index.trailing_zeros().min(self.group.len().next_power_of_two().ilog2());
        (0..levels).map(move |level| rank + (1 << level)).filter(move |&child| child < end)
    }

    /// Fills `data` on every rank of the group with what `source` sends to the leader.
    async fn pass_down(&self, source: usize, data: Target<'a>) -> Ended {
        self.call.wait(self.call.receive(self.parent().unwrap_or(source), data)).await?;
        self.children().rev().for_each(|child| _ = self.call.send(child, data));
        Ok(())
    }

    /// Combines the group's operands in rank order, and has the leader send that to `destination`.
    async fn combine_up(&self, mut partial: Source<'a>, destination: usize) -> Ended {
        let call = self.call;
        let len = if self.children().next().is_some() { partial.len() } else { 0 };
        let (theirs, sum) = (call.scratch(len)?, call.scratch(len)?);
        for child in self.children() {
            call.wait(call.receive(child, theirs)).await?;
            if len > 0 {
                call.reducer().combine(partial, theirs.source(), sum);
                partial = sum.source();
            }
        }
        call.send(self.parent().unwrap_or(destination), partial);
        Ok(())
    }
}
