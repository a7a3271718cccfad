//! Contexts. Each rank picks its own for a communicator and tells the others, who then address
//! their messages to it. So no two creations can conflict, whatever threads are doing.

use crate::{Engine, Result, fail};
use std::cell::{Cell, RefCell};
use tutti_abi::raw::Envelope;
use tutti_core::Runtime;

/// A communicator's kinds of traffic besides the program's own messages, each in a context at this
/// distance from theirs.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// BCOLs.
    Team = 1,
    /// Collectives that the engine carries out itself.
    Exchange,
    /// The offers by which partitioned receives find their sends, under the program's tag.
    Partitioned,
    /// Creations that only some ranks take part in, under the program's tag.
    Creation,
}

/// Collectives that take their tags in turn, apart from the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Series {
    /// The blocking ones, and the engine's own.
    Plain,
    NonBlocking,
    /// Their tags stay in use.
    Persistent,
    /// Ranks need not order these alike with other collectives.
    Agreement,
}

impl Series {
    pub const COUNT: usize = Self::Agreement as usize + 1;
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
}

/// The first of a communicator's contexts. Dropping it frees them.
pub(crate) struct Context(u32);

impl ContextPool {
    pub const fn new() -> Self {
        Self { first_unused: Cell::new(0), free: RefCell::new(Vec::new()) }
    }

    /// For a process that joins its job, where all must give the predefined communicators the same.
    pub fn reset(&self) {
        self.first_unused.set(0);
        self.free.take();
    }

    pub fn take(&self, runtime: &Runtime) -> Result<Context> {
        if let Some(number) = self.free.borrow_mut().pop() {
            return Ok(Context(number));
        }
        let number = self.first_unused.get();
        if fault_context(runtime) - number < CONTEXTS_PER_COMM {
            let alive = number / CONTEXTS_PER_COMM;
            return Err(fail!(
                ERR_OTHER,
                "{alive} communicators are all that the PML allows; free some"
            ));
        }
        self.first_unused.set(number + CONTEXTS_PER_COMM);
        Ok(Context(number))
    }
}

impl Context {
    #[inline(always)]
    pub fn number(&self) -> u32 {
        self.0
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Where faults are tolerated, messages may come for a communicator that has long gone.
        if !Runtime::get().is_some_and(Runtime::tolerates_faults) {
            Engine::with(|mpi| mpi.contexts.free.borrow_mut().push(self.0));
        }
    }
}
