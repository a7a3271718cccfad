//! A request's time inside UCX: describing it, and completing it when UCX calls back.

use crate::context::Context;
use crate::devices::DeviceTypes;
use crate::inbox::Inbox;
use crate::{flow, tag};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use tutti_abi::pml::{Entry, EntryKind, ReceiveRequest, RequestId, SendRequest};
use tutti_abi::raw::Request;
use tutti_abi::{Host, Outcome, Peer, Source};
use ucx_sys::*;

/// The places in a request's private words: one more than a receive's key in
/// [`Session::receives`], and the [`Session`]. An atomic is never cancelled, and keeps its operand in
/// the first.
const RECEIVE: usize = 0;
pub const OPERAND: usize = 0;
const SESSION: usize = 1;

/// What one worker's callbacks need. It lasts for ever.
pub struct Session {
    pub ucp: &'static Ucp,
    pub host: Host,
    pub worker: Handle,
    pub inbox: &'static Inbox,
    /// The datatype of [`crate::scattered`].
    scattered: u64,
    device_types: DeviceTypes,
    /// Pending operations other than receives, with what each counts as in a backlog.
    outgoing: RefCell<FxHashMap<NonNull<Request>, EntryKind>>,
    /// The total [`flow::cost`] of the messages received. It wraps.
    pub received: Cell<u64>,
    /// UCX does not end a receive whose sender has failed, so they are listed to be cancelled.
    receives: RefCell<Slab<Receive>>,
    failed: RefCell<Vec<Peer>>,
}

#[derive(Clone, Copy)]
struct Receive {
    peer: Peer,
    is_awaited: bool,
    request: NonNull<Request>,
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
    pub fn new(context: &Context, host: Host, worker: Handle, inbox: &'static Inbox) -> Self {
        let (outgoing, received, receives, failed) = Default::default();
        let Context { ucp, scattered, device_types, .. } = *context;
        Self {
            ucp,
            host,
            worker,
            inbox,
            scattered,
            device_types,
            outgoing,
            received,
            receives,
            failed,
        }
    }

    #[inline(always)]
    pub fn progress(&self) -> bool {
        // SAFETY: the worker is live, and this thread alone may enter it.
        unsafe { (self.ucp.ucp_worker_progress)(self.worker) != 0 }
    }

    /// Starts a one-sided access. `call` returns what UCX's function did.
    #[inline(always)]
    pub fn start(&'static self, request: NonNull<Request>, call: impl FnOnce(Arguments) -> Handle) {
        self.start_as(EntryKind::IN_FLIGHT, request, call)
    }

    #[inline(always)]
    pub fn start_send(&'static self, request: SendRequest, call: impl FnOnce(Arguments) -> Handle) {
        self.start_as(EntryKind::SEND, request.into_raw(), call)
    }

    #[inline(always)]
    fn start_as(
        &'static self,
        kind: EntryKind,
        request: NonNull<Request>,
        call: impl FnOnce(Arguments) -> Handle,
    ) {
        match status_of(call(self.describe(request, on_done as _, false))) {
            Some(status) => self.finish(request, status),
            // SAFETY: even if it has completed, its owner cannot take it back before this returns.
            None if unsafe { request.as_ref() }.outcome != Outcome::PENDING => {}
            None => _ = self.outgoing.borrow_mut().insert(request, kind),
        }
    }

    #[inline(always)]
    pub fn has_outgoing(&self) -> bool {
        !self.outgoing.borrow().is_empty()
    }

    pub fn pending_outgoing(&self) -> Vec<Entry> {
        // SAFETY: a request is listed only while it is pending.
        self.outgoing.borrow().iter().map(|(&it, &kind)| unsafe { entry_of(kind, it) }).collect()
    }

    pub fn pending_receives(&self) -> Vec<Entry> {
        // SAFETY: as above.
        let entry = |(_, it): (_, &Receive)| unsafe { entry_of(EntryKind::RECEIVE, it.request) };
        self.receives.borrow().iter().map(entry).collect()
    }

