//! Deadlocks between connected jobs. Each job's `mpiexec` tells the others on its host which of its ranks
//! are waiting, and all look for a knot in the whole.

use super::picture::{Picture, story};
use super::symbols::{Frame, Symbols};
use super::{elapsed_since, knot};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::thread::{Builder, JoinHandle};
use tutti_launch_protocol::diagnosis::{Needs, Wait};
use tutti_launch_protocol::door::{JobWaits, Visit, find_doors};

/// The latest so many other jobs are remembered.
const MOST_JOBS: usize = 256;

#[derive(Default)]
pub struct Connected {
    /// This job's, once a rank has said that it has met another.
    pub identity: Option<u64>,
    others: VecDeque<JobWaits>,
    told: Option<JobWaits>,
    /// A thread does the telling, since the others may be telling this one at the same time.
    courier: Option<JoinHandle<()>>,
}

impl Connected {
    pub fn hear(&mut self, other: JobWaits) {
        self.others.retain(|known| known.identity != other.identity);
        self.others.push_front(other);
        self.others.truncate(MOST_JOBS);
    }

    /// Returns the account of a deadlock that keeps some of this job's ranks from finishing.
    pub fn examine(&mut self, own: JobWaits, symbols: &mut Symbols) -> Option<String> {
        let account = Whole::of([&own].into_iter().chain(&self.others)).deadlock(symbols);
        if account.is_some() {
            self.tell_last(own);
        } else if self.courier.as_ref().is_none_or(JoinHandle::is_finished) {
            self.tell(own);
        }
        account
    }

    /// For a job that is about to end.
    pub fn tell_last(&mut self, own: JobWaits) {
        self.courier.take().map(JoinHandle::join);
        self.tell(own);
    }

    fn tell(&mut self, own: JobWaits) {
        if self.told.replace(own.clone()).as_ref() != Some(&own) {
            let (job, visit) = (own.job, Visit::Waits(own));
            let others = move || find_doors().into_iter().flatten().filter(move |it| it.0 != job);
            let go_round = move || others().for_each(|(_, door)| _ = visit.pay(&door));
            self.courier = Builder::new().spawn(go_round).ok();
        }
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        self.courier.take().map(JoinHandle::join);
    }
}

/// The jobs, each with the number that its rank 0 has among the ranks of all. The first is this one.
struct Whole<'a>(Vec<(u32, &'a JobWaits)>);

