//! What a rank tells its launcher of a wait, a crash or a mistake, and how `tutti status` asks.
//!
//! `F` is a place in the code: an address at first, and then a file and an offset. Ranks are those
//! of the job unless a field says otherwise.

use serde::{Deserialize, Serialize};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

pub use tutti_credentials::is_this_user;

/// How often a rank that has long been waiting says so. Silence means that it runs.
pub const BEAT: Duration = Duration::from_millis(450);

#[allow(clippy::large_enum_variant, reason = "a signal handler cannot box")]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StatusReport<F> {
    /// With the milliseconds that it has waited.
    Waiting(Wait<F>, u64),
    /// Nothing has changed.
    StillWaiting,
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
    pub tag: Option<i32>,
    pub comm: String,
    pub bytes: u64,
}

/// Who could end a wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Needs {
    /// Perhaps something other than a rank, such as another job.
    Unknown,
    AnyRank,
    /// One of those in these ranges, whose ends are included.
    OneOf(Vec<(u32, u32)>),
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
    /// Whether the rank holds still until its addresses have been looked up.
    pub fn needs_answer(&self) -> bool {
        matches!(self, Self::Crashed(_) | Self::Mistake { .. })
    }

    pub fn located<G>(self, mut locate: impl FnMut(F) -> Option<G>) -> StatusReport<G> {
        let mut call = |Call { name, comm, frames }: Call<F>| Call {
            name,
            comm,
            frames: frames.into_iter().filter_map(&mut locate).collect(),
        };
        match self {
            Self::Waiting(wait, waited) => {
                let Wait {
                    calls,
                    pending,
                    held,
                    near_miss,
                    needs,
                    doubt,
                    in_flight,
                    is_unbuffered,
                } = wait;
                let calls = calls.into_iter().map(call).collect();
                let wait = Wait {
                    calls,
                    pending,
                    held,
                    near_miss,
                    needs,
                    doubt,
                    in_flight,
                    is_unbuffered,
                };
                StatusReport::Waiting(wait, waited)
            }
            Self::StillWaiting => StatusReport::StillWaiting,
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

/// What a job's door gives each visitor, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Status<Ranks> {
    pub job: u32,
    pub program: String,
    pub size: usize,
    pub text: String,
    pub ranks: Ranks,
}

/// A door's name goes on with the job's number, a dash, and a random word.
fn door_prefix() -> String {
    format!("tutti-status-{}-", rustix::process::geteuid().as_raw())
}

/// Whether the process behind a door is stopped, as by Ctrl-Z, and so will not answer.
pub fn is_peer_stopped(stream: &UnixStream) -> bool {
    let process = tutti_credentials::of_peer(stream).ok().and_then(|peer| peer.process);
    let status = process.and_then(|id| std::fs::read_to_string(format!("/proc/{id}/status")).ok());
    status.is_some_and(|text| text.contains("\nState:\tT"))
}

/// The socket at which the job of the `mpiexec` with that process id gives its status.
pub fn open_door(job: u32) -> io::Result<UnixListener> {
    let name = format!("{}{job}-{:016x}", door_prefix(), crate::random_word());
    let door = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    door.set_nonblocking(true).map(|()| door)
}

/// This user's jobs, each with the address of its door.
pub fn find_doors() -> io::Result<Vec<(u32, SocketAddr)>> {
    let (sockets, prefix) = (std::fs::read("/proc/net/unix")?, door_prefix());
    let door = |line: &str| {
        let name = line.rsplit_once(" @")?.1;
        let job = name.strip_prefix(&prefix)?.split_once('-')?.0.parse().ok()?;
        Some((job, SocketAddr::from_abstract_name(name).ok()?))
    };
    let mut doors: Vec<_> = String::from_utf8_lossy(&sockets).lines().filter_map(door).collect();
    doors.sort_by_key(|door| door.0);
    doors.dedup_by(|a, b| a.1.as_abstract_name() == b.1.as_abstract_name());
    Ok(doors)
}
