//! Communicators.

mod collect;
mod context;
mod create;
mod disconnect;
mod from_group;
mod hints;
mod inter;
mod large;
mod meeting;
mod persistent;
mod query;
mod sorting;
mod teams;

pub(crate) use collect::buffer;
pub(crate) use context::{Context, ContextPool, Traffic, fault_context};
pub use create::*;
pub use disconnect::disconnect;
pub use from_group::*;
pub(crate) use hints::Assertion;
pub use inter::*;
pub(crate) use meeting::{decode, encode};
pub use query::*;

use crate::attribute::Attributes;
use crate::constants::{COMM_SELF, COMM_WORLD};
use crate::errhandler::Errhandler;
use crate::fault::Health;
use crate::handle::{Object, Table, kind};
use crate::p2p::SendBuffer;
use crate::session::Session;
use crate::topology::Topology;
use crate::{Engine, Error, Handle, Result, fail};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use tutti_abi::raw::{Envelope, Messenger};
use tutti_abi::{Outcome, Peer};
use tutti_core::lock::WidenOnDrop;
use tutti_core::{Channel, Contexts, Members, Runtime, Series, Team, Ties, Turn};

pub(crate) const WORLD: Handle<Comm> = Handle::new(COMM_WORLD);
pub(crate) const SELF: Handle<Comm> = Handle::new(COMM_SELF);

/// Whatever is pending on a communicator holds it, and so keeps its context from being reused.
pub struct Comm {
    _shared_parts: WidenOnDrop,
    pub(crate) runtime: &'static Runtime,
    pub(crate) channel: &'static Channel,
    pub(crate) messenger: Messenger,
    pub(crate) rank: i32,
    pub(crate) is_inter: bool,
    /// Whom its messages go to: the remote group, or else the local one.
    peers: Side,
    /// How many of them can be named: none once it is revoked.
    open_peers: Cell<u32>,
    local: Side,
    /// Only in a job that tolerates faults.
    pub(crate) health: Option<Box<Health>>,
    ties: Ties,
    /// The local group.
    pub(crate) team: Team,
    /// Both groups of an inter-communicator, or the neighbours of a topology. Made at first use.
    second_team: OnceCell<Box<Team>>,
    pub(crate) context: Context,
    persistent_tags: persistent::TakenTags,
    pub(crate) partitioned: crate::partitioned::Unmatched,
    pub(crate) handle: Handle<Comm>,
    pub(crate) errhandler: RefCell<Option<Rc<Errhandler>>>,
    pub(crate) attributes: Attributes,
    pub(crate) topology: Option<Rc<Topology>>,
    pub(crate) send_buffer: SendBuffer,
    name: RefCell<Vec<u8>>,
    pub(crate) hints: hints::CommHints,
    pub(crate) streams: OnceCell<Box<crate::stream::Attached>>,
    /// Where it comes from, unless that is the world model.
    pub(crate) session: Option<Rc<Session>>,
}

kind!(Comm, Comm, COMM_NULL + 3, "communicator", ERR_COMM);

impl Object for Comm {
    #[inline(always)]
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.comms
    }
}

/// One group of a communicator, and where each of its ranks receives.
#[derive(Clone)]
struct Side {
    members: Members,
    contexts: Contexts,
}

impl Side {
    fn ranks(&self) -> impl Iterator<Item = (Peer, u32)> {
        self.members.iter().enumerate().map(|(rank, peer)| (peer, self.contexts.of(rank)))
    }
}

impl FromIterator<(Peer, u32)> for Side {
    fn from_iter<I: IntoIterator<Item = (Peer, u32)>>(ranks: I) -> Self {
        let (members, contexts): (Vec<_>, Vec<_>) = ranks.into_iter().unzip();
        Self { members: members.into_iter().collect(), contexts: contexts.into_iter().collect() }
    }
}

/// What the ranks of a new communicator have agreed on.
struct Groups {
    context: Context,
    local: Side,
    remote: Option<Side>,
}

/// The communicators that get the same contexts in all processes, being the first to be made.
pub(crate) struct Predefined {
    pub world: Rc<Comm>,
    pub alone: Rc<Comm>,
    /// The whole job again, for making communicators out of groups.
    meeting: Rc<Comm>,
}

impl Predefined {
    pub fn new(mpi: &Engine, runtime: &'static Runtime) -> Result<Self> {
        let make = |handle, members, name: &str| {
            let context = mpi.contexts.take(runtime)?.begin([]);
            let local = Side { members, contexts: Contexts::Same(context.number()) };
            let comm = Comm::new(runtime, handle, Groups { context, local, remote: None });
            Ok::<_, Error>(Rc::new(Comm { name: RefCell::new(name.into()), ..comm }))
        };
        let everyone = Members::range(runtime.job().size as usize);
        Ok(Self {
            world: make(WORLD, everyone.clone(), "MPI_COMM_WORLD")?,
            alone: make(SELF, [runtime.me()].into_iter().collect(), "MPI_COMM_SELF")?,
            meeting: make(Handle::NULL, everyone, "")?,
        })
    }
}

