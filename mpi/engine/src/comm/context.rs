//! Contexts. Each rank picks its own for a communicator and tells the others, who then address
//! their messages to it. So no two creations can conflict, whatever threads are doing.

use crate::{Engine, Result, fail};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use tutti_abi::raw::Envelope;
use tutti_core::{Channel, Ledger, MOST_CHANNELS, Runtime};

/// A communicator's kinds of traffic besides the program's own messages, each in a context at this
/// distance from theirs.
#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    /// The collectives of the local group.
    Team = 1,
    /// Collectives between two groups or among neighbours, and the engine's own messages.
    Exchange,
    /// The offers by which partitioned receives find their sends, under the program's tag.
    Partitioned,
    /// Creations that only some ranks take part in, under the program's tag.
    Creation,
}

const CONTEXTS_PER_COMM: u32 = Traffic::Creation as u32 + 1;

/// Where every process hears of revocations and agreements. No communicator gets it.
pub(crate) fn fault_context(runtime: &Runtime) -> u32 {
    runtime.bounds().max_context - 1
}

impl Traffic {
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
    /// The lowest is taken first, so that ranks tend to choose alike.
    free: RefCell<BTreeSet<u32>>,
    /// Those in which messages may yet come that nobody receives, oldest first. They are used again
    /// only when there are no others.
    retired: RefCell<VecDeque<u32>>,
    /// How many of the program's communicators each channel has.
    loads: [Cell<usize>; MOST_CHANNELS],
    /// The next one avoids it, since communicators for threads are made one after another.
    last_channel: Cell<usize>,
}

/// The first of a communicator's contexts. Dropping it frees them.
pub(crate) struct Context {
    number: u32,
    pub ledger: Rc<Ledger>,
    is_retiring: Cell<bool>,
    /// This rank's wish, until [`Self::begin`] has the ranks' agreement.
    channels: Choice,
    /// Whether it counts towards its channel's load.
    is_counted: Cell<bool>,
}

/// How many channels there are to choose from, and which is wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Choice {
    count: u16,
    wanted: u16,
}

impl Choice {
    /// Only a channel that all ranks have will do.
    fn of_all(records: impl IntoIterator<Item = Record>) -> Self {
        let choices = records.into_iter().map(|[.., it]| ((it >> 16) as u16, it as u16));
        let (count, wanted) = choices.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1, 0));
        Self { count, wanted: wanted % count }
    }
}

/// What a rank tells the others of a new communicator: its context, the two halves of the least number
/// that the collectives should begin with, and its [`Choice`].
pub(crate) type Record = [i32; 4];

/// The first two are the context and its negative.
pub(crate) type Figures = [i64; 5];

fn record_of(context: u32, first_call: u64, Choice { count, wanted }: Choice) -> Record {
    [
        context as i32,
        (first_call >> 32) as i32,
        first_call as i32,
        i32::from(count) << 16 | i32::from(wanted),
    ]
}

fn first_call_of(records: impl IntoIterator<Item = Record>) -> u64 {
    let wish = |[_, high, low, _]: Record| u64::from(high as u32) << 32 | u64::from(low as u32);
    records.into_iter().map(wish).max().unwrap_or(0)
}

impl ContextPool {
    pub const fn new() -> Self {
        let free = BTreeSet::new();
        let retired = VecDeque::new();
        Self {
            first_unused: Cell::new(0),
            free: RefCell::new(free),
            retired: RefCell::new(retired),
            loads: [const { Cell::new(0) }; MOST_CHANNELS],
            last_channel: Cell::new(0),
        }
    }

    /// For a process that joins its job, where all must give the predefined communicators the same.
    pub fn reset(&self) {
        self.first_unused.set(0);
        self.free.take();
        self.retired.take();
    }

    pub fn take(&self, runtime: &'static Runtime) -> Result<Context> {
        self.take_from(runtime, 0)
    }

    /// The lowest that is free from `least` on, which another rank has. Near the limit it may be any.
    pub fn take_from(&self, runtime: &'static Runtime, least: u32) -> Result<Context> {
        while self.first_unused.get() < least && self.has_unused(runtime) {
            self.free.borrow_mut().insert(self.fresh(runtime)?);
        }
        let number = match self.reuse(runtime, least) {
            Some(number) => number,
            None => self.fresh(runtime).or_else(|why| self.reuse(runtime, 0).ok_or(why))?,
        };
        let traffic = number + Traffic::Team as u32..number + Traffic::Exchange as u32 + 1;
        let ledger = Ledger::open(runtime, number, traffic);
        let count = runtime.channels().len();
        let wanted = (0..count)
            .min_by_key(|&it| (it == self.last_channel.get(), self.loads[it].get()))
            .unwrap_or(0);
        let channels = Choice { count: count as u16, wanted: wanted as u16 };
        Ok(Context {
            number,
            ledger,
            channels,
            is_retiring: false.into(),
            is_counted: false.into(),
        })
    }

