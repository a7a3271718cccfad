//! The raw table of a [`Btl`].

use super::{Btl, Payload, Sink};
use crate::Source;
use crate::boundary::{self, answer};
use crate::raw::*;

/// The raw table through which the core calls `B`.
pub fn table<B: Btl>() -> BtlTable {
    BtlTable {
        open: open::<B>,
        reach: reach::<B>,
        send: send::<B>,
        send_buffer: send_buffer::<B>,
        poll: poll::<B>,
        arm: arm::<B>,
        register: register::<B>,
        deregister: deregister::<B>,
        put: put::<B>,
        get: get::<B>,
        part: part::<B>,
        atomic: atomic::<B>,
        pause: pause::<B>,
        register_device: register_device::<B>,
        close: close::<B>,
    }
}

boundary::entries! {
    fn open<B: Btl>(host: HostHandle) -> Answer<Instance> {
        boundary::open(host, B::open)
    }

    fn reach<B: Btl>(btl: Instance, peer: Peer) -> Answer<Limits> {
        answer(btl.get_mut::<B>().reach(peer))
    }

    fn send<B: Btl>(btl: Instance, to: Peer, header: Header, data: *const u8, len: usize) -> Outcome {
        let payload = Source::from_raw(Buffer::contiguous(data.cast_mut(), len));
        btl.get_mut::<B>().send(to, header, Payload(payload))
    }

    fn send_buffer<B: Btl>(btl: Instance, to: Peer, header: Header, data: *const Buffer) -> Outcome {
        btl.get_mut::<B>().send(to, header, Payload(Source::from_raw(*data)))
    }

    fn poll<B: Btl>(btl: Instance, sink: *const RawSink) -> bool {
        btl.get_mut::<B>().poll(&mut Sink(&*sink))
    }

    fn arm<B: Btl>(btl: Instance) -> Sleep {
        btl.get_mut::<B>().arm()
    }

    fn register<B: Btl>(btl: Instance, peer: Peer, region: *mut Region) -> Outcome {
        btl.get_mut::<B>().register(peer, &mut *region)
    }

    fn register_device<B: Btl>(
        btl: Instance, peer: Peer, region: *mut Region, kind: MemoryKind, device: u32,
    ) -> Outcome {
        btl.get_mut::<B>().register_device(peer, &mut *region, (kind, device))
    }

    fn deregister<B: Btl>(btl: Instance, region: *const Region) {
        btl.get_mut::<B>().deregister(&*region)
    }

    fn put<B: Btl>(btl: Instance, to: Peer, transfer: *const Transfer) -> Outcome {
        btl.get_mut::<B>().put(to, &*transfer)
    }

    fn get<B: Btl>(btl: Instance, from: Peer, transfer: *const Transfer) -> Outcome {
        btl.get_mut::<B>().get(from, &*transfer)
    }

    fn atomic<B: Btl>(btl: Instance, at: Peer, atomic: *const Atomic) -> Outcome {
        btl.get_mut::<B>().atomic(at, &*atomic)
    }

    fn part<B: Btl>(btl: Instance, peer: Peer, failed: bool) -> Outcome {
        if btl.get_mut::<B>().part(peer, failed) { Outcome::DONE } else { Outcome::PENDING }
    }

    fn pause<B: Btl>(btl: Instance) -> Outcome {
        btl.get_mut::<B>().pause()
    }

    fn close<B: Btl>(btl: Instance) -> Outcome {
        boundary::close(btl, B::close)
    }
}
