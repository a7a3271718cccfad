//! What `mpiexec` and its ranks say to each other.
//!
//! The launcher listens on an abstract Unix socket, which leaves no file behind and is found by
//! name, so that wrapper scripts may close descriptors. Each side checks that the other is the same
//! user. A rank sends one [`Request`] at a time, a packet each, and waits for its [`Reply`].
#![forbid(unsafe_code)]

pub mod spawn;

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
/// Holds it instead where another launcher has started the rank, and `mpiexec` only watches over it.
/// Such a *keeper* has the one rank 0, and hears of `Join`, `Abort` and `Finalize`.
pub const KEEPER_VARIABLE: &str = "TUTTI_KEEPER";
/// Comes with it, and says where each rank is, in the form of PMI's `PMI_process_mapping`.
pub const MAPPING_VARIABLE: &str = "TUTTI_PROCESS_MAPPING";
/// Holds the rank that the launcher gave a process.
pub const RANK_VARIABLE: &str = "TUTTI_RANK";
/// Rises with any change to the messages. `Join` and `Refused` keep their form and stay first.
pub const VERSION: u32 = 2;
/// The longest packet.
pub const MAX_PACKET: usize = 32 << 10;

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
    /// Comes last.
    Finalize,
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
    },
    /// The rank is in the job already, so this is a program that it started: a job of its own.
    Alone,
    Done,
    Value(Vec<u8>),
}

fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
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
        let mut random = [0; 16];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
        let name = format!("tutti-{:032x}", u128::from_ne_bytes(random));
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
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (ours, theirs) = net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        Ok((Self(ours), theirs))
    }

    pub fn with_same_user(socket: OwnedFd) -> io::Result<Self> {
        if net::sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(Self(socket))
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
