//! Teams: ranks that make collectives together, through the best BCOL for each.

mod enquiry;
mod ledger;
mod levels;
mod members;
mod modules;

pub use enquiry::{Enquiries, Stall};
pub use ledger::{Ledger, Series, Turn};
pub use members::{Contexts, Members};
pub use modules::Bcols;

use crate::Runtime;
use modules::Modules;
use std::cell::OnceCell;
use std::rc::Rc;
use tutti_abi::raw::{Blocks, Collective, Envelope, RawCall, Stalled};
use tutti_abi::{Outcome, Source, Target};

/// The ranks of a communicator, as far as collectives are concerned.
pub struct Team {
    runtime: &'static Runtime,
    roster: Roster,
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
    /// The whole communicator's, even for a team of some of its ranks.
    ledger: Rc<Ledger>,
}

impl Roster {
    /// A team of some of the ranks, of which this is number `own`.
    fn team_of(&self, ranks: impl Iterator<Item = usize> + Clone, own: usize) -> Team {
        let members = ranks.clone().map(|rank| self.members.peer(rank)).collect();
        Team::new(self.ledger.clone(), members, own, self.contexts.among(ranks), self.offset)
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
        ledger: Rc<Ledger>,
        members: Members,
        rank: usize,
        contexts: Contexts,
        offset: u32,
    ) -> Self {
        let runtime = ledger.runtime;
        let roster = Roster { members, rank, contexts, offset, ledger };
        Self { runtime, roster, modules: OnceCell::new() }
    }

    /// Carries out the next blocking collective, and waits for it. It gives the call its tag.
    /// [`Outcome::DECLINED`] means that no BCOL would.
    ///
    /// # Safety
    /// The call is as [`RawCall`] describes, and all that it points to is valid until it ends.
    #[inline(always)]
    pub unsafe fn run(&self, call: &mut RawCall) -> Outcome {
        self.roster.ledger.run(|tag| {
            call.tag = tag;
            // SAFETY: the caller's promise.
            unsafe { self.run_step(call) }
        })
    }

    /// [`Self::run`] as a future, which must be polled to its end.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub async unsafe fn perform(&self, call: RawCall, turn: &Turn) -> Outcome {
        if let Err(failure) = turn.due().await {
            return failure;
        }
        // SAFETY: the caller's promise.
        turn.conclude(unsafe { self.perform_step(RawCall { tag: turn.tag(), ..call }) }.await)
    }

    /// In place of [`Self::run`], on a rank whose arguments are wrong. It may wait for the others,
    /// of which those that need this rank fail.
    pub fn abstain(&self, collective: Collective) {
        _ = self.roster.ledger.run(|tag| {
            let call = RawCall::new(collective, Blocks::NONE, Blocks::NONE);
            _ = self.note_failure(tag, Outcome::ABSTAINED);
            self.abstain_from_step(&RawCall { tag, ..call }, Outcome::ABSTAINED);
            Outcome::ABSTAINED
        });
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn run_step(&self, call: &RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { if self.is_alone() { alone(call) } else { self.modules().run(call) } }
    }

    /// # Safety
    /// As for [`Self::perform`].
    async unsafe fn perform_step(&self, call: RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { if self.is_alone() { alone(&call) } else { self.modules().perform(call).await } }
    }

    fn abstain_from_step(&self, call: &RawCall, cause: Outcome) {
        if !self.is_alone() {
            self.modules().abstain(call, cause);
        }
    }

    /// For a call that will go on waiting for other ranks, which must hear of its failure first.
    fn note_failure(&self, tag: i32, outcome: Outcome) -> Outcome {
        let ledger = &self.roster.ledger;
        ledger.call_with(tag).map_or(outcome, |call| ledger.fail(call, outcome))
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

/// # Safety
/// As for [`tutti_abi::raw::HostTable::stalled`].
pub unsafe fn stalled(Stalled { members, request, rank, is_send, call }: Stalled) {
    // SAFETY: it is the roster of a team that is in a call; the rest is the caller's promise.
    unsafe {
        let roster = members.get::<Roster>();
        let (other_end, lane) = (roster.address(rank as usize), roster.offset);
        roster.ledger.stalled(Stall { request, is_send, other_end, lane }, call)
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
