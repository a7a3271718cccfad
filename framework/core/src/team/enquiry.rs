//! Getting ranks out of a collective that another rank has left, or makes in another way.
//!
//! A rank whose message has long been pending asks the rank at its other end, once. That rank
//! answers only when it will never match the message: its own call has ended, or uses other tags.
//! Its answer follows all that it has sent in the call, so a receive that is still unmatched then is
//! cancelled, and a send is thrown away at its receiver. The call fails, and those who wait for it
//! learn that in the same way. A call that does not wait long pays nothing. Questions and answers go
//! over the team's own channel, since only there do they keep their order with its messages.

use super::Teams;
use super::ledger::{self, CallId, Closed, Ledger, Stage};
use crate::progress::mailbox::{Mailbox, from_anyone};
use crate::progress::{Channel, thread};
use crate::report::warn;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};
use tutti_abi::raw::{Envelope, Request};
use tutti_abi::{Outcome, Peer};
use tutti_sync::lock;

/// The time between two ticks of the stall clock.
const PERIOD: Duration = Duration::from_millis(200);
/// One failure is often followed by more, so the clock runs faster for a while.
const SHORT_PERIOD: Duration = Duration::from_millis(5);
const HASTE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Enquiries {
    /// The stall clock.
    pub clock: Cell<u32>,
    last_tick: Cell<Option<Instant>>,
    last_failure: Cell<Option<Instant>>,
    /// By context. One that is missing has not been made yet.
    ledgers: RefCell<FxHashMap<u32, Registered>>,
    serials: Cell<u64>,
    asked: RefCell<BTreeMap<Topic, Asked>>,
    /// Other ranks' questions that have no answer yet.
    held: RefCell<Vec<(Asker, Question)>>,
    /// Whether there may be any, for a thread that holds one channel and so cannot borrow them.
    holds_questions: Cell<bool>,
    mailboxes: [Mailbox; tutti_sync::MOST_CHANNELS],
}

type Asker = (Peer, &'static Channel);

enum Registered {
    Open(Weak<Ledger>),
    Closed(Closed),
}

/// What a question is about, in the asker's terms.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Topic {
    /// [`Ledger::serial`].
    ledger: u64,
    call: CallId,
    /// [`Ledger::start_of`].
    start: u64,
    /// The distance of the messages' context from the ledger's first.
    offset: u32,
    tag: i32,
    peer: u32,
}

struct Asked {
    ledger: Weak<Ledger>,
    /// How the other rank's call has ended, and the stall clock when that was heard.
    answer: Option<(Outcome, u32)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Question {
    topic: Topic,
    /// The ledger's first context at the rank that is asked.
    context: u32,
}

#[derive(Serialize, Deserialize)]
enum Notice {
    /// From the process of that identity.
    Ask(u64, Question),
    Answer(Topic, u32),
    /// Throw away a message from the process of that identity.
    Discard {
        from: u64,
        context: u32,
        source: i32,
        tag: i32,
    },
}

/// A message of a collective that has long been pending.
pub struct Stall {
    pub request: *mut Request,
    pub is_send: bool,
    /// The envelope, but for the tag, of a message to the rank at its other end.
    pub other_end: Envelope,
    /// As in [`Topic`].
    pub offset: u32,
}

impl Ledger {
    /// To be called for each pending message when a [`tutti_abi::bcol::StallTimer`] says so.
    /// `outcome` is how the collective has ended, if it only waits to see its messages out.
    ///
    /// # Safety
    /// The request is pending, and the caller is not inside the PML.
    pub unsafe fn stalled(self: &Rc<Self>, stall: Stall, outcome: Outcome) {
        // SAFETY: the caller's promise. Another thread may end the request while the hold is widened.
        lock::with_all(|_| unsafe {
            if (*stall.request).outcome == Outcome::PENDING {
                self.enquire(stall, outcome)
            }
        })
    }

