//! Working through each peer's queues, as far as its transport has room.

use crate::endpoint::{Bulk, Route, Urgent};
use crate::incoming::{Body, Message};
use crate::intake;
use crate::pieces::{self, PAGE, TURN};
use crate::rendezvous::{LongReceive, LongSend, Moved, Registration, Way};
use crate::wire::{self, Words};
use crate::{Ob1, State};
use std::ops::Range;
use tutti_abi::btl::{Abilities, Limits, Region, Transfer};
use tutti_abi::pml::{Envelope, SendRequest};
use tutti_abi::{Outcome, Peer, Source};

/// What became of a piece of queued work.
enum Step<T> {
    Finished,
    /// Some was done, and this is left.
    Advanced(T),
    Blocked(T),
}

impl Ob1 {
    /// Returns whether anything was done.
    #[inline(always)]
    pub fn flush(&mut self) -> bool {
        !(self.state.endpoints.busy.is_empty()
            && self.state.ended.is_empty()
            && !self.state.intake.needs_review)
            && self.flush_all()
    }

    #[inline(never)]
    fn flush_all(&mut self) -> bool {
        let (mut index, mut active) = (0, !self.state.ended.is_empty());
        self.state.bytes_taken = 0;
        if self.state.intake.needs_review {
            self.state.review_intake(false);
        }
        while let Some(&peer) = self.state.endpoints.busy.get(index) {
            if self.state.endpoints.route(&mut self.transports, peer).is_err() {
                let peer = self.state.host.describe(peer);
                self.state.host.fatal(&format!("{peer} has sent a message, but no BTL leads back"));
            }
            active |= self.flush_urgent(peer);
            if !self.state.endpoints.of(peer).bulk.is_empty() && self.listen_for_presence(peer) {
                self.flush_urgent(peer);
                active = true;
            }
            if self.flush_bulk(peer) {
                self.flush_urgent(peer);
                active = true;
            }
            index += usize::from(!self.state.endpoints.retire_if_idle(index));
        }
        for (ended, Registration { transport, region }, outcome) in self.state.ended.drain(..) {
            // SAFETY: every byte of the message is accounted for, so no transfer uses the region.
            unsafe { self.transports.get(transport).deregister(&region) };
            ended.complete(outcome);
        }
        active
    }

    fn flush_urgent(&mut self, peer: Peer) -> bool {
        let (mut active, mut unpolled) = (false, intake::BETWEEN_POLLS);
        while let Some(work) = self.state.endpoints.of(peer).urgent.pop_front() {
            let work = match work {
                Urgent::Eager(request, None) if self.state.endpoints.of(peer).is_paused => {
                    self.state.defer(request)
                }
                work => work,
            };
            if let Urgent::Eager(request, _) = &work {
                unpolled -= intake::cost(request.data().len()) as isize;
            }
            let (left, advanced) = match self.urgent_step(peer, work) {
                Step::Finished => {
                    let endpoint = self.state.endpoints.of(peer);
                    endpoint.urgent_done = endpoint.urgent_done.wrapping_add(1);
                    active = true;
                    // A receiver that keeps up never blocks this loop, and yet may ask for a pause.
                    if unpolled < 0 {
                        unpolled = intake::BETWEEN_POLLS;
                        self.listen_for_pause();
                    }
                    continue;
                }
                Step::Advanced(left) => (left, true),
                Step::Blocked(left) => (left, false),
            };
            self.state.endpoints.of(peer).urgent.push_front(left);
            return active | advanced;
        }
        active
    }

    /// One turn: pieces of as many messages as that takes, or one put, get or loan.
    fn flush_bulk(&mut self, peer: Peer) -> bool {
        let (mut active, mut sent) = (false, 0);
        loop {
            let before = sent;
            active |= self.bulk_step(peer, &mut sent);
            if sent == before || sent >= TURN {
                return active;
            }
        }
    }

