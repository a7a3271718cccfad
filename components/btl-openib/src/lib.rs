//! InfiniBand and RoCE, through libibverbs.
//!
//! A peer has a [`link`]; a link has a [`rail`] for each pair of ports; a rail has a lane, which is a
//! reliable queue pair, for each receive queue that it [uses](lanes). A message is copied once, into a [`packet`], which
//! waits in the link's backlog for credit, then in a lane's overflow queue for room on the device,
//! and is kept until the device confirms it, in case another rail has to take over.

mod card;
mod connector;
mod counters;
mod credit_table;
mod fabric;
mod lanes;
mod link;
mod memory;
mod open_port;
mod packet;
mod params;
mod ports;
mod progress;
mod queues;
mod rail;
mod ring;
mod transfer;
mod wire;

use fabric::Fabric;
use link::{Endpoint, Upcalls};
use memory::{NotPinned, Pinned};
use params::Params;
use std::os::fd::AsFd;
use transfer::{Job, RegionKey};
use tutti_abi::btl::{Atomic, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::tracing::warn;
use tutti_abi::{Error, Host, Outcome, Peer, PeerMap, Sleep};
use tutti_support::{CacheLimits, Pin, Registry, WaitList};
use tutti_verbs::{Access, Completion};

tutti_abi::export! {
    btl "openib": OpenIb, params Params,
    about "InfiniBand and RoCE through libibverbs",
    priority "1024",
    reach "network",
    needs_path "/dev/infiniband",
    needs_library "libibverbs.so.1",
}

struct OpenIb {
    /// First, so that queue pairs are gone before the memory that they use.
    links: Links,
    /// Peers whose links have work left over.
    busy: WaitList,
    registry: Registry<Pinned>,
    fabric: Fabric,
    scratch: [Completion; open_port::BATCH],
    is_closing: bool,
}

impl Btl for OpenIb {
    fn open(host: Host) -> Result<Self, Error> {
        let fabric = Fabric::open(host).inspect_err(|error| {
            // There is an adapter, so to fall back on another transport in silence would mislead.
            if let Some(tutti_verbs::Error::LockedMemory { .. }) = error.downcast_ref() {
                warn!("{error}");
            }
        })?;
        for open_port in &fabric.open_ports {
            host.watch(open_port.completions.as_fd());
            host.watch(open_port.port.device.events());
        }
        host.publish(bytemuck::bytes_of(&fabric.card));
        // Peers must be answered even while the program computes, or they would give up.
        host.poll_now_and_then();
        let Params { reg_cache_entries: entries, reg_cache_size: bytes, .. } = fabric.params;
        let registry = Registry::new(&host, CacheLimits { entries, bytes });
        let (links, busy, scratch) = Default::default();
        Ok(Self { links, busy, registry, fabric, scratch, is_closing: false })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        Ok(self.links.meet(&self.fabric, peer)?.limits)
    }

    #[inline]
    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        let outcome = self.links.of(to).send(&mut self.fabric, header, *payload);
        self.attend_to(to);
        outcome
    }

    #[inline]
    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        self.progress(&mut Upcalls::new(Some(sink)))
    }

    fn arm(&mut self) -> Sleep {
        self.prepare_to_sleep()
    }

    unsafe fn register(&mut self, _: Peer, region: &mut Region) -> Outcome {
        if region.len == 0 {
            return Outcome::DECLINED;
        }
        let (devices, base, len) = (&self.fabric.devices, region.address as _, region.len as usize);
        // SAFETY: the PML opens this memory to the peer. Once it has taken that back, peers have no
        // reason to use the keys.
        let pin = |_| unsafe { Pinned::new(devices, base, len, Access::Remote) };
        match self.registry.acquire(region, |held| pin(held).map(Pin::Reusable).map_err(NotPinned))
        {
            Ok(entry) => {
                let remote = self.registry.get(entry).remote_keys;
                region.key = bytemuck::cast(RegionKey { remote, entry: entry as u64, unused: 0 });
                Outcome::DONE
            }
            Err(NotPinned(error)) => {
                self.fabric.note_pinning_failure(&error);
                Outcome::DECLINED
            }
        }
    }

    fn deregister(&mut self, region: &Region) {
        self.registry.release(RegionKey::of(region).entry as usize);
    }

    unsafe fn put(&mut self, to: Peer, transfer: &Transfer) -> Outcome {
        self.transfer(to, transfer, true)
    }

    unsafe fn get(&mut self, from: Peer, transfer: &Transfer) -> Outcome {
        self.transfer(from, transfer, false)
    }

    unsafe fn atomic(&mut self, at: Peer, atomic: &Atomic) -> Outcome {
        let outcome = self.links.of(at).atomic(&mut self.fabric, atomic);
        self.attend_to(at);
        outcome
    }

    fn part(&mut self, peer: Peer, failed: bool) -> bool {
        let Some(link) = self.links.existing(peer) else { return true };
        if failed {
            link.abandon(&mut self.fabric);
            return true;
        }
        let is_closed = link.close(&mut self.fabric);
        match is_closed.then(|| self.links.0.remove(peer)).flatten() {
            Some(link) => link.dismantle(&mut self.fabric),
            None => self.attend_to(peer),
        }
        is_closed
    }

    fn close(&mut self) -> bool {
        self.is_closing = true;
        self.progress(&mut Upcalls::new(None));
        let mut closed = true;
        for peer in self.links.0.iter_mut().map(|(peer, _)| peer).collect::<Vec<_>>() {
            closed &= self.links.of(peer).close(&mut self.fabric);
            self.attend_to(peer);
        }
        closed
    }
}

impl OpenIb {
    fn transfer(&mut self, peer: Peer, transfer: &Transfer, is_put: bool) -> Outcome {
        let Transfer { local, remote, local_offset, remote_offset, len, token } = *transfer;
        if len == 0 {
            return Outcome::DONE;
        }
        let keys = self.registry.get(RegionKey::of(&local).entry as usize).local_keys;
        let local = (local.address + local_offset, keys);
        let remote = (remote.address + remote_offset, RegionKey::of(&remote).remote);
        let job = Job { is_put, local, remote, bytes_left: len, token };
        let outcome = self.links.of(peer).transfer(&mut self.fabric, job);
        self.attend_to(peer);
        outcome
    }
}

#[derive(Default)]
struct Links(PeerMap<Endpoint>);

impl Links {
    #[inline]
    fn of(&mut self, peer: Peer) -> &mut Endpoint {
        self.0.get_mut(peer).expect("`reach` or a hello comes first")
    }

    #[inline]
    fn existing(&mut self, peer: Peer) -> Option<&mut Endpoint> {
        self.0.get_mut(peer)
    }

    fn meet(&mut self, fabric: &Fabric, peer: Peer) -> Result<&mut Endpoint, Error> {
        if self.0.get(peer).is_none() {
            let link = Endpoint::new(fabric, peer)?;
            self.0.get_or_insert_with(peer, || link);
        }
        Ok(self.of(peer))
    }
}