impl Comm {
    fn new(runtime: &'static Runtime, handle: Handle<Self>, groups: Groups) -> Self {
        let Groups { context, local, remote } = groups;
        let rank = local.members.rank_of(runtime.me()).expect("this process is in its own group");
        let Side { members, contexts } = local.clone();
        let sides = || std::iter::once(&local).chain(&remote);
        let everyone = || sides().flat_map(Side::ranks).collect();
        let health = (runtime.tolerates_faults())
            .then(|| Box::new(Health::new(runtime, (handle, context.number()), everyone())));
        let is_revoked = health.as_ref().is_some_and(|health| health.is_revoked());
        let peer_count = remote.as_ref().unwrap_or(&local).members.len() as u32;
        let ties = runtime.tie(sides().flat_map(|side| side.members.iter()));
        // Only the first channel leads to other jobs, and the engine's own calls hold all anyway.
        let channel =
            context.bind(![Handle::NULL, SELF].contains(&handle) && ties.visitors().is_empty());
        Self {
            _shared_parts: WidenOnDrop,
            runtime,
            channel,
            health,
            ties,
            open_peers: Cell::new(if is_revoked { 0 } else { peer_count }),
            messenger: match handle == Handle::NULL {
                true => *channel.messenger(),
                false => Engine::with(|mpi| mpi.checks.messenger(channel)),
            },
            rank: rank as i32,
            is_inter: remote.is_some(),
            peers: remote.unwrap_or_else(|| local.clone()),
            local,
            team: Team::new(context.ledger.clone(), members, rank, contexts, Traffic::Team as u32),
            second_team: OnceCell::new(),
            context,
            persistent_tags: Default::default(),
            partitioned: Default::default(),
            handle,
            errhandler: RefCell::default(),
            attributes: Attributes::default(),
            topology: None,
            send_buffer: SendBuffer::new(),
            name: RefCell::default(),
            hints: Default::default(),
            streams: OnceCell::new(),
            session: None,
        }
    }

    /// Ranks in the local group.
    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.local.members.len()
    }

    /// The local group.
    pub(crate) fn members(&self) -> &Members {
        &self.local.members
    }

    /// The ranks of the local group that share this process's host.
    pub(crate) fn ranks_of_this_host(&self) -> impl Iterator<Item = usize> {
        let here = self.runtime.place(self.runtime.me()).host;
        let host = |rank| self.runtime.place(self.members().peer(rank)).host;
        (0..self.size()).filter(move |&rank| host(rank) == here)
    }

    /// Ranks that its messages can go to.
    #[inline(always)]
    pub(crate) fn peer_count(&self) -> usize {
        self.peers.members.len()
    }

    #[inline(always)]
    pub(crate) fn has_peer(&self, rank: i32) -> bool {
        (rank as u32 as usize) < self.peer_count()
    }

    /// Whether the program may send to `rank`, or receive from it.
    #[inline(always)]
    pub(crate) fn is_open_to(&self, rank: i32) -> bool {
        (rank as u32) < self.open_peers.get()
    }

    pub(crate) fn close(&self) {
        self.open_peers.set(0);
    }

    /// Where this rank receives the program's messages.
    #[inline(always)]
    pub(crate) fn context(&self) -> u32 {
        self.context.number()
    }

    #[inline(always)]
    pub(crate) fn envelope_to(&self, rank: i32, tag: i32) -> Envelope {
        let (Side { members, contexts }, rank) = (&self.peers, rank as u32 as usize);
        Envelope { peer: members.peer(rank), context: contexts.of(rank), source: self.rank, tag }
    }

    #[inline(always)]
    pub(crate) fn envelope_from(&self, rank: i32, tag: i32) -> Envelope {
        let peer = self.peers.members.peer(rank as u32 as usize);
        Envelope { peer, context: self.context(), source: rank, tag }
    }

    /// The place of the next collective of `series`, which is not the persistent one.
    #[inline]
    pub(crate) fn take_turn(&self, series: Series) -> Turn {
        self.context.ledger.take(series)
    }

    /// The result of a collective of its team.
    #[inline(always)]
    pub(crate) fn conclude(&self, outcome: Outcome) -> Result<()> {
        outcome.into_result().map_err(|outcome| Error::from_outcome(outcome, self.runtime, None))
    }

    pub(crate) fn require_intra(&self) -> Result<()> {
        match self.is_inter {
            true => Err(fail!(ERR_COMM, "this call cannot be made on an inter-communicator")),
            false => Ok(()),
        }
    }

    fn require_inter(&self) -> Result<()> {
        match self.is_inter {
            true => Ok(()),
            false => Err(fail!(ERR_COMM, "this call needs an inter-communicator")),
        }
    }

    pub(crate) fn topology(&self) -> Result<&Topology> {
        self.topology.as_deref().ok_or_else(|| fail!(ERR_TOPOLOGY, "comm has no topology"))
    }

    /// Whether that is the envelope of one of the program's messages from this rank.
    pub(crate) fn addresses(&self, to: Envelope) -> bool {
        let rank = self.peers.members.rank_of(to.peer);
        rank.is_some_and(|rank| self.envelope_to(rank as i32, to.tag) == to)
    }

    /// Its name, or else words for it.
    pub(crate) fn title(&self) -> String {
        let unnamed = || format!("an unnamed communicator of size {}", self.size());
        Some(self.name()).filter(|name| !name.is_empty()).unwrap_or_else(unnamed)
    }

    /// Empty unless it is predefined or the program has named it.
    pub(crate) fn name(&self) -> String {
        String::from_utf8_lossy(&self.name.borrow()).into_owned()
    }
}
