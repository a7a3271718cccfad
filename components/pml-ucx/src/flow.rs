//! Flow control, as logic with no I/O. UCX keeps any number of unexpected messages by itself.
//!
//! A sender reports what its messages cost, and the receiver gives that back as credit while it has
//! room. A sender that is out of credit still sends at once, so no message waits behind another. But
//! its sends are then [held](crate::held): each ends when it is received, or when credit comes.

use std::time::Duration;
use tutti_abi::Peer;

/// On verbs, UCX keeps a whole receive buffer for a message, however short that is.
const BUFFER: usize = 8 << 10;
/// Longer messages go by rendezvous, and leave only their envelopes at the receiver.
pub const LONGEST_EAGER: usize = 256 << 10;
/// How many times as long a receiver holds out if it is not blocked on a sender that it holds back.
const INDIRECT: u32 = 8;

/// The memory that a message of `len` bytes may take at its receiver.
#[inline(always)]
pub fn cost(len: usize) -> u64 {
    (if len > LONGEST_EAGER { BUFFER } else { (len / BUFFER + 1) * BUFFER }) as u64
}

/// What each sender may send without credit: a share of the limit, but enough for a burst.
pub fn allowance(limit: usize, ranks: u32) -> u64 {
    (limit / ranks as usize).max(2 << 20).min(limit / 4) as u64
}

/// The sender's side, for one peer.
#[derive(Default)]
pub struct Outflow {
    unreported: u64,
    /// Reported, and not given back yet.
    owed: u64,
    /// All that has been reported, and all the credit that the peer has been given. It wraps.
    settled: u64,
}

impl Outflow {
    /// Changes whenever a message or credit is sent.
    pub fn total(&self) -> u64 {
        self.settled.wrapping_add(self.unreported)
    }

    pub fn note_credit_given(&mut self, cost: u64) {
        self.settled = self.settled.wrapping_add(cost);
    }

    #[inline(always)]
    pub fn has_credit(&self, allowance: u64) -> bool {
        self.owed < allowance
    }

    /// Whether a message of that cost needs neither a report nor holding.
    #[inline(always)]
    pub fn is_clear_for(&self, cost: u64, allowance: u64) -> bool {
        self.unreported + cost < allowance / 4 && self.has_credit(allowance)
    }

    /// Counts a message, and returns the cost to report if a report is due.
    #[inline(always)]
    pub fn spend(&mut self, cost: u64, allowance: u64) -> Option<u64> {
        self.unreported += cost;
        let report =
            (self.unreported >= allowance / 4).then(|| std::mem::take(&mut self.unreported))?;
        (self.owed, self.settled) = (self.owed + report, self.settled.wrapping_add(report));
        Some(report)
    }

    pub fn credit(&mut self, cost: u64) {
        self.owed = self.owed.saturating_sub(cost);
    }
}

/// What the receiver's program is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    /// It is outside MPI, so it needs no message.
    Computing,
    /// It tests, or blocks on other ranks.
    Polling,
    /// It is blocked on senders that get no credit, and on no others.
    Blocked,
}

/// The receiver's side. What it waits for may be behind the sends that it holds back, if the program
/// counts on buffering, and nothing can show that but time. So after a while it takes more.
pub struct Inflow {
    /// Totals of cost, which wrap.
    reported: u64,
    received: u64,
    limit: u64,
    /// The limit, or more while the program cannot go on without that.
    allowed: u64,
    /// Credit that is due.
    pub withheld: Vec<(Peer, u64)>,
    /// Time in MPI with credit withheld and no message received.
    stuck_for: Duration,
    patience: Duration,
}

/// Where the totals start: close to the wrap, so that every job of some length crosses it.
pub const FIRST_TOTAL: u64 = 0u64.wrapping_sub(1 << 20);

