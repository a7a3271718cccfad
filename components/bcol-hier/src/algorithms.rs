//! The steps of each collective. Calls that would gain nothing, or need too much memory at the
//! leader, are declined.

use crate::hierarchy::Hierarchy;
use crate::schedule::{Arguments, Schedule};
use tutti_abi::bcol::{Call, Collective as C, Ended};
use tutti_abi::{Outcome, Source, Target};

/// `limit` is the most bytes that a leader may hold for other ranks.
pub fn schedule<'a>(
    hierarchy: &'a Hierarchy,
    call: &Call<'a>,
    limit: usize,
) -> Result<Schedule<'a>, Outcome> {
    let (root_host, local_root) = hierarchy.placement.locate(call.root());
    let mut builder =
        Builder { hierarchy, call, schedule: Schedule::new(hierarchy), root_host, local_root };
    let size = call.team().size();
    let may_regroup = || hierarchy.may_regroup(call);
    match call.collective() {
        C::BARRIER => builder.barrier(),
        C::BCAST => builder.bcast(),
        C::ALLREDUCE if may_regroup() => builder.allreduce(),
        C::REDUCE if may_regroup() => builder.reduce()?,
        C::GATHER if call.send_block(0).len() * size <= limit => builder.gather()?,
        C::SCATTER if call.receive_block(0).len() * size <= limit => builder.scatter()?,
        C::ALLGATHER | C::ALLGATHERV if builder.received_bytes() <= limit => builder.allgather()?,
        C::ALLTOALL if call.send_block(0).len() * size * hierarchy.most_per_host <= limit => {
            builder.alltoall()?
        }
        _ => return Err(Outcome::DECLINED),
    }
    Ok(builder.schedule)
}

struct Builder<'c, 'a> {
    hierarchy: &'a Hierarchy,
    call: &'c Call<'a>,
    schedule: Schedule<'a>,
    root_host: usize,
    /// The root's rank within its host.
    local_root: usize,
}

