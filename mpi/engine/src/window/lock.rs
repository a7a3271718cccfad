//! The lock on one rank's part of a window: phase-fair, and made of atomics, so that it can lie in
//! shared memory. It waits for nothing itself.
//!
//! Writers queue by ticket. The first sets [`WRITER`], which stops new readers, and has the lock once
//! the present ones have left. Its release admits all the readers that wait.
//!
//! The present readers may be waiting for a new one, as in a message that it sends under its lock.
//! So while they keep a writer waiting, new readers are in turn stopped and let pass, each time for
//! twice as long. Readers that only overlap still leave the writer a gap.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// One reader that holds the lock.
const HOLDING: u64 = 1;
/// One reader that waits.
const WAITING: u64 = 1 << 31;
const WRITER: u64 = 1 << 62;
/// Flips at each writer's release. It cannot flip back before the readers that this admitted have
/// seen it, since they hold the lock.
const PHASE: u64 = 1 << 63;
const FIRST_STOP_MILLIS: u64 = 100;

/// All zeros is the right state to begin with.
#[repr(C)]
#[derive(Default)]
pub(super) struct Lock {
    state: AtomicU64,
    next_ticket: AtomicU32,
    /// The ticket that may set [`WRITER`] next.
    first_ticket: AtomicU32,
    /// When the writer began to wait for readers.
    blocked_since: AtomicU64,
}

/// A place in the queue. It must be advanced until it has the lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim {
    Reader {
        phase: u64,
    },
    Ticket(u32),
    /// It has set [`WRITER`].
    FirstWriter,
}

/// Milliseconds that mean the same to all processes of a host.
pub(super) type Clock = fn() -> u64;

pub(super) fn host_clock() -> u64 {
    (crate::environment::wtime() * 1e3) as u64
}

fn holders(state: u64) -> u64 {
    state % WAITING
}

fn waiting(state: u64) -> u64 {
    state % WRITER / WAITING
}

impl Lock {
    /// Takes the lock, or else a place in its queue.
    #[inline]
    pub fn request(&self, exclusive: bool, clock: Clock) -> Option<Claim> {
        if !exclusive {
            let join = |state| Some(state + if state & WRITER == 0 { HOLDING } else { WAITING });
            let (Ok(state) | Err(state)) = self.state.fetch_update(SeqCst, SeqCst, join);
            return (state & WRITER != 0).then_some(Claim::Reader { phase: state & PHASE });
        }
        if !self.has_tickets() && self.change(|it| (it & !PHASE == 0).then_some(it | WRITER)) {
            return None;
        }
        let mut claim = Claim::Ticket(self.next_ticket.fetch_add(1, SeqCst));
        (!self.advance(&mut claim, clock)).then_some(claim)
    }

    /// Takes a shared lock if that needs no wait.
    pub fn try_share(&self) -> bool {
        self.change(|state| (state & WRITER == 0).then_some(state + HOLDING))
    }

    /// Returns whether `claim` now has the lock.
    pub fn advance(&self, claim: &mut Claim, clock: Clock) -> bool {
        match *claim {
            Claim::Reader { phase } => {
                let pass = |state| {
                    (state & PHASE == phase && holders(state) > 0 && self.lets_readers_pass(clock))
                        .then(|| state - WAITING + HOLDING)
                };
                self.change(pass) || self.state.load(SeqCst) & PHASE != phase
            }
            Claim::Ticket(ticket) => {
                let stop_readers = |state| {
                    (state & WRITER == 0).then(|| {
                        self.blocked_since.store(clock(), Relaxed);
                        state | WRITER
                    })
                };
                if self.first_ticket.load(SeqCst) != ticket || !self.change(stop_readers) {
                    return false;
                }
                self.first_ticket.store(ticket.wrapping_add(1), SeqCst);
                *claim = Claim::FirstWriter;
                self.advance(claim, clock)
            }
            Claim::FirstWriter => holders(self.state.load(SeqCst)) == 0,
        }
    }

    /// Whether time alone will give `claim` the lock.
    pub fn will_let_pass(&self, claim: Claim) -> bool {
        matches!(claim, Claim::Reader { .. }) && holders(self.state.load(Relaxed)) > 0
    }

