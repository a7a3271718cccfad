//! What is known of one peer.

use crate::buffers::Buffer;
use ofi_sys::Address;
use std::collections::VecDeque;
use std::time::Duration;
use tutti_abi::Outcome;
use tutti_support::{Burst, Sequencer};

/// Close to the wrap, so that every link of some use crosses it.
const FIRST_NUMBER: u32 = 0u32.wrapping_sub(100);
/// The messages of a burst that go one by one.
const UNGATHERED: u32 = 2;

pub struct Link {
    /// Given to the provider when the first packet is to leave.
    pub address: Option<Address>,
    pub signature: Option<u64>,
    /// The number of the next packet to it, and of the first that it has not confirmed.
    pub next: u32,
    confirmed: u32,
    pub arrivals: Sequencer<Vec<u8>>,
    /// The number of the next packet from it, and what it was last told of that.
    pub due: u32,
    told: u32,
    /// Packets that the provider has not taken, with their lengths.
    pub backlog: VecDeque<(Buffer, usize)>,
    /// Those, and the packets that it has not finished with.
    pub sending: usize,
    pub burst: Burst,
    /// Whether it is in the list of those that have something to send.
    pub is_listed: bool,
    /// For how long the provider has refused it, unless anything has gone or come.
    pub connecting: Option<Duration>,
    pub said_goodbye: bool,
    pub heard_goodbye: bool,
    /// The goodbyes were those of a parting, so the two may meet again.
    pub has_parted: bool,
    pub has_failed: bool,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            address: None,
            signature: None,
            next: FIRST_NUMBER,
            confirmed: FIRST_NUMBER,
            arrivals: Sequencer::starting_at(FIRST_NUMBER),
            due: FIRST_NUMBER,
            told: FIRST_NUMBER,
            backlog: VecDeque::new(),
            sending: 0,
            burst: Burst::after(UNGATHERED),
            is_listed: false,
            connecting: Some(Duration::ZERO),
            said_goodbye: false,
            heard_goodbye: false,
            has_parted: false,
            has_failed: false,
        }
    }
}

impl Link {
    #[inline]
    pub fn unconfirmed(&self) -> usize {
        self.next.wrapping_sub(self.confirmed) as usize
    }

    /// Packets may overtake one another, and so bring old news.
    #[inline]
    pub fn note_confirmed(&mut self, confirmed: u32) {
        if confirmed.wrapping_sub(self.confirmed) as usize <= self.unconfirmed() {
            self.confirmed = confirmed;
        }
    }

    /// Notes that a packet leaves which confirms all that has come.
    #[inline]
    pub fn note_told(&mut self) {
        self.told = self.due;
    }

    #[inline]
    pub fn owes_confirmation(&self, credits: usize) -> bool {
        self.due.wrapping_sub(self.told) as usize >= credits / 2 && self.ending().is_none()
    }

    pub fn owes_goodbye(&self) -> bool {
        self.heard_goodbye && !self.said_goodbye && !self.has_failed
    }

    /// What becomes of a send, once none can be made.
    #[inline]
    pub fn ending(&self) -> Option<Outcome> {
        match self.has_failed {
            true => Some(Outcome::PEER_FAILED),
            false => (self.heard_goodbye || self.said_goodbye).then_some(Outcome::DONE),
        }
    }

    pub fn is_used(&self) -> bool {
        self.connecting.is_none() || self.sending > 0
    }

    /// Whether neither end needs the other any longer.
    pub fn is_over(&self) -> bool {
        self.has_failed
            || !self.is_used()
            || self.said_goodbye && self.heard_goodbye && self.sending == 0
    }

    pub fn meet_again(&mut self) {
        (self.said_goodbye, self.heard_goodbye, self.has_parted) = (false, false, false);
    }
}
