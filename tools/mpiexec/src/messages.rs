//! What a job's supervisor and the agent on each host say to each other. Ranks are the job's.

use crate::diagnosis::Frame;
use crate::verdict::Verdict;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::time::{Duration, SystemTime};
use tutti_launch_protocol::diagnosis::StatusReport;

/// Rises with any change to the messages.
pub const VERSION: u32 = 3;

pub const STDOUT: usize = 0;
pub const STDERR: usize = 1;

/// Names a value that a rank has put. PMI-1's keys belong to no rank.
pub type Key = (Option<u32>, String);

/// From the supervisor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// Comes first on a connection: a `remote::Briefing`, as JSON.
    Briefing(ByteBuf),
    /// Every host is ready. The agent may send so many bytes of each stream.
    Start {
        credit: usize,
        /// Whether ranks stay in `MPI_Init` until [`Self::Release`], for a debugger.
        holds: bool,
    },
    Release,
    /// For `tutti status`. The answer quotes the number.
    Survey {
        number: u64,
        with_stacks: bool,
    },
    /// Every rank has reached the fence.
    Fenced {
        round: usize,
    },
    Value {
        round: usize,
        key: Key,
        value: Option<ByteBuf>,
    },
    /// Standard input. No bytes are its end.
    Input(ByteBuf),
    /// So many more bytes of the stream may be sent.
    Credit {
        stream: usize,
        bytes: usize,
    },
    /// Nobody reads the stream any longer.
    Close {
        stream: usize,
    },
    /// To be quoted with all that ranks tell from now on. See [`crate::diagnosis::DeadlockFinder`].
    Marker(u64),
    Signal(i32),
    /// The ranks get the signal, unless they have it already, and are killed after `grace`.
    Interrupt {
        signal: Option<i32>,
        grace: Duration,
    },
    /// The job has failed, and ends at once.
    Fail,
    Ping,
    /// The job goes on without these ranks.
    Died(Vec<u32>),
    /// In place of the briefing: call the relay that has sent this [`Report::Listening`].
    Redirect(ByteBuf),
}

/// A command on its way, with its host. `None` means all that the connection leads to.
pub type Downward = (Option<usize>, Command);
/// A report on its way, with the host that it is from.
pub type Upward = (usize, Report);

/// From an agent.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The ranks can be started on the host of this name.
    Ready(String),
    /// Lines for stderr. Those that another host has sent already are left out.
    Notice(String),
    /// The host's first rank has joined a round in that way.
    Joined {
        round: usize,
        rank: usize,
        protocol: Protocol,
    },
    /// The host's ranks have all reached the fence, and have put these values since the last.
    Fencing {
        round: usize,
        values: Vec<(Key, ByteBuf)>,
    },
    Fetch {
        round: usize,
        key: Key,
    },
    /// No bytes are the stream's end.
    Output {
        rank: usize,
        stream: usize,
        time: SystemTime,
        bytes: ByteBuf,
    },
    /// There is room for another `Input`.
    InputTaken,
    /// No rank of this host reads its input any longer.
    InputClosed,
    Told {
        rank: usize,
        marker: u64,
        status_report: Box<StatusReport<Frame>>,
    },
    /// All the host's ranks have come to `MPI_Init`.
    Processes(Vec<crate::debugger::Processes>),
    Surveyed {
        number: u64,
        ranks: Vec<crate::live::RankView>,
    },
    /// The records of the host's ranks, once they have ended.
    Profile(Box<crate::profile::Job>),
    /// With the status as a shell gives it.
    Exited {
        rank: usize,
        status: u8,
    },
    /// The rank has ended in good order, after it joined so many rounds.
    Departed {
        rank: usize,
        rounds: usize,
    },
    Failed(Cause, Verdict),
    /// The agent itself has been sent a signal that ends the job.
    Interrupted(i32),
    /// No process of the job is left on this host.
    Gone,
    /// All of the stream has been sent or written. An agent's last reports are these.
    Drained {
        stream: usize,
    },
    Pong,
    /// These ranks, which are all of the host's, are past start-up in a job that tolerates faults.
    Tolerant(Vec<u32>),
    /// The job can go on without this rank, and the other hosts must hear of its death.
    Died(u32),
    /// From a relay: its invitation, unless it cannot listen.
    Listening(Option<ByteBuf>),
    /// The agent cannot reach its relay, and wants its briefing from the supervisor.
    Stays,
    /// In the agent's place: its connection has failed, for that reason unless it was closed.
    CutOff(Option<String>),
    /// In the agent's place: nothing more will be heard of the host.
    Lost(Verdict),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Native,
    Pmi1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// A rank has asked for the end, perhaps only because a peer has died.
    Abort,
    /// A rank has exited too early, or was killed by a signal that ends a job.
    Exit,
    /// A rank has crashed or cannot start, or a host is lost.
    Fault,
    /// A bad status after `MPI_Finalize`, or lost output. It stops no rank.
    Late,
    /// A death that the job goes on after.
    Tolerated,
}
