//! A request's time inside UCX: describing it, and completing it when UCX calls back.

use crate::tag;
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use tutti_abi::pml::{ReceiveRequest, RequestId, SendRequest};
use tutti_abi::raw::Request;
use tutti_abi::{Host, Outcome, Peer};
use ucx_sys::*;

/// The places in a request's private words: one more than a receive's key in
/// [`Session::receives`], and the [`Session`].
const RECEIVE: usize = 0;
const SESSION: usize = 1;

/// What callbacks need. It lasts for ever.
pub struct Session {
    pub ucp: Ucp,
    pub host: Host,
    /// The datatype of [`crate::scattered`].
    pub scattered: u64,
    /// Pending operations other than receives.
    pub outgoing: Cell<usize>,
    /// UCX does not end a receive whose sender has failed, so they are listed to be cancelled.
    pub receives: RefCell<Slab<Receive>>,
    pub failed: RefCell<Vec<Peer>>,
}

#[derive(Clone, Copy)]
pub struct Receive {
    peer: Peer,
    worker: Handle,
    /// UCX's request.
    operation: Handle,
}

/// The arguments with which UCX is to start a request.
pub struct Arguments {
    pub data: *mut u8,
    pub count: usize,
    pub params: RequestParams,
}

impl Session {
    /// Starts anything but a receive. `call` returns what UCX's function did.
    #[inline(always)]
    pub fn start(&'static self, request: NonNull<Request>, call: impl FnOnce(Arguments) -> Handle) {
        self.outgoing.set(self.outgoing.get() + 1);
        if let Some(status) = status_of(call(self.describe(request, on_done as _))) {
            self.finish(request, status);
        }
    }

    #[inline(always)]
    pub fn start_receive(
        &'static self,
        request: ReceiveRequest,
        worker: Handle,
        call: impl FnOnce(Arguments) -> Handle,
    ) {
        let (peer, request) = (request.envelope().peer, request.into_raw());
        let mut arguments = self.describe(request, on_received as _);
        // Older releases give the tag and length of a message that is at hand only to a callback.
        arguments.params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        let started = call(arguments);
        // SAFETY: even if it has completed, its owner cannot take it back before this returns.
        unsafe {
            match status_of(started) {
                None if (*request.as_ptr()).outcome != Outcome::PENDING => {}
                None => {
                    let receive = Receive { peer, worker, operation: started };
                    (*request.as_ptr()).private[RECEIVE] =
                        self.receives.borrow_mut().insert(receive) + 1;
                    if self.failed.borrow().contains(&peer) {
                        self.withdraw(receive);
                    }
                }
                Some(status) => (*request.as_ptr()).outcome = self.outcome(peer, status),
            }
        }
    }

    /// Does nothing unless it is a receive.
    pub fn cancel(&self, id: RequestId) {
        let receive = id.private[RECEIVE].checked_sub(1).map(|key| self.receives.borrow()[key]);
        receive.into_iter().for_each(|receive| self.withdraw(receive));
    }

    /// Ends the receives from `peer` that no message has matched, now and from now on.
    pub fn abandon(&self, peer: Peer) {
        self.failed.borrow_mut().push(peer);
        let receives: Vec<_> = self.receives.borrow().iter().map(|(_, receive)| *receive).collect();
        receives.into_iter().filter(|it| it.peer == peer).for_each(|it| self.withdraw(it));
    }

    #[cold]
    fn withdraw(&self, receive: Receive) {
        // SAFETY: it is listed, and so pending on that worker.
        unsafe { (self.ucp.ucp_request_cancel)(receive.worker, receive.operation) }
    }

    #[inline(always)]
    fn describe(&'static self, request: NonNull<Request>, callback: *const c_void) -> Arguments {
        let request = request.as_ptr();
        let mut params = RequestParams {
            op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            cb: callback,
            user_data: request.cast(),
            ..Default::default()
        };
        // SAFETY: the request is pending, and its token was given up for this pointer.
        unsafe {
            (*request).private = [0, ptr::from_ref(self).expose_provenance()];
            let buffer = &raw mut (*request).buffer;
            if (*buffer).layout.is_null() {
                return Arguments { data: (*buffer).base, count: (*buffer).len, params };
            }
            params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            params.datatype = self.scattered;
            Arguments { data: buffer.cast(), count: 1, params }
        }
    }

    #[inline(always)]
    fn finish(&self, request: NonNull<Request>, status: Status) {
        self.outgoing.set(self.outgoing.get() - 1);
        // SAFETY: UCX has done with the request, which happens once.
        let request = unsafe { SendRequest::from_raw(request) };
        let outcome = self.outcome(request.envelope().peer, status);
        request.complete(outcome)
    }

    #[inline(always)]
    fn outcome(&self, peer: Peer, status: Status) -> Outcome {
        match status {
            UCS_OK => Outcome::DONE,
            UCS_ERR_MESSAGE_TRUNCATED => Outcome::TRUNCATED,
            UCS_ERR_CANCELED if self.failed.borrow().contains(&peer) => Outcome::PEER_FAILED,
            UCS_ERR_CANCELED => Outcome::CANCELLED,
            UCS_ERR_NO_MEMORY => Outcome::NO_MEMORY,
            _ => self.fail(peer, &format!("UCX cannot move a message: {}", self.ucp.words(status))),
        }
    }

    #[cold]
    pub fn fail(&self, peer: Peer, reason: &str) -> Outcome {
        if peer == Peer::ANY {
            self.host.fatal(reason);
        }
        self.host.peer_failed(peer, reason);
        Outcome::PEER_FAILED
    }

    /// # Safety
    /// `user_data` came from [`Self::describe`], and its request is pending.
    #[inline(always)]
    unsafe fn behind(user_data: Handle) -> (&'static Self, NonNull<Request>) {
        // SAFETY: the caller's promise.
        unsafe {
            let request = NonNull::new_unchecked(user_data.cast::<Request>());
            (&*ptr::with_exposed_provenance(request.as_ref().private[SESSION]), request)
        }
    }
}

unsafe extern "C" fn on_done(operation: Handle, status: Status, user_data: Handle) {
    // SAFETY: UCX calls back once, with what it was given and its own finished request.
    unsafe {
        let (session, request) = Session::behind(user_data);
        session.finish(request, status);
        (session.ucp.ucp_request_free)(operation);
    }
}

unsafe extern "C" fn on_received(
    operation: Handle,
    status: Status,
    message: *const TagInfo,
    user_data: Handle,
) {
    // SAFETY: as for `on_done`, and `message` is filled in if one matched.
    unsafe {
        let (session, request) = Session::behind(user_data);
        if let Some(key) = request.as_ref().private[RECEIVE].checked_sub(1) {
            session.receives.borrow_mut().remove(key);
        }
        let mut request = ReceiveRequest::from_raw(request);
        let peer = request.envelope().peer;
        if matches!(status, UCS_OK | UCS_ERR_MESSAGE_TRUNCATED) {
            request.set_message(tag::unpack((*message).sender_tag, peer), (*message).length);
        }
        request.complete(session.outcome(peer, status));
        (session.ucp.ucp_request_free)(operation);
    }
}
