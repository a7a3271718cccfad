//! What a rank tells its launcher of a wait, a crash or a mistake.
//!
//! `F` is a place in the code: an address at first, and then a file and an offset. Ranks are those
//! of the job unless a field says otherwise.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// How often a rank that has long been waiting says so. Silence means that it runs.
pub const BEAT: Duration = Duration::from_millis(450);

#[allow(clippy::large_enum_variant, reason = "a signal handler cannot box")]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StatusReport<F> {
    /// With the milliseconds that it has waited.
    Waiting(Wait<F>, u64),
    /// Nothing has changed.
    StillWaiting,
    /// The address of eight bytes that are not all zero while the thread that began MPI is in a call.
    Presence(u64),
    /// It leaves its job, which has that [`Connections::job`], while still connected to another.
    Leaving(u64),
    Crashed(Crash<F>),
    /// What `--check` has found.
    Mistake {
        kind: String,
        text: String,
        call: Call<F>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait<F> {
    /// One for each thread that waits.
    pub calls: Vec<Call<F>>,
    /// The first few sends and receives that are unmatched, and how many there are.
    pub pending: (Vec<Message>, usize),
    /// Likewise for the messages that wait for a receive.
    pub held: (Vec<Message>, usize),
    /// A receive, and a held message that all but matches it.
    pub near_miss: Option<[Message; 2]>,
    pub needs: Needs,
    /// Why the wait might end though those ranks do nothing.
    pub doubt: Option<Doubt>,
    /// Ranks to or from which something may be on its way.
    pub in_flight: Vec<u32>,
    /// Whether `--check` has kept a standard send from being buffered.
    pub is_unbuffered: bool,
    /// If the rank has ever met a process of another job.
    pub connections: Option<Connections>,
}

/// Processes go by their identities here. Those of a job's ranks are consecutive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connections {
    /// The identity of rank 0 of this rank's job.
    pub job: u64,
    /// The packets that have been sent to each process of another job, and that have come from it.
    pub packets: BTreeMap<u64, [usize; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call<F> {
    /// As in "MPI_Recv".
    pub name: String,
    /// The communicator, if the call is a collective.
    pub comm: Option<String>,
    /// Its caller, and that one's.
    pub frames: Vec<F>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub is_send: bool,
    /// `None` for any.
    pub peer: Option<u32>,
    /// Whether the peer is a rank of another job.
    pub is_with_another_job: bool,
    pub tag: Option<i32>,
    pub comm: String,
    pub bytes: u64,
}

/// Who could end a wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Needs {
    /// Perhaps something other than a rank.
    Unknown,
    AnyRank,
    /// One of those in these ranges, whose ends are included.
    OneOf(Vec<(u32, u32)>),
    /// Likewise, by their identities, since some are of other jobs.
    OneAcrossJobs(Vec<(u64, u64)>),
    /// It is in `MPI_Finalize`, and will do nothing more for the others.
    TheEnd,
}

/// What keeps a wait from being part of a proof of deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    /// The program catches this signal.
    Handler(i32),
    /// A thread sleeps on a semaphore, or the like, that another process can post.
    SharedFutex,
    /// A thread runs, sleeps for a time or does I/O.
    ActiveThread,
    /// A component does not show what is on its way.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash<F> {
    /// The memory at which it faulted, if that is what it did.
    pub address: Option<u64>,
    /// The frame of the MPI call that it was in, and that call's name, with spaces after it.
    pub entry: Option<(usize, [u8; 32])>,
    /// The faulting instruction, and then return addresses.
    pub frames: [Option<F>; 32],
}

impl<F> StatusReport<F> {
    /// Whether the rank holds still until the launcher has dealt with it.
    pub fn needs_answer(&self) -> bool {
        matches!(self, Self::Crashed(_) | Self::Mistake { .. } | Self::Leaving(_))
    }

    pub fn located<G>(self, mut locate: impl FnMut(F) -> Option<G>) -> StatusReport<G> {
        let mut call = |Call { name, comm, frames }: Call<F>| Call {
            name,
            comm,
            frames: frames.into_iter().filter_map(&mut locate).collect(),
        };
        match self {
            Self::Waiting(wait, waited) => {
                let wait = Wait {
                    calls: wait.calls.into_iter().map(call).collect(),
                    pending: wait.pending,
                    held: wait.held,
                    near_miss: wait.near_miss,
                    needs: wait.needs,
                    doubt: wait.doubt,
                    in_flight: wait.in_flight,
                    is_unbuffered: wait.is_unbuffered,
                    connections: wait.connections,
                };
                StatusReport::Waiting(wait, waited)
            }
            Self::Presence(address) => StatusReport::Presence(address),
            Self::StillWaiting => StatusReport::StillWaiting,
            Self::Leaving(job) => StatusReport::Leaving(job),
            Self::Mistake { kind, text, call: at } => {
                StatusReport::Mistake { kind, text, call: call(at) }
            }
            Self::Crashed(Crash { address, entry, frames }) => StatusReport::Crashed(Crash {
                address,
                entry,
                frames: frames.map(|it| it.and_then(&mut locate)),
            }),
        }
    }
}
