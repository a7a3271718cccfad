//! A job's *door*: the socket at which its `mpiexec` answers `tutti status`, and hears from the jobs
//! that are connected to it.

use crate::diagnosis::Wait;
use crate::frame::Frame;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

pub use tutti_credentials::is_this_user;

const PATIENCE: Duration = Duration::from_secs(30);

/// All that a visitor sends.
#[derive(Serialize, Deserialize)]
pub enum Visit {
    /// Answered by a [`Status`].
    Status { with_stacks: bool },
    /// From the `mpiexec` of another job. It gets no answer.
    Waits(JobWaits),
}

/// The answer, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Status<Ranks> {
    pub job: u32,
    pub program: String,
    pub size: usize,
    pub text: String,
    pub ranks: Ranks,
}

/// The ranks of a job that only a message could free. Times are nanoseconds on the host's steady clock.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct JobWaits {
    /// The process id of its `mpiexec`.
    pub job: u32,
    /// As in [`crate::diagnosis::Connections`].
    pub identity: u64,
    pub program: String,
    pub size: usize,
    /// Ranks that have ended well, and when the last was known to have.
    pub exited: (BTreeSet<u32>, u64),
    pub waits: BTreeMap<u32, LastingWait>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LastingWait {
    pub wait: Wait<Frame>,
    /// When it began, roughly.
    pub since: u64,
    /// It is certain to have lasted from the first of these times to the second.
    pub certain: (u64, u64),
}

impl Visit {
    /// Returns the connection, on which any answer comes. `None` if the job has just ended, or the door is
    /// another user's.
    pub fn pay(&self, door: &SocketAddr) -> io::Result<Option<UnixStream>> {
        let Some(mut stream) = connect(door).ok().filter(|it| is_this_user(it)) else {
            return Ok(None);
        };
        if is_peer_stopped(&stream) {
            return Err(io::Error::other("is stopped; resume it with `fg`, and ask again"));
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let bytes = postcard::to_allocvec(self).expect("a visit has only plain data");
        let sent = stream.write_all(&bytes).and_then(|()| stream.shutdown(Shutdown::Write));
        Ok(sent.ok().map(|()| stream))
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// It fails rather than wait for room in the queue of a job that has long been stopped.
fn connect(door: &SocketAddr) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    let name = door.as_abstract_name().unwrap_or_default();
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name)?)?;
    let stream = UnixStream::from(socket);
    stream.set_nonblocking(false).map(|()| stream)
}

/// A door's name goes on with the job's number, a dash, and a random word.
fn door_prefix() -> String {
    format!("tutti-status-{}-", rustix::process::geteuid().as_raw())
}

/// Whether the process behind a door is stopped, as by Ctrl-Z, and so will not answer.
fn is_peer_stopped(stream: &UnixStream) -> bool {
    let process = tutti_credentials::of_peer(stream).ok().and_then(|peer| peer.process);
    let status = process.and_then(|id| std::fs::read_to_string(format!("/proc/{id}/status")).ok());
    status.is_some_and(|text| text.contains("\nState:\tT"))
}

/// The door of the job whose `mpiexec` has that process id.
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
