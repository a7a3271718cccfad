//! Puts [`crate::flow`] to work: sends its notices, and acts on what the inbox holds.

use crate::flow::{self, Activity, Inflow, Outflow};
use crate::held::HeldSends;
use crate::inbox::Event;
use crate::notice::Notice;
use crate::{Ucx, params::Params};
use std::time::{Duration, Instant};
use tutti_abi::tracing::warn;
use tutti_abi::{Counter, CounterKind, Host, Peer, PeerMap};

/// A longer time between two polls was spent outside MPI.
const LONGEST_GAP: Duration = Duration::from_millis(50);

pub struct Throttle {
    pub outflows: PeerMap<Outflow>,
    pub allowance: u64,
    pub held: HeldSends,
    pub held_count: Counter,
    pub inflow: Inflow,
    /// Whom the last probe that found nothing has named.
    pub probed: Option<Peer>,
    last_review: Instant,
    has_warned: bool,
}

impl Throttle {
    pub fn new(host: &Host, params: &Params) -> Self {
        let help = "Sends that were held because their receiver had given no credit";
        Self {
            outflows: PeerMap::default(),
            allowance: flow::allowance(params.unexpected_limit, host.surroundings().ranks),
            held: HeldSends::default(),
            held_count: host.counter("held_sends", CounterKind::TOTAL, help),
            inflow: Inflow::new(params.unexpected_limit, params.unexpected_patience),
            probed: None,
            last_review: Instant::now(),
            has_warned: false,
        }
    }
}

impl Ucx {
    /// Counts a message that is about to be sent, and returns whether there is credit for it.
    #[inline]
    pub(crate) fn spend(&mut self, peer: Peer, len: usize) -> bool {
        let allowance = self.throttle.allowance;
        let outflow = self.throttle.outflows.get_or_insert_with(peer, Outflow::default);
        let has_credit = match outflow.spend(flow::cost(len), allowance) {
            None => outflow.has_credit(allowance),
            // Reporting polls, and credit that comes then will not come again to release this send.
            Some(cost) => {
                self.report(peer, cost);
                self.throttle.outflows.get(peer).is_some_and(|it| it.has_credit(allowance))
            }
        };
        // Nothing could be gained by making a rank wait for itself.
        has_credit || peer == self.me
    }

    #[cold]
    fn report(&mut self, peer: Peer, cost: u64) {
        self.notify(0, peer, Notice::SENT, cost);
        // A program that only sends would otherwise hear of credit when it has run out.
        self.workers[0].session.progress();
        self.attend();
    }

    pub(crate) fn notify(&mut self, worker: usize, peer: Peer, kind: u64, figure: u64) {
        let notice = Notice { kind, sender: self.host.identity(self.me), figure };
        let worker = &mut self.workers[worker];
        if let Ok(endpoint) = worker.endpoint(peer) {
            // SAFETY: the endpoint is live.
            unsafe { notice.send(worker.session.ucp, endpoint) }
        }
    }

    #[inline(always)]
    pub(crate) fn needs_attention(&self) -> bool {
        self.inbox.has_any() || !self.throttle.inflow.withheld.is_empty()
    }

    /// Returns whether anything happened.
    #[cold]
    pub(crate) fn attend(&mut self) -> bool {
        let events = self.inbox.take();
        let is_active = !events.is_empty();
        for event in events {
            match event {
                Event::Notice(notice) => self.take_notice(notice),
                Event::Packed(key) => self.throttle.held.note_packed(key),
                Event::Ended(key, status) => self.throttle.held.note_ended(key, status),
                Event::Broken(endpoint, status) => {
                    self.workers.iter_mut().for_each(|worker| worker.note_broken(endpoint, status))
                }
            }
        }
        self.review(Activity::Polling) | is_active
    }

    fn take_notice(&mut self, notice: Notice) {
        let Some(peer) = self.host.peer_with_identity(notice.sender) else { return };
        let Throttle { outflows, allowance, held, inflow, .. } = &mut self.throttle;
        match (notice.kind, outflows.get_mut(peer)) {
            (Notice::SENT, _) => inflow.note_report(peer, notice.figure),
            (Notice::CREDIT, Some(outflow)) => {
                outflow.credit(notice.figure);
                if outflow.has_credit(*allowance) {
                    held.note_credit(peer);
                }
            }
            (Notice::CREDIT, None) => {}
            _ => self.take_delivery_notice(peer, notice),
        }
    }

    /// For a process that is about to sleep.
    pub(crate) fn review_when_blocked(&mut self) {
        let Throttle { inflow: Inflow { withheld, .. }, probed, .. } = &mut self.throttle;
        let is_held_back = |peer| match peer {
            Peer::ANY => withheld.len() + 1 >= self.host.surroundings().ranks as usize,
            _ => withheld.iter().any(|&(sender, _)| sender == peer),
        };
        let sessions = || self.workers.iter().map(|worker| worker.session);
        let senders =
            |only_awaited| Vec::from_iter(sessions().flat_map(|it| it.senders(only_awaited)));
        let mut awaited = senders(true);
        awaited.extend(probed.take());
        if awaited.is_empty() {
            if sessions().any(|session| session.has_outgoing()) {
                return;
            }
            // If there are none, it is in a held send, or in a collective that needs no messages.
            awaited = senders(false);
        }
        if awaited.into_iter().all(is_held_back) {
            self.review(Activity::Blocked);
        }
    }

    /// Gives what credit there is room for, and returns whether that was any.
    fn review(&mut self, activity: Activity) -> bool {
        if self.throttle.inflow.withheld.is_empty() || self.closing_since.is_some() {
            return false;
        }
        let activity = if self.host.is_away() { Activity::Computing } else { activity };
        let each = self.workers.iter().map(|worker| worker.session.received.get());
        let received = each.fold(flow::FIRST_TOTAL, u64::wrapping_add);
        let Throttle { inflow, last_review, has_warned, .. } = &mut self.throttle;
        let elapsed = std::mem::replace(last_review, Instant::now()).elapsed().min(LONGEST_GAP);
        let credits = inflow.review(received, activity, elapsed);
        if inflow.is_beyond_limit() && !std::mem::replace(has_warned, true) {
            warn!(
                "many messages wait for their receives, and this rank may need one that is behind \
                 them, so it is taking more than pml_ucx_unexpected_limit. Receive them sooner, or \
                 raise the limit"
            );
        }
        for &(peer, cost) in &credits {
            self.throttle
                .outflows
                .get_or_insert_with(peer, Outflow::default)
                .note_credit_given(cost);
            self.notify(0, peer, Notice::CREDIT, cost);
        }
        !credits.is_empty()
    }
}
