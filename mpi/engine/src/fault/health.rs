//! What is known of each communicator in a job that tolerates faults, and what follows from news.
//!
//! When a member fails, the communicator's collectives end with an error on every rank, since all
//! hear of it. Contexts are not used twice, so a late notice can harm nothing.

use super::agreement::{Agreement, Decision, Vote};
use super::post::{News, Notice, Post};
use crate::comm::Traffic;
use crate::{Comm, Engine, Handle};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use tutti_abi::{Outcome, Peer};
use tutti_core::Runtime;

pub(crate) struct Faults {
    /// By context. One is kept after its communicator for as long as others may ask for a decision.
    ledgers: RefCell<BTreeMap<u32, Ledger>>,
    post: Post,
}

#[derive(Default)]
struct Ledger {
    /// The members of both groups, with their contexts, in an order that all share. Empty until
    /// the communicator is made here.
    members: Rc<[(Peer, u32)]>,
    handle: Option<Handle<Comm>>,
    is_revoked: bool,
    agreements: BTreeMap<u64, Agreement>,
    /// Agreements before this one are over for everybody.
    settled: u64,
}

/// A communicator's part in it.
pub(crate) struct Health {
    runtime: &'static Runtime,
    context: u32,
    pub members: Rc<[(Peer, u32)]>,
    /// How many of its failures, in the order in which they became known.
    pub acknowledged: Cell<usize>,
    begun: Cell<u64>,
    /// Agreements that have begun, and whose decisions have not been taken.
    open: RefCell<Vec<u64>>,
}

impl Faults {
    pub const fn new() -> Self {
        Self { ledgers: RefCell::new(BTreeMap::new()), post: Post::new() }
    }

    pub fn start(runtime: &'static Runtime) {
        runtime.observe_failures(|_| {
            Engine::with(|mpi| mpi.faults.review(mpi.lifetime.latest_runtime().expect("it runs")))
        });
        runtime.spawn(poll_fn(|_| {
            Engine::with(|mpi| mpi.faults.read_post(mpi, runtime));
            Poll::Pending
        }));
    }

    fn read_post(&self, mpi: &Engine, runtime: &Runtime) {
        for Notice { context, news } in self.post.collect(runtime) {
            let News::Agreement { number, member, word } = news else {
                self.revoke(mpi, runtime, context);
                continue;
            };
            let mut ledgers = self.ledgers.borrow_mut();
            let ledger = ledgers.entry(context).or_default();
            if number >= ledger.settled {
                ledger.agreements.entry(number).or_default().hear(member, word);
                self.advance(runtime, context, ledger);
            }
        }
    }

    /// All pass the news on, since the first to have it may die.
    fn revoke(&self, mpi: &Engine, runtime: &Runtime, context: u32) {
        let mut ledgers = self.ledgers.borrow_mut();
        let ledger = ledgers.entry(context).or_default();
        if !std::mem::replace(&mut ledger.is_revoked, true) {
            ledger.handle.and_then(|handle| mpi.comms.get(handle)).inspect(|comm| comm.close());
            end_in(runtime, Traffic::contexts_from(context), Outcome::REVOKED);
            self.spread_revocation(runtime, ledger);
        }
    }

    fn spread_revocation(&self, runtime: &Runtime, ledger: &Ledger) {
        for &(peer, context) in ledger.members.iter().filter(|it| it.0 != runtime.me()) {
            self.post.send(runtime, peer, &Notice { context, news: News::Revoked });
        }
    }

    fn review(&self, runtime: &Runtime) {
        for (&context, ledger) in self.ledgers.borrow_mut().iter_mut() {
            self.advance(runtime, context, ledger);
        }
    }

    /// Acts on all that is known.
    fn advance(&self, runtime: &Runtime, context: u32, ledger: &mut Ledger) {
        let members = &ledger.members;
        let Some(me) = members.iter().position(|it| it.0 == runtime.me()) else { return };
        let failed: Vec<_> = members.iter().map(|it| runtime.has_failed(it.0)).collect();
        if failed.contains(&true) && !ledger.is_revoked {
            let collectives =
                [Traffic::Team, Traffic::Exchange].map(|traffic| context + traffic as u32);
            end_in(runtime, collectives, Outcome::PEER_FAILED);
        }
        for (&number, agreement) in &mut ledger.agreements {
            for (to, word) in agreement.step(me, &failed) {
                let ((peer, context), news) =
                    (members[to], News::Agreement { number, member: me, word });
                self.post.send(runtime, peer, &Notice { context, news });
            }
            ledger.settled =
                ledger.settled.max(agreement.decision.as_ref().map_or(0, |it| it.settled));
        }
        ledger.agreements = ledger.agreements.split_off(&ledger.settled);
    }
}

