//! Messages from a rank to itself: a queue for short ones, one copy for long ones.

mod params;

use params::Params;
use tutti_abi::btl::{Abilities, Btl, Header, Limits, Payload, Region, Sink, Transfer};
use tutti_abi::{Counter, CounterKind, Error, Host, Outcome, Peer, Sleep, Source, copy_bytes};

tutti_abi::export! {
    btl "self": Loopback, params Params,
    about "Messages from a rank to itself",
    priority "65536",
    channels "true",
    reach "self",
}

const MAX_PAYLOAD: usize = 16 << 10;
/// A payload up to this long is queued with no call, if the queue need not grow.
const SHORT: usize = 32;
/// Beyond this many queued bytes the queue grows no more, and the sender is told to poll, which empties it.
const QUEUE_BYTES: usize = 64 << 10;

struct Loopback {
    me: Peer,
    params: Params,
    /// Each message's header, and where its payload ends in `payloads`.
    messages: Vec<(Header, usize)>,
    payloads: Vec<u8>,
    bytes_sent: Counter,
}

impl Btl for Loopback {
    fn open(host: Host) -> Result<Self, Error> {
        Ok(Self {
            me: host.surroundings().me,
            params: Params::read(&host),
            messages: Vec::new(),
            payloads: Vec::new(),
            bytes_sent: host.counter("bytes_sent", CounterKind::TOTAL, "Bytes moved"),
        })
    }

    fn reach(&mut self, peer: Peer) -> Result<Limits, Error> {
        if peer != self.me {
            return Err("it reaches only the rank itself".into());
        }
        let limits = Limits::new(Abilities::ORDERED | Abilities::GET, MAX_PAYLOAD);
        Ok(Limits { eager_limit: self.params.eager_limit, direct_min: 0, ..limits })
    }

    #[inline(always)]
    fn send(&mut self, _: Peer, header: Header, payload: Payload<'_>) -> Outcome {
        let (len, start) = (payload.len(), self.payloads.len());
        let has_room = self.payloads.capacity() - start >= SHORT
            && self.messages.len() != self.messages.capacity();
        let Some(bytes) = payload.as_slice() else { return self.queue(header, *payload) };
        if len > SHORT || !has_room {
            return self.queue_slice(header, bytes);
        }
        self.messages.push((header, start + len));
        // SAFETY: there is room for the bytes.
        unsafe {
            copy_bytes(bytes.as_ptr(), self.payloads.as_mut_ptr().add(start), len);
            self.payloads.set_len(start + len);
        }
        self.bytes_sent.add(len);
        Outcome::DONE
    }

    #[inline]
    fn poll(&mut self, sink: &mut Sink<'_>) -> bool {
        !self.messages.is_empty() && self.deliver_all(sink)
    }

    fn arm(&mut self) -> Sleep {
        if self.messages.is_empty() { Sleep::UNTIL_WOKEN } else { Sleep::NOT_NOW }
    }

    fn pause(&mut self) -> Outcome {
        Outcome::DONE
    }

    unsafe fn register(&mut self, _: Peer, _: &mut Region) -> Outcome {
        Outcome::DONE
    }

    unsafe fn get(&mut self, _: Peer, transfer: &Transfer) -> Outcome {
        let from = (transfer.remote.address + transfer.remote_offset) as *const u8;
        let to = (transfer.local.address + transfer.local_offset) as *mut u8;
        // SAFETY: both regions are valid, and both are in this process.
        unsafe { std::ptr::copy(from, to, transfer.len as usize) };
        self.bytes_sent.add(transfer.len as usize);
        Outcome::DONE
    }
}

impl Loopback {
    /// [`Self::queue`] with its arguments in registers, which spares the short path a stack frame.
    #[inline(never)]
    fn queue_slice(&mut self, header: Header, bytes: &[u8]) -> Outcome {
        self.queue(header, bytes.into())
    }

    fn queue(&mut self, header: Header, payload: Source<'_>) -> Outcome {
        if self.payloads.len() + size_of_val(self.messages.as_slice()) > QUEUE_BYTES {
            return Outcome::NO_ROOM;
        }
        self.payloads.reserve(SHORT);
        payload.append_to(&mut self.payloads);
        self.messages.push((header, self.payloads.len()));
        self.bytes_sent.add(payload.len());
        Outcome::DONE
    }

    #[inline(never)]
    fn deliver_all(&mut self, sink: &mut Sink<'_>) -> bool {
        let mut start = 0;
        for (header, end) in self.messages.drain(..) {
            sink.deliver(self.me, header, &self.payloads[start..end]);
            start = end;
        }
        self.payloads.clear();
        true
    }
}
