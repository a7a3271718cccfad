//! Keeping the unexpected messages within their limit, by pausing those who send them.
//!
//! What this process waits for may be behind what it has held up, and nothing can show that but
//! time. So after a while with no message received, it takes more.

use crate::State;
use crate::incoming::{Body, Message};
use crate::params::Params;
use crate::wire;
use std::time::{Duration, Instant};
use tutti_abi::tracing::warn;
use tutti_abi::{Counter, CounterKind, Host, Outcome, Peer};

/// A sender polls after sending this much to one peer, and so overshoots by about as much.
pub const BETWEEN_POLLS: isize = 4 << 20;
/// What a peer may add beyond the limit before it is paused, which spares those that send little.
const ALLOWANCE: usize = 64 << 10;
/// How many times as long it waits if it is not blocked on a paused peer.
const INDIRECT: u32 = 8;

/// What a message of `len` bytes takes at its receiver, with the book-keeping.
#[inline(always)]
pub fn cost(len: usize) -> usize {
    len + 320
}

pub struct Intake {
    held: usize,
    limit: usize,
    /// The limit, or more while this process cannot go on without that.
    allowed: usize,
    pub paused: Vec<Peer>,
    /// When a pause began, or a message was last received during one.
    stuck_since: Option<Instant>,
    /// Whether `allowed` has been raised, and no message has been received since.
    is_starved: bool,
    has_warned: bool,
    patience: Duration,
    pauses: Counter,
}

impl Intake {
    pub fn new(host: &Host, params: &Params) -> Self {
        Self {
            held: 0,
            limit: params.unexpected_limit,
            allowed: params.unexpected_limit,
            paused: Vec::new(),
            stuck_since: None,
            is_starved: false,
            has_warned: false,
            patience: params.unexpected_patience,
            pauses: host.counter(
                "pauses",
                CounterKind::TOTAL,
                "Senders paused at unexpected_limit",
            ),
        }
    }
}

impl Message {
    #[inline]
    fn cost(&self) -> usize {
        cost(if let Body::Bytes(bytes) = &self.body { bytes.capacity() } else { 0 })
    }
}

impl State {
    #[inline]
    pub fn take_in(&mut self, message: &Message) {
        self.intake.held += message.cost();
        if self.intake.held > self.intake.allowed {
            self.overflow(message.envelope.peer, message.cost());
        }
    }

    /// Removes a message that is no longer among the unexpected ones.
    #[inline]
    pub fn let_go(&mut self, message: usize) -> Message {
        let (message, intake) = (self.messages.remove(message), &mut self.intake);
        intake.held -= message.cost();
        if self.messages.is_empty() {
            // The next to come then lie side by side, in whatever order these were taken.
            self.messages.clear();
        }
        (intake.stuck_since, intake.is_starved) = (None, false);
        if intake.held < intake.limit / 2 {
            intake.allowed = intake.limit;
        }
        message
    }

    #[cold]
    fn overflow(&mut self, sender: Peer, cost: usize) {
        let excess = &mut self.links.of(sender).excess;
        *excess += cost;
        if *excess > ALLOWANCE && !self.intake.paused.contains(&sender) {
            self.intake.paused.push(sender);
            self.intake.pauses.add(1);
            self.answer(wire::PAUSE, sender, 0, Outcome::DONE);
        }
    }

    /// Lets the paused go on if there is room, or no other way. `is_blocked` means in a wait.
    pub fn review_pauses(&mut self, is_blocked: bool) {
        let intake = &mut self.intake;
        if intake.paused.is_empty() {
            return;
        }
        if intake.held > intake.allowed - intake.allowed / 8 {
            let stuck_for = intake.stuck_since.get_or_insert_with(Instant::now).elapsed();
            let mut awaited = self.posted.iter().map(|receive| receive.envelope().peer);
            let mut needs_them = || {
                self.posted.len() == 0
                    || awaited.any(|it| it == Peer::ANY || intake.paused.contains(&it))
            };
            let is_stuck = intake.is_starved
                || stuck_for >= intake.patience * INDIRECT
                || (is_blocked && stuck_for >= intake.patience && needs_them());
            if !is_stuck {
                return;
            }
            (intake.allowed, intake.is_starved) = (intake.held.saturating_mul(2), true);
            if !std::mem::replace(&mut intake.has_warned, true) {
                warn!(
                    "{} messages wait for their receives, and this rank may need one that is behind \
                     them, so it is taking more than pml_ob1_unexpected_limit ({} bytes). Receive \
                     them sooner, or raise the limit",
                    self.unexpected.len(),
                    intake.limit,
                );
            }
        }
        intake.stuck_since = None;
        for sender in std::mem::take(&mut intake.paused) {
            self.links.of(sender).excess = 0;
            self.answer(wire::RESUME, sender, 0, Outcome::DONE);
        }
    }

    pub fn paused_by(&mut self, receiver: Peer) {
        let link = self.links.of(receiver);
        link.withheld.get_or_insert_default();
        link.fast_below = 0;
    }

    pub fn resumed_by(&mut self, receiver: Peer) {
        let link = self.links.made_busy(receiver);
        let mut withheld = link.withheld.take().unwrap_or_default();
        withheld.append(&mut link.urgent);
        link.urgent = withheld;
    }
}