    /// No message that was left for an earlier communicator may meet a receive of the new one.
    fn reuse(&self, runtime: &Runtime, least: u32) -> Option<u32> {
        loop {
            let number = *self.free.borrow().range(least..).next()?;
            self.free.borrow_mut().remove(&number);
            if !Traffic::contexts_from(number).any(|context| runtime.has_messages(context)) {
                return Some(number);
            }
            self.retire(runtime, number);
        }
    }

    /// The program's own messages stay, since their sends may yet be cancelled.
    fn retire(&self, runtime: &Runtime, number: u32) {
        Traffic::contexts_from(number)
            .skip(1)
            .for_each(|it| runtime.discard_messages(it, Envelope::ANY));
        self.retired.borrow_mut().push_back(number);
    }

    fn has_unused(&self, runtime: &Runtime) -> bool {
        let limit = (runtime.params().mpi_contexts as u64).min(fault_context(runtime).into());
        u64::from(self.first_unused.get()) + u64::from(CONTEXTS_PER_COMM) <= limit
    }

    fn fresh(&self, runtime: &Runtime) -> Result<u32> {
        let number = self.first_unused.get();
        if self.has_unused(runtime) {
            self.first_unused.set(number + CONTEXTS_PER_COMM);
            return Ok(number);
        }
        let alive = number / CONTEXTS_PER_COMM;
        let exhausted =
            || fail!(ERR_OTHER, "{alive} communicators are all that the PML allows; free some");
        let number = self.retired.borrow_mut().pop_front().ok_or_else(exhausted)?;
        Traffic::contexts_from(number).for_each(|it| runtime.discard_messages(it, Envelope::ANY));
        Ok(number)
    }
}

impl Context {
    #[inline(always)]
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn record(&self) -> Record {
        record_of(self.number, self.ledger.first(), self.channels)
    }

    /// [`Self::record`] as figures whose maxima over all ranks say as much as all the records do.
    pub fn figures(&self) -> Figures {
        let (number, Choice { count, wanted }) = (i64::from(self.number), self.channels);
        [number, -number, self.ledger.first() as i64, -i64::from(count), wanted.into()]
    }

    /// [`Self::begin`], given those maxima.
    pub fn begin_by(self, [.., first_call, count, wanted]: Figures) -> Self {
        let choice = Choice { count: -count as u16, wanted: wanted as u16 };
        self.begin([record_of(0, first_call as u64, choice)])
    }

    /// Given all ranks' records, or none for the first channel and collectives numbered from zero.
    pub fn begin(mut self, records: impl IntoIterator<Item = Record> + Clone) -> Self {
        self.ledger.begin_at(first_call_of(records.clone()));
        self.channels = Choice::of_all(records);
        self
    }

    /// The channel that the ranks have agreed on, or else the first.
    pub fn bind(&self, as_agreed: bool) -> &'static Channel {
        if as_agreed {
            let channel = self.channels.wanted.into();
            self.ledger.bind_to(channel);
            self.is_counted.set(true);
            Engine::with(|mpi| {
                mpi.contexts.loads[channel].update(|load| load + 1);
                mpi.contexts.last_channel.set(channel);
            });
        }
        self.ledger.channel()
    }

    /// A peer may still hold this context's number, and take it for the same thing as now.
    pub fn retire_when_dropped(&self) {
        self.is_retiring.set(true);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        Engine::with(|mpi| {
            let (pool, runtime) = (&mpi.contexts, mpi.lifetime.latest_runtime());
            let load = &pool.loads[self.ledger.channel().number()];
            load.update(|load| load - usize::from(self.is_counted.get()));
            // Where faults are tolerated, messages may come for a communicator that has long gone.
            match runtime.filter(|it| !it.tolerates_faults() && !it.has_finished()) {
                Some(runtime) if self.is_retiring.get() || self.ledger.has_failed() => {
                    pool.retire(runtime, self.number)
                }
                Some(_) => _ = pool.free.borrow_mut().insert(self.number),
                None => {}
            }
        });
    }
}

#[test]
fn collectives_begin_after_every_ranks_last_on_both_sides_of_a_words_wrap() {
    for wrap in [1 << 31, 1 << 32] {
        let records = [wrap - 1, wrap + 1, 7]
            .map(|first_call| record_of(5, first_call, Choice { count: 1, wanted: 0 }));
        assert_eq!(first_call_of(records), wrap + 1);
    }
}

#[test]
fn ranks_agree_on_a_channel_that_all_of_them_have() {
    let agreed = |choices: &[(u16, u16)]| {
        let records =
            choices.iter().map(|&(count, wanted)| record_of(0, 0, Choice { count, wanted }));
        Choice::of_all(records).wanted
    };
    assert_eq!(agreed(&[(8, 3), (8, 3)]), 3);
    assert_eq!(agreed(&[(8, 7), (4, 1)]), 3);
    assert_eq!(agreed(&[(8, 7), (1, 0)]), 0);
    assert_eq!(agreed(&[]), 0);
}