    /// `sent` counts the bytes that have gone in pieces in this turn.
    fn bulk_step(&mut self, peer: Peer, sent: &mut usize) -> bool {
        let Some(work) = self.state.endpoints.of(peer).bulk.pop_front() else { return false };
        let step = match work {
            Bulk::Pull { receive, range } => self.pull(peer, receive, range),
            Bulk::Push { send, receive, range, region } => {
                self.push(peer, send, receive, range, region, sent)
            }
            Bulk::Lend { send, receive, mut range } => match self.lend(peer, send, receive, &range)
            {
                None => Step::Advanced(Bulk::Push { send, receive, range, region: None }),
                Some(0) => Step::Blocked(Bulk::Lend { send, receive, range }),
                Some(len) if len == range.len() => Step::Finished,
                Some(len) => {
                    range.start += len;
                    Step::Advanced(Bulk::Lend { send, receive, range })
                }
            },
        };
        let active = !matches!(step, Step::Blocked(_));
        if let Step::Advanced(left) | Step::Blocked(left) = step {
            self.state.endpoints.of(peer).bulk.push_front(left);
        }
        active
    }

    fn urgent_step(&mut self, peer: Peer, work: Urgent) -> Step<Urgent> {
        let (header, words) = match work {
            Urgent::Eager(request, sent) => return self.send_eager(peer, request, sent),
            Urgent::Cancelled => return Step::Finished,
            Urgent::FullRts(send) => return self.send_full_rts(peer, send),
            Urgent::Accept(receive, way) => {
                self.plan_receive(peer, receive, way);
                return Step::Finished;
            }
            Urgent::Control(header, words) => (header, words),
            Urgent::Moved(part) => (self.state.news_of(&part), Words::default()),
        };
        if !routed(&mut self.state.endpoints, peer).emit_words(&mut self.transports, header, words)
        {
            return Step::Blocked(work);
        }
        match work {
            Urgent::Control(..) if matches!(wire::kind(header), wire::PING | wire::PONG) => {
                self.state.endpoints.of(peer).delivery.own_packets += 1
            }
            Urgent::Moved(Moved::Put { send, len, .. }) => self.state.sent(send, len),
            Urgent::Moved(Moved::Get { receive, len } | Moved::Taken { receive, len }) => {
                self.state.received(receive, len)
            }
            _ => {}
        }
        Step::Finished
    }

    /// For a message within the eager limit, to a peer that has a route.
    #[inline(always)]
    pub fn send_or_queue(&mut self, mut request: SendRequest) {
        let (to, endpoints) = (request.envelope(), &mut self.state.endpoints);
        if request.data().len() < endpoints.of(to.peer).fast_below {
            let (route, header) =
                (routed(endpoints, to.peer), wire::with_envelope(wire::MATCH, to));
            if route.emit(&mut self.transports, header, request.data()) {
                request.set_receipt(route.packets_sent);
                return request.complete(Outcome::DONE);
            }
        }
        endpoints.queue_eager(to.peer, request);
    }

    fn send_eager(
        &mut self,
        peer: Peer,
        mut request: SendRequest,
        before: Option<usize>,
    ) -> Step<Urgent> {
        let are_more_queued = !self.state.endpoints.of(peer).urgent.is_empty();
        let (route, transports) = (routed(&mut self.state.endpoints, peer), &mut self.transports);
        if before.is_none() {
            request.set_receipt(route.packets_sent + 1);
        }
        let (data, mut sent) = (request.data(), before);
        let is_in_burst =
            data.len() > route.limits.least_piece && self.bursts.note_send(are_more_queued);
        let piece = pieces::usual(&request, &route.limits, self.crowded, is_in_burst);
        if sent.is_none() && data.len() <= piece {
            let header = wire::with_envelope(wire::MATCH, request.envelope());
            sent = route.emit(transports, header, data).then_some(data.len());
        } else if sent.is_none() {
            let header = wire::with_envelope(wire::FIRST_FRAG, request.envelope());
            let words = Words { len: data.len(), ..Words::default() };
            sent = route.emit_words(transports, header, words).then_some(0);
            self.state.counters.pieced_messages.add(sent.is_some().into());
        }
        while let Some(offset) = sent.filter(|&offset| offset < data.len()) {
            let next = data.slice(offset, piece.min(data.len() - offset));
            if !route.emit(transports, wire::with_subject(wire::FRAG, 0, 0), next) {
                break;
            }
            sent = Some(offset + next.len());
        }
        if sent == Some(data.len()) {
            match std::mem::take(&mut self.state.endpoints.of(peer).regrets_current) {
                true => self.state.recall(request),
                false => request.complete(Outcome::DONE),
            }
            return Step::Finished;
        }
        let left = Urgent::Eager(request, sent);
        if sent == before { Step::Blocked(left) } else { Step::Advanced(left) }
    }

