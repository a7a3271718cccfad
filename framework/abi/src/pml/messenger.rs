//! The PML, as the engine and BCOLs call it.

use crate::raw::{Access, Envelope, Messenger, OneSided, Probed, Registered, Request};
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
        let send = |base| unsafe { self.table.send_now()(self.instance, to, base, data.len()) };
        data.address().map(|base| base.cast_const()).is_some_and(send)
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