    #[inline(always)]
    pub fn start_receive(
        &'static self,
        request: ReceiveRequest,
        call: impl FnOnce(Arguments) -> Handle,
    ) {
        let (peer, is_awaited) = (request.envelope().peer, request.is_awaited());
        let request = request.into_raw();
        let mut arguments = self.describe(request, on_received as _, true);
        // Older releases give the tag and length of a message that is at hand only to a callback.
        arguments.params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        let started = call(arguments);
        // SAFETY: even if it has completed, its owner cannot take it back before this returns.
        unsafe {
            match status_of(started) {
                None if (*request.as_ptr()).outcome != Outcome::PENDING => {}
                None => {
                    let receive = Receive { peer, is_awaited, request, operation: started };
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

    /// Returns whether it is a receive, and does nothing if not.
    pub fn cancel(&self, id: RequestId) -> bool {
        let receive = id.private[RECEIVE].checked_sub(1).map(|key| self.receives.borrow()[key]);
        receive.inspect(|&receive| self.withdraw(receive)).is_some()
    }

    /// Those that pending receives name, or only the receives that the program blocks on.
    pub fn senders(&self, only_awaited: bool) -> Vec<Peer> {
        let receives = self.receives.borrow();
        receives
            .iter()
            .filter(|(_, it)| it.is_awaited || !only_awaited)
            .map(|(_, it)| it.peer)
            .collect()
    }

    pub fn has_failed(&self, peer: Peer) -> bool {
        self.failed.borrow().contains(&peer)
    }

    /// Ends the receives from `peer` that no message has matched, now and from now on.
    pub fn abandon(&self, peer: Peer) {
        self.failed.borrow_mut().push(peer);
        let receives: Vec<_> = self.receives.borrow().iter().map(|(_, receive)| *receive).collect();
        receives.into_iter().filter(|it| it.peer == peer).for_each(|it| self.withdraw(it));
    }

    #[cold]
    fn withdraw(&self, receive: Receive) {
        // SAFETY: it is listed, and so not freed.
        unsafe { (self.ucp.ucp_request_cancel)(self.worker, receive.operation) }
    }

    #[inline(always)]
    fn describe(
        &'static self,
        request: NonNull<Request>,
        callback: *const c_void,
        is_receive: bool,
    ) -> Arguments {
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
            if let Some((data, memory_type)) =
                self.device_types.take(self.ucp, Source::from_raw(*buffer), is_receive)
            {
                params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
                return Arguments {
                    data,
                    count: (*buffer).len,
                    params: RequestParams { memory_type, ..params },
                };
            }
            params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            params.datatype = self.scattered;
            Arguments { data: buffer.cast(), count: 1, params }
        }
    }

    #[inline(always)]
    fn finish_receive(&self, request: NonNull<Request>, status: Status, message: Option<TagInfo>) {
        // SAFETY: UCX has done with the request, which happens once.
        let mut request = unsafe { ReceiveRequest::from_raw(request) };
        if let Some(key) = request.id().private[RECEIVE].checked_sub(1) {
            self.receives.borrow_mut().remove(key);
        }
        let peer = request.envelope().peer;
        if let Some(message) = message {
            self.received.set(self.received.get().wrapping_add(flow::cost(message.length)));
            request.set_message(tag::unpack(message.sender_tag, peer), message.length);
        }
        request.complete(self.outcome(peer, status));
    }

    #[inline(always)]
    fn finish(&self, request: NonNull<Request>, status: Status) {
        // SAFETY: UCX has done with the request, which happens once.
        let request = unsafe { SendRequest::from_raw(request) };
        let outcome = self.outcome(request.envelope().peer, status);
        request.complete(outcome)
    }

    #[inline(always)]
    pub fn outcome(&self, peer: Peer, status: Status) -> Outcome {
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
}

/// # Safety
/// The request is pending.
unsafe fn entry_of(kind: EntryKind, request: NonNull<Request>) -> Entry {
    // SAFETY: the caller's promise.
    let Request { envelope, buffer, .. } = unsafe { request.as_ref() };
    Entry { kind, envelope: *envelope, len: buffer.len }
}

/// `received` is given for a receive, and holds the message if one matched.
///
/// # Safety
/// The arguments are those of UCX's one callback for a request from [`Session::describe`].
#[inline(always)]
unsafe fn called_back(
    operation: Handle,
    status: Status,
    user_data: Handle,
    received: Option<Option<TagInfo>>,
) {
    // SAFETY: the caller's promise.
    let (session, request) = unsafe {
        let request = NonNull::new_unchecked(user_data.cast::<Request>());
        (&*ptr::with_exposed_provenance::<Session>(request.as_ref().private[SESSION]), request)
    };
    match received {
        Some(message) => session.finish_receive(request, status, message),
        None => {
            session.outgoing.borrow_mut().remove(&request);
            session.finish(request, status)
        }
    }
    // SAFETY: UCX has done with it.
    unsafe { (session.ucp.ucp_request_free)(operation) }
}

unsafe extern "C" fn on_done(operation: Handle, status: Status, user_data: Handle) {
    // SAFETY: UCX calls back once, with what it was given and its own finished request.
    unsafe { called_back(operation, status, user_data, None) }
}

unsafe extern "C" fn on_received(
    operation: Handle,
    status: Status,
    message: *const TagInfo,
    user_data: Handle,
) {
    let has_matched = matches!(status, UCS_OK | UCS_ERR_MESSAGE_TRUNCATED);
    // SAFETY: as for `on_done`, and `message` is filled in if one matched.
    unsafe { called_back(operation, status, user_data, Some(has_matched.then(|| *message))) }
}
