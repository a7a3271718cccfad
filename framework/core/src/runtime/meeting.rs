//! Meeting the processes of another job, and parting from them.
//!
//! To meet, all first swap passports and [`Runtime::admit`] them, then [`Runtime::prepare_for`] one
//! another and swap cards, and at last make sure that all have called [`Runtime::learn`].

use super::Runtime;
use crate::error::{Error, Result};
use crate::visitors::Passport;
use std::os::fd::BorrowedFd;
use tutti_abi::Peer;
use tutti_catalog::Agreement;

/// Keeps processes of other jobs from being parted with.
pub struct Ties {
    runtime: &'static Runtime,
    visitors: Vec<Peer>,
}

impl Ties {
    pub fn visitors(&self) -> &[Peer] {
        &self.visitors
    }
}

impl Drop for Ties {
    fn drop(&mut self) {
        self.runtime.change_visitors(&self.visitors, |visitor| visitor.ties -= 1);
    }
}

impl Runtime {
    /// The processes of other jobs that this one is in touch with.
    pub fn visitors(&self) -> Vec<Peer> {
        self.modex.visitors().present().collect()
    }

    pub fn passport(&self) -> Passport {
        let board = self.board;
        Passport {
            identity: self.identity(self.me()),
            memory: board.nonce(),
            local_rank: board.local_rank() as _,
        }
    }

    /// Numbers a process, which may be known already.
    pub fn admit(&self, passport: Passport) -> Peer {
        self.modex.admit(passport)
    }

    /// Ties those of `peers` that are visitors. It goes through them only if there are any.
    pub fn tie(&'static self, peers: impl Iterator<Item = Peer>) -> Ties {
        let visitors: Vec<_> = match self.modex.visitors().is_empty() {
            true => Vec::new(),
            false => peers.filter(|&peer| self.is_visitor(peer)).collect(),
        };
        self.change_visitors(&visitors, |visitor| visitor.ties += 1);
        Ties { runtime: self, visitors }
    }

    /// Opens the transports that the visitors may need, and returns this process's card.
    pub fn prepare_for(&self, ties: &Ties) -> Result<Vec<u8>> {
        let modex = &self.modex;
        let is_parting = |&peer: &Peer| modex.visitors().get(peer).is_some_and(|it| it.is_parting);
        // Another thread is past the point at which it could have kept them.
        self.wait_until(|| !ties.visitors.iter().any(is_parting));
        let any = |near| ties.visitors.iter().any(|&peer| modex.local_rank(peer).is_some() == near);
        self.transports().open_for([false, any(true), any(false)])?;
        Ok(modex.own_card())
    }

    /// Takes in a visitor's card, unless its choices would make the two jobs hang.
    pub fn learn(&self, peer: Peer, card: Vec<u8>) -> Result<()> {
        let mut is_new = false;
        self.change_visitors(&[peer], |visitor| {
            is_new = visitor.card.is_empty();
            visitor.card.clone_from(&card);
        });
        if is_new && self.tolerates_faults() {
            self.watch_visitor(peer)?;
        }
        let me = self.describe(self.me());
        let compared = self.terms.compare(&self.modex, peer, Agreement::Peers);
        compared.map_err(|error| Error::In { process: me, error: error.into() })
    }

    /// Decides anew whether waits should give the core up, now that visitors have come or gone.
    pub fn count_neighbours(&self) {
        let is_here = |&peer: &Peer| self.modex.local_rank(peer).is_some();
        let crowded =
            self.board.is_crowded_with(self.visitors().into_iter().filter(is_here).count());
        self.yields_at_once.set(crowded || self.params.mpi_yield_when_idle);
    }

    /// Returns whether nothing but `ties` holds its visitors. [`Self::part`] must follow if so.
    pub fn offer_to_part(&self, ties: &Ties) -> bool {
        let mut is_last = true;
        self.change_visitors(&ties.visitors, |visitor| is_last &= visitor.ties == 1);
        self.change_visitors(&ties.visitors, |visitor| visitor.is_parting |= is_last);
        is_last
    }

    /// Closes the ways to those of the visitors who have offered to part as well.
    pub fn part(&self, ties: &Ties, mut willing: Vec<Peer>) {
        let parted = willing.clone();
        self.wait_until(|| {
            // SAFETY: the PML is open, and the lock is held.
            willing
                .retain(|&peer| !self.has_failed(peer) && !unsafe { self.messenger().part(peer) });
            willing.is_empty()
        });
        self.change_visitors(&parted, |visitor| visitor.card = Vec::new());
        self.change_visitors(&ties.visitors, |visitor| visitor.is_parting = false);
        self.count_neighbours();
    }

    /// Makes room in this host's memory for a job that is to be spawned. Returns the value of
    /// [`crate::ANNEX_VARIABLE`] for its processes, and the memory. `None` if it must have its own.
    pub fn annex(&self, processes: usize) -> Option<(String, BorrowedFd<'_>)> {
        Some((self.board.annex(&self.memory, processes)?, self.memory.file()))
    }

    fn change_visitors(
        &self,
        peers: &[Peer],
        mut change: impl FnMut(&mut crate::visitors::Visitor),
    ) {
        let mut visitors = self.modex.visitors_mut();
        for &peer in peers {
            visitors.get_mut(peer).map(&mut change);
        }
    }
}
