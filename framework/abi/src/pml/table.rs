//! The raw table of a [`Pml`].

use super::{Pml, ReceiveRequest, RequestId, SendRequest};
use crate::boundary;
use crate::btl::bytes_at;
use crate::raw::*;
use abi_stable::std_types::{ROption, RSlice};
use std::ptr::NonNull;

/// The raw table through which the core calls `P`.
pub fn table<P: Pml>() -> PmlTable {
    PmlTable {
        open: open::<P>,
        bounds: bounds::<P>,
        send_now: send_now::<P>,
        send: send::<P>,
        receive: receive::<P>,
        probe: probe::<P>,
        receive_claimed: receive_claimed::<P>,
        cancel: cancel::<P>,
        progress: progress::<P>,
        arm: arm::<P>,
        close: close::<P>,
        recall: recall::<P>,
        part: part::<P>,
        abandon: abandon::<P>,
        revoke: revoke::<P>,
        backlog: backlog::<P>,
        one_sided: one_sided::<P>,
        register: register::<P>,
        deregister: deregister::<P>,
        attach: attach::<P>,
        detach: detach::<P>,
        access: access::<P>,
        flush: flush::<P>,
        errand,
    }
}

extern "C" fn errand(_: Instance) -> ROption<Errand> {
    ROption::RNone
}

boundary::entries! {
    fn open<P: Pml>(host: HostHandle) -> Answer<Instance> {
        boundary::open(host, P::open)
    }

    fn bounds<P: Pml>(pml: Instance) -> Bounds {
        pml.get::<P>().bounds()
    }

    fn send_now<P: Pml>(pml: Instance, to: Envelope, data: *const u8, len: usize) -> usize {
        let pml = pml.get_mut::<P>();
        if pml.send_now(to, bytes_at(data, len)) { pml.receipt() } else { 0 }
    }

    fn send<P: Pml>(pml: Instance, request: *mut Request) {
        pml.get_mut::<P>().send(SendRequest(NonNull::new_unchecked(request)))
    }

    fn receive<P: Pml>(pml: Instance, request: *mut Request) {
        pml.get_mut::<P>().receive(ReceiveRequest(NonNull::new_unchecked(request)))
    }

    fn probe<P: Pml>(pml: Instance, wanted: Envelope, claim: bool, found: *mut Probed) -> Outcome {
        match pml.get_mut::<P>().probe(wanted, claim) {
            Ok(Some(probed)) => {
                found.write(probed);
                Outcome::DONE
            }
            Ok(None) => Outcome::PENDING,
            Err(failure) => failure,
        }
    }

    fn receive_claimed<P: Pml>(pml: Instance, message: u64, request: *mut Request) {
        pml.get_mut::<P>().receive_claimed(message, ReceiveRequest(NonNull::new_unchecked(request)))
    }

    fn cancel<P: Pml>(pml: Instance, request: *mut Request) {
        pml.get_mut::<P>().cancel(RequestId::of(&*request))
    }

    fn progress<P: Pml>(pml: Instance) -> bool {
        pml.get_mut::<P>().progress()
    }

    fn arm<P: Pml>(pml: Instance) -> Sleep {
        pml.get_mut::<P>().arm()
    }

    fn close<P: Pml>(pml: Instance) -> Outcome {
        boundary::close(pml, P::close)
    }

    fn recall<P: Pml>(pml: Instance, request: *mut Request) {
        pml.get_mut::<P>().recall(SendRequest(NonNull::new_unchecked(request)))
    }

    fn part<P: Pml>(pml: Instance, peer: Peer) -> Outcome {
        if pml.get_mut::<P>().part(peer) { Outcome::DONE } else { Outcome::PENDING }
    }

    fn abandon<P: Pml>(pml: Instance, peer: Peer) {
        pml.get_mut::<P>().abandon(peer)
    }

    fn revoke<P: Pml>(pml: Instance, context: u32, outcome: Outcome) {
        pml.get_mut::<P>().revoke(context, outcome)
    }

    fn backlog<P: Pml>(pml: Instance) -> ROption<Backlog> {
        pml.get_mut::<P>().backlog().into()
    }

    fn one_sided<P: Pml>(pml: Instance) -> OneSided {
        pml.get::<P>().one_sided()
    }

    fn register<P: Pml>(pml: Instance, peer: Peer, base: *mut u8, len: usize) -> Answer<Registered> {
        pml.get_mut::<P>().register(peer, base, len).map_err(|why| why.to_string().into()).into()
    }

    fn deregister<P: Pml>(pml: Instance, handle: u64) {
        pml.get_mut::<P>().deregister(handle)
    }

    fn attach<P: Pml>(pml: Instance, peer: Peer, key: RSlice<'_, u8>) -> Answer<u64> {
        pml.get_mut::<P>().attach(peer, &key).map_err(|why| why.to_string().into()).into()
    }

    fn detach<P: Pml>(pml: Instance, attached: u64) {
        pml.get_mut::<P>().detach(attached)
    }

    fn access<P: Pml>(pml: Instance, access: Access, request: *mut Request) {
        let (pml, request) = (pml.get_mut::<P>(), NonNull::new_unchecked(request));
        match access.kind {
            AccessKind::PUT => pml.put(access, SendRequest(request)),
            _ => pml.fetch(access, ReceiveRequest(request)),
        }
    }

    fn flush<P: Pml>(pml: Instance, request: *mut Request) {
        Pml::flush(pml.get_mut::<P>(), SendRequest(NonNull::new_unchecked(request)))
    }
}
