//! The order of the collectives of the teams that share a context, their tags, and how each has ended here.
//!
//! Ranks number the calls of each [`Series`] alike. From the top, a tag has the series, the call's
//! number modulo a *lap*, a phase and an algorithm. No call starts until the one a lap before it
//! has ended here, and messages from one rank match in order, so a tag that wraps meets no live one.
//! A ledger's numbers begin after those of the last that had its context, on any rank, so it
//! does not meet what a wrong call has left there either.

use super::Teams;
use super::active::Active;
use crate::progress::Channel;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::Poll;
use tutti_abi::Outcome;
use tutti_abi::raw::RawCall;
use tutti_sync::lock;

const SERIES_BITS: u32 = 3;
const ALGORITHM_BITS: u32 = (RawCall::ALGORITHMS + 1).ilog2();
/// Into how many phases a BCOL can split a call. A call that is not split is in phase zero.
pub(super) const PHASES: u32 = 15;
const CALL_SHIFT: u32 = ALGORITHM_BITS + (PHASES + 1).ilog2();
/// Calls between two rounds of housekeeping.
const ROUND: u64 = 256;
/// Failures that are remembered, to answer those who ask.
const MOST_FAILURES: usize = 1024;
const NO_CALL: u64 = u64::MAX;

/// Collectives that take their numbers in turn, apart from the others. Programs
/// get away with ordering the first three differently on different ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Series {
    /// With the steps of the library's own joint calls.
    Blocking,
    NonBlocking,
    /// A number is in use for as long as its request lives, so the caller must skip live ones.
    Persistent,
    Agreement,
    /// Comparisons of the ranks' arguments.
    Check,
}

const SERIES: [Series; 5] =
    [Series::Blocking, Series::NonBlocking, Series::Persistent, Series::Agreement, Series::Check];

