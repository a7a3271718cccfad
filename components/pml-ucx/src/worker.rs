//! A UCX worker, and its endpoints to the workers of the same number in other processes.

use crate::context::Context;
use crate::inbox::{Event, Inbox};
use crate::notice;
use crate::operation::Session;
use std::ops::RangeBounds;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use tutti_abi::{Counter, Host, Outcome, Peer, PeerMap, Sleep};
use ucx_sys::*;

pub struct Worker {
    pub session: &'static Session,
    /// This worker's number, and how many there are.
    place: (usize, usize),
    endpoints: PeerMap<Handle>,
    endpoints_made: Counter,
    /// UCX's requests for the endpoints that are closing.
    closing: Vec<Handle>,
}

impl Worker {
    /// # Safety
    /// `context` is live, and outlives the worker.
    pub unsafe fn new(
        host: Host,
        (context, inbox): (&Context, &'static Inbox),
        place: (usize, usize),
        endpoints_made: Counter,
    ) -> Result<Self, String> {
        let (ucp, mut handle) = (context.ucp, null_mut());
        let params = WorkerParams {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
        };
        // SAFETY: the caller's promise.
        let status = unsafe { (ucp.ucp_worker_create)(context.handle, &params, &mut handle) };
        ucp.check(status, "make a worker")?;
        // SAFETY: the worker was just made.
        unsafe { notice::listen(ucp, handle, inbox) }?;
        let session = Box::leak(Box::new(Session::new(context, host, handle, inbox)));
        Ok(Self { session, place, endpoints: PeerMap::default(), endpoints_made, closing: vec![] })
    }

    /// Has the core watch this worker, and adds its address to `card`, after the address's length.
    pub fn announce(&self, card: &mut Vec<u8>) -> Result<(), String> {
        let (ucp, mut address, mut len, mut events) = (self.session.ucp, null_mut(), 0, -1);
        // SAFETY: the worker is live, and each result is used only after a success.
        unsafe {
            ucp.check((ucp.ucp_worker_get_efd)(self.session.worker, &mut events), "signal events")?;
            self.session.host.watch(BorrowedFd::borrow_raw(events));
            let status = (ucp.ucp_worker_get_address)(self.session.worker, &mut address, &mut len);
            ucp.check(status, "give a worker's address")?;
            card.extend((len as u32).to_le_bytes());
            card.extend_from_slice(std::slice::from_raw_parts(address, len));
            (ucp.ucp_worker_release_address)(self.session.worker, address);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn existing_endpoint(&self, peer: Peer) -> Option<Handle> {
        self.endpoints.get(peer).copied()
    }

    /// A failure has been reported to the core.
    #[inline(always)]
    pub fn endpoint(&mut self, peer: Peer) -> Result<Handle, Outcome> {
        match self.existing_endpoint(peer) {
            Some(endpoint) => Ok(endpoint),
            None => self.connect(peer).map_err(|reason| self.session.fail(peer, &reason)),
        }
    }

    #[cold]
    fn connect(&mut self, peer: Peer) -> Result<Handle, String> {
        let (Session { ucp, host, inbox, .. }, (number, count)) = (self.session, self.place);
        let card = host.lookup(peer).ok_or("it does not use pml ucx")?;
        let addresses = addresses_on(&card);
        if addresses.len() != count {
            return Err(format!(
                "pml_ucx_num_workers is {} there and {count} here. Give all ranks the same",
                addresses.len()
            ));
        }
        let (address, mut endpoint) = (addresses[number].as_ptr(), null_mut());
        // With no handler, UCX aborts when a link fails. Its mode for handling a peer's failure is
        // not asked for, since that would rule out its shared memory.
        let params = EndpointParams {
            field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
            address,
            err_handler: ErrorHandler { cb: Some(on_broken), arg: inbox.as_argument() },
            ..Default::default()
        };
        // SAFETY: the worker is live, and the address is one that UCX made.
        let status = unsafe { (ucp.ucp_ep_create)(self.session.worker, &params, &mut endpoint) };
        ucp.check(status, "connect").map_err(crate::with_advice)?;
        self.endpoints.get_or_insert_with(peer, || endpoint);
        self.endpoints_made.add(1);
        Ok(endpoint)
    }

    /// Tells the core, if the endpoint at that address is one of this worker's.
    pub fn note_broken(&mut self, address: usize, status: Status) {
        // A peer that has merely finished resets its connections, and the launcher reports a crash.
        if status != UCS_ERR_CONNECTION_RESET
            && let Some((peer, _)) = self.endpoints.iter_mut().find(|(_, it)| it.addr() == address)
        {
            let _ = self
                .session
                .fail(peer, &format!("UCX has lost its link: {}", self.session.ucp.words(status)));
        }
    }

    /// Has the next event make the watched descriptor readable.
    pub fn arm(&self) -> Sleep {
        let Session { ucp, worker, .. } = self.session;
        // SAFETY: the worker is live.
        match unsafe { (ucp.ucp_worker_arm)(*worker) } {
            UCS_ERR_BUSY => Sleep::NOT_NOW,
            // Not every transport signals that there is room to send again.
            UCS_OK if !self.session.has_outgoing() && self.closing.is_empty() => Sleep::UNTIL_WOKEN,
            _ => Sleep::BRIEFLY,
        }
    }

    /// Closes the endpoints to `peers` once what was sent on them has left. Returns whether all
    /// that are closing have closed.
    pub fn disconnect(&mut self, peers: impl RangeBounds<usize>) -> bool {
        let ucp = self.session.ucp;
        let known = self.endpoints.iter_mut().map(|(peer, _)| peer);
        let chosen: Vec<_> = known.filter(|peer| peers.contains(&peer.index())).collect();
        for peer in chosen {
            let Some(endpoint) = self.endpoints.remove(peer) else { continue };
            // SAFETY: the endpoint is live, and is forgotten.
            let started = unsafe { (ucp.ucp_ep_close_nbx)(*endpoint, &RequestParams::default()) };
            match status_of(started) {
                // SAFETY: UCX made the request. A peer that has failed will never answer it.
                None if self.session.has_failed(peer) => unsafe { (ucp.ucp_request_free)(started) },
                None => self.closing.push(started),
                Some(_) => {}
            }
        }
        self.session.progress();
        // A failure means only that the peer has closed first.
        // SAFETY: each request is live until it is freed, and then forgotten.
        self.closing.retain(|&request| unsafe {
            let pending = (ucp.ucp_request_check_status)(request) == UCS_INPROGRESS;
            if !pending {
                (ucp.ucp_request_free)(request);
            }
            pending
        });
        self.closing.is_empty()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let ucp = self.session.ucp;
        // SAFETY: all are live, and not used again.
        unsafe {
            self.closing.iter().for_each(|&request| (ucp.ucp_request_free)(request));
            (ucp.ucp_worker_destroy)(self.session.worker);
        }
    }
}

extern "C" fn on_broken(inbox: Handle, endpoint: Handle, status: Status) {
    // SAFETY: UCX calls back with what `connect` gave it.
    unsafe { Inbox::from_argument(inbox) }.leave(Event::Broken(endpoint.addr(), status))
}

fn addresses_on(mut card: &[u8]) -> Vec<&[u8]> {
    let next = || {
        let (len, rest) = card.split_first_chunk()?;
        let (address, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        card = rest;
        Some(address)
    };
    std::iter::from_fn(next).collect()
}