impl<'a> Builder<'_, 'a> {
    fn barrier(&mut self) {
        self.schedule.within_host(C::BARRIER, Arguments::default());
        self.schedule.among_leaders(C::BARRIER, Arguments::default);
        self.schedule.within_host(C::BARRIER, Arguments::default());
    }

    fn bcast(&mut self) {
        let from = |root| (root, vec![], vec![self.call.receive_block(0)]);
        let leader_lacks_data = self.is_on_root_host() && self.local_root != 0;
        if leader_lacks_data {
            self.schedule.within_host(C::BCAST, from(self.local_root));
        }
        self.schedule.among_leaders(C::BCAST, || from(self.root_host));
        if !leader_lacks_data {
            self.schedule.within_host(C::BCAST, from(0));
        }
    }

    fn allreduce(&mut self) {
        let (own, result) = (self.call.send_block(0), self.call.receive_block(0));
        self.schedule.within_host(C::REDUCE, (0, vec![own], only_if(self.is_leader(), result)));
        self.schedule.among_leaders(C::ALLREDUCE, || (0, vec![result.source()], vec![result]));
        self.schedule.within_host(C::BCAST, (0, vec![], vec![result]));
    }

    fn reduce(&mut self) -> Ended {
        let own = self.call.send_block(0);
        let result = self.is_root().then(|| self.call.receive_block(0));
        let sum = match result {
            Some(result) if self.is_leader() => result,
            _ => self.leader_scratch(own.len())?,
        };
        self.schedule.within_host(C::REDUCE, (0, vec![own], only_if(self.is_leader(), sum)));
        let total = only_if(self.is_on_root_host(), sum);
        self.schedule.among_leaders(C::REDUCE, || (self.root_host, vec![sum.source()], total));
        if self.local_root != 0 {
            self.leader_to_root(sum, result);
        }
        Ok(())
    }

    fn gather(&mut self) -> Ended {
        let own = self.call.send_block(0);
        let (each, total) = (own.len(), own.len() * self.call.team().size());
        let of_host = self.leader_scratch(each * self.hierarchy.local.size())?;
        self.schedule.within_host(C::GATHER, (0, vec![own], self.per_local_rank(of_host)));
        let all = self.leader_scratch(if self.is_on_root_host() { total } else { 0 })?;
        let per_host = self.per_host_at_root(all, each);
        self.schedule
            .among_leaders(C::GATHERV, || (self.root_host, vec![of_host.source()], per_host));
        let packed = self.is_root().then(|| self.call.scratch(total)).transpose()?;
        self.leader_to_root(all, packed);
        packed.into_iter().for_each(|packed| self.unpack(packed));
        Ok(())
    }

    fn scatter(&mut self) -> Ended {
        let own = self.call.receive_block(0);
        let (each, total) = (own.len(), own.len() * self.call.team().size());
        let all = self.leader_scratch(if self.is_on_root_host() { total } else { 0 })?;
        if self.is_on_root_host() {
            let packed = if self.is_root() { self.pack(each)? } else { nothing() };
            self.schedule
                .within_root_host(C::GATHERV, (0, vec![packed.source()], self.all_for_root(all)));
        }
        let per_host = sources(self.per_host_at_root(all, each));
        let of_host = self.leader_scratch(each * self.hierarchy.local.size())?;
        self.schedule.among_leaders(C::SCATTERV, || (self.root_host, per_host, vec![of_host]));
        // An in-place root's own block is part of what it sends, which must not be written.
        let is_in_place = self.is_root() && own.is_same_as(&self.call.send_block(self.call.root()));
        let own = if is_in_place { self.call.scratch(each)? } else { own };
        self.schedule
            .within_host(C::SCATTER, (0, sources(self.per_local_rank(of_host)), vec![own]));
        self.schedule.let_last_step_take_short_blocks();
        Ok(())
    }

    fn allgather(&mut self) -> Ended {
        let (Hierarchy { placement, host, .. }, call) = (self.hierarchy, self.call);
        let len_of = |rank| call.receive_block(rank).len();
        let all = call.scratch(self.received_bytes())?;
        let per_host = self.per_host(all, len_of);
        let of_host = per_host.get(*host).copied().unwrap_or_else(nothing);
        let per_rank = self.cut_at_leader(of_host, placement.ranks_on(*host).map(len_of));
        self.schedule.within_host(C::GATHERV, (0, vec![call.send_block(0)], per_rank));
        if call.collective() == C::ALLGATHERV
            || call.send_block(0).len() < len_of(call.team().rank())
        {
            self.schedule.let_last_step_take_short_blocks();
        }
        self.schedule.among_leaders(C::ALLGATHERV, || (0, vec![of_host.source()], per_host));
        self.schedule.within_host(C::BCAST, (0, vec![], vec![all]));
        self.unpack(all);
        Ok(())
    }

    /// A leader holds a row for each rank of its host, with a column for every rank, and swaps
    /// rectangles of that table with the other leaders.
    fn alltoall(&mut self) -> Ended {
        let (each, size) = (self.call.send_block(0).len(), self.call.team().size());
        let (here, row) = (self.hierarchy.local.size(), self.pack(each)?);
        let rows = self.leader_scratch(here * size * each)?;
        let columns = self.leader_scratch(here * size * each)?;
        self.schedule.within_host(C::GATHER, (0, vec![row.source()], self.per_local_rank(rows)));
        let cells =
            |table: Target<'a>, first: usize, count: usize| table.slice(first * each, count * each);
        let led = 0..if self.is_leader() { here } else { 0 };
        let mut first = 0;
        for there in self.hierarchy.placement.groups().map(|ranks| ranks.len()) {
            for sender in led.clone() {
                let from = cells(rows, sender * size + first, there);
                self.schedule
                    .copy(from.source(), cells(columns, first * here + sender * there, there));
            }
            first += there;
        }
        let [outgoing, incoming] =
            [columns, rows].map(|table| self.per_host(table, |_| here * each));
        self.schedule.among_leaders(C::ALLTOALLV, || (0, sources(outgoing), incoming));
        for receiver in led {
            for sender in 0..size {
                let from = cells(rows, sender * here + receiver, 1);
                self.schedule.copy(from.source(), cells(columns, receiver * size + sender, 1));
            }
        }
        self.schedule
            .within_host(C::SCATTER, (0, sources(self.per_local_rank(columns)), vec![row]));
        self.unpack(row);
        Ok(())
    }

    /// On the root's host, moves `held` from the leader into the root's `result`.
    fn leader_to_root(&mut self, held: Target<'a>, result: Option<Target<'a>>) {
        if self.is_on_root_host() {
            let (blocks, own) = (sources(self.all_for_root(held)), result.unwrap_or_else(nothing));
            self.schedule.within_root_host(C::SCATTERV, (0, blocks, vec![own]));
        }
    }

    /// Copies the send blocks, each `each` long, into scratch memory, host after host.
    fn pack(&mut self, each: usize) -> Result<Target<'a>, Outcome> {
        let packed = self.call.scratch(each * self.call.team().size())?;
        for (index, rank) in self.hierarchy.ranks_by_host().enumerate() {
            self.schedule.copy(self.call.send_block(rank), packed.slice(index * each, each));
        }
        Ok(packed)
    }

    /// Copies `packed`, which is in the order of hosts, into receive blocks of any lengths.
    fn unpack(&mut self, packed: Target<'a>) {
        if self.received_bytes() != packed.len() {
            return self.schedule.truncate();
        }
        let mut offset = 0;
        for block in self.hierarchy.ranks_by_host().map(|rank| self.call.receive_block(rank)) {
            self.schedule.copy(packed.source().slice(offset, block.len()), block);
            offset += block.len();
        }
    }

    fn received_bytes(&self) -> usize {
        (0..self.call.team().size()).map(|rank| self.call.receive_block(rank).len()).sum()
    }

    /// Empty on other ranks, which never use it.
    fn leader_scratch(&self, len: usize) -> Result<Target<'a>, Outcome> {
        if self.is_leader() { self.call.scratch(len) } else { Ok(nothing()) }
    }

    /// `whole` in equal blocks, one for each rank of the host.
    fn per_local_rank(&self, whole: Target<'a>) -> Vec<Target<'a>> {
        let count = self.hierarchy.local.size();
        self.cut_at_leader(whole, std::iter::repeat_n(whole.len() / count, count))
    }

    /// A block for each rank of the host, all empty but the root's.
    fn all_for_root(&self, whole: Target<'a>) -> Vec<Target<'a>> {
        let len_of = |local_rank| if local_rank == self.local_root { whole.len() } else { 0 };
        self.cut_at_leader(whole, (0..self.hierarchy.local.size()).map(len_of))
    }

    fn per_host(&self, whole: Target<'a>, len_of: impl Fn(usize) -> usize) -> Vec<Target<'a>> {
        self.cut_at_leader(
            whole,
            self.hierarchy.placement.groups().map(|ranks| ranks.map(&len_of).sum()),
        )
    }

    fn per_host_at_root(&self, whole: Target<'a>, each: usize) -> Vec<Target<'a>> {
        if self.is_on_root_host() { self.per_host(whole, |_| each) } else { Vec::new() }
    }

    /// `whole` in blocks of those lengths. Other ranks than the leader get no blocks.
    fn cut_at_leader(
        &self,
        whole: Target<'a>,
        lens: impl Iterator<Item = usize>,
    ) -> Vec<Target<'a>> {
        let next = |offset: &mut usize, len| {
            Some(whole.slice(std::mem::replace(offset, *offset + len), len))
        };
        if self.is_leader() { lens.scan(0, next).collect() } else { Vec::new() }
    }

    fn is_leader(&self) -> bool {
        self.hierarchy.leaders.is_some()
    }

    fn is_root(&self) -> bool {
        self.call.team().rank() == self.call.root()
    }

    fn is_on_root_host(&self) -> bool {
        self.hierarchy.host == self.root_host
    }
}

fn nothing<'a>() -> Target<'a> {
    Target::from(&mut [][..])
}

fn only_if(condition: bool, block: Target<'_>) -> Vec<Target<'_>> {
    if condition { vec![block] } else { Vec::new() }
}

fn sources(blocks: Vec<Target<'_>>) -> Vec<Source<'_>> {
    blocks.into_iter().map(Source::from).collect()
}
