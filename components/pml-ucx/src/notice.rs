//! The messages of [`crate::flow`] and [`crate::backlog`]. They are UCX's active messages, so they match
//! no receive.

use crate::inbox::{Event, Inbox};
use std::ptr::{null, null_mut};
use ucx_sys::*;

const HANDLER: u32 = 0;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Notice {
    pub kind: u64,
    pub sender: u64,
    pub figure: u64,
}

impl Notice {
    /// The sender has sent messages of that cost.
    pub const SENT: u64 = 0;
    /// The receiver has room for that much again.
    pub const CREDIT: u64 = 1;
    /// The [`Self::OFFER`]s that follow replace all earlier ones.
    pub const OFFERS: u64 = 2;
    /// The sender has a pending send with that tag.
    pub const OFFER: u64 = 3;
    /// To be answered on the worker of that number.
    pub const PING: u64 = 4;
    pub const PONG: u64 = 5;

    /// A failure is left for the endpoint's error handler to report.
    ///
    /// # Safety
    /// The endpoint is live, and this thread may enter its worker.
    pub unsafe fn send(self, ucp: &'static Ucp, endpoint: Handle) {
        let kept = Box::into_raw(Box::new((ucp, self)));
        let params = RequestParams {
            op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            cb: on_sent as _,
            user_data: kept.cast(),
            ..Default::default()
        };
        // SAFETY: the caller's promise, and the notice is kept until `on_sent`.
        unsafe {
            let send = ucp.ucp_am_send_nbx;
            let started = send(
                endpoint,
                HANDLER,
                (&raw const (*kept).1).cast(),
                size_of::<Self>(),
                null(),
                0,
                &params,
            );
            if let Some(status) = status_of(started) {
                on_sent(null_mut(), status, params.user_data);
            }
        }
    }
}

/// Has the notices that come to `worker` left in the inbox.
///
/// # Safety
/// The worker is live, and this thread may enter it.
pub unsafe fn listen(ucp: &Ucp, worker: Handle, inbox: &'static Inbox) -> Result<(), String> {
    let field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID
        | UCP_AM_HANDLER_PARAM_FIELD_CB
        | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    let handler = ActiveMessageHandler {
        field_mask,
        id: HANDLER,
        cb: Some(on_notice),
        arg: inbox.as_argument(),
        ..Default::default()
    };
    // SAFETY: the caller's promise.
    ucp.check(unsafe { (ucp.ucp_worker_set_am_recv_handler)(worker, &handler) }, "take messages")
}

unsafe extern "C" fn on_sent(request: Handle, _: Status, kept: Handle) {
    // SAFETY: `send` boxed it, and this is called once, with UCX's request if it made one.
    unsafe {
        let (ucp, _) = *Box::from_raw(kept.cast::<(&Ucp, Notice)>());
        if !request.is_null() {
            (ucp.ucp_request_free)(request);
        }
    }
}

unsafe extern "C" fn on_notice(
    inbox: Handle,
    header: *const u8,
    _: usize,
    _: Handle,
    _: usize,
    _: Handle,
) -> Status {
    // SAFETY: `listen` gave the argument, and the header of every message for this handler is a notice.
    unsafe {
        Inbox::from_argument(inbox).leave(Event::Notice(header.cast::<Notice>().read_unaligned()))
    };
    UCS_OK
}