    fn send_full_rts(&mut self, peer: Peer, send: usize) -> Step<Urgent> {
        let (request, payload) = (&self.state.sends[send].request, &mut self.full_rts);
        payload.clear();
        payload.extend((send as u64).to_le_bytes());
        request.data().append_to(payload);
        let kind = if request.is_synchronous() { wire::FULL_RTS } else { wire::DEFERRED_FULL_RTS };
        let header = wire::with_envelope(kind, request.envelope());
        let route = routed(&mut self.state.endpoints, peer);
        match route.emit(&mut self.transports, header, payload[..].into()) {
            true => Step::Finished,
            false => Step::Blocked(Urgent::FullRts(send)),
        }
    }

    /// Queues the RTS of a long or synchronous message to a peer that has a route.
    pub fn offer(&mut self, request: SendRequest) {
        let (envelope, len) = (request.envelope(), request.data().len());
        self.state.counters.rendezvous.add(1);
        if request.is_synchronous() && len <= self.longest_full_rts(envelope.peer) {
            let (send, peer) = (self.state.add_send(LongSend::new(request, None)), envelope.peer);
            if !self.is_clear_to(peer) || !matches!(self.send_full_rts(peer, send), Step::Finished)
            {
                self.state.endpoints.queue_urgent(peer, Urgent::FullRts(send));
            }
            return;
        }
        // Many sends at once overflow the caches as one huge one does.
        let is_huge = len.saturating_mul(self.state.sends.len() + 1) >= self.split_min;
        let mut way = self.way_to(envelope.peer, is_huge);
        let may_be_left = !request.is_awaited()
            && self.state.absence.patience > 0
            && self.way == Way::Auto
            && way != Way::Get;
        let can_be_got = may_be_left && self.abilities_to(envelope.peer).has(Abilities::GET);
        if can_be_got {
            way = Way::Get;
        }
        if !request.is_awaited() {
            self.state.absence.note_unattended();
        }
        let registration = self.register(envelope.peer, way, request.data(), false);
        let subject = self.state.add_send(LongSend::new(request, registration));
        let words = Words {
            len,
            subject,
            region: registration.map(|each| each.region),
            is_huge,
            ..Words::default()
        };
        let mut kind = wire::RTS;
        if can_be_got && registration.is_some() {
            self.state.absence.note_offer(envelope.peer);
            kind = wire::UNATTENDED_RTS;
        }
        let header = wire::with_envelope(kind, envelope);
        if registration.is_some() || !self.offer_with_tail(header, words) {
            self.state.endpoints.queue_urgent(envelope.peer, Urgent::Control(header, words));
        }
    }

    /// Whether a packet may skip the queues.
    #[inline(always)]
    pub fn is_clear_to(&self, peer: Peer) -> bool {
        self.state.endpoints.existing(peer).is_some_and(|endpoint| endpoint.fast_below > 0)
    }

