//! The suite for collectives: each one, in each form, at several lengths and roots, against what it
//! is defined to give. No other BCOL is asked, so a call that is declined counts as not exercised.

mod case;
mod operands;

use crate::Trial;
use case::{Arguments, Case, Pattern};
use operands::Arithmetic;
use std::cell::Cell;
use std::rc::Rc;
use tutti_abi::Outcome;
use tutti_abi::raw::{Blocks, Collective, RawCall};
use tutti_catalog::{Reach, Served};
use tutti_core::{Contexts, Ledger, Members, Runtime, Series, Team};

/// In elements.
const LENGTHS: [usize; 6] = [0, 1, 11, 300, 5000, 70_001];
/// For each built-in operation on each type.
const SHORT_LENGTHS: [usize; 2] = [1, 140];

struct Checker<'a> {
    runtime: &'static Runtime,
    trial: &'a Trial,
    ledger: Rc<Ledger>,
    team: Rc<Team>,
    /// The same ranks, which all BCOLs serve.
    ordinary: &'a Team,
    rank: usize,
}

pub fn check(runtime: &'static Runtime, trial: &Trial) {
    let (rank, ranks) = (runtime.job().rank as usize, runtime.job().size as usize);
    let (name, ledger) = (trial.component(), Ledger::open(runtime, 0, 0..2));
    let ordinary = &Team::new(ledger.clone(), Members::range(ranks), rank, Contexts::Same(0), 1);
    let candidates = runtime.catalog().candidates("bcol", Reach::Network).unwrap_or_default();
    let candidate = candidates.into_iter().find(|candidate| candidate.name == name);
    let serves = candidate.unwrap_or_else(|| trial.fail("it is not installed")).serves;
    let patterns = [
        (Pattern::Intra, serves.contains(&Served::Intra) || serves.contains(&Served::SeveralHosts)),
        (Pattern::Inter, serves.contains(&Served::Inter)),
        (Pattern::Neighbors, serves.contains(&Served::Neighbors)),
        (Pattern::Group, serves.contains(&Served::Group)),
    ];
    for (pattern, _) in patterns.into_iter().filter(|&(_, is_served)| is_served) {
        let team = Team::new(ledger.clone(), Members::range(ranks), rank, Contexts::Same(0), 0);
        let team = Rc::new(team.of_kind(pattern.kind(rank, ranks)).served_only_by(name));
        let checker = Checker { runtime, trial, ledger: ledger.clone(), team, ordinary, rank };
        pattern.collectives().for_each(|collective| checker.collective(pattern, collective, ranks));
    }
    trial.cover("teams", "of several hosts", runtime.job().hosts > 1);
    trial.cover("failures", "a rank that abstains, lengths that disagree, a lost peer", false);
}

