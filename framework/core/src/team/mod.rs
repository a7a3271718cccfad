//! Teams: ranks that make collectives together, through the best BCOL for each.

mod active;
mod bcols;
mod enquiry;
mod explain;
mod ledger;
mod members;
mod modules;
mod roster;
pub mod services;
mod teams;

pub use bcols::Bcols;
pub use enquiry::{Enquiries, Stall};
pub use ledger::{Ledger, Series, Turn};
pub use members::{Contexts, Members};
pub use roster::{Edges, Kind};
pub use teams::Teams;

use modules::{Modules, Prepared};
use roster::{Asks, Roster};
use std::cell::OnceCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use tutti_abi::raw::{Blocks, Collective, RawCall};
use tutti_abi::{Outcome, Source, Target};

/// Ranks that make collectives together.
pub struct Team {
    roster: Roster,
    /// Chosen at the first collective.
    modules: OnceCell<Modules>,
}

/// A collective that has its tag. A persistent one keeps that for all its starts.
pub struct TaggedCall {
    call: RawCall,
    prepared: Option<Prepared>,
}

impl TaggedCall {
    #[inline]
    pub fn new(call: RawCall, turn: &Turn) -> Self {
        Self {
            call: RawCall { tag: turn.tag(), ..call }.with_ordinal(turn.ordinal()),
            prepared: None,
        }
    }

    pub fn raw(&self) -> &RawCall {
        &self.call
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
        let (kind, asks) = (Kind::Intra, Asks::All);
        let roster = Roster { members, rank, contexts, offset, ledger, kind, asks };
        Self { roster, modules: OnceCell::new() }
    }

    /// The same ranks, with another meaning for their collectives.
    pub fn of_kind(self, kind: Kind) -> Self {
        Self { roster: Roster { kind, ..self.roster }, modules: OnceCell::new() }
    }

