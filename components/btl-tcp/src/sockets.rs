//! Making sockets, and learning which are ready.

use crate::params::Params;
use rustix::event::{Timespec, epoll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// Which socket an event is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Connection(usize),
    Listener(usize),
    Caller(usize),
    Dial(usize),
}

impl Token {
    fn to_word(self) -> u64 {
        match self {
            Self::Connection(key) => (key as u64) << 2,
            Self::Listener(key) => (key as u64) << 2 | 1,
            Self::Caller(key) => (key as u64) << 2 | 2,
            Self::Dial(key) => (key as u64) << 2 | 3,
        }
    }

    fn from_word(word: u64) -> Self {
        [Self::Connection, Self::Listener, Self::Caller, Self::Dial][(word & 3) as usize](
            (word >> 2) as usize,
        )
    }
}

/// An event may be stale, so whoever handles one must allow for a socket that is not ready.
pub struct Readiness(OwnedFd);

impl Readiness {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Starts to watch a socket, or changes how.
    pub fn watch(&self, socket: impl AsFd, token: Token, writing: bool) -> io::Result<()> {
        let data = epoll::EventData::new_u64(token.to_word());
        let flags = epoll::EventFlags::IN
            | if writing { epoll::EventFlags::OUT } else { epoll::EventFlags::empty() };
        Ok(epoll::modify(&self.0, &socket, data, flags)
            .or_else(|_| epoll::add(&self.0, &socket, data, flags))?)
    }

    pub fn unwatch(&self, stream: &TcpStream) {
        let _ = epoll::delete(&self.0, stream);
    }

    /// Closing alone is not enough, since a forked child may hold the socket too.
    pub fn discard(&self, stream: TcpStream) {
        self.unwatch(&stream);
        let _ = stream.shutdown(std::net::Shutdown::Both);
    }

    pub fn collect(&self, ready: &mut Vec<Token>) {
        let mut room = [const { MaybeUninit::uninit() }; 64];
        if let Ok((events, _)) = epoll::wait(&self.0, &mut room, Some(&Timespec::default())) {
            ready.extend(events.iter().map(|event| Token::from_word(event.data.u64())));
        }
    }
}

/// Listens on `ip`, at a port within the user's range.
pub fn listen(ip: IpAddr, params: &Params) -> io::Result<TcpListener> {
    let (least, count, name) = match ip {
        IpAddr::V4(_) => (params.port_min_v4, params.port_range_v4, "v4"),
        IpAddr::V6(_) => (params.port_min_v6, params.port_range_v6, "v6"),
    };
    let range = least as u16..=(least + count - 1).min(u16::MAX.into()) as u16;
    let attempt = |port| {
        let address = SocketAddr::new(ip, port);
        let socket = new_socket(address, params)?;
        socket.set_reuse_address(port != 0)?;
        socket.bind(&address.into())?;
        socket.listen(i32::MAX)?;
        Ok::<TcpListener, io::Error>(socket.into())
    };
    // The kernel's own pick saves a search, where it will do.
    let any = attempt(0)?;
    if range.contains(&any.local_addr()?.port()) {
        return Ok(any);
    }
    range.clone().find_map(|port| attempt(port).ok()).ok_or_else(|| {
        let (first, last) = range.into_inner();
        io::Error::other(format!(
            "no port from {first} to {last} is free. Raise btl_tcp_port_range_{name}"
        ))
    })
}

/// Starts to connect. The socket becomes writable when that has ended, well or badly.
pub fn dial(address: SocketAddr, params: &Params) -> io::Result<TcpStream> {
    let socket = new_socket(address, params)?;
    match socket.connect(&address.into()) {
        Err(error)
            if error.raw_os_error() != Some(rustix::io::Errno::INPROGRESS.raw_os_error()) =>
        {
            Err(error)
        }
        _ => Ok(socket.into()),
    }
}

/// An accepted socket inherits these options from its listener.
fn new_socket(address: SocketAddr, params: &Params) -> io::Result<Socket> {
    tutti_stdio::reserve_standard_descriptors();
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    // Half of the time passes in silence, and the rest in probes.
    let half = params.link_timeout.as_secs().min(30_000) / 2;
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(half));
    let interval = Duration::from_secs(half.div_ceil(6));
    let retries = (half / interval.as_secs()) as u32;
    socket.set_tcp_keepalive(&probes.with_interval(interval).with_retries(retries))?;
    if params.sndbuf > 0 {
        socket.set_send_buffer_size(params.sndbuf)?;
    }
    if params.rcvbuf > 0 {
        socket.set_recv_buffer_size(params.rcvbuf)?;
    }
    choose_congestion_control(&socket, &params.congestion)?;
    Ok(socket)
}