fn end_in(runtime: &Runtime, contexts: impl IntoIterator<Item = u32>, outcome: Outcome) {
    // SAFETY: the PML is open while there is a runtime, and the engine is never called from it.
    contexts.into_iter().for_each(|context| unsafe { runtime.messenger().revoke(context, outcome) })
}

impl Health {
    /// `members` has both groups, with their contexts.
    pub fn new(
        runtime: &'static Runtime,
        (handle, context): (Handle<Comm>, u32),
        mut members: Vec<(Peer, u32)>,
    ) -> Self {
        members.sort_by_key(|&(peer, _)| runtime.identity(peer));
        let (members, (acknowledged, begun, open)) = (members.into(), Default::default());
        let health = Self { runtime, context, members, acknowledged, begun, open };
        health.with_ledger(|faults, ledger| {
            (ledger.members, ledger.handle) = (health.members.clone(), Some(handle));
            if ledger.is_revoked {
                faults.spread_revocation(runtime, ledger);
            }
            faults.advance(runtime, context, ledger);
        });
        health
    }

    fn with_ledger<T>(&self, body: impl FnOnce(&Faults, &mut Ledger) -> T) -> T {
        Engine::with(|mpi| {
            body(&mpi.faults, mpi.faults.ledgers.borrow_mut().entry(self.context).or_default())
        })
    }

    pub fn is_revoked(&self) -> bool {
        self.with_ledger(|_, ledger| ledger.is_revoked)
    }

    pub fn revoke(&self, mpi: &Engine) {
        mpi.faults.revoke(mpi, self.runtime, self.context);
    }

    /// The program has given its handle up, and it may come to name another communicator.
    pub fn forget_handle(&self) {
        self.with_ledger(|_, ledger| ledger.handle = None);
    }

    /// Its members that have failed, in the order in which that became known.
    pub fn failed(&self) -> Vec<Peer> {
        let mut failed = self.runtime.failed_peers();
        failed.retain(|&peer| self.members.iter().any(|it| it.0 == peer));
        failed
    }

    /// Takes its turn when it is first polled.
    pub async fn agree(&self, word: i32) -> Decision {
        let number = self.begun.replace(self.begun.get() + 1);
        self.open.borrow_mut().push(number);
        let place = |peer| self.members.iter().position(|it| it.0 == peer);
        let acknowledged =
            self.failed().into_iter().take(self.acknowledged.get()).filter_map(place);
        let vote =
            Vote { word, acknowledged: acknowledged.collect(), settled: self.open.borrow()[0] };
        self.with_ledger(|faults, ledger| {
            ledger.agreements.entry(number).or_default().vote(vote);
            faults.advance(self.runtime, self.context, ledger);
        });
        let decided = || self.with_ledger(|_, ledger| ledger.agreements[&number].decision.clone());
        let decision = poll_fn(|_| decided().map_or(Poll::Pending, Poll::Ready)).await;
        self.open.borrow_mut().retain(|&open| open != number);
        for &member in &decision.failed {
            let peer = self.members[member].0;
            self.runtime.note_failure(peer, format!("{} has died", self.runtime.describe(peer)));
        }
        decision
    }
}

impl Drop for Health {
    /// A peer that has not heard what this process has may still send, and must not wait for ever.
    fn drop(&mut self) {
        let (is_revoked, has_agreed) = self.with_ledger(|_, ledger| {
            ledger.handle = None;
            (ledger.is_revoked, !ledger.agreements.is_empty())
        });
        if !is_revoked && !self.runtime.has_finished() {
            end_in(self.runtime, Traffic::contexts_from(self.context), Outcome::PEER_FAILED);
        }
        if !has_agreed {
            Engine::with(|mpi| mpi.faults.ledgers.borrow_mut().remove(&self.context));
        }
    }
}
