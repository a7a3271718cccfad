//! Contexts. Each rank picks its own for a communicator and tells the others, who then address
//! their messages to it. So no two creations can conflict, whatever threads are doing.

use crate::{Engine, Result, fail};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use tutti_abi::raw::Envelope;
use tutti_core::{Ledger, Runtime};

/// A communicator's kinds of traffic besides the program's own messages, each in a context at this
/// distance from theirs.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// The collectives of the local group.
    Team = 1,
    /// Collectives between two groups or among neighbours, and the engine's own messages.
    Exchange,
    /// The offers by which partitioned receives find their sends, under the program's tag.
    Partitioned,
    /// Creations that only some ranks take part in, under the program's tag.
    Creation,
}

const CONTEXTS_PER_COMM: u32 = Lane::Creation as u32 + 1;

/// Where every process hears of revocations and agreements. No communicator gets it.
pub(crate) fn fault_context(runtime: &Runtime) -> u32 {
    runtime.bounds().max_context - 1
}

impl Lane {
    /// All those of the communicator whose first is `context`.
    pub fn contexts_from(context: u32) -> std::ops::Range<u32> {
        context..context + CONTEXTS_PER_COMM
    }

    pub fn is_the_programs(context: u32) -> bool {
        context.is_multiple_of(CONTEXTS_PER_COMM)
    }

    pub fn carry(self, envelope: Envelope) -> Envelope {
        Envelope { context: envelope.context + self as u32, ..envelope }
    }
}

pub(crate) struct ContextPool {
    first_unused: Cell<u32>,
    free: RefCell<Vec<u32>>,
    /// Those in which messages may yet come that nobody receives, oldest first. They are used again
    /// only when there are no others.
    retired: RefCell<VecDeque<u32>>,
}

/// The first of a communicator's contexts. Dropping it frees them.
pub(crate) struct Context {
    number: u32,
    pub ledger: Rc<Ledger>,
    is_retiring: Cell<bool>,
}

/// What a rank tells the others of a new communicator: its context, and the two halves of the least
/// number that the collectives should begin with.
pub(crate) type Record = [i32; 3];

fn record_of(context: u32, first_call: u64) -> Record {
    [context as i32, (first_call >> 32) as i32, first_call as i32]
}

fn first_call_of(records: impl IntoIterator<Item = Record>) -> u64 {
    let wish = |[_, high, low]: Record| u64::from(high as u32) << 32 | u64::from(low as u32);
    records.into_iter().map(wish).max().unwrap_or(0)
}

impl ContextPool {
    pub const fn new() -> Self {
        let free = Vec::new();
        let retired = VecDeque::new();
        Self {
            first_unused: Cell::new(0),
            free: RefCell::new(free),
            retired: RefCell::new(retired),
        }
    }

    /// For a process that joins its job, where all must give the predefined communicators the same.
    pub fn reset(&self) {
        self.first_unused.set(0);
        self.free.take();
        self.retired.take();
    }

    pub fn take(&self, runtime: &'static Runtime) -> Result<Context> {
        let number = self.reuse(runtime).map_or_else(|| self.fresh(runtime), Ok)?;
        let lanes = number + Lane::Team as u32..number + Lane::Exchange as u32 + 1;
        let ledger = Ledger::open(runtime, number, lanes);
        Ok(Context { number, ledger, is_retiring: Cell::new(false) })
    }

    /// No message that was left for an earlier communicator may meet a receive of the new one.
    fn reuse(&self, runtime: &Runtime) -> Option<u32> {
        loop {
            let number = self.free.borrow_mut().pop()?;
            if !Lane::contexts_from(number).any(|context| runtime.has_messages(context)) {
                return Some(number);
            }
            self.retire(runtime, number);
        }
    }

    /// The program's own messages stay, since their sends may yet be cancelled.
    fn retire(&self, runtime: &Runtime, number: u32) {
        Lane::contexts_from(number)
            .skip(1)
            .for_each(|it| runtime.discard_messages(it, Envelope::ANY));
        self.retired.borrow_mut().push_back(number);
    }

    fn fresh(&self, runtime: &Runtime) -> Result<u32> {
        let number = self.first_unused.get();
        let limit = (runtime.params().mpi_contexts as u64).min(fault_context(runtime).into());
        if u64::from(number) + u64::from(CONTEXTS_PER_COMM) <= limit {
            self.first_unused.set(number + CONTEXTS_PER_COMM);
            return Ok(number);
        }
        let alive = number / CONTEXTS_PER_COMM;
        let exhausted =
            || fail!(ERR_OTHER, "{alive} communicators are all that the PML allows; free some");
        let number = self.retired.borrow_mut().pop_front().ok_or_else(exhausted)?;
        Lane::contexts_from(number).for_each(|it| runtime.discard_messages(it, Envelope::ANY));
        Ok(number)
    }
}

impl Context {
    #[inline(always)]
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn record(&self) -> Record {
        record_of(self.number, self.ledger.first())
    }

    /// Given all ranks' records, or none to number the collectives from zero.
    pub fn begin(self, records: impl IntoIterator<Item = Record>) -> Self {
        self.ledger.begin_at(first_call_of(records));
        self
    }

    /// A peer may still hold this context's number, and take it for the same thing as now.
    pub fn retire_when_dropped(&self) {
        self.is_retiring.set(true);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Where faults are tolerated, messages may come for a communicator that has long gone.
        let runtime = Runtime::get().filter(|it| !it.tolerates_faults() && !it.has_finished());
        let Some(runtime) = runtime else { return };
        Engine::with(|mpi| match self.is_retiring.get() || self.ledger.has_failed() {
            true => mpi.contexts.retire(runtime, self.number),
            false => mpi.contexts.free.borrow_mut().push(self.number),
        });
    }
}

#[test]
fn collectives_begin_after_every_ranks_last_on_both_sides_of_a_words_wrap() {
    for wrap in [1 << 31, 1 << 32] {
        let records = [wrap - 1, wrap + 1, 7].map(|first_call| record_of(5, first_call));
        assert_eq!(first_call_of(records), wrap + 1);
    }
}
