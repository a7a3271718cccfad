//! A PML in C. It has requests as bare pointers.

use crate::{CHost, Open, Opened, Own, bytes_at, entry, exported, slice_at};
use std::ffi::c_int;
use std::ptr::NonNull;
use tutti_abi::btl::{Header, Limits, Receiver};
use tutti_abi::pml::{Envelope, Pml, Probed, ReceiveRequest, RequestId, SendRequest};
use tutti_abi::{Error, Host, Outcome, Peer, Sleep, Target, raw};

type Request = NonNull<raw::Request>;

#[repr(C)]
pub struct Entries {
    pub open: Open,
    pub send: Option<unsafe extern "C" fn(Own, Request)>,
    pub receive: Option<unsafe extern "C" fn(Own, Request)>,
    pub probe: Option<unsafe extern "C" fn(Own, Envelope, bool, &mut Probed) -> Outcome>,
    pub receive_claimed: Option<unsafe extern "C" fn(Own, u64, Request)>,
    pub cancel: Option<unsafe extern "C" fn(Own, *mut raw::Request)>,
    pub progress: Option<unsafe extern "C" fn(Own) -> bool>,
    pub arm: Option<unsafe extern "C" fn(Own) -> Sleep>,
    pub close: Option<unsafe extern "C" fn(Own) -> bool>,
}

pub struct CPml(Opened<Entries>);

/// [`RequestId::number`] is its address, which `cancel` makes a pointer again.
fn exposed(request: Request) -> Request {
    request.expose_provenance();
    request
}

impl Pml for CPml {
    fn open(host: Host) -> Result<Self, Error> {
        let matches = |it: &Entries| {
            it.send.and(it.receive).and(it.probe).and(it.receive_claimed).and(it.cancel)
        };
        let is_whole =
            |it: &Entries| matches(it).and(it.progress).and(it.arm).and(it.close).is_some();
        Opened::new(host, |it: &Entries| (it.open, is_whole(it))).map(Self)
    }

    fn send(&mut self, request: SendRequest) {
        entry!(self.0, send(exposed(request.into_raw())))
    }

    fn receive(&mut self, request: ReceiveRequest) {
        entry!(self.0, receive(exposed(request.into_raw())))
    }

    fn probe(&mut self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome> {
        let mut found = Probed { envelope: wanted, len: 0, message: 0 };
        match entry!(self.0, probe(wanted, claim, &mut found)) {
            Outcome::PENDING => Ok(None),
            outcome => outcome.into_result().map(|()| Some(found)),
        }
    }

    fn receive_claimed(&mut self, message: u64, request: ReceiveRequest) {
        entry!(self.0, receive_claimed(message, exposed(request.into_raw())))
    }

    fn cancel(&mut self, request: RequestId) {
        entry!(self.0, cancel(std::ptr::with_exposed_provenance_mut(request.number())))
    }

    fn progress(&mut self) -> bool {
        entry!(self.0, progress())
    }

    fn arm(&mut self) -> Sleep {
        entry!(self.0, arm())
    }

    fn close(&mut self) -> bool {
        entry!(self.0, close())
    }
}

type Deliver = unsafe extern "C" fn(Own, Peer, Header, *const u8, usize) -> bool;

struct CReceiver(Deliver, Own);

impl Receiver for CReceiver {
    fn deliver(&mut self, from: Peer, header: Header, payload: &[u8]) -> bool {
        // SAFETY: the promises in the header.
        unsafe { self.0(self.1, from, header, payload.as_ptr(), payload.len()) }
    }
}

exported! {
    fn tutti_request_envelope(request: &raw::Request) -> Envelope {
        request.envelope
    }

    fn tutti_request_len(request: &raw::Request) -> usize {
        request.buffer.len
    }

    fn tutti_request_address(request: &raw::Request) -> *mut u8 {
        Target::from_raw(request.buffer).address().unwrap_or_default()
    }

    fn tutti_request_is_synchronous(request: &raw::Request) -> bool {
        request.flags & raw::Request::SYNCHRONOUS != 0
    }

    fn tutti_request_read(send: &raw::Request, offset: usize, to: *mut u8, len: usize) {
        bytes_at(to, len).copy_from(tutti_abi::Source::from_raw(send.buffer).slice(offset, len))
    }

    fn tutti_request_write(receive: &raw::Request, offset: usize, from: *const u8, len: usize) {
        let (room, offset) = (Target::from_raw(receive.buffer), offset.min(receive.buffer.len));
        let len = len.min(room.len() - offset);
        room.slice(offset, len).write(slice_at(from, len))
    }

    fn tutti_request_finish(receive: Request, message: Envelope, len: usize) {
        let mut receive = ReceiveRequest::from_raw(receive);
        receive.set_message(message, len);
        receive.finish()
    }

    fn tutti_request_complete(request: Request, outcome: Outcome) {
        SendRequest::from_raw(request).complete(outcome)
    }

    fn tutti_route(host: &CHost, peer: Peer, limits: *mut Limits) -> c_int {
        let Some((number, found)) = host.transports().route(peer) else { return -1 };
        limits.write(found);
        number as c_int
    }

    fn tutti_send_by(host: &CHost, btl: c_int, to: Peer, header: Header, payload: *const u8, len: usize) -> Outcome {
        host.transports().get(btl as usize).send(to, header, slice_at(payload, len).into())
    }

    fn tutti_poll_btls(host: &CHost, deliver: Deliver, own: Own) -> bool {
        host.transports().poll(&mut CReceiver(deliver, own))
    }

    fn tutti_arm_btls(host: &CHost) -> Sleep {
        host.transports().arm()
    }
}
