//! The life of a team's fragments: taken from the free list with their credits, posted, complete
//! for MPI, complete on the network, and released in sequence order.

use crate::counters::Tally;
use crate::engine::{Engine, Event, Failure, Task};
use crate::params::Params;
use crate::reply::{Ending, Reply};
use crate::request::Request;
use std::collections::VecDeque;
use std::sync::Arc;
use tutti_support::{Budget, FreeList, Growth};

/// A longer chain is cut into several fragments.
const MOST_TASKS: usize = 256;

pub struct Schedule {
    /// Requests that have fragments left to post, in the order of the calls.
    pending: VecDeque<Pending>,
    /// In sequence order, starting with number `released`.
    posted: VecDeque<Fragment>,
    released: u64,
    free: FreeList<Fragment>,
    credits: Budget,
    most_tasks: usize,
    pipeline_depth: usize,
    /// Whether the request that is running has met another length.
    mismatched: bool,
    /// Whether it is no use to try the pending list before a fragment is released.
    is_short: bool,
    events: Vec<(u64, Event)>,
    tally: Arc<Tally>,
}

struct Pending {
    request: Request,
    reply: Reply,
    piece: usize,
    step: usize,
    fragments_posted: usize,
}

#[derive(Default)]
struct Fragment {
    /// Each holds a credit.
    tasks: Vec<Task>,
    /// On the last fragment of a request, until it is told.
    reply: Option<Reply>,
    awaits_delivery: bool,
    mismatched: bool,
    is_delivered: bool,
}

impl Schedule {
    pub fn new(params: &Params, tally: Arc<Tally>) -> Self {
        let most = usize::try_from(params.free_list_max).unwrap_or(usize::MAX);
        let growth = Growth { first: params.free_list_num, step: params.free_list_inc, most };
        Self {
            pending: VecDeque::new(),
            posted: VecDeque::new(),
            released: 0,
            free: FreeList::new(growth),
            credits: Budget::new(params.max_mqe_tasks),
            most_tasks: params.max_mqe_tasks.min(MOST_TASKS),
            pipeline_depth: params.max_pipeline_depth,
            mismatched: false,
            is_short: false,
            events: Vec::new(),
            tally,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty() && self.posted.is_empty()
    }

    pub fn add(&mut self, request: Request, reply: Reply) {
        self.tally.overlapped.add((!self.is_idle()).into());
        self.tally.pipelined.add((request.extent.pieces > 1).into());
        self.pending.push_back(Pending { request, reply, piece: 0, step: 0, fragments_posted: 0 });
    }

    /// Returns whether anything happened.
    pub fn advance(&mut self, engine: &mut impl Engine) -> Result<bool, Failure> {
        while !self.is_short && !self.pending.is_empty() {
            self.is_short = !self.post_next(engine);
        }
        let active = engine.advance(&mut self.events)?;
        for (sequence, event) in self.events.drain(..) {
            let index = (sequence - self.released) as usize;
            let fragment = &mut self.posted[index];
            match event {
                Event::Mismatched => self.mismatched = true,
                Event::Ran if fragment.reply.is_some() => {
                    fragment.mismatched = std::mem::take(&mut self.mismatched);
                    if !fragment.awaits_delivery {
                        fragment.tell();
                    }
                }
                Event::Ran => {}
                Event::Delivered => {
                    fragment.is_delivered = true;
                    let is_early = self.posted.range(..index).any(|older| !older.is_delivered);
                    self.tally.held_for_order.add(is_early.into());
                }
            }
        }
        while self.posted.front().is_some_and(|oldest| oldest.is_delivered) {
            self.release_oldest();
        }
        Ok(active)
    }

    /// Ends every request, once the engine is gone. Returns whether there was any.
    pub fn end_all(&mut self, ending: &Ending) -> bool {
        let posted = self.posted.drain(..).filter_map(|fragment| fragment.reply);
        let replies = posted.chain(self.pending.drain(..).map(|pending| pending.reply));
        replies.map(|reply| reply.tell(ending.clone())).count() > 0
    }

    /// Posts the next fragment of the oldest pending request, unless something is short.
    fn post_next(&mut self, engine: &mut impl Engine) -> bool {
        let next = &mut self.pending[0];
        let steps = next.step..next.request.chain.len().min(next.step + self.most_tasks);
        // Its fragments are the newest, so the lesser count is of those that are not released.
        if next.fragments_posted.min(self.posted.len()) >= self.pipeline_depth {
            return false;
        }
        if !self.credits.has(steps.len()) {
            self.tally.pended_for_credits.add(1);
            return false;
        }
        let made = |count| self.tally.free_list_growths.add((count > 0).into());
        let Some(mut fragment) = self.free.take_or_make(made) else {
            self.tally.pended_for_fragments.add(1);
            return false;
        };
        self.credits.take(steps.len());
        fragment.tasks.extend(next.request.tasks(next.piece, steps.clone()));
        fragment.awaits_delivery = next.request.awaits_delivery;
        next.fragments_posted += 1;
        next.step = steps.end % next.request.chain.len();
        next.piece += usize::from(next.step == 0);
        if next.piece as u64 == next.request.extent.pieces {
            fragment.reply = self.pending.pop_front().map(|pending| pending.reply);
        }
        engine.post(self.released + self.posted.len() as u64, &fragment.tasks);
        self.posted.push_back(fragment);
        self.tally.fragments.add(1);
        true
    }

    fn release_oldest(&mut self) {
        let Some(mut fragment) = self.posted.pop_front() else { return };
        fragment.tell();
        self.released += 1;
        self.credits.give_back(fragment.tasks.len());
        self.is_short = false;
        fragment.tasks.clear();
        self.free.give_back(Fragment { tasks: fragment.tasks, ..Fragment::default() });
    }
}

impl Fragment {
    fn tell(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply.tell(Ending::Done { mismatched: self.mismatched });
        }
    }
}