impl Inflow {
    pub fn new(limit: usize, patience: Duration) -> Self {
        let (limit, withheld, stuck_for) = (limit as u64, Vec::new(), Duration::ZERO);
        Self {
            reported: FIRST_TOTAL,
            received: FIRST_TOTAL,
            limit,
            allowed: limit,
            withheld,
            stuck_for,
            patience,
        }
    }

    pub fn note_report(&mut self, sender: Peer, cost: u64) {
        self.reported = self.reported.wrapping_add(cost);
        match self.withheld.iter_mut().find(|(peer, _)| *peer == sender) {
            Some((_, due)) => *due += cost,
            None => self.withheld.push((sender, cost)),
        }
    }

    pub fn is_beyond_limit(&self) -> bool {
        self.allowed > self.limit
    }

    /// Returns the credit to give now. `received` is the total cost of the messages received, and
    /// `elapsed` the time spent in `activity` since the last review.
    pub fn review(
        &mut self,
        received: u64,
        activity: Activity,
        elapsed: Duration,
    ) -> Vec<(Peer, u64)> {
        if std::mem::replace(&mut self.received, received) != received {
            self.stuck_for = Duration::ZERO;
        }
        // Messages may be received before they are reported.
        let waiting = (self.reported.wrapping_sub(received) as i64).max(0) as u64;
        if waiting < self.limit / 2 {
            self.allowed = self.limit;
        }
        if waiting > self.allowed {
            let patience = match activity {
                Activity::Computing => return Vec::new(),
                Activity::Polling => self.patience * INDIRECT,
                Activity::Blocked => self.patience,
            };
            self.stuck_for += elapsed;
            if self.stuck_for < patience {
                return Vec::new();
            }
            // One that is blocked is deadlocked, and gains nothing by holding out again.
            let head_start = if activity == Activity::Blocked { patience } else { Duration::ZERO };
            (self.allowed, self.stuck_for) = (2 * waiting, head_start);
        }
        std::mem::take(&mut self.withheld)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 16 << 20;
    const TICK: Duration = Duration::from_millis(1);

    /// How many of a million blocking sends end in `ticks`, if none is received.
    fn accepted(activity: Activity, ticks: u32) -> u64 {
        let (mut outflow, mut inflow) = (Outflow::default(), Inflow::new(LIMIT, 1000 * TICK));
        let (allowance, mut sent) = (allowance(LIMIT, 2), 0);
        for _ in 0..ticks {
            while outflow.has_credit(allowance) && sent < 1_000_000 {
                sent += 1;
                outflow.spend(cost(8), allowance).inspect(|&it| inflow.note_report(Peer(0), it));
            }
            inflow.review(FIRST_TOTAL, activity, TICK).iter().for_each(|it| outflow.credit(it.1));
        }
        sent
    }

    #[test]
    fn a_flood_stops_near_the_limit_unless_the_receiver_is_stuck() {
        let near_limit = LIMIT as u64 / cost(8)..=LIMIT as u64 * 3 / 2 / cost(8);
        assert!(near_limit.contains(&accepted(Activity::Computing, 100_000)));
        assert!(near_limit.contains(&accepted(Activity::Polling, 7_900)));
        assert!(near_limit.contains(&accepted(Activity::Blocked, 900)));
        assert!(accepted(Activity::Polling, 15_000) <= 2 * near_limit.end());
        assert_eq!(accepted(Activity::Polling, 100_000), 1_000_000);
        assert_eq!(accepted(Activity::Blocked, 4_000), 1_000_000);
    }

    #[test]
    fn receiving_brings_credit_on_both_sides_of_the_wrap() {
        let (mut inflow, mut received) = (Inflow::new(64 << 10, TICK), FIRST_TOTAL);
        for _ in 0..20 {
            inflow.note_report(Peer(3), 100_000);
            assert_eq!(inflow.review(received, Activity::Computing, TICK), []);
            received = received.wrapping_add(100_000);
            assert_eq!(inflow.review(received, Activity::Computing, TICK), [(Peer(3), 100_000)]);
        }
        assert!(received < FIRST_TOTAL);
    }
}
