//! Sends that were started without credit.
//!
//! UCX is given each as a synchronous send, so it ends when it is received, as the standard demands.
//! It also ends once credit has come and UCX has done with the data. Only a datatype's callbacks
//! tell of the latter, so a held send has a datatype of its own.

use crate::inbox::{Event, Inbox};
use crate::operation::Session;
use crate::{scattered, tag};
use std::collections::btree_map::{BTreeMap, Entry};
use tutti_abi::pml::{self, EntryKind, SendRequest};
use tutti_abi::raw::Buffer;
use tutti_abi::{Outcome, Peer};
use ucx_sys::*;

/// [`scattered`] takes the address of a [`Parcel`] for that of its buffer.
pub const OPS: GenericOps = GenericOps { finish: Some(on_packed), ..scattered::OPS };

/// The peer's number and the send's, which rises, so that a peer's sends lie together in order.
pub type Key = (u32, u64);

/// What UCX's callbacks are given.
#[repr(C)]
struct Parcel {
    buffer: Buffer,
    key: Key,
    inbox: &'static Inbox,
}

struct Send {
    request: SendRequest,
    is_packed: bool,
    has_credit: bool,
}

/// A send as UCX has it, which may outlast the program's request.
struct Operation {
    session: &'static Session,
    handle: Handle,
    _parcel: Box<Parcel>,
}

#[derive(Default)]
pub struct HeldSends {
    sends: BTreeMap<Key, Send>,
    operations: BTreeMap<Key, Operation>,
    started: u64,
}

impl HeldSends {
    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
    }

    pub fn pending(&self) -> impl Iterator<Item = pml::Entry> {
        self.sends.values().map(|Send { request, .. }| pml::Entry {
            kind: EntryKind::SEND,
            envelope: request.envelope(),
            len: request.data().len(),
        })
    }

    /// # Safety
    /// The endpoint is live and of that session's worker, which this thread may enter. `datatype`
    /// was made of [`OPS`].
    pub unsafe fn start(
        &mut self,
        (session, endpoint): (&'static Session, Handle),
        (datatype, flags): (u64, u32),
        request: SendRequest,
    ) {
        self.started += 1;
        let (to, key) = (request.envelope(), (request.envelope().peer.0, self.started));
        let mut parcel =
            Box::new(Parcel { buffer: *request.data().raw(), key, inbox: session.inbox });
        let address = &raw mut *parcel;
        let fields =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_DATATYPE;
        let params = RequestParams {
            op_attr_mask: fields | flags,
            cb: on_ended as _,
            user_data: address.cast(),
            datatype,
            ..Default::default()
        };
        let send = session.ucp.ucp_tag_send_sync_nbx;
        // SAFETY: the caller's promise. The data lasts until it is packed, and the parcel to the end.
        let handle = unsafe { send(endpoint, address.cast(), 1, tag::pack(to), &params) };
        if let Some(status) = status_of(handle) {
            return request.complete(session.outcome(to.peer, status));
        }
        self.sends.insert(key, Send { request, is_packed: false, has_credit: false });
        self.operations.insert(key, Operation { session, handle, _parcel: parcel });
    }

    pub fn note_credit(&mut self, peer: Peer) {
        let newest_first = self.sends.range_mut((peer.0, 0)..=(peer.0, u64::MAX)).rev();
        let mut credited = Vec::new();
        for (&key, send) in newest_first.take_while(|(_, send)| !send.has_credit) {
            send.has_credit = true;
            credited.push(key);
        }
        credited.into_iter().for_each(|key| self.release_if_due(key));
    }

    pub fn note_packed(&mut self, key: Key) {
        self.sends.entry(key).and_modify(|send| send.is_packed = true);
        self.release_if_due(key);
    }

    pub fn note_ended(&mut self, key: Key, status: Status) {
        let Some(Operation { session, handle, .. }) = self.operations.remove(&key) else { return };
        // SAFETY: UCX has called back, which happens once.
        unsafe { (session.ucp.ucp_request_free)(handle) };
        let outcome = session.outcome(Peer(key.0), status);
        self.sends.remove(&key).into_iter().for_each(|send| send.request.complete(outcome));
    }

    fn release_if_due(&mut self, key: Key) {
        if let Entry::Occupied(send) = self.sends.entry(key)
            && send.get().is_packed
            && send.get().has_credit
        {
            send.remove().request.complete(Outcome::DONE);
        }
    }
}

unsafe extern "C" fn on_packed(parcel: Handle) {
    // SAFETY: it is kept until the send's ending has been taken from the inbox.
    let Parcel { key, inbox, .. } = *unsafe { &*parcel.cast() };
    inbox.leave(Event::Packed(key))
}

unsafe extern "C" fn on_ended(_: Handle, status: Status, parcel: Handle) {
    // SAFETY: as in `on_packed`.
    let Parcel { key, inbox, .. } = *unsafe { &*parcel.cast() };
    inbox.leave(Event::Ended(key, status))
}
