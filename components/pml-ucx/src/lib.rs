//! A messaging layer on the UCX library, which does the matching and has transports of its own.

mod backlog;
mod context;
mod devices;
mod flow;
mod held;
mod inbox;
mod notice;
mod one_sided;
mod operation;
mod params;
mod scattered;
mod tag;
mod throttle;
mod worker;

use backlog::Delivery;
use context::{Context, handle_from};
use inbox::Inbox;
use one_sided::Remote;
use params::Params;
use std::time::{Duration, Instant};
use throttle::Throttle;
use tutti_abi::pml::*;
use tutti_abi::tracing::warn;
use tutti_abi::{Counter, CounterKind, Error, Host, Outcome, Peer, PeerMap, Sleep};
use ucx_sys::*;
use worker::Worker;

tutti_abi::export! {
    pml "ucx": Ucx, params Params,
    about "Matching and transfers by the UCX library",
    priority "51",
    volunteers_with_adapter "mlx",
    parts_from_all "true",
    channels "true",
    needs_library_in "library",
}

/// How far apart the contexts of successive communicators are. Only their even spread depends on it.
const CONTEXT_STRIDE: u32 = 5;

/// A send that the program does not block on is held only up to this length. Holding it has UCX copy
/// it, and from here on UCX would rather leave it with its sender.
const LONGEST_HELD_NONBLOCKING: usize = 64 << 10;

struct Ucx {
    /// Before the context, so that they are dropped first.
    workers: Vec<Worker>,
    context: Context,
    throttle: Throttle,
    deliveries: PeerMap<Delivery>,
    host: Host,
    me: Peer,
    has_warned_of_cancel: bool,
    /// Whether the core polls for sends that no call waits for.
    keeps_polling: bool,
    accesses: Counter,
    inbox: &'static Inbox,
    close_timeout: Duration,
    closing_since: Option<Instant>,
    _threads: Option<tutti_quiet_thread::Adopted>,
}

impl Pml for Ucx {
    fn open(host: Host) -> Result<Self, Error> {
        let (opened, threads) = tutti_quiet_thread::adopting(|| Self::new(host));
        Ok(Self { _threads: Some(threads), ..opened? })
    }

    fn bounds(&self) -> Bounds {
        tag::BOUNDS
    }

    #[inline(always)]
    fn send_now(&mut self, to: Envelope, data: &[u8]) -> bool {
        let (cost, allowance) = (flow::cost(data.len()), self.throttle.allowance);
        if !self.throttle.outflows.get(to.peer).is_some_and(|it| it.is_clear_for(cost, allowance)) {
            return false;
        }
        let send = self.context.ucp.ucp_tag_send_nbx;
        let params =
            RequestParams { op_attr_mask: UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL, ..Default::default() };
        // SAFETY: the endpoint is live, and with that flag UCX keeps nothing.
        let is_sent = self.worker(to).existing_endpoint(to.peer).is_some_and(|endpoint| unsafe {
            send(endpoint, data.as_ptr(), data.len(), tag::pack(to), &params).is_null()
        });
        if is_sent && let Some(outflow) = self.throttle.outflows.get_mut(to.peer) {
            outflow.spend(cost, allowance);
        }
        is_sent
    }

    fn send(&mut self, request: SendRequest) {
        let (to, ucp) = (request.envelope(), self.context.ucp);
        let send =
            if request.is_synchronous() { ucp.ucp_tag_send_sync_nbx } else { ucp.ucp_tag_send_nbx };
        // A caller that waits wants its buffer back soon, so UCX should prefer copying to a rendezvous.
        let haste = if request.is_awaited() { UCP_OP_ATTR_FLAG_FAST_CMPL } else { 0 };
        let longest_held =
            if request.is_awaited() { flow::LONGEST_EAGER } else { LONGEST_HELD_NONBLOCKING };
        let (len, is_awaited) = (request.data().len(), request.is_awaited());
        let is_held = !self.spend(to.peer, len) && len <= longest_held && !request.is_synchronous();
        let worker = self.worker(to);
        let session = worker.session;
        match worker.endpoint(to.peer) {
            Ok(endpoint) if is_held => {
                self.throttle.held_count.add(1);
                let how = (self.context.held, haste);
                // SAFETY: the endpoint is live.
                unsafe { self.throttle.held.start((session, endpoint), how, request) }
            }
            // SAFETY: the endpoint is live, and the data lasts until completion.
            Ok(endpoint) => session.start_send(request, |mut it| unsafe {
                it.params.op_attr_mask |= haste;
                send(endpoint, it.data, it.count, tag::pack(to), &it.params)
            }),
            Err(failure) => request.complete(failure),
        }
        if !is_awaited && !self.keeps_polling && session.has_outgoing() {
            self.keeps_polling = true;
            self.host.keep_polling(true);
        }
    }