    /// # Safety
    /// As for [`Self::stalled`].
    unsafe fn enquire(self: &Rc<Self>, stall: Stall, outcome: Outcome) {
        let (Stall { request, is_send, other_end: to, offset }, teams) = (stall, self.teams);
        let channel = self.channel();
        // SAFETY: the caller's promise.
        let (tag, enquiries) = (unsafe { (*request).envelope.tag }, &teams.enquiries);
        // The core's own collectives cannot go wrong, and no answer could come after the last.
        let Some(call) = self.call_with(tag).filter(|_| self.context != address(teams).0) else {
            return;
        };
        if outcome != Outcome::PENDING {
            _ = self.fail(call, outcome);
        }
        let start = self.start_of(call);
        let topic = Topic { ledger: self.serial, call, start, offset, tag, peer: to.peer.0 };
        let (me, known) = (teams.identity(teams.me()), enquiries.answer_to(topic));
        match known {
            None => {
                let asked = Asked { ledger: Rc::downgrade(self), answer: None };
                enquiries.asked.borrow_mut().insert(topic, asked);
                let question = Question { topic, context: to.context - offset };
                enquiries.send(teams, (to.peer, channel), &Notice::Ask(me, question));
            }
            Some(None) => {}
            // In a correct program the message is on its way, so it is given ample time.
            Some(Some((Outcome::DONE, heard))) if enquiries.clock.get().wrapping_sub(heard) < 2 => {
            }
            Some(Some((answer, _))) if is_send => {
                // The message of a later start has the same tag, and might be thrown away instead.
                if start > 0 {
                    _ = self.fail(
                        call,
                        if answer == Outcome::DONE { Outcome::TRUNCATED } else { answer },
                    );
                }
                let Envelope { context, source, .. } = to;
                enquiries.send(
                    teams,
                    (to.peer, channel),
                    &Notice::Discard { from: me, context, source, tag },
                );
                // Another question shows when this has been read, before it is sent again.
                enquiries.asked.borrow_mut().entry(topic).and_modify(|asked| asked.answer = None);
                let question = Question { topic, context: context - offset };
                enquiries.send(teams, (to.peer, channel), &Notice::Ask(me, question));
            }
            // SAFETY: the caller's promise. A receive that has matched runs its course.
            Some(Some(_)) => unsafe { channel.messenger().cancel(request) },
        }
    }
}

/// The context and the tag of notices, which no collective has.
fn address(teams: &Teams) -> (u32, i32) {
    (teams.bounds().max_context + 1, teams.bounds().max_tag)
}

impl Enquiries {
    /// `make` is given a serial number, and what is left of the context's last ledger.
    pub(super) fn register(
        &self,
        context: u32,
        make: impl FnOnce(u64, Option<&Closed>) -> Ledger,
    ) -> Rc<Ledger> {
        let mut ledgers = self.ledgers.borrow_mut();
        let before = match ledgers.get(&context) {
            Some(Registered::Closed(closed)) => Some(closed),
            _ => None,
        };
        let ledger = Rc::new(make(self.serials.replace(self.serials.get() + 1), before));
        ledgers.insert(context, Registered::Open(Rc::downgrade(&ledger)));
        ledger
    }

    pub(super) fn unregister(&self, context: u32, closed: Closed) {
        // A call that this rank never made is a deadlock, which is explained elsewhere.
        self.held
            .borrow_mut()
            .retain(|(_, it)| it.context != context || closed.outcome_of(it.topic.call).is_some());
        let mut ledgers = self.ledgers.borrow_mut();
        // The context may have a new ledger already.
        if let Some(entry) = ledgers.get_mut(&context)
            && matches!(entry, Registered::Open(ledger) if ledger.strong_count() == 0)
        {
            *entry = Registered::Closed(closed);
        }
    }

    /// Returns the cause of the failure, which for a cancelled receive is at its sender.
    pub(super) fn note_failure(&self, ledger: &Ledger, call: CallId, outcome: Outcome) -> Outcome {
        // Others may ask while the program computes.
        if self.last_failure.replace(Some(Instant::now())).is_none() {
            thread::poll_now_and_then().unwrap_or_else(|error| warn(&error.to_string()));
        }
        let asked = self.asked.borrow();
        let answers = asked
            .range(Topic::all_of(ledger.serial, call, ledger.start_of(call)))
            .filter_map(|(_, it)| it.answer);
        let cause = answers.map(|(outcome, _)| outcome).find(|&outcome| outcome != Outcome::DONE);
        if outcome == Outcome::CANCELLED { cause.unwrap_or(Outcome::TRUNCATED) } else { outcome }
    }

    pub fn has_seen_failure(&self) -> bool {
        self.last_failure.get().is_some()
    }

    /// How long the process may sleep without holding up the stall clock.
    pub fn longest_sleep(&self) -> Duration {
        if self.is_hasty(Instant::now()) { SHORT_PERIOD } else { Duration::MAX }
    }

    fn is_hasty(&self, now: Instant) -> bool {
        self.last_failure.get().is_some_and(|then| now.saturating_duration_since(then) < HASTE)
    }

    /// For a process that is waiting. Returns whether the stall clock has risen.
    #[inline]
    pub fn tick(&self, teams: &Teams, now: Instant) -> bool {
        let period = if self.is_hasty(now) { SHORT_PERIOD } else { PERIOD };
        let is_due = self.last_tick.get().is_none_or(|last| now >= last + period);
        is_due
            && lock::with_all(|_| {
                self.last_tick.set(Some(now));
                self.clock.set(self.clock.get().wrapping_add(1));
                self.asked.borrow_mut().retain(|topic, asked| {
                    asked
                        .ledger
                        .upgrade()
                        .is_some_and(|ledger| ledger.is_in(topic.call, topic.start))
                });
                self.read_mail(teams);
                true
            })
    }

    /// [`Self::read_mail`] for a thread that holds `channel`, and takes the others only if it must.
    pub fn read_mail_of(&self, teams: &Teams, channel: &Channel) {
        let (context, tag) = address(teams);
        if self.holds_questions.get() || has_message(channel, context, tag) {
            lock::with_all(|_| self.read_mail(teams));
        }
    }

