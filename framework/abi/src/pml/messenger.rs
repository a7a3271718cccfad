//! The PML, as the engine and BCOLs call it.

use crate::raw::{Access, Backlog, Envelope, Messenger, OneSided, Probed, Registered, Request};
use crate::{Outcome, Peer, Source};
use std::mem::MaybeUninit;

const OFFERED: &str = "a pml that offers transfers has their entries";

/// Each method is the [`super::Pml`] method of the same name.
///
/// # Safety
/// For all of them: the PML is open, and the caller holds the core's lock and is not inside the
/// PML. A request and its buffer stay valid, in place and untouched while it is pending.
#[allow(missing_docs, clippy::missing_safety_doc)]
impl Messenger {
    /// Scattered data is never sent at once.
    #[inline(always)]
    pub unsafe fn send_now(&self, to: Envelope, data: Source<'_>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.send_for_receipt(to, data) != 0 }
    }

    /// [`Self::send_now`], with the receipt, or zero if nothing was sent.
    #[inline(always)]
    pub unsafe fn send_for_receipt(&self, to: Envelope, data: Source<'_>) -> usize {
        // SAFETY: the caller's promise.
        let send = |base| unsafe { self.table.send_now()(self.instance, to, base, data.len()) };
        data.address().map(|base| base.cast_const()).map_or(0, send)
    }

    #[inline(always)]
    pub unsafe fn send(&self, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe { self.table.send()(self.instance, request) }
    }

    #[inline(always)]
    pub unsafe fn receive(&self, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe { self.table.receive()(self.instance, request) }
    }

    #[inline]
    pub unsafe fn probe(&self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome> {
        let mut found = MaybeUninit::uninit();
        // SAFETY: the caller's promise; `DONE` means that `found` was filled in.
        unsafe {
            match self.table.probe()(self.instance, wanted, claim, found.as_mut_ptr()) {
                Outcome::DONE => Ok(Some(found.assume_init())),
                Outcome::PENDING => Ok(None),
                failure => Err(failure),
            }
        }
    }

    pub unsafe fn receive_claimed(&self, message: u64, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe { self.table.receive_claimed()(self.instance, message, request) }
    }

    /// [`Self::cancel`] for a send, which is pending again if it was done and may be recalled.
    pub unsafe fn cancel_send(&self, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe {
            let is_recallable = (*request).outcome == Outcome::DONE && (*request).private[0] != 0;
            match self.table.recall().filter(|_| is_recallable) {
                Some(recall) => {
                    (*request).outcome = Outcome::PENDING;
                    recall(self.instance, request)
                }
                None => self.cancel(request),
            }
        }
    }

    pub unsafe fn backlog(&self) -> Option<Backlog> {
        // SAFETY: the caller's promise.
        unsafe { self.table.backlog()?(self.instance) }.into_option()
    }

    pub unsafe fn part(&self, peer: Peer) -> bool {
        // SAFETY: the caller's promise.
        self.table
            .part()
            .is_none_or(|part| unsafe { part(self.instance, peer) } != Outcome::PENDING)
    }

    pub unsafe fn abandon(&self, peer: Peer) {
        // SAFETY: the caller's promise.
        self.table.abandon().inspect(|abandon| unsafe { abandon(self.instance, peer) });
    }

    pub unsafe fn revoke(&self, context: u32, outcome: Outcome) {
        // SAFETY: the caller's promise.
        self.table.revoke().inspect(|revoke| unsafe { revoke(self.instance, context, outcome) });
    }

    /// Does nothing to a request that is no longer pending.
    pub unsafe fn cancel(&self, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe {
            if (*request).outcome == Outcome::PENDING {
                self.table.cancel()(self.instance, request)
            }
        }
    }
}

/// The optional entries, under the same terms. All but `one_sided` need [`OneSided::transfers`].
#[allow(missing_docs, clippy::missing_safety_doc)]
impl Messenger {
    pub unsafe fn one_sided(&self) -> OneSided {
        // SAFETY: the caller's promise.
        self.table.one_sided().map(|entry| unsafe { entry(self.instance) }).unwrap_or_default()
    }

    pub unsafe fn register(
        &self,
        peer: Peer,
        base: *mut u8,
        len: usize,
    ) -> Result<Registered, String> {
        // SAFETY: the caller's promise.
        let answer =
            unsafe { self.table.register().expect(OFFERED)(self.instance, peer, base, len) };
        answer.into_result().map_err(String::from)
    }

    pub unsafe fn deregister(&self, handle: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.table.deregister().expect(OFFERED)(self.instance, handle) }
    }

    pub unsafe fn attach(&self, peer: Peer, key: &[u8]) -> Result<u64, String> {
        // SAFETY: the caller's promise.
        let answer =
            unsafe { self.table.attach().expect(OFFERED)(self.instance, peer, key.into()) };
        answer.into_result().map_err(String::from)
    }

    pub unsafe fn detach(&self, attached: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.table.detach().expect(OFFERED)(self.instance, attached) }
    }

    /// [`super::Pml::put`] or [`super::Pml::fetch`], by the kind of access.
    pub unsafe fn access(&self, access: Access, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe { self.table.access().expect(OFFERED)(self.instance, access, request) }
    }

    pub unsafe fn flush(&self, request: *mut Request) {
        // SAFETY: the caller's promise.
        unsafe { self.table.flush().expect(OFFERED)(self.instance, request) }
    }
}