    fn receive(&mut self, request: ReceiveRequest) {
        let (wanted, receive) = (request.envelope(), self.context.ucp.ucp_tag_recv_nbx);
        let (session, tag) = (self.worker(wanted).session, tag::pack(wanted));
        // SAFETY: the worker is live, and the room lasts until completion.
        session.start_receive(request, |it| unsafe {
            receive(session.worker, it.data, it.count, tag, tag::mask(wanted), &it.params)
        })
    }

    fn probe(&mut self, wanted: Envelope, claim: bool) -> Result<Option<Probed>, Outcome> {
        let (probe, mut found) = (self.context.ucp.ucp_tag_probe_nb, TagInfo::default());
        let (worker, mask) = (self.worker(wanted).session.worker, tag::mask(wanted));
        // SAFETY: the worker is live.
        let message = unsafe { probe(worker, tag::pack(wanted), mask, claim.into(), &mut found) };
        self.throttle.probed = message.is_null().then_some(wanted.peer);
        Ok((!message.is_null()).then(|| Probed {
            envelope: tag::unpack(found.sender_tag, wanted.peer),
            len: found.length,
            message: message.expose_provenance() as u64,
        }))
    }

    fn receive_claimed(&mut self, message: u64, request: ReceiveRequest) {
        let receive = self.context.ucp.ucp_tag_msg_recv_nbx;
        let session = self.worker(request.envelope()).session;
        // SAFETY: a probe of that worker claimed the message, and the room lasts until completion.
        session.start_receive(request, |it| unsafe {
            receive(session.worker, it.data, it.count, handle_from(message), &it.params)
        })
    }

    /// UCX cannot withdraw a send.
    fn cancel(&mut self, request: RequestId) {
        if !self.worker(request.envelope).session.cancel(request)
            && !std::mem::replace(&mut self.has_warned_of_cancel, true)
        {
            warn!(
                "UCX cannot cancel a send, so a wait for this one may last until it is received. \
                 `--mca pml ob1` can"
            );
        }
    }

    fn abandon(&mut self, peer: Peer) {
        self.workers.iter().for_each(|worker| worker.session.abandon(peer))
    }

    fn backlog(&mut self) -> Option<Backlog> {
        Some(self.list_unfinished())
    }

    #[inline(always)]
    fn progress(&mut self) -> bool {
        let active = self.workers.iter().fold(false, |any, worker| worker.session.progress() | any);
        if self.keeps_polling && self.workers.iter().all(|it| !it.session.has_outgoing()) {
            self.keeps_polling = false;
            self.host.keep_polling(false);
        }
        (self.needs_attention() && self.attend()) | active
    }

    fn arm(&mut self) -> Sleep {
        if !self.throttle.inflow.withheld.is_empty() {
            self.review_when_blocked();
        }
        let is_quiet = !self.needs_attention() && self.throttle.held.is_empty();
        let longest = if is_quiet { Sleep::UNTIL_WOKEN } else { Sleep::BRIEFLY };
        self.workers.iter().map(Worker::arm).fold(longest, Sleep::min)
    }

    fn part(&mut self, peer: Peer) -> bool {
        if peer == Peer::ANY {
            return self.close();
        }
        self.attend();
        self.throttle.outflows.remove(peer);
        self.throttle.inflow.withheld.retain(|&(sender, _)| sender != peer);
        let only = peer.index()..=peer.index();
        self.workers.iter_mut().fold(true, |all, worker| worker.disconnect(only.clone()) & all)
    }

