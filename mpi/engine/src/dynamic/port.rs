//! Ports: sockets at which a group waits for another.
//!
//! A name is `tutti/SECRET/SOCKET`, and for other hosts `/PORT/ADDRESS,...`. A caller gives the
//! secret, waits to be told that its turn has come, and confirms that it is still there.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use socket2::{Domain, SockAddr, Socket, Type};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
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
    /// With the values of the standard's hints.
    Network {
        address: Option<String>,
        port: Option<String>,
    },
}

pub struct Port {
    pub name: String,
    secret: String,
    listeners: Vec<Socket>,
    is_shut: AtomicBool,
}

fn listen(address: &SockAddr) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    if address.domain() == Domain::IPV6 {
        socket.set_only_v6(false)?;
    }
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
        if let Scope::Network { address, port } = scope {
            let unfit = |key| io::Error::other(format!("the hint {key} is not valid"));
            let port = port.map_or(Ok(0), |it| it.parse()).map_err(|_| unfit("ip_port"))?;
            let given = address.map(|it| it.parse::<IpAddr>().map_err(|_| unfit("ip_address")));
            let at = |address: IpAddr| listen(&SocketAddr::new(address, port).into());
            let (listener, addresses) = match given.transpose()? {
                Some(address) => (at(address)?, vec![address]),
                None => {
                    let anywhere = at(Ipv6Addr::UNSPECIFIED.into());
                    (anywhere.or_else(|_| at(Ipv4Addr::UNSPECIFIED.into()))?, own_addresses()?)
                }
            };
            name += &format!("/{}/", listener.local_addr()?.as_socket().map_or(0, |it| it.port()));
            for address in addresses.iter().map(|address| format!("{address},")) {
                if name.len() + address.len() <= LONGEST_NAME {
                    name += &address;
                }
            }
            listeners.push(listener);
        }
        Ok(Self { name, secret, listeners, is_shut: false.into() })
    }

    /// Makes every [`Self::accept`] fail, those that wait already too.
    pub fn shut(&self) {
        self.is_shut.store(true, SeqCst);
        self.listeners.iter().for_each(|listener| drop(listener.shutdown(Shutdown::Both)));
    }

    pub fn accept(&self, limit: Option<Duration>) -> io::Result<OwnedFd> {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        while !self.is_shut.load(SeqCst) {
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

/// Those that other hosts may be able to reach.
fn own_addresses() -> io::Result<Vec<IpAddr>> {
    let all = if_addrs::get_if_addrs()?.into_iter();
    let mut usable: Vec<_> = all.filter(|it| !it.is_loopback() && !it.is_link_local()).collect();
    usable.sort_by_key(|it| (!it.is_oper_up(), it.ip().is_ipv6()));
    Ok(usable.iter().map(if_addrs::Interface::ip).collect())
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
    let (own, mut tried) = (own_addresses()?, vec!["this host".to_owned()]);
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
    let mut socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.connect_timeout(address, PATIENCE)?;
    socket.set_read_timeout(Some(limit.max(Duration::from_millis(1))))?;
    socket.write_all(secret.as_bytes())?;
    socket.read_exact(&mut [0])?;
    socket.write_all(&[1]).map(|()| socket)
}