impl Checker<'_> {
    fn collective(&self, pattern: Pattern, collective: Collective, ranks: usize) {
        let name = pattern.name_of(collective);
        self.trial
            .step(&format!("gets {name} right on {ranks} ranks, in each form and several at once"));
        let case = |index: usize, elements, arithmetic| {
            let (root, in_place) = (index % ranks, index & 2 != 0 && pattern == Pattern::Intra);
            Case { pattern, collective, ranks, elements, root, arithmetic, in_place }
        };
        let opaque = |(index, elements)| {
            case(index, elements, Arithmetic::Opaque { commutative: index & 1 == 0 })
        };
        let mut cases =
            Vec::from_iter(LENGTHS.into_iter().flat_map(|it| [it; 4]).enumerate().map(opaque));
        // A group makes one call at a time, and never a persistent one.
        if pattern == Pattern::Group {
            return cases.chunks(1).for_each(|one| self.nonblocking(one));
        }
        let short =
            Vec::from_iter(cases.iter().copied().filter(|it| [1, 300].contains(&it.elements)));
        if cases[0].reduces() {
            let real =
                Arithmetic::built_in().flat_map(|it| SHORT_LENGTHS.map(|elements| (elements, it)));
            cases.extend(real.enumerate().map(|(index, (elements, it))| case(index, elements, it)));
        }
        for batch in cases.chunks(24) {
            batch.iter().for_each(|&case| self.blocking(case));
            self.nonblocking(batch);
            self.keep_together();
        }
        short.into_iter().for_each(|case| self.persistent(case));
    }

    /// Declined calls hold no rank back, and one that is far ahead would take its wait for a stall.
    fn keep_together(&self) {
        self.trial.awaiting("a barrier");
        let mut barrier = RawCall::new(Collective::BARRIER, Blocks::NONE, Blocks::NONE);
        // SAFETY: a barrier points to nothing.
        let outcome = unsafe { self.ordinary.run(&mut barrier) };
        self.trial
            .require(outcome == Outcome::DONE, || format!("a barrier ended with {outcome:?}"));
    }

    fn blocking(&self, case: Case) {
        self.trial.awaiting(format_args!("{case:?}"));
        let arguments = case.arguments_of(self.rank);
        // SAFETY: the call points only to leaked memory, laid out as its collective asks.
        self.judge("blocking", &arguments, unsafe { self.team.run(&mut { arguments.call }) });
    }

    fn nonblocking(&self, cases: &[Case]) {
        let start = |&case: &Case| {
            self.trial.awaiting(format_args!("the start of {case:?}"));
            let (arguments, team) = (case.arguments_of(self.rank), self.team.clone());
            let (call, turn) = (arguments.call, self.ledger.take(Series::NonBlocking));
            // SAFETY: as for a blocking call.
            (arguments, self.spawn(async move { unsafe { team.perform(call, &turn) }.await }))
        };
        for (arguments, outcome) in cases.iter().map(start).collect::<Vec<_>>() {
            self.trial.awaiting(format_args!("the non-blocking {:?}", arguments.case));
            self.runtime.wait_until(|| outcome.get() != Outcome::PENDING);
            self.judge("non-blocking", &arguments, outcome.get());
        }
    }

    fn persistent(&self, case: Case) {
        self.trial.awaiting(format_args!("the persistent {case:?}"));
        let (arguments, turn) =
            (case.arguments_of(self.rank), self.ledger.take(Series::Persistent));
        // SAFETY: as for a blocking call.
        let request = Rc::new((unsafe { self.team.init(arguments.call, &turn) }, turn));
        for _ in 0..2 {
            let (team, request) = (self.team.clone(), request.clone());
            // SAFETY: the team made it with that turn, and the start before has ended.
            let start = async move { unsafe { team.start(&request.0, &request.1) }.await };
            let outcome = self.spawn(start);
            self.runtime.wait_until(|| outcome.get() != Outcome::PENDING);
            self.judge("persistent", &arguments, outcome.get());
            arguments.reset();
        }
    }

    fn spawn(&self, work: impl Future<Output = Outcome> + 'static) -> Rc<Cell<Outcome>> {
        let outcome = Rc::new(Cell::new(Outcome::PENDING));
        let report = outcome.clone();
        self.runtime.spawn(async move { report.set(work.await) });
        outcome
    }

    fn judge(&self, form: &str, arguments: &Arguments, outcome: Outcome) {
        let (case, trial, is_done) = (arguments.case, self.trial, outcome == Outcome::DONE);
        trial.require(is_done || outcome == Outcome::DECLINED, || {
            format!("{case:?} ended with {outcome:?}")
        });
        if let Some(block) = arguments.wrong_block(is_done) {
            let ending = if is_done { "" } else { ", which was declined," };
            trial.fail(&format!(
                "the {form} {case:?}{ending} left wrong bytes in receive block {block}"
            ));
        }
        trial.cover(
            &format!("{form} collectives"),
            &case.pattern.name_of(case.collective),
            is_done,
        );
        match case.arithmetic {
            _ if !case.reduces() => {}
            Arithmetic::Opaque { commutative: true } => {
                trial.cover("operations", "one that has no name", is_done)
            }
            Arithmetic::Opaque { .. } => {
                trial.cover("operations", "one that does not commute", is_done)
            }
            Arithmetic::BuiltIn(op, basic) => {
                trial.cover("operations", op.name(), is_done);
                trial.cover("types", basic.name(), is_done);
            }
        }
    }
}