/// The tag of one phase of the call that has `tag`.
pub(super) fn tag_of_phase(tag: i32, phase: u32) -> i32 {
    assert!((1..=PHASES).contains(&phase), "no phase {phase}");
    tag + (phase << ALGORITHM_BITS) as i32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct CallId {
    series: Series,
    number: u64,
}

pub(super) enum Stage {
    NotStarted,
    Active,
    Ended(Outcome),
}

pub struct Ledger {
    pub(super) teams: &'static Teams,
    /// Its lock guards this.
    channel: Cell<&'static Channel>,
    /// Unique in this process, unlike the context.
    pub(super) serial: u64,
    /// The first of its contexts, by which peers name it.
    pub(super) context: u32,
    /// The contexts in which the collectives' messages come.
    traffic: Range<u32>,
    /// A power of two.
    lap: u64,
    /// The number of each series' first call.
    first: Cell<u64>,
    issued: [Cell<u64>; SERIES.len()],
    /// The number of the blocking call in progress, which is spared a place among the `active`.
    blocking: Cell<u64>,
    active: [RefCell<Active>; SERIES.len()],
    /// How many of those are of the blocking series.
    overlapping: Cell<usize>,
    /// Of each live persistent call, by number.
    starts: RefCell<BTreeMap<u64, Rc<Starts>>>,
    /// Non-blocking calls that wait for their tags, and must still start in order.
    held_back: RefCell<BTreeSet<u64>>,
    /// The tags of steps that go on beside later ones of their call.
    pub(super) overlapped: RefCell<Vec<i32>>,
    /// Oldest first.
    failures: RefCell<VecDeque<(CallId, Outcome)>>,
    has_failed: Cell<bool>,
}

/// How often a persistent call has been started, and how often it has ended.
#[derive(Default)]
struct Starts {
    begun: Cell<u64>,
    ended: Cell<u64>,
}

/// What is left of a ledger, for the ranks that are still in its calls.
pub(super) struct Closed {
    issued: [u64; SERIES.len()],
    failures: VecDeque<(CallId, Outcome)>,
}

impl Closed {
    fn end(&self) -> u64 {
        self.issued.into_iter().max().unwrap_or(0)
    }

    pub fn outcome_of(&self, call: CallId) -> Option<Outcome> {
        let failure = self.failures.iter().find(|(failed, _)| *failed == call);
        let outcome = failure.map_or(Outcome::DONE, |&(_, outcome)| outcome);
        (call.number < self.issued[call.series as usize]).then_some(outcome)
    }
}

/// A call's place in its series. Dropping it ends the call.
pub struct Turn {
    ledger: Rc<Ledger>,
    call: CallId,
    /// From the first start of a persistent call on.
    starts: OnceCell<Rc<Starts>>,
}

impl Ledger {
    /// For the teams that will have `context`, before any peer is told of that.
    pub fn open(teams: &'static Teams, context: u32, traffic: Range<u32>) -> Rc<Self> {
        let tags = (i64::from(teams.bounds().max_tag) + 1).ilog2();
        let lap_bits = (tags - SERIES_BITS - CALL_SHIFT).min(teams.params.bcol_base_tags.ilog2());
        teams.enquiries.register(context, |serial, before| Self {
            teams,
            channel: Cell::new(&teams.channels()[0]),
            serial,
            context,
            traffic,
            lap: 1 << lap_bits,
            first: Cell::new(before.map_or(0, Closed::end)),
            issued: SERIES.map(|_| Cell::new(before.map_or(0, Closed::end))),
            blocking: Cell::new(NO_CALL),
            active: Default::default(),
            overlapping: Cell::new(0),
            starts: RefCell::default(),
            held_back: RefCell::default(),
            overlapped: RefCell::default(),
            failures: RefCell::default(),
            has_failed: Cell::new(false),
        })
    }

    /// How many calls of a series have different tags.
    pub fn lap(&self) -> u64 {
        self.lap
    }

    /// The number of the first call. Until [`Self::begin_at`], the least that suits this rank.
    pub fn first(&self) -> u64 {
        self.first.get()
    }

    /// Before any call, and alike on all ranks.
    pub fn begin_at(&self, first: u64) {
        self.issued.iter().chain([&self.first]).for_each(|number| number.set(first));
    }

    /// Moves the teams from the first channel. Before any call, and alike on all ranks.
    pub fn bind_to(&self, channel: usize) {
        self.channel.set(self.teams.use_channel(channel));
    }

    #[inline(always)]
    pub fn channel(&self) -> &'static Channel {
        self.channel.get()
    }

    /// The number of the next call of `series`.
    pub fn issued(&self, series: Series) -> u64 {
        self.issued[series as usize].get()
    }

    /// A figure that rises with each call.
    pub fn calls(&self) -> u64 {
        self.issued.iter().map(Cell::get).sum()
    }

    /// The numbers of the calls of `series` that have not ended.
    pub fn active(&self, series: Series) -> Vec<u64> {
        self.active[series as usize].borrow().iter().collect()
    }

    /// Whether messages of a collective may still come that nothing will receive.
    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// Numbers the next call of `series`. All ranks must ask in the same order.
    #[inline]
    pub fn take(self: &Rc<Self>, series: Series) -> Turn {
        let call = self.next(series);
        self.active[series as usize].borrow_mut().begin(call.number);
        self.overlapping.update(|count| count + usize::from(series == Series::Blocking));
        // Only now: a call that is numbered but not active would be reported as ended.
        if call.number.is_multiple_of(ROUND) {
            self.keep_house(call);
        }
        Turn { ledger: self.clone(), call, starts: OnceCell::new() }
    }

    /// Runs the next blocking call, given its tag.
    #[inline(always)]
    pub(super) fn run(&self, body: impl FnOnce(i32) -> Outcome) -> Outcome {
        let call = self.next(Series::Blocking);
        self.blocking.set(call.number);
        if call.number.is_multiple_of(ROUND) || self.overlapping.get() > 0 {
            self.prepare_to_block(call);
        }
        let mut outcome = body(self.tag_of(call));
        if outcome != Outcome::DONE {
            outcome = self.fail(call, outcome);
        }
        self.blocking.set(NO_CALL);
        outcome
    }

    #[inline(never)]
    fn prepare_to_block(&self, call: CallId) {
        if call.number.is_multiple_of(ROUND) {
            self.keep_house(call);
        }
        self.channel().wait_until(|| self.is_due(call));
    }

    #[inline(always)]
    fn next(&self, series: Series) -> CallId {
        let issued = &self.issued[series as usize];
        CallId { series, number: issued.replace(issued.get() + 1) }
    }

    #[inline(always)]
    fn tag_of(&self, CallId { series, number }: CallId) -> i32 {
        ((series as u64 * self.lap + (number & (self.lap - 1))) << CALL_SHIFT) as i32
    }

    fn oldest_active(&self, series: Series) -> Option<u64> {
        let oldest = self.active[series as usize].borrow().oldest();
        let blocking =
            Some(self.blocking.get()).filter(|&it| series == Series::Blocking && it != NO_CALL);
        oldest.into_iter().chain(blocking).min()
    }

    fn is_due(&self, call: CallId) -> bool {
        call.series == Series::Persistent
            || self.oldest_active(call.series).is_none_or(|oldest| oldest + self.lap > call.number)
    }

    /// The usual case, in which nothing can keep a call from starting.
    #[inline(always)]
    fn is_first_in_line(&self, call: CallId) -> bool {
        call.series == Series::NonBlocking
            && !self.has_failed.get()
            && self.active[call.series as usize].borrow().oldest() == Some(call.number)
            && self.held_back.borrow().is_empty()
    }

    /// [`Self::is_due`], for a call that starts as soon as it is.
    #[inline]
    fn admits(&self, call: CallId) -> bool {
        let (is_due, mut held_back) = (self.is_due(call), self.held_back.borrow_mut());
        if call.series != Series::NonBlocking || is_due && held_back.is_empty() {
            return is_due;
        }
        held_back.insert(call.number);
        is_due && held_back.first() == Some(&call.number) && held_back.remove(&call.number)
    }

    fn is_active(&self, call: CallId) -> bool {
        call == CallId { series: Series::Blocking, number: self.blocking.get() }
            || self.active[call.series as usize].borrow().contains(call.number)
    }

    /// The call in progress whose messages have `tag`.
    pub(super) fn call_with(&self, tag: i32) -> Option<CallId> {
        let place = tag as u64 >> CALL_SHIFT;
        let series = *SERIES.get((place / self.lap) as usize)?;
        let oldest = self.oldest_active(series)?;
        let first = oldest + place.wrapping_sub(oldest) % self.lap;
        let laps = (first..self.issued(series)).step_by(self.lap as usize);
        laps.map(|number| CallId { series, number }).find(|&call| self.is_active(call))
    }

    fn starts_of(&self, call: CallId) -> Option<Rc<Starts>> {
        let known = || self.starts.borrow().get(&call.number).cloned().unwrap_or_default();
        (call.series == Series::Persistent && self.is_active(call)).then(known)
    }

    /// Which start of the call is in progress, counting from 1. Zero unless it is persistent.
    pub(super) fn start_of(&self, call: CallId) -> u64 {
        self.starts_of(call).map_or(0, |starts| starts.begun.get())
    }

    /// Whether that start has begun and not ended, though it may have failed.
    pub(super) fn is_in(&self, call: CallId, start: u64) -> bool {
        let is_that = |it: Rc<Starts>| it.begun.get() == start && it.ended.get() < start;
        self.is_active(call) && self.starts_of(call).is_none_or(is_that)
    }

    pub(super) fn progress_of(&self, call: CallId, start: u64) -> Stage {
        let starts = self.starts_of(call);
        match self.failure_of(call) {
            Some(outcome) => Stage::Ended(outcome),
            None if call.number >= self.issued(call.series) => Stage::NotStarted,
            None if starts.is_some_and(|starts| starts.begun.get() < start) => Stage::NotStarted,
            None if self.is_in(call, start) => Stage::Active,
            None => Stage::Ended(Outcome::DONE),
        }
    }

    /// Whether a rank that has waited with the tag `own` has left the phase of `other` behind.
    pub(super) fn has_passed(&self, own: i32, other: i32) -> bool {
        let goes_on = |&step: &i32| step >> ALGORITHM_BITS == other >> ALGORITHM_BITS;
        is_in_later_phase(own, other) && !self.overlapped.borrow().iter().any(goes_on)
    }

    fn failure_of(&self, call: CallId) -> Option<Outcome> {
        self.failures.borrow().iter().rev().find(|(failed, _)| *failed == call).map(|it| it.1)
    }

    /// Notes that `call` will send nothing more. Returns the cause of its first failure.
    #[cold]
    pub(super) fn fail(&self, call: CallId, outcome: Outcome) -> Outcome {
        lock::widen();
        if let Some(first) = self.failure_of(call) {
            return first;
        }
        let outcome = self.teams.enquiries.note_failure(self, call, outcome);
        self.failures.borrow_mut().push_back((call, outcome));
        self.has_failed.set(true);
        self.forget_failures(|_| self.failures.borrow().len() > MOST_FAILURES);
        outcome
    }

    /// [`Self::fail`], for a call that goes on waiting for ranks that must hear of its failure first.
    pub(super) fn fail_with_tag(&self, tag: i32, outcome: Outcome) -> Outcome {
        self.call_with(tag).map_or(outcome, |call| self.fail(call, outcome))
    }

    /// A rank that others wait for may itself never wait, and so never read their enquiries.
    #[cold]
    fn keep_house(&self, latest: CallId) {
        self.teams.enquiries.read_mail_of(self.teams, self.channel());
        self.forget_failures(|failed| {
            failed.series == latest.series && latest.number - failed.number >= self.lap / 2
        });
    }

    /// What has come for a call that failed must be gone before its tag is used again.
    fn forget_failures(&self, is_old: impl Fn(CallId) -> bool) {
        loop {
            let old = self.failures.borrow().iter().position(|&(call, _)| is_old(call));
            let Some((call, _)) = old.and_then(|at| self.failures.borrow_mut().remove(at)) else {
                return;
            };
            for context in self.traffic.clone().filter(|&it| self.teams.has_messages(it)) {
                let tags = (self.tag_of(call)..).take(1 << CALL_SHIFT);
                tags.for_each(|tag| self.teams.discard_messages(context, tag));
            }
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        lock::widen();
        let (issued, failures) = (SERIES.map(|it| self.issued(it)), self.failures.take());
        self.teams.enquiries.unregister(self.context, Closed { issued, failures });
    }
}

/// Whether a rank that has used the tag `own` in a call will never use `other` in it: the ranks
/// differ on whether the call is split into phases, or on the algorithm of one phase.
pub(super) fn excludes(own: i32, other: i32) -> bool {
    let [own, other] = [own, other].map(|tag| tag & ((1 << CALL_SHIFT) - 1));
    let [own_phase, other_phase] = [own, other].map(|tag| tag >> ALGORITHM_BITS);
    match own_phase == other_phase {
        true => own != other && own & RawCall::ALGORITHMS != 0,
        false => own_phase == 0 || other_phase == 0,
    }
}

fn is_in_later_phase(own: i32, other: i32) -> bool {
    let [own, other] = [own, other].map(|tag| (tag & ((1 << CALL_SHIFT) - 1)) >> ALGORITHM_BITS);
    other != 0 && own > other
}

impl Turn {
    pub fn tag(&self) -> i32 {
        self.ledger.tag_of(self.call)
    }

    pub fn ledger(&self) -> &Rc<Ledger> {
        &self.ledger
    }

    /// Ends once the call may start. A persistent one that has failed never starts again, since
    /// other ranks may still be in that start.
    pub fn due(&self) -> impl Future<Output = Result<(), Outcome>> {
        poll_fn(|_| self.poll_due())
    }

    #[inline(always)]
    pub(super) fn poll_due(&self) -> Poll<Result<(), Outcome>> {
        if self.ledger.is_first_in_line(self.call) {
            Poll::Ready(Ok(()))
        } else {
            self.poll_admission()
        }
    }

    #[inline(never)]
    fn poll_admission(&self) -> Poll<Result<(), Outcome>> {
        match self.ledger.admits(self.call) {
            true => Poll::Ready(self.ledger.failure_of(self.call).map_or(Ok(()), Err)),
            false => Poll::Pending,
        }
    }

    /// See [`RawCall::ordinal`].
    #[inline]
    pub(super) fn ordinal(&self) -> Option<u64> {
        (self.call.series == Series::NonBlocking).then_some(self.call.number)
    }

    #[inline]
    pub(super) fn note_start(&self) {
        if self.call.series == Series::Persistent {
            let list =
                || self.ledger.starts.borrow_mut().entry(self.call.number).or_default().clone();
            self.starts.get_or_init(list).begun.update(|count| count + 1);
        }
    }

    #[inline]
    pub(super) fn note_end(&self) {
        self.starts.get().inspect(|starts| starts.ended.set(starts.begun.get()));
    }

    /// Notes how a step of the call has ended, and returns that or the cause behind it.
    pub fn conclude(&self, outcome: Outcome) -> Outcome {
        if outcome == Outcome::DONE { outcome } else { self.ledger.fail(self.call, outcome) }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.ledger.active[self.call.series as usize].borrow_mut().end(self.call.number);
        if self.starts.get().is_some() {
            self.ledger.starts.borrow_mut().remove(&self.call.number);
        }
        let is_overlapping = self.call.series == Series::Blocking;
        self.ledger.overlapping.update(|count| count - usize::from(is_overlapping));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phase_is_left_behind_for_a_later_one_whatever_the_algorithms() {
        let [first, last] = [1, PHASES].map(|phase| tag_of_phase(5 << CALL_SHIFT, phase));
        assert!(is_in_later_phase(last + 1, first + 2));
        assert!(!is_in_later_phase(first + 2, first + 1));
        assert!(!is_in_later_phase(first, last));
    }

    #[test]
    fn only_tags_that_one_call_cannot_both_use_exclude_each_other() {
        let [inward, leaders, outward] = [1, 2, 3].map(|phase| tag_of_phase(0, phase));
        let call = 77 << CALL_SHIFT;
        let table = [
            (1, 2, true),
            (1, 0, true),
            (0, 1, false),
            (2, 2, false),
            (inward + 1, inward + 2, true),
            (inward + 2, outward + 1, false),
            (leaders + 3, inward + 1, false),
            (0, leaders + 1, true),
            (outward, 1, true),
        ];
        for (own, other, expected) in table {
            assert_eq!(excludes(call + own, call + other), expected, "{own} and {other}");
        }
    }
}
