//! Wraps the new transport in all the mischief that its contract allows: it delays and reorders
//! messages and transfers, and refuses room and memory, at random from a seed.

use crate::Datagrams;
use tutti_abi::btl::{Abilities, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::{Error, Host, Outcome, Peer, Sleep};

unsafe extern "C" {
    fn process_vm_readv(id: i32, own: &[u64; 2], _: u64, other: &[u64; 2], _: u64, _: u64)
    -> isize;
    fn process_vm_writev(
        id: i32,
        own: &[u64; 2],
        _: u64,
        other: &[u64; 2],
        _: u64,
        _: u64,
    ) -> isize;
}

/// It takes no more off the wire while it delays this many, since a transport's buffers are finite. Or a
/// request to pause could wait behind any amount of data.
const HELD: usize = 32;

enum Delayed {
    Message(Peer, Header, Vec<u8>),
    Transfer { is_put: bool, transfer: Transfer },
}

pub struct Chaos {
    wire: Datagrams,
    delayed: Vec<Delayed>,
    state: u64,
}

impl Chaos {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn transfer(&mut self, is_put: bool, transfer: &Transfer) -> Outcome {
        match self.below(8) {
            0 => Outcome::NO_ROOM,
            1 => Outcome::DECLINED,
            2 => carry_out(is_put, transfer),
            _ => {
                self.delayed.push(Delayed::Transfer { is_put, transfer: *transfer });
                Outcome::PENDING
            }
        }
    }
}

/// A region's key is its owner's process id.
fn carry_out(is_put: bool, transfer: &Transfer) -> Outcome {
    let own = [transfer.local.address + transfer.local_offset, transfer.len];
    let other = [transfer.remote.address + transfer.remote_offset, transfer.len];
    let copy = if is_put { process_vm_writev } else { process_vm_readv };
    // SAFETY: both regions are valid until the transfer ends.
    let moved = unsafe { copy(transfer.remote.key[0] as i32, &own, 1, &other, 1, 0) };
    assert_eq!(moved, transfer.len as isize, "it needs cross-memory attach");
    Outcome::DONE
}

impl Btl for Chaos {
    fn open(host: Host) -> Result<Self, Error> {
        let seed = std::env::var("CHAOS_SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
        host.keep_polling(std::env::var_os("CHAOS_IS_BUSY").is_some());
        let state = seed << 32 | u64::from(host.surroundings().me.0);
        Ok(Self { wire: Datagrams::open(host)?, delayed: Vec::new(), state })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        let limits =
            Limits::new(Abilities::PUT | Abilities::GET, self.wire.reach(peer)?.max_payload);
        Ok(Limits { eager_limit: 3 * limits.max_payload, direct_min: 0, ..limits })
    }

    fn send(&mut self, to: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        self.wire.stalled = true;
        if self.below(6) == 0 { Outcome::NO_ROOM } else { self.wire.send(to, header, payload) }
    }

    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        let delayed = &mut self.delayed;
        let has_come = delayed.len() < HELD
            && self.wire.receive(|from, header, payload| {
                delayed.push(Delayed::Message(from, header, payload.to_vec()))
            });
        // The more there are, the likelier that one is let go.
        let chosen = self.below(self.delayed.len() + 4);
        if chosen >= self.delayed.len() {
            return has_come;
        }
        match self.delayed.swap_remove(chosen) {
            Delayed::Message(from, header, payload) => _ = sink.deliver(from, header, &payload),
            Delayed::Transfer { is_put, transfer } => {
                sink.completed(transfer.token, carry_out(is_put, &transfer))
            }
        }
        true
    }

    fn arm(&mut self) -> Sleep {
        if self.delayed.is_empty() { self.wire.arm() } else { Sleep::NOT_NOW }
    }

    unsafe fn register(&mut self, _: Peer, region: &mut Region) -> Outcome {
        region.key[0] = std::process::id().into();
        if self.below(4) == 0 || region.len > 1 << 30 { Outcome::DECLINED } else { Outcome::DONE }
    }

    unsafe fn put(&mut self, _: Peer, transfer: &Transfer) -> Outcome {
        self.transfer(true, transfer)
    }

    unsafe fn get(&mut self, _: Peer, transfer: &Transfer) -> Outcome {
        self.transfer(false, transfer)
    }
}
