//! TCP over IPv4 and IPv6. Two ranks connect when one first sends; their messages then share one
//! connection, and long ones are spread over any further interfaces that they have in common.

mod card;
mod connection;
mod connector;
mod frame;
mod incoming;
mod interfaces;
mod network;
mod outgoing;
mod pace;
mod params;
mod puts;
mod sockets;

use card::Card;
use interfaces::Interfaces;
use network::Network;
use params::Params;
use tutti_abi::btl::{Abilities, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::{Error, Host, Outcome, Peer, Sleep};

tutti_abi::export! {
    btl "tcp": Tcp, params Params,
    about "TCP over IPv4 and IPv6",
    priority "100",
    channels "true",
    reach "network",
}

struct Tcp {
    network: Network,
    interfaces: Interfaces,
    limits: Limits,
    host: Host,
}

impl Btl for Tcp {
    fn open(host: Host) -> Result<Self, Error> {
        let (params, job) = (Params::read(&host), host.surroundings());
        let interfaces = Interfaces::find(&params, job)?;
        // Two ranks may dial each other at once, at each of their addresses.
        let each = interfaces.chosen.len() * params.links + 1;
        sockets::allow_for(u64::from(job.ranks) * each as u64);
        let limits = Limits {
            eager_limit: params.eager_limit,
            direct_min: 0,
            ..Limits::new(Abilities::ORDERED | Abilities::PUT, params.max_send_size)
        };
        Ok(Self { network: Network::new(host, params, &interfaces)?, interfaces, limits, host })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        if peer == self.host.surroundings().me {
            return Err("it does not lead from a rank to itself; btl self does".into());
        }
        let card = self.host.lookup(peer).ok_or("the peer has not opened it")?;
        let card = Card::from_bytes(&card).ok_or("the peer has another version of it")?;
        let is_here = card.stack == self.interfaces.stack && card.stack != 0;
        let paths = self.interfaces.paths_to(&card.doors, is_here || self.host.is_local(peer));
        if paths.is_empty() {
            let addresses: Vec<_> =
                card.doors.iter().map(|door| door.address.to_string()).collect();
            return Err(format!(
                "each of the peer's addresses ({}) is this host's too, or of an IP version that is not \
                 in use here. Choose interfaces with btl_tcp_if_include",
                addresses.join(", ")
            )
            .into());
        }
        self.network.learn(peer, card, paths);
        Ok(self.limits)
    }

    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        self.network.send(to, header, payload)
    }

    #[inline]
    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        self.network.poll(Some(sink))
    }

    fn arm(&mut self) -> Sleep {
        self.network.arm()
    }

    unsafe fn register(&mut self, peer: Peer, region: &mut Region) -> Outcome {
        self.network.puts.register(peer, region);
        Outcome::DONE
    }

    fn deregister(&mut self, region: &Region) {
        self.network.puts.deregister(region);
    }

    unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.network.put(to, transfer) }
    }

    fn part(&mut self, peer: Peer, failed: bool) -> bool {
        self.network.part(peer, failed)
    }

    fn pause(&mut self) -> Outcome {
        if self.network.pause() { Outcome::DONE } else { Outcome::PENDING }
    }

    fn close(&mut self) -> bool {
        self.network.close()
    }
}
