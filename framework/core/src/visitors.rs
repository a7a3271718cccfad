//! The processes of other jobs that this one has met. They are numbered after the job's ranks.

use std::collections::HashMap;
use tutti_abi::Peer;
use tutti_abi::raw::Job;

/// An identity is a number that the job drew, and below it the rank.
pub const RANK_BITS: u32 = 24;

/// What a process says of itself to those that it meets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passport {
    pub identity: u64,
    /// Equal for processes that share their host's memory.
    pub memory: u64,
    pub local_rank: u32,
}

impl Passport {
    pub fn job(self) -> u64 {
        self.identity >> RANK_BITS
    }

    pub fn rank(self) -> u64 {
        Self::rank_in(self.identity).into()
    }

    /// The rank, in its own job, of the process with that identity.
    pub fn rank_in(identity: u64) -> u32 {
        (identity % (1 << RANK_BITS)) as u32
    }
}

pub struct Visitor {
    pub passport: Passport,
    /// Empty once they have parted.
    pub card: Vec<u8>,
    /// Communicators that have it, and meetings with it that are under way.
    pub ties: usize,
    pub is_parting: bool,
}

pub struct Visitors {
    job: Job,
    own_memory: u64,
    all: Vec<Visitor>,
    by_identity: HashMap<u64, Peer>,
    by_local_rank: HashMap<usize, Peer>,
    /// A host's number by its memory. The job's own hosts keep theirs.
    hosts: HashMap<u64, u32>,
}

impl Visitors {
    pub fn new(job: Job, own_memory: u64, own_host: u32) -> Self {
        let (all, by_identity, by_local_rank) = Default::default();
        Self {
            job,
            own_memory,
            all,
            by_identity,
            by_local_rank,
            hosts: [(own_memory, own_host)].into(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// `None` for a rank of this job.
    pub fn get(&self, peer: Peer) -> Option<&Visitor> {
        self.all.get(peer.0.checked_sub(self.job.size)? as usize)
    }

    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut Visitor> {
        self.all.get_mut(peer.0.checked_sub(self.job.size)? as usize)
    }

    pub fn find(&self, identity: u64) -> Option<Peer> {
        self.by_identity.get(&identity).copied()
    }

    pub fn with_local_rank(&self, local_rank: usize) -> Option<Peer> {
        self.by_local_rank.get(&local_rank).copied()
    }

    /// Gives a process a number, unless it has one. Numbers are never used again.
    pub fn admit(&mut self, passport: Passport) -> Peer {
        // Jobs draw their identities at random, so among very many a new one may have an old one's.
        let is_the_same = |&peer: &Peer| self.get(peer).is_some_and(|it| it.passport == passport);
        if let Some(peer) = self.find(passport.identity).filter(is_the_same) {
            return peer;
        }
        let peer = Peer(self.job.size + self.all.len() as u32);
        self.all.push(Visitor { passport, card: Vec::new(), ties: 0, is_parting: false });
        self.by_identity.insert(passport.identity, peer);
        if passport.memory == self.own_memory {
            self.by_local_rank.insert(passport.local_rank as usize, peer);
        }
        let unused = self.job.hosts + self.hosts.len() as u32;
        self.hosts.entry(passport.memory).or_insert(unused);
        peer
    }

    pub fn name_host(&mut self, memory: u64, host: u32) {
        self.hosts.insert(memory, host);
    }

    pub fn host_of(&self, peer: Peer) -> Option<u32> {
        Some(self.hosts[&self.get(peer)?.passport.memory])
    }

    /// Whether any has shared no memory with this process.
    pub fn any_elsewhere(&self) -> bool {
        self.by_local_rank.len() < self.all.len()
    }

    /// Those that have not parted.
    pub fn present(&self) -> impl Iterator<Item = Peer> {
        let numbered = (self.job.size..).map(Peer).zip(&self.all);
        numbered.filter(|(_, visitor)| !visitor.card.is_empty()).map(|(peer, _)| peer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_has_drawn_an_earlier_ones_identity_gets_a_number_of_its_own() {
        let mut visitors = Visitors::new(Job { size: 2, hosts: 1, ..Job::default() }, 7, 0);
        let earlier = Passport { identity: u64::MAX, memory: 7, local_rank: 65534 };
        let later = Passport { local_rank: 65535, ..earlier };
        assert_eq!([earlier, earlier, later, later].map(|it| visitors.admit(it).0), [2, 2, 3, 3]);
        assert_eq!(
            (visitors.find(u64::MAX), visitors.with_local_rank(65535)),
            (Some(Peer(3)), Some(Peer(3)))
        );
    }
}
