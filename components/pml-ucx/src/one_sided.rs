//! Puts, gets and atomics. All go through one worker, so that one flush covers a peer.

use crate::context::handle_from;
use crate::operation::{Arguments, OPERAND, Session};
use std::ptr::null_mut;
use tutti_abi::Outcome;
use tutti_abi::pml::{Access, AccessKind, ReceiveRequest, SendRequest};
use ucx_sys::*;

/// The oldest UCX known to get fetching AND, OR and XOR right. 1.13.1 ignores their operand.
const SOUND_BITWISE_ATOMICS: (u32, u32) = (1, 22);

/// The way to one peer's memory.
pub struct Remote {
    pub session: &'static Session,
    pub endpoint: Handle,
}

impl Remote {
    pub fn attach(&self, key: &[u8]) -> Result<u64, String> {
        let (ucp, mut unpacked) = (self.session.ucp, null_mut());
        // SAFETY: the endpoint is live, and by the interface's contract its peer made the key.
        let status =
            unsafe { (ucp.ucp_ep_rkey_unpack)(self.endpoint, key.as_ptr(), &mut unpacked) };
        ucp.check(status, "use a remote key").map(|()| unpacked.expose_provenance() as u64)
    }

    pub fn put(&self, access: Access, request: SendRequest) {
        if request.data().address().is_none() {
            return request.complete(Outcome::DECLINED);
        }
        let (put, key) = (self.session.ucp.ucp_put_nbx, handle_from(access.attached));
        // SAFETY: the endpoint and key are live, and the data lasts until completion.
        self.session.start(request.into_raw(), |it| unsafe {
            put(self.endpoint, it.data, it.count, access.address, key, &it.params)
        })
    }

    pub fn fetch(&self, access: Access, request: ReceiveRequest) {
        let operation = match access.kind {
            _ if request.room().address().is_none() => None,
            AccessKind::GET => return self.get(access, request),
            AccessKind::ADD => Some(UCP_ATOMIC_OP_ADD),
            AccessKind::AND | AccessKind::OR | AccessKind::XOR
                if self.session.ucp.version() < SOUND_BITWISE_ATOMICS =>
            {
                None
            }
            AccessKind::AND => Some(UCP_ATOMIC_OP_AND),
            AccessKind::OR => Some(UCP_ATOMIC_OP_OR),
            AccessKind::XOR => Some(UCP_ATOMIC_OP_XOR),
            AccessKind::SWAP => Some(UCP_ATOMIC_OP_SWAP),
            AccessKind::COMPARE_AND_SWAP => Some(UCP_ATOMIC_OP_CSWAP),
            _ => None,
        };
        match operation.filter(|_| matches!(request.room().len(), 4 | 8)) {
            Some(operation) => self.atomic(operation, access, request),
            None => request.complete(Outcome::DECLINED),
        }
    }

    pub fn flush(&self, request: SendRequest) {
        let flush = self.session.ucp.ucp_ep_flush_nbx;
        // SAFETY: the endpoint is live.
        self.session.start(request.into_raw(), |it| unsafe { flush(self.endpoint, &it.params) })
    }

    fn get(&self, access: Access, request: ReceiveRequest) {
        let (get, key) = (self.session.ucp.ucp_get_nbx, handle_from(access.attached));
        // SAFETY: the endpoint and key are live, and the room lasts until completion.
        self.session.start(request.into_raw(), |it| unsafe {
            get(self.endpoint, it.data, it.count, access.address, key, &it.params)
        })
    }

    fn atomic(&self, operation: u32, access: Access, request: ReceiveRequest) {
        let width = request.room().len();
        let mut value = access.operand;
        if operation == UCP_ATOMIC_OP_CSWAP {
            // UCX takes the new value from where it will leave the old one.
            match width {
                4 => request.room().write(&(value as u32).to_ne_bytes()),
                _ => request.room().write(&value.to_ne_bytes()),
            }
            value = access.expected;
        }
        let (atomic, key) = (self.session.ucp.ucp_atomic_op_nbx, handle_from(access.attached));
        let request = request.into_raw();
        self.session.start(request, |Arguments { data, mut params, .. }| {
            params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            (params.datatype, params.reply_buffer) = ((width as u64) << UCP_DATATYPE_SHIFT, data);
            // SAFETY: as for a get. UCX may read the operand at any time until completion, so it is
            // in a word of the request.
            unsafe {
                let operand = (&raw mut (*request.as_ptr()).private[OPERAND]).cast::<u64>();
                if width == 4 {
                    operand.cast::<u32>().write(value as u32)
                } else {
                    operand.write(value)
                }
                atomic(self.endpoint, operation, operand.cast(), 1, access.address, key, &params)
            }
        })
    }
}
