//! Keeping the unexpected messages within their limit.
//!
//! Over the limit, a receiver pauses those who send most. A paused sender *defers* its eager
//! messages: it sends each envelope at once and keeps the payload, as for a long message. So
//! matching goes on, an awaited message is never held back, and a blocking send waits. With room
//! again, the receiver fetches the deferred payloads in order, and then lets its senders resume.
//!
//! A program that relies on buffering can then deadlock, and only time shows that. So a receiver
//! that is stuck in MPI takes more: see [`State::raise_allowance`].

use crate::incoming::{Body, Message};
use crate::params::Params;
use crate::wire;
use crate::{Ob1, State};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use tutti_abi::pml::ReceiveRequest;
use tutti_abi::tracing::warn;
use tutti_abi::{Counter, CounterKind, Host, Peer};

/// A sender polls after sending this much to one peer, and so overshoots by about as much.
pub const BETWEEN_POLLS: isize = 512 << 10;
/// The most polls that it makes then, if it has done nothing but send since the last time.
const POLLS_FOR_PAUSE: usize = 256;
/// What a peer may add beyond the limit before it is paused, which spares those that send little.
const SPARED: usize = 64 << 10;
/// The most times the limit that a rank takes, unless it waits for paused senders alone.
const CEILING: usize = 8;
/// How many times `unexpected_patience` a rank that waits for others holds out before that.
const LONG_PATIENCE: u32 = 15;

/// What a message of `len` bytes takes at its receiver, with the book-keeping.
#[inline(always)]
pub fn cost(len: usize) -> usize {
    len + 320
}

pub struct Intake {
    pub held: usize,
    limit: usize,
    /// The limit, or more while this process may not be able to go on without that.
    allowed: usize,
    pub paused: Vec<Peer>,
    /// The messages whose payloads are with their senders, oldest first. Those that have been
    /// received since are skipped.
    deferred: VecDeque<usize>,
    /// Whether there are paused senders or deferred messages.
    pub needs_review: bool,
    /// Whether it has listened for a pause since the last round of progress.
    pub has_listened: bool,
    /// Whom the last probe that found nothing has named.
    pub probed: Option<Peer>,
    /// Since when no paused sender's message has come or been received.
    stuck_since: Option<Instant>,
    /// Whether `allowed` has been doubled, and no paused sender's message has been received since.
    is_starved: bool,
    has_warned: bool,
    patience: Duration,
    pauses: Counter,
}

/// What a rank that is blocked is waiting for, as far as its requests show.
#[derive(PartialEq)]
enum Awaits {
    PausedSenders,
    /// No message, so most likely a collective in shared memory.
    Nothing,
    Others,
}

impl Intake {
    pub fn new(host: &Host, params: &Params) -> Self {
        Self {
            held: 0,
            limit: params.unexpected_limit,
            allowed: params.unexpected_limit,
            paused: Vec::new(),
            deferred: VecDeque::new(),
            needs_review: false,
            has_listened: false,
            probed: None,
            stuck_since: None,
            is_starved: false,
            has_warned: false,
            patience: params.unexpected_patience,
            pauses: host.counter(
                "pauses",
                CounterKind::TOTAL,
                "Senders told to keep their payloads, at unexpected_limit",
            ),
        }
    }

    fn has_room(&self) -> bool {
        self.held <= self.allowed - self.allowed / 8
    }

    fn ceiling(&self) -> usize {
        self.limit.saturating_mul(CEILING)
    }
}

impl Ob1 {
    /// A request to pause comes behind all else that its sender has sent, and a BTL may deliver as little as one
    /// packet in a poll, or none though it has some.
    #[cold]
    pub fn listen_for_pause(&mut self) {
        let only_sends = std::mem::replace(&mut self.state.intake.has_listened, true);
        // This rank's own request to pause cannot leave meanwhile.
        let enough = self.state.intake.held + BETWEEN_POLLS as usize;
        let mut idle_polls = 0;
        for _ in 0..if only_sends { POLLS_FOR_PAUSE } else { 1 } {
            idle_polls = if self.transports.poll(&mut self.state) { 0 } else { idle_polls + 1 };
            if idle_polls == 2 || self.state.intake.held >= enough {
                break;
            }
        }
    }
}

impl Message {
    #[inline]
    fn cost(&self) -> usize {
        cost(match &self.body {
            Body::Bytes(bytes) | Body::Brought(_, bytes) => bytes.capacity(),
            Body::Fetching { capacity, .. } => *capacity,
            _ => 0,
        })
    }
}

impl State {
    /// Counts a message that has joined the unexpected ones.
    #[inline]
    pub fn take_in(&mut self, number: usize) {
        let message = &self.messages[number];
        let (sender, cost) = (message.envelope.peer, message.cost());
        self.intake.held += cost;
        if message.is_deferred {
            self.note_deferred(number);
        } else if self.intake.held > self.intake.allowed {
            self.overflow(sender, cost);
        }
    }

    /// Removes a message that is no longer among the unexpected ones.
    #[inline(always)]
    pub fn let_go(&mut self, message: usize) -> Message {
        let (message, intake) = (self.messages.remove(message), &mut self.intake);
        intake.held -= message.cost();
        if self.messages.is_empty() {
            // The next to come then lie side by side, in whatever order these were taken.
            self.messages.clear();
        }
        if intake.held < intake.limit / 2 {
            (intake.allowed, intake.is_starved) = (intake.limit, false);
        }
        if intake.needs_review && self.endpoints.of(message.envelope.peer).excess > SPARED {
            (intake.stuck_since, intake.is_starved) = (None, false);
        }
        message
    }