    /// Reads what has come, and answers what can be answered. Returns whether anything had come.
    #[inline(never)]
    pub fn read_mail(&self, teams: &Teams) -> bool {
        let mut has_come = false;
        for channel in teams.channels_in_use() {
            let mail = self.mailboxes[channel.number()].collect(channel, address(teams));
            let notices = mail.iter().filter_map(|(_, bytes)| postcard::from_bytes(bytes).ok());
            notices.for_each(|notice| self.read(teams, channel, notice));
            has_come |= !mail.is_empty();
        }
        self.held.borrow_mut().retain(|&(from, question)| {
            let Some(outcome) = self.verdict(question) else { return true };
            // A process of another job that has had all its messages may have exited.
            if outcome != Outcome::DONE || !teams.is_visitor(from.0) {
                self.send(teams, from, &Notice::Answer(question.topic, outcome.0));
            }
            false
        });
        self.holds_questions.set(!self.held.borrow().is_empty());
        has_come
    }

    fn read(&self, teams: &Teams, channel: &'static Channel, notice: Notice) {
        match notice {
            Notice::Ask(from, question) => {
                let from = teams.peer_with_identity(from);
                self.held.borrow_mut().extend(from.map(|from| ((from, channel), question)));
            }
            Notice::Answer(topic, outcome) => self.note_answer(topic, Outcome(outcome)),
            Notice::Discard { from, context, source, tag } => {
                if let Some(peer) = teams.peer_with_identity(from) {
                    self.mailboxes[channel.number()]
                        .discard(channel, Envelope { peer, context, source, tag });
                }
            }
        }
    }

    /// For when no rank is in a collective any more.
    pub fn close(&self, teams: &Teams) {
        for channel in teams.channels_in_use() {
            self.mailboxes[channel.number()].collect(channel, address(teams));
        }
    }

    fn note_answer(&self, topic: Topic, outcome: Outcome) {
        if let Some(asked) = self.asked.borrow_mut().get_mut(&topic) {
            asked.answer = Some((outcome, self.clock.get()));
            if outcome != Outcome::DONE {
                self.clock.set(self.clock.get().wrapping_add(1));
            }
        }
    }

    /// `None` if the question has not been asked.
    fn answer_to(&self, topic: Topic) -> Option<Option<(Outcome, u32)>> {
        self.asked.borrow().get(&topic).map(|asked| asked.answer)
    }

    /// How the call has ended here, as far as the asker's message is concerned.
    fn verdict(&self, Question { topic, context }: Question) -> Option<Outcome> {
        let ledger = match self.ledgers.borrow().get(&context)? {
            Registered::Open(ledger) => ledger.upgrade()?,
            Registered::Closed(closed) => return closed.outcome_of(topic.call),
        };
        match ledger.progress_of(topic.call, topic.start) {
            Stage::NotStarted => None,
            Stage::Ended(outcome) => Some(outcome),
            Stage::Active => {
                let asked = self.asked.borrow();
                let own = asked.range(Topic::all_of(ledger.serial, topic.call, topic.start));
                let own = own.map(|it| it.0);
                let mut tags = own.filter(|own| own.offset == topic.offset).map(|own| own.tag);
                if tags.clone().any(|own| ledger::excludes(own, topic.tag)) {
                    return Some(Outcome::TRUNCATED);
                }
                // It has sent all that it will in the asker's phase, perhaps by another algorithm.
                tags.any(|own| ledger.has_passed(own, topic.tag)).then_some(Outcome::DONE)
            }
        }
    }

    fn send(&self, teams: &Teams, (to, channel): Asker, notice: &Notice) {
        let bytes = postcard::to_allocvec(notice).expect("plain data can be encoded");
        self.mailboxes[channel.number()].send(channel, to, address(teams), bytes);
    }
}

impl Topic {
    fn all_of(ledger: u64, call: CallId, start: u64) -> std::ops::RangeInclusive<Self> {
        let first = Self { ledger, call, start, offset: 0, tag: 0, peer: 0 };
        first..=Self { offset: u32::MAX, tag: i32::MAX, peer: u32::MAX, ..first }
    }
}

impl Teams {
    /// See [`tutti_abi::raw::HostTable::stall_clock`].
    pub fn stall_clock(&self) -> u32 {
        self.enquiries.clock.get()
    }

    /// Whether any message waits for a receive in `context`.
    pub fn has_messages(&self, context: u32) -> bool {
        lock::widen();
        self.channels_in_use().iter().any(|channel| has_message(channel, context, Envelope::ANY))
    }

    /// Throws away the messages that wait in `context` with `tag`, which may be a wildcard.
    pub fn discard_messages(&self, context: u32, tag: i32) {
        lock::widen();
        for (channel, mailbox) in self.channels_in_use().iter().zip(&self.enquiries.mailboxes) {
            while mailbox.discard(channel, from_anyone(context, tag)) {}
        }
    }
}

fn has_message(channel: &Channel, context: u32, tag: i32) -> bool {
    // SAFETY: the channel is open and held.
    matches!(unsafe { channel.messenger().probe(from_anyone(context, tag), false) }, Ok(Some(_)))
}
