//! Ports: sockets at which a group waits for another.
//!
//! A name is `tutti/SECRET/SOCKET`, and for other hosts `/PORT/ADDRESS,...`. A caller gives the
//! secret, waits to be told that its turn has come, and confirms that it is still there.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use socket2::{SockAddr, Socket, Type};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tutti_core::random_word;

/// What the shortest `MPI_MAX_PORT_NAME` of any interface leaves room for.
const LONGEST_NAME: usize = 255;
/// For a caller to speak, or an address to answer.
const PATIENCE: Duration = Duration::from_secs(5);

pub enum Scope {
    Host,
    /// Also at these addresses. A `port` of zero is any that is free.
    Network {
        addresses: Vec<IpAddr>,
        port: u16,
    },
}

pub struct Port {
    pub name: String,
    secret: String,
    listeners: Vec<Socket>,
    is_shut: AtomicBool,
}

fn new_socket(address: &SockAddr) -> io::Result<Socket> {
    tutti_stdio::reserve_standard_descriptors();
    Socket::new(address.domain(), Type::STREAM, None)
}

/// Listens at the same port on each of `addresses` that can be bound.
fn listen_on_all(addresses: &[IpAddr], wanted: u16) -> io::Result<Vec<(SocketAddr, Socket)>> {
    let (mut bound, mut failure) = (Vec::<(SocketAddr, Socket)>::new(), None);
    for &address in addresses {
        let port = bound.first().map_or(wanted, |(first, _)| first.port());
        match listen(&SocketAddr::new(address, port).into()) {
            Ok(socket) => bound.extend(socket.local_addr()?.as_socket().map(|at| (at, socket))),
            Err(why) if why.kind() == io::ErrorKind::AddrInUse && port != wanted => {
                return listen_on_all(addresses, wanted);
            }
            Err(why) => failure = Some(why),
        }
    }
    failure.filter(|_| bound.is_empty()).map_or(Ok(bound), Err)
}

fn listen(address: &SockAddr) -> io::Result<Socket> {
    let socket = new_socket(address)?;
    socket.bind(address)?;
    socket.listen(i32::MAX)?;
    socket.set_nonblocking(true).map(|()| socket)
}

fn local_address(name: &str) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0tutti-port-{name}"))
}

impl Port {
    pub fn open(scope: Scope) -> io::Result<Self> {
        let secret = format!("{:016x}{:016x}", random_word(), random_word());
        let socket = format!("{:016x}", random_word());
        let mut listeners = vec![listen(&local_address(&socket)?)?];
        let mut name = format!("tutti/{secret}/{socket}");
        if let Scope::Network { addresses, port } = scope {
            for (at, listener) in listen_on_all(&addresses, port)? {
                if listeners.len() == 1 {
                    name += &format!("/{}/", at.port());
                }
                let address = format!("{},", at.ip());
                if name.len() + address.len() <= LONGEST_NAME {
                    name += &address;
                    listeners.push(listener);
                }
            }
        }
        Ok(Self { name, secret, listeners, is_shut: false.into() })
    }

    pub fn is_shut(&self) -> bool {
        self.is_shut.load(SeqCst)
    }

    /// Makes every [`Self::accept`] fail, those that wait already too.
    pub fn shut(&self) {
        self.is_shut.store(true, SeqCst);
        self.listeners.iter().for_each(|listener| drop(listener.shutdown(Shutdown::Both)));
    }

    pub fn accept(&self, limit: Option<Duration>) -> io::Result<OwnedFd> {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        while !self.is_shut() {
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            let mut polled: Vec<_> =
                self.listeners.iter().map(|it| PollFd::new(it, PollFlags::IN)).collect();
            if retry_on_intr(|| poll(&mut polled, left.as_ref()))? == 0 {
                return Err(io::Error::other("nobody connected within the timeout"));
            }
            for listener in &self.listeners {
                match listener.accept() {
                    Ok((caller, _)) if self.admit(&caller).is_ok() => return Ok(caller.into()),
                    Err(why) if why.raw_os_error() == Some(libc::EMFILE) => return Err(why),
                    _ => {}
                }
            }
        }
        Err(io::Error::other("the port was closed"))
    }

    fn admit(&self, mut caller: &Socket) -> io::Result<()> {
        let mut given = [0; 32];
        caller.set_read_timeout(Some(PATIENCE))?;
        caller.read_exact(&mut given)?;
        // Every byte is looked at, so that the time taken does not tell how many were right.
        if given.iter().zip(self.secret.bytes()).fold(0, |wrong, (a, b)| wrong | (a ^ b)) != 0 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        caller.write_all(&[1])?;
        caller.read_exact(&mut [0])
    }
}

/// Waits for at most `limit` to be accepted.
pub fn connect(name: &str, limit: Duration) -> io::Result<OwnedFd> {
    let no_port = || io::Error::other(format!("{name:?} is not a name that MPI_Open_port gave"));
    let (secret, socket, port, hosts) = match name.trim().split('/').collect::<Vec<_>>()[..] {
        ["tutti", secret, socket] => (secret, socket, 0, ""),
        ["tutti", secret, socket, port, hosts] => {
            (secret, socket, port.parse().map_err(|_| no_port())?, hosts)
        }
        _ => return Err(no_port()),
    };
    let (own, mut tried) = (super::interfaces::own_addresses()?, vec!["this host".to_owned()]);
    // An address that this host has too, as with every host's docker0, would lead back here.
    let others = hosts.split(',').filter_map(|it| it.parse().ok()).filter(|it| !own.contains(it));
    let others = others.map(|address: IpAddr| SockAddr::from(SocketAddr::new(address, port)));
    for address in std::iter::once(local_address(socket)?).chain(others) {
        match knock(&address, secret, limit) {
            Ok(socket) => return Ok(socket.into()),
            Err(why) if why.kind() == io::ErrorKind::WouldBlock => {
                return Err(io::Error::other(format!(
                    "nobody called MPI_Comm_accept on the port within {limit:?}; to wait longer, \
                     give the hint timeout or raise mpi_connect_timeout"
                )));
            }
            Err(why) => tried.extend(address.as_socket().map(|at| format!("{at} ({why})"))),
        }
    }
    Err(io::Error::other(format!("the port is closed or out of reach; tried {}", tried.join(", "))))
}

fn knock(address: &SockAddr, secret: &str, limit: Duration) -> io::Result<Socket> {
    let mut socket = new_socket(address)?;
    socket.connect_timeout(address, PATIENCE)?;
    socket.set_read_timeout(Some(limit.max(Duration::from_millis(1))))?;
    socket.write_all(secret.as_bytes())?;
    socket.read_exact(&mut [0])?;
    socket.write_all(&[1]).map(|()| socket)
}