    /// Returns whether a claim can now advance.
    #[inline]
    pub fn release(&self, exclusive: bool) -> bool {
        if !exclusive {
            let state = self.state.fetch_sub(HOLDING, SeqCst);
            return holders(state) == 1 && state & WRITER != 0;
        }
        let admit = |state: u64| Some(!state & PHASE | (waiting(state) * HOLDING));
        let (Ok(state) | Err(state)) = self.state.fetch_update(SeqCst, SeqCst, admit);
        waiting(state) > 0 || self.has_tickets()
    }

    fn has_tickets(&self) -> bool {
        self.next_ticket.load(SeqCst) != self.first_ticket.load(SeqCst)
    }

    fn change(&self, next: impl FnMut(u64) -> Option<u64>) -> bool {
        self.state.fetch_update(SeqCst, SeqCst, next).is_ok()
    }

    fn lets_readers_pass(&self, clock: Clock) -> bool {
        let blocked_for = clock().saturating_sub(self.blocked_since.load(Relaxed));
        (blocked_for / FIRST_STOP_MILLIS + 1).ilog2() % 2 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const STILL: Clock = || 0;

    fn near_its_wraps() -> Lock {
        let [next_ticket, first_ticket] = [u32::MAX - 2; 2].map(AtomicU32::new);
        Lock { state: PHASE.into(), next_ticket, first_ticket, ..Lock::default() }
    }

    #[test]
    fn readers_pass_a_blocked_writer_only_at_times_that_leave_it_ever_longer_gaps() {
        let lock = near_its_wraps();
        assert_eq!(lock.request(false, STILL), None);
        let mut writer = lock.request(true, STILL).unwrap();
        let moments: [(Clock, bool); 4] =
            [(|| 99, false), (|| 100, true), (|| 699, false), (|| 700, true)];
        let mut stopped = Vec::new();
        for (clock, passes) in moments {
            let mut reader = lock.request(false, clock).unwrap();
            assert!(lock.will_let_pass(reader));
            assert_eq!(lock.advance(&mut reader, clock), passes);
            if passes { assert!(!lock.release(false)) } else { stopped.push(reader) }
        }
        assert!(lock.release(false) && lock.advance(&mut writer, STILL));
        assert!(stopped.iter_mut().all(|reader| !lock.advance(reader, || 100)));
        assert!(lock.release(true));
        assert!(stopped.iter_mut().all(|reader| lock.advance(reader, STILL)));
    }

    #[derive(Clone, Copy)]
    enum Rank {
        Idle,
        /// With how many writers have had the lock since it asked.
        Waits(Claim, usize),
        Holds(bool),
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn holders_never_conflict_and_no_claim_is_overtaken_for_long(
            steps in proptest::collection::vec((0..5_usize, any::<bool>()), 400)
        ) {
            let (lock, mut ranks) = (near_its_wraps(), [Rank::Idle; 5]);
            let to_the_end = (0..100).map(|step| (step % 5, None));
            for (rank, wish) in steps.into_iter().map(|(a, b)| (a, Some(b))).chain(to_the_end) {
                let next = match (ranks[rank], wish) {
                    (Rank::Idle, None) => continue,
                    (Rank::Idle, Some(exclusive)) => lock
                        .request(exclusive, STILL)
                        .map_or(Rank::Holds(exclusive), |claim| Rank::Waits(claim, 0)),
                    (Rank::Waits(mut claim, writers), _) => match lock.advance(&mut claim, STILL) {
                        true => Rank::Holds(!matches!(claim, Claim::Reader { .. })),
                        false => Rank::Waits(claim, writers),
                    },
                    (Rank::Holds(exclusive), _) => {
                        lock.release(exclusive);
                        Rank::Idle
                    }
                };
                ranks[rank] = next;
                let holders = ranks.iter().filter(|it| matches!(it, Rank::Holds(_))).count();
                let has_writer = ranks.iter().any(|it| matches!(it, Rank::Holds(true)));
                prop_assert!(!has_writer || holders == 1);
                for other in ranks.iter_mut().filter(|_| matches!(next, Rank::Holds(true))) {
                    if let Rank::Waits(claim, writers) = other {
                        *writers += 1;
                        let most = if matches!(claim, Claim::Reader { .. }) { 1 } else { 4 };
                        prop_assert!(*writers <= most);
                    }
                }
            }
            prop_assert!(ranks.iter().all(|it| matches!(it, Rank::Idle)));
        }
    }
}