    /// For a message that is about to be received. If it came with its RTS and the FIN can go at
    /// once, it becomes an ordinary one.
    #[inline(always)]
    pub fn acknowledge_at_once(&mut self, number: usize) {
        let Message { envelope: Envelope { peer, .. }, len, ref body, .. } =
            self.state.messages[number];
        let (Body::Carried(send, _) | Body::Brought(send, _)) = *body else { return };
        let fin = wire::with_subject(wire::FIN, send, len);
        if self.is_clear_to(peer)
            && routed(&mut self.state.endpoints, peer).emit(
                &mut self.transports,
                fin,
                [].as_slice().into(),
            )
        {
            self.state.messages[number].body.forget_send();
        }
    }

    fn longest_full_rts(&mut self, peer: Peer) -> usize {
        let Limits { max_payload, eager_limit, .. } =
            routed(&mut self.state.endpoints, peer).limits;
        match self.state.endpoints.of(peer).is_paused {
            true => wire::CARRIED,
            false => (max_payload - 8).min(eager_limit).clamp(wire::CARRIED, wire::BROUGHT),
        }
    }

    fn abilities_to(&mut self, peer: Peer) -> Abilities {
        routed(&mut self.state.endpoints, peer).limits.abilities
    }

    fn way_to(&mut self, peer: Peer, is_huge: bool) -> Way {
        self.way.settle(self.abilities_to(peer), self.crowded, is_huge)
    }

    /// `data` must be that of a request which is completed only after deregistration.
    fn register(
        &mut self,
        peer: Peer,
        way: Way,
        data: Source<'_>,
        is_room: bool,
    ) -> Option<Registration> {
        let Route { transport, limits, .. } = *routed(&mut self.state.endpoints, peer);
        if way == Way::Send || data.is_empty() || data.len() < limits.direct_min {
            return None;
        }
        let btl = self.transports.get(transport);
        // SAFETY: a request's memory is valid until it is completed.
        let region = unsafe {
            match limits.abilities.has(Abilities::DEVICE) && data.is_on_device() {
                true => btl.register_device(peer, data, is_room),
                false => btl.register(peer, data),
            }
        }?;
        Some(Registration { transport, region })
    }

    fn plan_receive(&mut self, peer: Peer, receive: usize, way: Option<Way>) {
        let LongReceive { offer, wanted, .. } = self.state.receives[receive];
        if wanted == 0 {
            return self.state.release_all(peer, receive);
        }
        let way = way.unwrap_or_else(|| self.way_to(peer, offer.is_huge));
        let needs_sender = self.way == Way::Auto && way != Way::Get && offer.region.is_some();
        if needs_sender && self.state.endpoints.of(peer).is_away {
            return self.state.absence.put_off(peer, receive);
        }
        if wanted < offer.len {
            let unwanted = wire::with_subject(wire::FIN, offer.subject, offer.len - wanted);
            self.state.endpoints.queue_urgent(peer, Urgent::Control(unwanted, Words::default()));
        }
        // SAFETY: the request stays in `receives` while this view of its room is used.
        let room = unsafe { Source::from_raw(*self.state.receives[receive].request.room().raw()) };
        let registration =
            offer.region.and_then(|_| self.register(peer, way, room.slice(0, wanted), true));
        self.state.receives[receive].registration = registration;
        let got_here = match registration.map_or(Way::Send, |_| way) {
            Way::Get => wanted,
            // In an exchange the sender is busy getting too, and a get leaves the data in this cache.
            Way::Split if self.way == Way::Auto && !self.state.sends.is_empty() => wanted,
            Way::Split => wanted / 2 / PAGE * PAGE,
            _ => 0,
        };
        if got_here < wanted {
            self.state.clear(peer, receive, got_here..wanted, registration.map(|each| each.region));
        }
        if got_here > 0 {
            self.state.endpoints.queue_bulk(peer, Bulk::Pull { receive, range: 0..got_here });
        }
    }

    fn pull(&mut self, peer: Peer, receive: usize, range: Range<usize>) -> Step<Bulk> {
        let long = &self.state.receives[receive];
        let (local, remote) =
            long.registration.zip(long.offer.region).expect("both are registered");
        match self.transfer(
            peer,
            Moved::Get { receive, len: range.len() },
            local,
            remote,
            range.start,
        ) {
            Outcome::NO_ROOM => return Step::Blocked(Bulk::Pull { receive, range }),
            Outcome::DECLINED => self.state.clear(peer, receive, range, Some(local.region)),
            _ => self.state.counters.gets.add(1),
        }
        Step::Finished
    }