    fn close(&mut self) -> bool {
        let since = *self.closing_since.get_or_insert_with(Instant::now);
        let closed = self.workers.iter_mut().fold(true, |all, worker| worker.disconnect(..) & all);
        self.attend();
        // A peer that has already gone will never answer.
        closed || since.elapsed() > self.close_timeout
    }

    fn one_sided(&self) -> OneSided {
        // UCX may leave atomics to an adapter, and does not say whether it has.
        OneSided { transfers: true, atomics: true, atomic_with_cpu: false, ..Default::default() }
    }

    unsafe fn register(&mut self, _: Peer, base: *mut u8, len: usize) -> Result<Registered, Error> {
        Ok(self.context.register(base, len)?)
    }

    fn deregister(&mut self, handle: u64) {
        self.context.deregister(handle)
    }

    fn attach(&mut self, peer: Peer, key: &[u8]) -> Result<u64, Error> {
        Ok(self.remote(peer).map_err(|_| "the way to that process has failed")?.attach(key)?)
    }

    fn detach(&mut self, attached: u64) {
        let ucp = self.context.ucp;
        // SAFETY: by the interface's contract, `attach` made it and it is not used again.
        unsafe { (ucp.ucp_rkey_destroy)(handle_from(attached)) }
    }

    fn put(&mut self, access: Access, request: SendRequest) {
        self.accesses.add(1);
        match self.remote(request.envelope().peer) {
            Ok(remote) => remote.put(access, request),
            Err(failure) => request.complete(failure),
        }
    }

    fn fetch(&mut self, access: Access, request: ReceiveRequest) {
        self.accesses.add(1);
        match self.remote(request.envelope().peer) {
            Ok(remote) => remote.fetch(access, request),
            Err(failure) => request.complete(failure),
        }
    }

    fn flush(&mut self, request: SendRequest) {
        match self.remote(request.envelope().peer) {
            Ok(remote) => remote.flush(request),
            Err(failure) => request.complete(failure),
        }
    }
}

impl Ucx {
    fn new(host: Host) -> Result<Self, Error> {
        let (params, job) = (Params::read(&host), host.surroundings());
        let Params { num_workers, close_timeout, .. } = params;
        let context = Context::open(&params.library, params.device_memory, job)?;
        if !job.is_named() && !context.has_rdma() {
            let why = with_advice("UCX has no transport for this host's adapters".into());
            if job.me == Peer(0) && job.ranks > job.local_ranks {
                warn!("{why}. The job falls back on the next PML");
            }
            return Err(why.into());
        }
        let (mut card, inbox) = (Vec::new(), &*Box::leak(Box::default()));
        let made = host.counter("endpoints", CounterKind::TOTAL, "Endpoints made");
        // SAFETY: here and in `Self`, the workers are dropped before the context.
        let new = |at| unsafe { Worker::new(host, (&context, inbox), (at, num_workers), made) };
        let workers = (0..num_workers).map(new).collect::<Result<Vec<_>, _>>()?;
        workers.iter().try_for_each(|worker| worker.announce(&mut card))?;
        host.publish(&card);
        let accesses =
            host.counter("accesses", CounterKind::TOTAL, "Puts, gets and atomics on windows");
        let (throttle, me) = (Throttle::new(&host, &params), job.me);
        Ok(Self {
            workers,
            context,
            throttle,
            deliveries: PeerMap::default(),
            host,
            me,
            has_warned_of_cancel: false,
            keeps_polling: false,
            accesses,
            inbox,
            close_timeout,
            closing_since: None,
            _threads: None,
        })
    }

    /// Both ends work it out from the context, which is all that they share.
    #[inline(always)]
    fn worker(&mut self, envelope: Envelope) -> &mut Worker {
        let number = match self.workers.len() as u32 {
            1 => 0,
            count => envelope.context / CONTEXT_STRIDE % count,
        };
        &mut self.workers[number as usize]
    }

    fn remote(&mut self, peer: Peer) -> Result<Remote, Outcome> {
        let worker = &mut self.workers[0];
        Ok(Remote { session: worker.session, endpoint: worker.endpoint(peer)? })
    }
}

fn with_advice(reason: String) -> String {
    format!("{reason}. Check UCX_TLS and UCX_NET_DEVICES against `ucx_info -d`")
}