    /// The same ranks, for a test of one BCOL: what that one declines, no other is asked.
    pub fn served_only_by(self, bcol: &'static str) -> Self {
        Self { roster: Roster { asks: Asks::Only(bcol), ..self.roster }, modules: OnceCell::new() }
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
            unsafe { self.run_with_tag(call) }
        })
    }

    /// [`Self::run`] for a reduction whose operands are on a device. BCOLs that do not accept that
    /// memory get the call that `stage` makes, of copies in the host's.
    ///
    /// # Safety
    /// As for [`Self::run`], for both calls.
    pub unsafe fn run_on_device(&self, call: RawCall, stage: impl Fn() -> RawCall) -> Outcome {
        self.roster.ledger.run(|tag| {
            let staged = std::cell::LazyCell::new(|| RawCall { tag, ..stage() });
            let (direct, kind) = (RawCall { tag, ..call }, call.send.first.memory_kind());
            let pick = |bcol: &bcols::Bcol| if bcol.accepts(kind) { &direct } else { &*staged };
            // SAFETY: the caller's promise.
            unsafe { self.modules().run_as(call.collective, pick) }
        })
    }

    /// Whether any of its BCOLs reduces in that kind of memory.
    pub fn accepts(&self, kind: tutti_abi::MemoryKind) -> bool {
        !self.is_alone() && self.modules().iter().any(|module| module.bcol.accepts(kind))
    }

    /// [`Self::run`] as a future, which must be polled to its end.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub async unsafe fn perform(&self, call: RawCall, turn: &Turn) -> Outcome {
        let call = TaggedCall::new(call, turn);
        // SAFETY: the caller's promise.
        unsafe { self.start(&call, turn) }.await
    }

    /// [`Self::perform`] for a call that has a tag already, which nothing else in flight has.
    ///
    /// # Safety
    /// As for [`Self::perform`].
    pub async unsafe fn perform_with_tag(&self, call: RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.dispatch(&call, None) }.await
    }

    /// Lets a BCOL prepare the call once for all its starts. It does not communicate.
    ///
    /// # Safety
    /// The call is as [`RawCall`] describes, and all that it points to outlives the result.
    pub unsafe fn init(&self, call: RawCall, turn: &Turn) -> TaggedCall {
        let call = RawCall { tag: turn.tag(), flags: call.flags | RawCall::PERSISTENT, ..call };
        // SAFETY: the caller's promise.
        let prepared = (!self.is_alone()).then(|| unsafe { self.modules().init(&call) }).flatten();
        TaggedCall { call, prepared }
    }

    /// [`Self::perform`], or one start of a persistent call.
    ///
    /// # Safety
    /// As for that. The call was made for this team with `turn`, and is not in flight.
    #[inline]
    pub unsafe fn start<'a>(
        &'a self,
        tagged: &'a TaggedCall,
        turn: &'a Turn,
    ) -> impl Future<Output = Outcome> + Unpin {
        // SAFETY: the caller's promise.
        let mut work = unsafe { self.dispatch(&tagged.call, tagged.prepared.as_ref()) };
        let mut is_due = false;
        turn.note_start();
        poll_fn(
            #[inline(always)]
            move |task| {
                if !is_due && let Err(failure) = ready!(turn.poll_due()) {
                    return Poll::Ready(failure);
                }
                is_due = true;
                let outcome = turn.conclude(ready!(Pin::new(&mut work).poll(task)));
                turn.note_end();
                Poll::Ready(outcome)
            },
        )
    }

    /// In place of [`Self::run`], on a rank whose arguments are wrong. It may wait for the others,
    /// of which those that need this rank fail.
    pub fn abstain(&self, collective: Collective) {
        let ledger = &self.roster.ledger;
        _ = ledger.run(|tag| {
            let call = RawCall::new(collective, Blocks::NONE, Blocks::NONE);
            _ = ledger.fail_with_tag(tag, Outcome::ABSTAINED);
            self.abstain_with_tag(&RawCall { tag, ..call }, Outcome::ABSTAINED);
            Outcome::ABSTAINED
        });
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn run_with_tag(&self, call: &RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { if self.is_alone() { self.copy_locally(call) } else { self.modules().run(call) } }
    }

    /// # Safety
    /// As for [`modules::Attempt::poll`].
    #[inline]
    unsafe fn dispatch<'a>(
        &'a self,
        call: &'a RawCall,
        prepared: Option<&'a Prepared>,
    ) -> impl Future<Output = Outcome> + Unpin {
        let mut attempt = (!self.is_alone()).then(|| self.modules().attempt());
        // SAFETY: the caller's promise.
        poll_fn(
            #[inline(always)]
            move |task| unsafe {
                match &mut attempt {
                    Some(attempt) => attempt.poll(call, prepared, task.waker()),
                    None => Poll::Ready(self.copy_locally(call)),
                }
            },
        )
    }

    fn abstain_with_tag(&self, call: &RawCall, cause: Outcome) {
        if !self.is_alone() {
            self.modules().abstain(call, cause);
        }
    }

    /// Any collective of one rank is at most a copy along each edge to itself.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline(never)]
    unsafe fn copy_locally(&self, call: &RawCall) -> Outcome {
        let mut outcome = Outcome::DONE;
        let mut copy = |from: u32, to: u32| {
            let from = if call.collective == Collective::ALLGATHER { 0 } else { from as usize };
            // SAFETY: the caller's promise.
            let (data, to) = unsafe {
                (
                    Source::from_raw(call.send.get(from)),
                    Target::from_raw(call.receive.get(to as usize)),
                )
            };
            to.copy_from(data.slice(0, data.len().min(to.len())));
            if data.len() > to.len() {
                outcome = Outcome::TRUNCATED;
            }
        };
        match (&self.roster.kind, call.collective) {
            (Kind::Neighbors(edges), _) => {
                let pairs = edges.destinations.iter().zip(&edges.sources);
                pairs.for_each(|(from, to)| copy(from.block, to.block));
            }
            (_, Collective::BARRIER | Collective::BCAST | Collective::EXSCAN) => {}
            _ => copy(0, 0),
        }
        outcome
    }

    #[inline(always)]
    fn is_alone(&self) -> bool {
        self.roster.members.len() == 1
    }

    #[inline(always)]
    fn modules(&self) -> &Modules {
        self.modules.get_or_init(|| Modules::choose(&self.roster))
    }
}
