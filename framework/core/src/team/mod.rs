//! Teams: ranks that make collectives together, through the best BCOL for each.

mod levels;
mod members;
mod modules;

pub use members::{Contexts, Members};
pub use modules::Bcols;

use crate::Runtime;
use modules::Modules;
use std::cell::{Cell, OnceCell};
use tutti_abi::raw::{Collective, Envelope, RawCall};
use tutti_abi::{Outcome, Source, Target};

/// The ranks of a communicator, as far as collectives are concerned.
pub struct Team {
    runtime: &'static Runtime,
    roster: Roster,
    calls: Cell<i32>,
    nonblocking_calls: Cell<i32>,
    persistent_calls: Cell<i32>,
    /// Chosen at the first collective.
    modules: OnceCell<Modules>,
}

/// How to address each rank of a team.
#[derive(Clone)]
struct Roster {
    members: Members,
    rank: usize,
    contexts: Contexts,
    offset: u32,
}

impl Roster {
    /// A team of some of the ranks, of which this is number `own`.
    fn team_of(
        &self,
        runtime: &'static Runtime,
        ranks: impl Iterator<Item = usize> + Clone,
        own: usize,
    ) -> Team {
        let members = ranks.clone().map(|rank| self.members.peer(rank)).collect();
        Team::new(runtime, members, own, self.contexts.among(ranks), self.offset)
    }

    #[inline(always)]
    fn address(&self, rank: usize) -> Envelope {
        let (peer, context) = (self.members.peer(rank), self.contexts.of(rank) + self.offset);
        Envelope { peer, context, source: self.rank as i32, tag: 0 }
    }
}

impl Team {
    /// Rank `r` receives the team's messages in the context `contexts.of(r) + offset`.
    pub fn new(
        runtime: &'static Runtime,
        members: Members,
        rank: usize,
        contexts: Contexts,
        offset: u32,
    ) -> Self {
        let roster = Roster { members, rank, contexts, offset };
        let (calls, nonblocking_calls, persistent_calls, modules) = Default::default();
        Self { runtime, roster, calls, nonblocking_calls, persistent_calls, modules }
    }

    /// The tag of the next collective. All ranks must ask in the same order.
    #[inline(always)]
    pub fn next_tag(&self) -> i32 {
        self.take_tag(&self.calls)
    }

    /// The tag of the next non-blocking collective. The standard has ranks order these alike with
    /// the blocking ones, but other MPIs do not need that, and programs rely on it.
    pub fn nonblocking_tag(&self) -> i32 {
        self.runtime.tags_per_kind + self.take_tag(&self.nonblocking_calls)
    }

    /// A tag for every start of a persistent collective, apart from all others.
    pub fn persistent_tag(&self) -> i32 {
        2 * self.runtime.tags_per_kind + self.take_tag(&self.persistent_calls)
    }

    #[inline(always)]
    fn take_tag(&self, counter: &Cell<i32>) -> i32 {
        let tag = counter.get();
        // The odd tags are for the level between hosts.
        counter.set((tag + 2) & (self.runtime.tags_per_kind - 1));
        tag
    }

    /// Carries out a collective, and waits for it. [`Outcome::DECLINED`] means that no BCOL would.
    ///
    /// # Safety
    /// The call is as [`RawCall`] describes, and all that it points to is valid until it ends.
    #[inline]
    pub unsafe fn run(&self, call: &RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { if self.is_alone() { alone(call) } else { self.modules().run(call) } }
    }

    /// [`Self::run`] as a future, which must be polled to its end.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub async unsafe fn perform(&self, call: RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { if self.is_alone() { alone(&call) } else { self.modules().perform(call).await } }
    }

    /// For each collective, in words: which BCOLs are asked, in turn.
    pub(crate) fn explain(&self) -> Vec<String> {
        if self.is_alone() {
            return vec!["none is needed for one rank".into()];
        }
        self.modules().explain()
    }

    #[inline(always)]
    fn is_alone(&self) -> bool {
        self.roster.members.len() == 1
    }

    #[inline(always)]
    fn modules(&self) -> &Modules {
        self.modules.get_or_init(|| Modules::choose(self.runtime, self.roster.clone()))
    }
}

/// Any collective of one rank is at most a copy.
///
/// # Safety
/// As for [`Team::run`].
unsafe fn alone(call: &RawCall) -> Outcome {
    if [Collective::BARRIER, Collective::BCAST, Collective::EXSCAN].contains(&call.collective) {
        return Outcome::DONE;
    }
    // SAFETY: the caller's promise; each side of the other collectives has one block.
    let (data, room) =
        unsafe { (Source::from_raw(call.send.get(0)), Target::from_raw(call.receive.get(0))) };
    room.copy_from(data.slice(0, data.len().min(room.len())));
    if data.len() > room.len() { Outcome::TRUNCATED } else { Outcome::DONE }
}
