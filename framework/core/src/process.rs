//! This process in its job: what all channels share, and any thread may use.

use crate::counters::{Counter, Counters};
use crate::error::{Error, Result};
use crate::failures::Failures;
use crate::host::{self, Board, Budget, HostMemory, User};
use crate::launcher::Launcher;
use crate::locality::Localities;
use crate::modex::Modex;
use crate::report;
use crate::sleeper::Sleeper;
use std::ops::Range;
use std::sync::Mutex;
use tutti_abi::raw::{Job, Mapping, Surroundings};
use tutti_abi::{Peer, Place};
use tutti_catalog::{Catalog, RuntimeParams};

pub struct Process {
    pub(crate) catalog: &'static Catalog,
    pub(crate) params: RuntimeParams,
    pub(crate) launcher: &'static Launcher,
    pub(crate) memory: HostMemory,
    pub(crate) board: &'static Board,
    pub(crate) budget: Budget,
    pub(crate) modex: Modex,
    pub(crate) sleeper: &'static Sleeper,
    pub(crate) counters: Counters,
    pub(crate) failures: Failures,
    pub(crate) localities: Localities,
    /// The last peer to which no transport was found.
    pub(crate) last_unreachable: Mutex<Option<Peer>>,
}

const _: fn(&Process) -> &dyn Sync = |process| process;

impl Process {
    pub(crate) fn join(
        catalog: &'static Catalog,
        launcher: &'static Launcher,
    ) -> Result<&'static Self> {
        let (params, host_ranks) = (RuntimeParams::read(catalog), launcher.host_ranks());
        let (memory, board) = host::join(launcher, &host_ranks)?;
        let board = &*Box::leak(Box::new(board));
        let budget = Budget::new(params.mpi_shared_memory_budget, host_ranks.len());
        let modex = Modex::new(launcher, board, host_ranks);
        Localities::publish(&modex);
        Ok(Box::leak(Box::new(Self {
            catalog,
            launcher,
            memory,
            board,
            budget,
            modex,
            localities: Localities::default(),
            sleeper: Sleeper::install(board),
            counters: Counters::default(),
            failures: Failures::new(params.mpi_ft_enable),
            last_unreachable: Mutex::default(),
            params,
        })))
    }

    pub(crate) fn surroundings(&self) -> Surroundings {
        Surroundings {
            me: self.me(),
            ranks: self.job().size,
            local_ranks: self.modex.host_ranks().len() as u32,
            crowded: self.board.is_crowded(),
            tolerant: self.failures.are_tolerated,
            visited: self.modex.visitors().any_elsewhere(),
            reserved: [0; 4],
        }
    }

    pub fn job(&self) -> Job {
        self.launcher.job()
    }

    /// This process. Rank `r` of the job is `Peer(r)`.
    pub fn me(&self) -> Peer {
        Peer(self.job().rank)
    }

    pub fn place(&self, peer: Peer) -> Place {
        self.modex.place(peer)
    }

    /// The job's ranks on this host, in order.
    pub fn host_ranks(&self) -> &[u32] {
        self.modex.host_ranks()
    }

    /// As in "rank 3 on node07".
    pub fn describe(&self, peer: Peer) -> String {
        self.modex.describe(peer)
    }

    /// The same in every process. Its order is one that all can agree on.
    pub fn identity(&self, peer: Peer) -> u64 {
        self.modex.identity(peer).expect("cards were exchanged at start-up")
    }

    pub fn peer_with_identity(&self, identity: u64) -> Option<Peer> {
        self.modex.peer_with_identity(identity)
    }

    pub fn is_visitor(&self, peer: Peer) -> bool {
        peer.0 >= self.job().size
    }

    /// Whether this process has ever met one of another job.
    pub fn has_had_visitors(&self) -> bool {
        !self.modex.visitors().is_empty()
    }

    /// Whether all processes that this one knows of share its memory.
    pub fn is_on_one_host(&self) -> bool {
        self.job().hosts == 1 && !self.modex.visitors().any_elsewhere()
    }

    pub fn host_name(&self) -> &'static str {
        report::host_name()
    }

    pub fn params(&self) -> &RuntimeParams {
        &self.params
    }

    pub fn catalog(&self) -> &'static Catalog {
        self.catalog
    }

    #[inline]
    pub fn tolerates_faults(&self) -> bool {
        self.failures.are_tolerated
    }

    /// Oldest first. The list only grows.
    pub fn failed_peers(&self) -> Vec<Peer> {
        self.failures.peers()
    }

    pub fn has_failed(&self, peer: Peer) -> bool {
        self.failures.includes(peer)
    }

    /// The words for the failure of `peer`, or else for the latest one.
    pub fn why_failed(&self, peer: Option<Peer>) -> Option<String> {
        self.failures.reason(peer)
    }

    /// Fresh shared memory, all zeros, which others on this host can attach by its key. It is refused
    /// if the host could not back it, and near the process's limits. `alignment` is a power of two.
    pub fn create_segment(&self, len: usize, alignment: usize) -> Result<Mapping> {
        if !HostMemory::could_back(len) {
            return Err(Error::BeyondMemory(len));
        }
        self.memory.create(len, alignment, User::OWN)
    }

    pub fn attach_segment(&self, key: u64, len: usize, alignment: usize) -> Result<Mapping> {
        self.memory.attach(key, len, alignment, User::OWN)
    }

    /// Makes sure that using `part` of a segment will not end the process, as far as the system tells.
    pub fn back_segment(&self, mapping: Mapping, part: Range<usize>) -> Result<()> {
        self.memory.back(mapping, part)
    }

    /// Whether allocating `len` bytes leaves the library some address space to go on with.
    pub fn has_room_for(&self, len: usize) -> bool {
        host::has_address_space(len, 4)
    }

    /// `discard` frees the memory once all who have it have detached.
    ///
    /// # Safety
    /// The mapping came from this process, and is not used again.
    pub unsafe fn detach_segment(&self, mapping: Mapping, discard: bool) {
        // SAFETY: the caller's promise.
        unsafe { self.memory.detach(mapping, discard) }
    }

    /// Wakes `peer`, if it is on this host and asleep in a wait.
    pub fn wake(&self, peer: Peer) {
        let Self { modex, board, sleeper, .. } = self;
        if let Some(local_rank) = modex.local_rank(peer) {
            sleeper.ring(board.doorbell(local_rank));
        }
    }

    /// The components' figures, in an order that only grows at its end.
    pub fn counters(&self) -> Vec<&'static Counter> {
        self.counters.all()
    }
}