fn choose_congestion_control(socket: &Socket, name: &str) -> io::Result<()> {
    if name != "auto" {
        return socket.set_tcp_congestion(name.as_bytes()).map_err(|why| {
            let list = "the sysctl net.ipv4.tcp_allowed_congestion_control";
            io::Error::other(format!("btl_tcp_congestion is {name}: {why}; {list} has the choices"))
        });
    }
    if socket.tcp_congestion().is_ok_and(|current| current.starts_with(b"bbr")) {
        // Every user may have Reno. If even that fails, BBR is only slower.
        let _ = socket.set_tcp_congestion(b"cubic").or_else(|_| socket.set_tcp_congestion(b"reno"));
    }
    Ok(())
}

/// Whether the peer's host has left data or probes unanswered for longer than `limit`.
///
/// The kernel sends no keep-alive while it has data to send. Its own time limit for that would also
/// end a connection whose reader is merely slow.
pub fn has_gone_silent(stream: &TcpStream, limit: Duration) -> bool {
    // SAFETY: zeros are a valid `tcp_info`, and the kernel writes no more than its size.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let (place, mut len) = ((&raw mut info).cast(), size_of_val(&info) as libc::socklen_t);
        libc::getsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut len);
        info
    };
    let is_unanswered = info.tcpi_retransmits > 1 || info.tcpi_probes > 1;
    is_unanswered && Duration::from_millis(info.tcpi_last_ack_recv.into()) > limit
}

/// Whether the peer's host has all that was written, or the connection has failed.
pub fn is_acknowledged(stream: &TcpStream) -> bool {
    let mut unacknowledged: libc::c_int = 0;
    // SAFETY: this request writes one `int`.
    unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &mut unacknowledged) };
    unacknowledged == 0
}

/// Raises the soft limit on files, as far as the hard one allows, so that `connections` take none of
/// the descriptors that the program was given.
pub fn allow_for(connections: u64) {
    let limit = getrlimit(Resource::Nofile);
    let raised = |current: u64| (current + connections).min(limit.maximum.unwrap_or(u64::MAX));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(raised), ..limit });
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// `Ok(0)` for a socket that is not ready, which is no error.
pub fn unless_busy(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => Ok(0),
        other => Ok(other?),
    }
}

/// Reads what has come, which may be nothing. The end of the stream is an error.
#[inline]
pub fn read(stream: &TcpStream, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    match rustix::net::recv(stream, room, rustix::net::RecvFlags::empty()) {
        Ok((_, 0)) => {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"))
        }
        result => unless_busy(result.map(|(_, len)| len)),
    }
}

/// Reads towards a total of `wanted` bytes in `bytes`, and returns how many came.
pub fn read_up_to(stream: &TcpStream, bytes: &mut Vec<u8>, wanted: usize) -> io::Result<usize> {
    let missing = wanted - bytes.len();
    bytes.reserve(missing);
    let len = read(stream, &mut bytes.spare_capacity_mut()[..missing])?;
    // SAFETY: the kernel has just written that many bytes of the spare room.
    unsafe { bytes.set_len(bytes.len() + len) };
    Ok(len)
}

/// Writes as much as the socket takes, which may be nothing.
#[inline]
pub fn write(stream: &TcpStream, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
    write_corked(stream, parts, false)
}

/// If `corked`, the kernel holds back a packet that is not full, until a plain write or [`uncork`].
#[inline]
pub fn write_corked(
    stream: &TcpStream,
    parts: &[io::IoSlice<'_>],
    corked: bool,
) -> io::Result<usize> {
    use rustix::net::{SendFlags, send, sendmsg};
    let flags = SendFlags::NOSIGNAL | if corked { SendFlags::MORE } else { SendFlags::empty() };
    unless_busy(match parts {
        [only] => send(stream, only, flags),
        _ => sendmsg(stream, parts, &mut Default::default(), flags),
    })
}

/// Setting this option sends what is held back, though it was set already.
pub fn uncork(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)
}