impl<'a> Whole<'a> {
    fn of(jobs: impl Iterator<Item = &'a JobWaits>) -> Self {
        let numbered = |next: &mut u32, job: &'a JobWaits| {
            Some((std::mem::replace(next, next.checked_add(job.size as u32)?), job))
        };
        Self(jobs.scan(0, numbered).collect())
    }

    /// The number of the process with that identity, its job, and its rank there.
    fn find(&self, identity: u64) -> Option<(u32, &'a JobWaits, u32)> {
        self.0.iter().find_map(|&(first, job)| {
            let rank =
                identity.checked_sub(job.identity).filter(|&it| it < job.size as u64)? as u32;
            Some((first + rank, job, rank))
        })
    }

    fn job_of(&self, number: u32) -> (&'a JobWaits, u32) {
        let (first, job) = self.0[self.0.partition_point(|it| it.0 <= number) - 1];
        (job, number - first)
    }

    /// A rank's wait, with the numbers of the whole.
    fn renumbered(&self, number: u32) -> Wait<Frame> {
        let (job, rank) = self.job_of(number);
        let (first, mut wait) = (number - rank, job.waits[&rank].wait.clone());
        let across = |&(from, to): &(u64, u64)| Some((self.find(from)?.0, self.find(to)?.0));
        wait.needs = match wait.needs {
            Needs::AnyRank => Needs::OneOf(vec![(first, first + job.size as u32 - 1)]),
            Needs::OneOf(own) => {
                Needs::OneOf(own.iter().map(|it| (first + it.0, first + it.1)).collect())
            }
            Needs::OneAcrossJobs(all) => {
                all.iter().map(across).collect::<Option<_>>().map_or(Needs::Unknown, Needs::OneOf)
            }
            other => other,
        };
        wait.in_flight.retain(|&peer| (peer as usize) < job.size);
        wait.in_flight.iter_mut().for_each(|peer| *peer += first);
        for (&peer, &[sent, _]) in wait.connections.iter().flat_map(|it| &it.packets) {
            let Some((number, its_job, its_rank)) = self.find(peer) else { continue };
            let theirs = its_job.waits.get(&its_rank).and_then(|it| it.wait.connections.as_ref());
            let counts = theirs.and_then(|it| it.packets.get(&(job.identity + u64::from(rank))));
            wait.in_flight
                .extend((sent != counts.map_or(0, |&[_, arrived]| arrived)).then_some(number));
        }
        wait
    }

    fn waits(&self) -> BTreeMap<u32, Wait<Frame>> {
        let numbers =
            self.0.iter().flat_map(|&(first, job)| job.waits.keys().map(move |it| first + it));
        numbers.map(|number| (number, self.renumbered(number))).collect()
    }

    /// The members of a knot that some rank of this job waits in, and those that they wait for.
    fn knot(&self, waits: &BTreeMap<u32, Wait<Frame>>) -> Option<BTreeSet<u32>> {
        let size = self.0.iter().map(|(_, job)| job.size).sum();
        let exited =
            self.0.iter().flat_map(|&(first, job)| job.exited.0.iter().map(move |it| first + it));
        let all =
            knot::find(size, &exited.collect(), waits.iter().map(|(&at, it)| (at, it)).collect());
        let own = all.range(..self.0[0].1.size as u32).copied();
        let mut left = Vec::from_iter(own.filter(|number| waits[number].needs != Needs::TheEnd));
        let mut involved = BTreeSet::from_iter(left.iter().copied());
        while let Some(number) = left.pop() {
            let Some(Needs::OneOf(ranges)) = waits.get(&number).map(|it| &it.needs) else {
                continue;
            };
            left.extend(ranges.iter().flat_map(|it| it.0..=it.1).filter(|&it| involved.insert(it)));
        }
        let members = || involved.iter().map(|&number| self.job_of(number));
        let spans = members().filter_map(|(job, rank)| Some(job.waits.get(&rank)?.certain));
        knot::were_at_once(spans, members().map(|(job, _)| job.exited.1).max()?).then_some(involved)
    }

    fn deadlock(&self, symbols: &mut Symbols) -> Option<String> {
        let waits = self.waits();
        let knot = self.knot(&waits)?;
        // A knot within this job is left to its own finder.
        knot.last().filter(|&&last| last as usize >= self.0[0].1.size)?;
        let waits: BTreeMap<_, _> =
            knot.iter().filter_map(|it| Some((*it, waits.get(it)?))).collect();
        let name = |number| match self.job_of(number) {
            (_, rank) if rank == number => format!("rank {rank}"),
            (job, rank) => format!("rank {rank} of job {}", job.job),
        };
        let chain =
            knot::chain(&waits, |one, other| self.job_of(one).0.job != self.job_of(other).0.job);
        let mut text = format!("deadlock: {}", story(&chain, &waits, name));
        for &(first, job) in &self.0 {
            let members = job.waits.iter().filter(|(rank, _)| knot.contains(&(first + **rank)));
            let members = members.map(|(&rank, it)| (rank, &it.wait, elapsed_since(it.since)));
            let lines = Picture::new(job.size, &job.exited.0, members, symbols).waits();
            if !lines.is_empty() {
                text +=
                    &format!("\n  job {}, {}:\n    {}", job.job, job.program, lines.join("\n    "));
            }
        }
        Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tutti_launch_protocol::diagnosis::Connections;
    use tutti_launch_protocol::door::LastingWait;

    /// A job whose one rank waits for the one of job `other`.
    fn job(identity: u64, other: u64, counts: [usize; 2], certain: (u64, u64)) -> JobWaits {
        let connections = Some(Connections { job: identity, packets: [(other, counts)].into() });
        let wait =
            Wait { connections, ..knot::tests::wait(Needs::OneAcrossJobs(vec![(other, other)])) };
        let (program, exited) = Default::default();
        let waits = [(0, LastingWait { wait, since: 0, certain })].into();
        JobWaits { job: identity as u32, identity, program, size: 1, exited, waits }
    }

    fn verdict(jobs: &[JobWaits]) -> Option<String> {
        Whole::of(jobs.iter()).deadlock(&mut Symbols::default())
    }

    #[test]
    fn two_jobs_are_deadlocked_only_if_they_waited_at_once_with_nothing_on_its_way() {
        let own = || job(100, 200, [5, 7], (10, 20));
        let account =
            verdict(&[own(), job(300, 400, [0; 2], (1, 2)), job(200, 100, [7, 5], (15, 30))]);
        assert!(
            account.unwrap().contains("rank 0 waits for rank 0 of job 200, which waits for rank 0")
        );
        assert_eq!(verdict(&[own()]), None);
        assert_eq!(verdict(&[own(), job(200, 100, [7, 5], (20, 30))]), None);
        assert_eq!(verdict(&[own(), job(200, 100, [8, 5], (15, 30))]), None);
        assert_eq!(verdict(&[own(), job(200, 100, [7, 4], (15, 30))]), None);
        assert_eq!(verdict(&[own(), job(200, 300, [7, 5], (15, 30))]), None);
    }
}