    #[cold]
    fn note_deferred(&mut self, number: usize) {
        let (intake, messages) = (&mut self.intake, &self.messages);
        if intake.deferred.len() > 2 * messages.len() {
            let mut seen = rustc_hash::FxHashSet::default();
            let is_deferred = |number| messages.get(number).is_some_and(|it| it.is_deferred);
            intake.deferred.retain(|&number| is_deferred(number) && seen.insert(number));
        }
        intake.deferred.push_back(number);
        (intake.needs_review, intake.stuck_since) = (true, None);
    }

    #[cold]
    fn overflow(&mut self, sender: Peer, cost: usize) {
        let excess = &mut self.endpoints.of(sender).excess;
        let was_paused = *excess > SPARED;
        *excess += cost;
        if *excess > SPARED && !was_paused {
            self.intake.paused.push(sender);
            self.intake.needs_review = true;
            self.intake.pauses.add(1);
            self.endpoints.queue_first(sender, wire::PAUSE);
        }
    }

    /// Fetches payloads and resumes senders, as far as there is room. `is_blocked` means in a wait.
    pub fn review_intake(&mut self, is_blocked: bool) {
        if !self.intake.has_room() {
            self.raise_allowance(is_blocked);
        }
        while self.intake.has_room() {
            self.intake.stuck_since = None;
            let Some(message) = self.intake.deferred.pop_front() else {
                self.intake.needs_review = false;
                for sender in std::mem::take(&mut self.intake.paused) {
                    self.endpoints.of(sender).excess = 0;
                    self.endpoints.queue_first(sender, wire::RESUME);
                }
                return;
            };
            self.fetch_payload(message);
        }
    }

    /// For a rank whose senders have long been waiting for it, while its program is in MPI:
    ///
    /// | the rank | after | takes |
    /// |---|---|---|
    /// | any | `unexpected_patience` | half as much again |
    /// | blocks on paused senders alone, and so is deadlocked | the same | all that it needs |
    /// | blocks on no message | the same | up to the ceiling |
    /// | tests, or blocks on others | [`LONG_PATIENCE`] times as long | up to the ceiling |
    fn raise_allowance(&mut self, is_blocked: bool) {
        let probed = if is_blocked { self.intake.probed.take() } else { None };
        let intake = &mut self.intake;
        if intake.deferred.is_empty() || self.host.is_away() {
            (intake.stuck_since, intake.is_starved) = (None, false);
            return;
        }
        let stuck_for = intake.stuck_since.get_or_insert_with(Instant::now).elapsed();
        if stuck_for < intake.patience && !intake.is_starved {
            return;
        }
        intake.allowed = intake.allowed.max(intake.limit.saturating_add(intake.limit / 2));
        if intake.has_room() {
            return;
        }
        let awaits = if is_blocked { self.awaits(probed) } else { Awaits::Others };
        let intake = &mut self.intake;
        let doubled = intake.held.saturating_mul(2);
        let wanted = match awaits {
            Awaits::PausedSenders => doubled,
            Awaits::Nothing => doubled.min(intake.ceiling()),
            Awaits::Others if stuck_for / LONG_PATIENCE >= intake.patience => intake.ceiling(),
            Awaits::Others => return,
        };
        (intake.allowed, intake.is_starved) = (intake.allowed.max(wanted), true);
        if !std::mem::replace(&mut intake.has_warned, true) {
            warn!(
                "{} messages wait for their receives, and their senders for this rank, so it is \
                 taking more than pml_ob1_unexpected_limit ({} bytes). Receive them sooner, or \
                 raise the limit",
                self.unexpected.len(),
                intake.limit,
            );
        }
    }

    fn awaits(&self, probed: Option<Peer>) -> Awaits {
        let is_receiving = self.posted.iter().any(ReceiveRequest::is_awaited);
        let receives = self.posted.iter().filter(|it| it.is_awaited() || !is_receiving);
        let sends =
            self.sends.iter().filter(|_| !is_receiving).map(|(_, it)| it.request.envelope());
        let envelopes = receives.map(ReceiveRequest::envelope).chain(sends);
        let mut peers = envelopes.map(|it| it.peer).chain(probed).peekable();
        let is_paused = |peer| match peer {
            Peer::ANY => self.intake.paused.len() + 1 >= self.host.surroundings().ranks as usize,
            _ => self.endpoints.existing(peer).is_some_and(|endpoint| endpoint.excess > SPARED),
        };
        match peers.peek().is_some().then(|| peers.all(is_paused)) {
            None => Awaits::Nothing,
            Some(true) => Awaits::PausedSenders,
            Some(false) => Awaits::Others,
        }
    }

    /// The paused senders that this rank would in time let go on, even if it receives nothing.
    pub fn senders_to_be_relieved(&self) -> &[Peer] {
        let intake = &self.intake;
        let will_take_more = || {
            intake.allowed < intake.ceiling() || self.awaits(intake.probed) == Awaits::PausedSenders
        };
        if !intake.deferred.is_empty() && will_take_more() { &intake.paused } else { &[] }
    }

    pub fn paused_by(&mut self, receiver: Peer) {
        let endpoint = self.endpoints.of(receiver);
        (endpoint.is_paused, endpoint.fast_below) = (true, 0);
    }

    pub fn resumed_by(&mut self, receiver: Peer) {
        self.endpoints.made_busy(receiver).is_paused = false;
    }
}