    fn push(
        &mut self,
        peer: Peer,
        send: usize,
        receive: usize,
        mut range: Range<usize>,
        region: Option<Region>,
        sent: &mut usize,
    ) -> Step<Bulk> {
        if let Some((local, remote)) = self.state.sends[send].registration.zip(region) {
            let part = Moved::Put { send, receive, len: range.len() };
            match self.transfer(peer, part, local, remote, range.start) {
                Outcome::NO_ROOM => {
                    return Step::Blocked(Bulk::Push { send, receive, range, region });
                }
                Outcome::DECLINED => {}
                _ => {
                    self.state.counters.puts.add(1);
                    return Step::Finished;
                }
            }
        }
        let State { endpoints, sends, receives, counters, .. } = &mut self.state;
        let is_among_others =
            !receives.is_empty() || endpoints.busy.len() > 1 || !endpoints.of(peer).bulk.is_empty();
        let (route, long, before) = (routed(endpoints, peer), &sends[send], range.len());
        let usual = pieces::usual(&long.request, &route.limits, self.crowded, is_among_others);
        let mut count = pieces::most_at_once(&long.request, &route.limits, is_among_others);
        while *sent < TURN && !range.is_empty() {
            let [piece, rest] = long.cut(&range, count, usual);
            let header = wire::with_subject(wire::DATA, receive, piece.start);
            let piece = long.request.data().slice(piece.start, piece.len());
            match route.offer(&mut self.transports, header, piece) {
                Outcome::DONE => {
                    (range, *sent) = (rest, *sent + piece.len());
                    counters.data_packets.add(1);
                }
                Outcome::DECLINED => count = piece.len().div_ceil(usual) / 2,
                _ => break,
            }
        }
        let (done, finished) = (before - range.len(), range.is_empty());
        self.state.sent(send, done);
        let left = Bulk::Push { send, receive, range, region: None };
        match (finished, done) {
            (true, _) => Step::Finished,
            (false, 0) => Step::Blocked(left),
            (false, _) => Step::Advanced(left),
        }
    }

    /// Starts a put or get, and sees to it that its end is passed on.
    fn transfer(
        &mut self,
        peer: Peer,
        part: Moved,
        local: Registration,
        remote: Region,
        offset: usize,
    ) -> Outcome {
        let (Moved::Put { len, .. } | Moved::Get { len, .. } | Moved::Taken { len, .. }) = part;
        let transfer = Transfer {
            local: local.region,
            remote,
            local_offset: offset as u64,
            remote_offset: offset as u64,
            len: len as u64,
            token: self.state.transfers.vacant_key() as u64,
        };
        let transport = self.transports.get(local.transport);
        // SAFETY: each end keeps its region until all bytes are accounted for, these among them.
        let outcome = unsafe {
            match part {
                Moved::Put { .. } => transport.put(peer, &transfer),
                _ => transport.get(peer, &transfer),
            }
        };
        match outcome {
            Outcome::DONE => self.state.endpoints.queue_urgent(peer, Urgent::Moved(part)),
            Outcome::PENDING => drop(self.state.transfers.insert((peer, part))),
            Outcome::NO_ROOM | Outcome::DECLINED => {}
            // It waits in its queue to be abandoned.
            Outcome::PEER_FAILED => return Outcome::NO_ROOM,
            failure => panic!("a BTL's transfer gave {failure:?}"),
        }
        outcome
    }
}

#[inline(always)]
pub fn routed(endpoints: &mut crate::endpoint::Endpoints, peer: Peer) -> &mut Route {
    let route = endpoints.existing_mut(peer).and_then(|endpoint| endpoint.route.as_mut());
    route.expect("the route is found before the queues are worked")
}
