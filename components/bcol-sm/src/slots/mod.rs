//! Short non-blocking and persistent collectives. Each rank posts once, in a [ring of slots](ring), and
//! reads the posts that it needs. A [`pair`] of ranks has longer all-reduces here too.
//!
//! Calls that share a ring must come in one order. So a team has one for its non-blocking calls, and each
//! persistent collective has its own.

mod algorithms;
mod pair;
mod ring;

pub use algorithms::SERVED;

use crate::SharedMemory;
use crate::layout::LINE;
use ring::Ring;
use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use tutti_abi::Outcome;
use tutti_abi::bcol::{Call, Collective as C, Ended, Persistent};

/// Attempts to make a ring, of which the first may come before the warm-up has ended.
const ATTEMPTS: u32 = 4;
/// A buffer takes no more than this part of what is left of the budget.
const PART_OF_BUDGET: usize = 64;

/// A ring, and the calls that wait for their turn on it.
#[derive(Default)]
pub struct Slots {
    ring: OnceCell<Ring>,
    /// How often the ranks have tried in vain to make the ring.
    refusals: Cell<u32>,
    begun: Cell<u64>,
    ended: Cell<u64>,
    /// Whether all its calls are alike.
    is_persistent: bool,
}

/// How far a call has come.
#[derive(Clone, Copy)]
enum Stage {
    Unsuited,
    /// It can post once its readers have finished the call with that stamp.
    NeedsRoom(u64),
    Awaits(usize),
    Ended(Ended),
}

/// Gives the next call its turn when it is dropped.
struct Turn<'a>(&'a Cell<u64>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.update(|ended| ended + 1);
    }
}

impl SharedMemory {
    #[inline(always)]
    pub async fn in_slots<'a>(&self, slots: &Slots, call: &Call<'a>, stamp: u64) -> Ended {
        let earlier = slots.begun.replace(slots.begun.get() + 1);
        if slots.ended.get() != earlier {
            call.until(|| slots.ended.get() == earlier).await?;
        }
        let _turn = Turn(&slots.ended);
        // A rank cannot count the calls that it has passed over, so the stamp says when to try.
        let is_due = || stamp.is_multiple_of(self.params.warm_up_calls as u64 + 1);
        if slots.ring.get().is_none() && slots.refusals.get() < ATTEMPTS && is_due() {
            Box::pin(self.make_ring(slots, call, earlier)).await?;
        }
        let ring = slots.ring.get().ok_or(Outcome::DECLINED)?;
        // The work is done between the waits, in functions whose values need not live in the future.
        let mut stage = self.begin(ring, call, stamp);
        let ended = loop {
            let waited = match stage {
                Stage::Unsuited => {
                    break self.in_pair_buffers(ring, call, stamp).ok_or(Outcome::DECLINED)?.await;
                }
                Stage::Ended(ended) => break ended,
                Stage::NeedsRoom(last_use) => {
                    Box::pin(ring.until_finished(call, last_use, stamp)).await
                }
                Stage::Awaits(poster) => ring.until_posted(call, poster, stamp).await,
            };
            stage = match (waited, stage) {
                (Err(_), _) => Stage::Ended(waited),
                (_, Stage::Awaits(poster)) => go_on(ring, call, stamp, poster),
                _ => self.begin(ring, call, stamp),
            };
        };
        self.used.in_slots.add(1);
        ring.finish(stamp);
        ended
    }

    #[inline(never)]
    fn begin(&self, ring: &Ring, call: &Call<'_>, stamp: u64) -> Stage {
        let mine = algorithms::block_of(call);
        if !self.suits(call, mine.len(), ring.capacity) {
            return Stage::Unsuited;
        }
        if algorithms::is_read(call)
            && let Err(last_use) = ring.post(stamp, mine)
        {
            return Stage::NeedsRoom(last_use);
        }
        if !matches!(call.collective(), C::BCAST | C::REDUCE) {
            ring.claim_slot(stamp + 1);
        }
        go_on(ring, call, stamp, 0)
    }

    /// Longer blocks have better algorithms among the messages.
    #[inline(always)]
    fn suits(&self, call: &Call<'_>, len: usize, capacity: usize) -> bool {
        let (others, is_short) = (call.team().size() - 1, len <= self.params.block_limit);
        match call.collective() {
            _ if len > capacity => false,
            C::ALLGATHER => is_short && others > 1,
            C::BCAST => is_short || others > 1,
            _ => len * others <= capacity,
        }
    }

    #[cold]
    async fn make_ring(&self, slots: &Slots, call: &Call<'_>, earlier: u64) -> Ended {
        let (team, is_warm) = (call.team(), earlier >= self.params.warm_up_calls as u64);
        let [left, are_warm] = self.survey(call, is_warm.into()).await?;
        let tuning = self.params.tuning(team.size(), self.is_crowded());
        let affordable = |wanted: usize| wanted.min(left as usize / PART_OF_BUDGET) / LINE * LINE;
        let capacity = affordable(tuning.whole_limit);
        let is_long = call.collective() == C::ALLREDUCE && call.send_block(0).len() > capacity;
        let has_pair = team.size() == 2 && !tuning.crowded && (is_long || !slots.is_persistent);
        let pair_bytes =
            if has_pair { affordable(tuning.chunk * tuning.chunks_for_pairs(2)) } else { 0 };
        let sizes = [capacity, pair_bytes].map(|it| it as u64);
        let order = (Ring::bytes_for(team.size(), capacity, pair_bytes), sizes);
        match self.share(call, (are_warm == 1 && capacity > 0).then_some(order)).await? {
            Some((memory, sizes)) => {
                self.used.slot_sets.add(1);
                let [capacity, pair_bytes] = sizes.map(|it| it as usize);
                _ = slots.ring.set(Ring::new(self.host, team, memory, capacity, pair_bytes));
            }
            None => slots.refusals.update(|count| count + 1),
        }
        Ok(())
    }

    /// For [`tutti_abi::bcol::Bcol::init`].
    pub fn persistent(&self) -> Box<dyn Persistent + '_> {
        Box::new(Starts { bcol: self, slots: Slots { is_persistent: true, ..Slots::default() } })
    }
}

/// For a call that has posted, and has seen the posts that it needs of the ranks before `start`.
#[inline(never)]
fn go_on(ring: &Ring, call: &Call<'_>, stamp: u64, start: usize) -> Stage {
    match algorithms::first_missing(ring, call, stamp, start) {
        Ok(Some(poster)) => Stage::Awaits(poster),
        seen => Stage::Ended(seen.and_then(|_| algorithms::combine(ring, call, stamp))),
    }
}

/// A persistent collective.
struct Starts<'b> {
    bcol: &'b SharedMemory,
    slots: Slots,
}

impl Persistent for Starts<'_> {
    fn start<'c, 'a>(&'a self, call: &'c Call<'a>) -> Pin<Box<dyn Future<Output = Ended> + 'c>> {
        Box::pin(self.bcol.in_slots(&self.slots, call, self.slots.begun.get() + 1))
    }
}
