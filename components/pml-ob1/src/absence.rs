//! Keeping long messages moving while the program at either end computes.
//!
//! While a transfer that no call waits for is under way, the core is asked to keep polling. That takes
//! milliseconds to begin, so over shared memory the receiver has a quicker way. Pieces need the sender,
//! whereas the kernel's slower copy does not. The [`UNATTENDED_RTS`](wire::UNATTENDED_RTS) of a
//! non-blocking send therefore offers its memory, and [`PRESENT`](wire::PRESENT) follows once the sender
//! is waiting. A receiver asks for pieces when it hears that, and copies by itself if it idles first.

use crate::endpoint::Urgent;
use crate::rendezvous::Way;
use crate::{Ob1, State, wire};
use tutti_abi::{Outcome, Peer};

/// Fewer polls than this may be tests between stretches of work.
const POLLS_OF_A_WAIT: u32 = 4;
/// Polls of the transports that outlast a peer's [`POLLS_OF_A_WAIT`], and its packet's way here.
const POLLS_FOR_PRESENCE: u32 = 64;

#[derive(Default)]
pub struct Absence {
    /// The parameter `sender_patience`.
    pub patience: usize,
    /// Whether anything here needs a look after each poll.
    pub needs_review: bool,
    /// Whether a transfer that no call waits for may be under way.
    is_unattended: bool,
    /// What the core was last told of that.
    keeps_polling: bool,
    /// Those who are yet to hear that this process is waiting, and the polls until they do.
    receivers: Vec<Peer>,
    polls_until_present: u32,
    /// Long receives that wait to hear so from their senders.
    undecided: Vec<(Peer, usize)>,
    idle_polls: usize,
    /// What is left of [`POLLS_FOR_PRESENCE`] for the latest of them.
    polls_for_presence: u32,
}

impl Absence {
    pub fn new(patience: usize) -> Self {
        Self { patience, ..Self::default() }
    }

    pub fn note_unattended(&mut self) {
        (self.is_unattended, self.needs_review) = (true, true);
    }

    pub fn note_offer(&mut self, receiver: Peer) {
        self.polls_until_present = POLLS_OF_A_WAIT;
        if !self.receivers.contains(&receiver) {
            self.receivers.push(receiver);
        }
    }

    /// Whether receivers are yet to hear that this process is waiting.
    pub fn owes_presence(&self) -> bool {
        !self.receivers.is_empty()
    }

    pub fn put_off(&mut self, sender: Peer, receive: usize) {
        self.undecided.push((sender, receive));
        (self.idle_polls, self.needs_review) = (0, true);
        self.polls_for_presence = POLLS_FOR_PRESENCE;
    }

    pub fn forget(&mut self, peer: Peer) {
        self.receivers.retain(|&receiver| receiver != peer);
        self.undecided.retain(|&(sender, _)| sender != peer);
    }
}

impl State {
    pub fn sender_is_present(&mut self, sender: Peer) {
        self.endpoints.of(sender).is_away = false;
        for (_, receive) in self.absence.undecided.extract_if(.., |it| it.0 == sender) {
            self.endpoints.queue_urgent(sender, Urgent::Accept(receive, None));
        }
    }
}

impl Ob1 {
    /// Comes before a long copy for `peer`, which has just asked for it and is probably about to wait. If
    /// its own message were not asked for first, the two would cross one after the other.
    /// Returns whether it has polled.
    pub fn listen_for_presence(&mut self, peer: Peer) -> bool {
        let before = self.state.absence.polls_for_presence;
        while self.state.absence.polls_for_presence > 0
            && self.state.absence.undecided.iter().any(|&(sender, _)| sender == peer)
        {
            self.state.absence.polls_for_presence -= 1;
            self.transports.poll(&mut self.state);
        }
        self.state.absence.polls_for_presence != before
    }

    /// Follows a poll. Returns whether it has done anything.
    #[inline(never)]
    pub fn review_absence(&mut self, was_active: bool) -> bool {
        let absence = &mut self.state.absence;
        absence.idle_polls = if was_active { 0 } else { absence.idle_polls.saturating_add(1) };
        absence.polls_until_present = absence.polls_until_present.saturating_sub(1);
        let (is_present, is_impatient) =
            (absence.polls_until_present == 0, absence.idle_polls >= absence.patience);
        // The poll has flushed. To do so again would send two turns for each that is taken.
        if is_present && absence.owes_presence() || is_impatient && !absence.undecided.is_empty() {
            return self.settle_absence(is_present, is_impatient);
        }
        self.tell_core_of_absence();
        false
    }

    /// `is_present` tells the receivers so, and `is_impatient` gives up on the senders.
    pub fn settle_absence(&mut self, is_present: bool, is_impatient: bool) -> bool {
        let state = &mut self.state;
        while is_present && let Some(receiver) = state.absence.receivers.pop() {
            if !state.sends.is_empty() {
                state.answer(wire::PRESENT, receiver, 0, Outcome::DONE);
            }
        }
        if is_impatient {
            for (sender, receive) in state.absence.undecided.drain(..) {
                state.endpoints.queue_urgent(sender, Urgent::Accept(receive, Some(Way::Get)));
            }
        }
        let is_active = self.flush();
        self.tell_core_of_absence();
        is_active
    }

    pub fn tell_core_of_absence(&mut self) {
        let State { absence, sends, receives, endpoints, host, .. } = &mut self.state;
        absence.is_unattended &=
            !(sends.is_empty() && receives.is_empty() && endpoints.busy.is_empty());
        if std::mem::replace(&mut absence.keeps_polling, absence.is_unattended)
            != absence.is_unattended
        {
            host.keep_polling(absence.is_unattended);
        }
        absence.needs_review =
            absence.is_unattended || !absence.undecided.is_empty() || !absence.receivers.is_empty();
    }
}
