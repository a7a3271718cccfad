//! A transport for Tutti: datagrams over Unix sockets, between the ranks of one host.
//!
//! Put your own wire in their place. `cargo doc --open` shows each method's contract.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use tutti_abi::btl::{Abilities, Btl, Header, Limits, Payload, Sink};
use tutti_abi::tracing::info;
use tutti_abi::{Counter, CounterKind, Error, Host, Outcome, Peer, Sleep};

tutti_abi::export! {
    btl "example": Datagrams, params Params,
    about "Datagrams over Unix sockets",
    // Above shared memory's 65536, so that it wins.
    priority "70000",
    reach "host",
}

tutti_abi::params! {
    struct Params {
        /// Longest datagram. Longer ones mean fewer system calls.
        max_send_size: Bytes = "16k", min "128", max "64k";
    }
}

/// A datagram begins with these words: the receiver's secret, the sender, and the header's two.
const PREAMBLE: usize = 4 * 8;
const LONGEST_DATAGRAM: usize = PREAMBLE + (64 << 10);

struct Datagrams {
    host: Host,
    params: Params,
    socket: UnixDatagram,
    /// Anyone on the host can send to the socket, but only the job's ranks know this.
    secret: u64,
    /// Each peer's socket and secret.
    peers: HashMap<Peer, (SocketAddr, u64)>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    stalled: bool,
    messages_sent: Counter,
}

impl Btl for Datagrams {
    fn open(host: Host) -> Result<Self, Error> {
        let mut random = [[0; 8]; 2];
        std::fs::File::open("/dev/urandom")?.read_exact(random.as_flattened_mut())?;
        let [name, secret] = random.map(u64::from_le_bytes);
        let socket = UnixDatagram::bind_addr(&address(name)?)?;
        socket.set_nonblocking(true)?;
        host.publish(random.as_flattened());
        host.watch(socket.as_fd());
        info!("receiving at {:?}", socket.local_addr()?);
        Ok(Self {
            host,
            params: Params::read(&host),
            socket,
            secret,
            peers: HashMap::new(),
            outgoing: Vec::new(),
            incoming: vec![0; LONGEST_DATAGRAM],
            stalled: false,
            messages_sent: host.counter("messages_sent", CounterKind::TOTAL, "Datagrams sent"),
        })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        if !self.host.is_local(peer) {
            return Err("the peer is on another host".into());
        }
        let published = self.host.lookup(peer).ok_or("the peer has not opened it")?;
        let [name, secret] = words(&published).ok_or("the peer has another version of it")?;
        self.peers.insert(peer, (address(name)?, secret));
        Ok(Limits::new(Abilities::ORDERED, self.params.max_send_size))
    }

    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        let (address, secret) = &self.peers[&to];
        let sender = self.host.identity(self.host.surroundings().me);
        self.outgoing.clear();
        self.outgoing.extend([*secret, sender, header.0, header.1].map(u64::to_le_bytes).concat());
        payload.append_to(&mut self.outgoing);
        match self.socket.send_to_addr(&self.outgoing, address) {
            Ok(_) => {
                self.messages_sent.add(1);
                Outcome::DONE
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.stalled = true;
                Outcome::NO_ROOM
            }
            Err(error) => {
                self.host.peer_failed(to, &error.to_string());
                Outcome::PEER_FAILED
            }
        }
    }

    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        self.receive(|from, header, payload| _ = sink.deliver(from, header, payload))
    }

    fn arm(&mut self) -> Sleep {
        // A datagram wakes the process through the watched socket, but room at a peer does not.
        if std::mem::take(&mut self.stalled) { Sleep::BRIEFLY } else { Sleep::UNTIL_WOKEN }
    }
}

impl Datagrams {
    /// Returns whether a datagram had come.
    fn receive(&mut self, deliver: impl FnOnce(Peer, Header, &[u8])) -> bool {
        let Ok(len) = self.socket.recv(&mut self.incoming) else { return false };
        if let Some([secret, sender, first, second]) = words(&self.incoming[..len])
            && secret == self.secret
            && let Some(from) = self.host.peer_with_identity(sender)
        {
            deliver(from, Header(first, second), &self.incoming[PREAMBLE..len]);
        }
        true
    }
}

fn address(name: u64) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("tutti-datagrams-{name:x}"))
}

/// The first `N` words of `bytes`.
fn words<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    Some(bytes.as_chunks().0.first_chunk()?.map(u64::from_le_bytes))
}
