//! The raw table of a [`Pml`].

use super::{Pml, ReceiveRequest, RequestId, SendRequest};
use crate::boundary;
use crate::btl::bytes_at;
use crate::raw::*;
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
    }
}

boundary::entries! {
    fn open<P: Pml>(host: HostHandle) -> Answer<Instance> {
        boundary::open(host, P::open)
    }

    fn bounds<P: Pml>(pml: Instance) -> Bounds {
        pml.get::<P>().bounds()
    }

    fn send_now<P: Pml>(pml: Instance, to: Envelope, data: *const u8, len: usize) -> bool {
        pml.get_mut::<P>().send_now(to, bytes_at(data, len))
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
}
