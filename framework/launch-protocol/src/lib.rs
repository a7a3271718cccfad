//! What `mpiexec` and its ranks say to each other.
//!
//! On each host the launcher listens on an abstract Unix socket, which leaves no file behind and is found by
//! name, so that wrapper scripts may close descriptors. Each side checks that the other is the same
//! user. A rank sends one [`Request`] at a time, a packet each, and waits for its [`Reply`].
#![forbid(unsafe_code)]

pub mod diagnosis;
pub mod door;
pub mod frame;
pub mod marker;
pub mod profile;
pub mod spawn;

mod errhandler;

pub use errhandler::InitialErrhandler;

use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Holds the name of the launcher's socket.
pub const SOCKET_VARIABLE: &str = "TUTTI_LAUNCHER";
/// Holds the rank that the launcher gave a process.
pub const RANK_VARIABLE: &str = "TUTTI_RANK";
/// Is set where the library is to have C's `stdout` write each line as it ends.
pub const LINE_BUFFERED_VARIABLE: &str = "TUTTI_LINE_BUFFERED";
/// Rises with any change to the messages. `Join` and `Refused` keep their form and stay first.
pub const VERSION: u32 = 5;
/// The longest packet.
pub const MAX_PACKET: usize = 32 << 10;
const HANDLER_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

#[allow(clippy::large_enum_variant, reason = "a signal handler cannot box")]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Comes first. Answered by `Welcome` or `Alone`.
    Join {
        version: u32,
        rank: u32,
    },
    Put {
        key: String,
        value: Vec<u8>,
    },
    /// Answered when all ranks have sent it.
    Fence,
    /// Answered by `Value`.
    Get {
        rank: u32,
        key: String,
    },
    Abort {
        status: u8,
        message: String,
    },
    /// From now on the job outlives this rank. `Done` comes with a socket that has the rank of each
    /// that dies, as four bytes.
    Deaths,
    /// From a process that has joined, on a further connection that carries nothing else.
    Tell(diagnosis::StatusReport<u64>),
    /// Comes last.
    Finalize,
    /// Whether the rank is between sessions, and so may exit without `Finalize`.
    Pause(bool),
    /// `Done` comes with a file that says where each rank is, as `PMI_process_mapping` does.
    Hosts,
    /// In place of `Join`, from a process that has only a [`marker::Marker`]. Answered by `Alone` or
    /// `Refused`.
    MayRunAlone {
        rank: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// In words for the user.
    Refused(String),
    /// Comes with the host's memory file.
    Welcome {
        size: u32,
        program: u32,
        universe: u32,
        hosts: u32,
    },
    /// The rank is in the job already, so this is a program that it started: a job of its own.
    Alone,
    Done,
    Value(Vec<u8>),
}

/// For names and secrets that nobody can guess. Panics rather than give one that anybody can.
pub fn random_word() -> u64 {
    getrandom::u64().expect("the system allows neither getrandom nor /dev/urandom; allow one")
}

fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    tutti_stdio::reserve_standard_descriptors();
    let flags = flags | SocketFlags::CLOEXEC;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

/// The launcher's socket. Neither it nor its links ever block.
pub struct Listener {
    socket: OwnedFd,
    name: String,
}

impl Listener {
    /// Listens under a random name.
    pub fn new() -> io::Result<Self> {
        let name = format!("tutti-{:016x}{:016x}", random_word(), random_word());
        let socket = socket(SocketFlags::NONBLOCK)?;
        net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
        net::listen(&socket, i32::MAX)?;
        Ok(Self { socket, name })
    }

    /// For [`SOCKET_VARIABLE`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next caller, if one waits. Another user's is hung up on.
    pub fn accept(&self) -> io::Result<Option<Link>> {
        match net::accept_with(&self.socket, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            Ok(socket) => Ok(Link::with_same_user(socket).ok()),
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::CONNABORTED) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// One end of a connection.
pub struct Link(OwnedFd);

impl Link {
    /// A rank's end, whose calls block.
    pub fn connect(name: &str) -> io::Result<Self> {
        let socket = socket(SocketFlags::empty())?;
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
        retry_on_intr(|| net::connect(&socket, &address))?;
        Self::with_same_user(socket)
    }

    /// Two ends, whose calls block.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        tutti_stdio::reserve_standard_descriptors();
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (ours, theirs) = net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        Ok((Self(ours), theirs))
    }

    pub fn with_same_user(socket: OwnedFd) -> io::Result<Self> {
        if !tutti_credentials::of_peer(&socket)?.is_this_user {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(Self(socket))
    }

    /// The process at the other end.
    pub fn process(&self) -> Option<rustix::process::Pid> {
        rustix::process::Pid::from_raw(tutti_credentials::of_peer(&self.0).ok()?.process?)
    }

    /// Sends a short request and waits a while for any answer. It allocates nothing, so a signal
    /// handler may call it.
    pub fn send_from_handler(&self, request: &Request) -> io::Result<()> {
        let mut room = [0; 1024];
        let packet =
            postcard::to_slice(request, &mut room).map_err(|_| io::ErrorKind::InvalidData)?;
        net::sockopt::set_socket_timeout(
            &self.0,
            net::sockopt::Timeout::Recv,
            Some(HANDLER_PATIENCE),
        )?;
        net::send(&self.0, packet, SendFlags::NOSIGNAL)?;
        Ok(net::recv(&self.0, &mut [0], RecvFlags::empty()).map(drop)?)
    }

    /// Sends unless the other end is far behind with its reading, and says whether it did.
    pub fn offer(&self, request: &Request) -> bool {
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        let packet = postcard::to_allocvec(request).ok().filter(|it| it.len() <= MAX_PACKET);
        packet.is_some_and(|packet| net::send(&self.0, &packet, flags).is_ok())
    }

    pub fn send(&self, message: &impl Serialize, file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let packet =
            postcard::to_allocvec(message).map_err(|why| io::Error::other(why.to_string()))?;
        if packet.len() > MAX_PACKET {
            return Err(io::Error::other(format!("a message may have at most {MAX_PACKET} bytes")));
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let parts = [IoSlice::new(&packet)];
        retry_on_intr(|| net::sendmsg(&self.0, &parts, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// The next message, and the file that came with it. `UnexpectedEof` once the other end is gone.
    pub fn receive<M: DeserializeOwned>(&self) -> io::Result<(M, Option<OwnedFd>)> {
        let mut packet = vec![0; MAX_PACKET];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let parts = &mut [IoSliceMut::new(&mut packet)];
            net::recvmsg(&self.0, parts, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other("too many files are open; raise `ulimit -n`"));
        }
        let message = postcard::from_bytes(&packet[..received.bytes])
            .map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why.to_string()))?;
        Ok((message, file))
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_packet_is_refused_or_survives_the_trip(packet in prop::collection::vec(prop_oneof![0..9u8, any::<u8>()], 1..99)) {
            let (ours, theirs) = Link::pair()?;
            net::send(&theirs, &packet, SendFlags::empty())?;
            if let Ok((request, _)) = ours.receive::<Request>() {
                Link(theirs).send(&request, None)?;
                prop_assert_eq!(ours.receive::<Request>()?.0, request);
            }
        }
    }
}
