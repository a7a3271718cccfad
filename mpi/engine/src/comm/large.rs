//! Copies and splits of a communicator that is too large for each rank to hear from every other.
//!
//! A few short all-reduces do if all ranks have one context free and, in a split, the colours and keys
//! follow a pattern. Any other split [sorts](super::sorting).

use super::collect::buffer;
use super::context::Figures;
use super::sorting::{self, Entry, Part, Ranks};
use super::{Comm, Context, Groups, Side};
use crate::constants::{PROC_NULL, UNDEFINED};
use crate::p2p::{Exchange, Occasion};
use crate::{Engine, Result};
use tutti_abi::raw::{Blocks, Collective, RawCall, Reduction};
use tutti_core::{Contexts, Series, Turn};

/// How often ranks look for a context that all have free. Threads that make communicators at once may
/// keep taking it from one another.
const ATTEMPTS: usize = 6;

static MAXIMUM: Reduction = {
    unsafe extern "C" fn combine(
        _: *const Reduction,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        len: usize,
    ) {
        for at in (0..len).step_by(size_of::<i64>()) {
            // SAFETY: all three have `len` bytes, which are whole elements.
            unsafe {
                let [left, right] =
                    [left, right].map(|it| it.add(at).cast::<i64>().read_unaligned());
                out.add(at).cast::<i64>().write_unaligned(left.max(right));
            }
        }
    }
    let element_bytes = size_of::<i64>();
    Reduction { combine, element_bytes, commutative: true, user_defined: false, reserved: [0; 2] }
};

/// The ranks of a communicator, in one call. Each step has the same turn, so that calls that ranks make
/// meanwhile get the same numbers on all.
struct Members<'a> {
    comm: &'a Comm,
    turn: Turn,
}

impl Ranks for Members<'_> {
    fn rank_and_size(&self) -> (usize, usize) {
        (self.comm.rank as usize, self.comm.size())
    }

    async fn maxima<const N: usize>(&self, mut own: [i64; N]) -> Result<[i64; N]> {
        let mut all = own;
        let [send, receive] = [&mut own, &mut all].map(|it| Blocks::one(buffer(it)));
        let call = RawCall::new(Collective::ALLREDUCE, send, receive);
        let call = RawCall { reduction: &MAXIMUM, flags: RawCall::PERSISTENT, ..call };
        // SAFETY: both arrays outlive the collective.
        self.comm.conclude(unsafe { self.comm.team.perform(call, &self.turn) }.await).map(|()| all)
    }

    async fn swap(
        &self,
        (to, ours): (Option<usize>, &[Entry]),
        (from, count): (Option<usize>, usize),
    ) -> Result<Vec<Entry>> {
        let (mut ours, mut theirs) =
            (ours.to_vec(), vec![Entry::default(); from.map_or(0, |_| count)]);
        let [receive, send] = [(from, &mut theirs), (to, &mut ours)]
            .map(|(rank, entries)| [(rank.map_or(PROC_NULL, |it| it as i32), buffer(entries))]);
        // SAFETY: both lists outlive the exchange.
        let exchange =
            unsafe { Exchange::start(self.comm, Occasion::Collective(&self.turn), receive, send) };
        exchange.finished().await.map(|()| theirs)
    }
}

impl<'a> Members<'a> {
    fn of(comm: &'a Comm) -> Self {
        Self { comm, turn: comm.take_turn(Series::Blocking) }
    }

    /// Returns the context to use, and whether all ranks have the same.
    async fn agree_on(&self, mut context: Context) -> Result<(Context, bool)> {
        for attempt in 1.. {
            let maxima: Figures = self.maxima(context.figures()).await?;
            let (highest, is_same) = (maxima[0] as u32, maxima[0] == -maxima[1]);
            if is_same || attempt == ATTEMPTS {
                return Ok((context.begin_by(maxima), is_same));
            }
            if context.number() != highest {
                let higher = Engine::with(|mpi| mpi.contexts.take_from(self.comm.runtime, highest));
                context = higher.unwrap_or(context);
            }
        }
        unreachable!("the attempts end")
    }
}

impl Comm {
    /// Where faults are tolerated, each rank keeps a record of every other anyway.
    pub(super) fn is_large(&self) -> bool {
        self.size() > self.runtime.params().mpi_gather_ranks
            && !self.is_inter
            && self.health.is_none()
    }

    pub(super) async fn copy_large(&self, context: Context) -> Result<Groups> {
        let ranks = Members::of(self);
        let (context, is_same) = ranks.agree_on(context).await?;
        let local = match is_same {
            true => Side { contexts: Contexts::Same(context.number()), ..self.local.clone() },
            false => self.side_of(sorting::sort_out(&ranks, 0, 0, context.number()).await?),
        };
        Ok(Groups { context, local, remote: None })
    }

    /// `None` for `MPI_UNDEFINED`.
    pub(super) async fn split_large(
        &self,
        context: Context,
        color: i32,
        key: i32,
    ) -> Result<Option<Groups>> {
        let ranks = Members::of(self);
        let (context, is_same) = ranks.agree_on(context).await?;
        let part = if is_same { sorting::find_pattern(&ranks, color, key).await? } else { None };
        let local = match part {
            Some(part @ Part { len, .. }) => {
                let (all, contexts) = (&self.local.members, Contexts::Same(context.number()));
                let members = match part.stride() {
                    Some(step) => all.every(part.rank_at(0), step, len),
                    None => (0..len).map(|index| all.peer(part.rank_at(index))).collect(),
                };
                Side { members, contexts }
            }
            None => self.side_of(sorting::sort_out(&ranks, color, key, context.number()).await?),
        };
        Ok((color != UNDEFINED).then_some(Groups { context, local, remote: None }))
    }

    fn side_of(&self, members: Vec<(usize, u32)>) -> Side {
        members
            .into_iter()
            .map(|(rank, context)| (self.local.members.peer(rank), context))
            .collect()
    }
}
