//! Packets that have come, by a receive queue or by the ring.

use super::{Closing, Endpoint};
use crate::fabric::Fabric;
use crate::open_port;
use crate::rail::{Lane, State};
use crate::ring::{RingReader, RingWriter};
use crate::wire::{self, HEAD, PREFIX, Prefix, RECORD, Record, control};
use tutti_abi::btl::{Header, Sink};
use tutti_abi::{Outcome, Peer};
use tutti_support::Turn;

/// The PML, unless it has closed.
pub struct Upcalls<'a, 'b> {
    sink: Option<&'a mut Sink<'b>>,
    wants_more: bool,
}

impl<'a, 'b> Upcalls<'a, 'b> {
    pub fn new(sink: Option<&'a mut Sink<'b>>) -> Self {
        Self { sink, wants_more: true }
    }

    #[inline]
    fn deliver(&mut self, from: Peer, header: Header, payload: &[u8]) {
        self.wants_more &=
            self.sink.as_mut().is_none_or(|sink| sink.deliver(from, header, payload));
    }

    pub fn completed(&mut self, token: u64, outcome: Outcome) {
        if let Some(sink) = &mut self.sink {
            sink.completed(token, outcome);
        }
    }
}

impl Endpoint {
    pub fn receive(
        &mut self,
        fabric: &mut Fabric,
        lane: usize,
        packet: &[u8],
        upcalls: &mut Upcalls,
    ) {
        let prefix: Prefix = wire::read(packet);
        self.take_credits(fabric, lane, prefix);
        if self.arrivals.turn_of(prefix.number) == Turn::Early {
            self.read_ring(fabric, upcalls, false);
        }
        match self.arrivals.turn_of(prefix.number) {
            Turn::Due => {
                self.unpack(fabric, packet, upcalls);
                self.release_parked(fabric, upcalls);
            }
            // A copy, so that no receive queue is kept waiting for another.
            Turn::Early => {
                self.arrivals.park(prefix.number, packet.to_vec());
                fabric.counters.parked.add(1);
            }
            Turn::Double => fabric.counters.doubles.add(1),
        }
        self.packets_heard += 1;
        if self.packets_heard == fabric.params.eager_rdma_threshold.max(1) {
            self.offer_ring(fabric);
        }
    }

    /// Replaces a receive that a per-peer queue has used, and sees that the peer hears of it.
    pub fn used_receive(&mut self, fabric: &mut Fabric, rail: usize, lane: usize) {
        let queue = self.queues.start + lane;
        let (port, state) = (self.rails[rail].port, self.rails[rail].state);
        let Lane { pair, window: Some(window), .. } = &mut self.rails[rail].lanes[lane] else {
            return;
        };
        if state == State::Failed {
            return;
        }
        window.note_used();
        let (room, spare) =
            (&mut fabric.open_ports[port].receive_room, fabric.params.spare_receives());
        if window.shortfall() > 0 && open_port::widen(window, room, spare) {
            fabric.counters.window_growths.add(1);
        }
        // SAFETY: `refill` keeps the buffer until its completion.
        let post = |id, room| unsafe { pair.post_receive(id, room) };
        match fabric.receives.refill(window, (port, pair.number()), queue, post) {
            Err(error) if window.posted() == 0 => {
                return self.fail_rail(fabric, rail, &error.to_string());
            }
            Err(error) => fabric.note_pinning_failure(&error),
            Ok(()) => {}
        }
        if window.is_owing() {
            self.update_credit_table(fabric, rail);
        }
    }

    #[inline]
    pub fn ring_is_stirring(&self) -> bool {
        self.ring_in.as_ref().is_some_and(RingReader::is_stirring)
    }

    /// Handles what is due in the ring, and returns whether there was any.
    pub fn read_ring(
        &mut self,
        fabric: &mut Fabric,
        upcalls: &mut Upcalls,
        may_stop: bool,
    ) -> bool {
        let Some(mut ring) = self.ring_in.take() else { return false };
        let mut any = false;
        while let Some((prefix, header, payload)) = ring.front() {
            let turn = self.arrivals.turn_of(prefix.number);
            if turn == Turn::Early {
                break;
            }
            self.take_credits(fabric, 0, prefix);
            if turn == Turn::Due {
                self.handle(fabric, prefix, header, payload, upcalls);
                self.release_parked(fabric, upcalls);
            } else {
                fabric.counters.doubles.add(1);
            }
            ring.pop(header);
            any = true;
            if may_stop && !upcalls.wants_more {
                break;
            }
        }
        let is_owing = ring.is_owing();
        self.ring_in = Some(ring);
        if let Some(main) = self.main.filter(|_| is_owing) {
            self.update_credit_table(fabric, main);
        }
        any
    }

    #[inline]
    fn take_credits(&mut self, fabric: &mut Fabric, lane: usize, prefix: Prefix) {
        self.peer_is_connected(fabric, prefix.rail());
        self.rails[prefix.rail()].lanes[lane].credit.grant_low(prefix.credit);
        if let Some(ring) = self.ring_out.as_mut().filter(|_| prefix.has(Prefix::HAS_RING)) {
            ring.credit.grant_low(prefix.ring_credit);
        }
    }

    #[inline]
    fn release_parked(&mut self, fabric: &mut Fabric, upcalls: &mut Upcalls) {
        while let Some(packet) = self.arrivals.advance() {
            self.unpack(fabric, &packet, upcalls);
        }
    }

    fn unpack(&mut self, fabric: &mut Fabric, packet: &[u8], upcalls: &mut Upcalls) {
        let prefix: Prefix = wire::read(packet);
        let mut end = HEAD + prefix.first_len();
        self.handle(
            fabric,
            prefix,
            wire::read_header(&packet[PREFIX..]),
            &packet[HEAD..end],
            upcalls,
        );
        while end < packet.len() {
            let start = wire::padded(end) + RECORD;
            let [len, first, second]: Record = wire::read(&packet[start - RECORD..]);
            end = start + len as usize;
            upcalls.deliver(self.peer, Header(first, second), &packet[start..end]);
        }
    }

    #[inline]
    fn handle(
        &mut self,
        fabric: &mut Fabric,
        prefix: Prefix,
        header: Header,
        payload: &[u8],
        upcalls: &mut Upcalls,
    ) {
        if !prefix.has(Prefix::CONTROL) {
            return upcalls.deliver(self.peer, header, payload);
        }
        match header.0 {
            control::OFFER_RING if self.closing != Closing::No => {}
            control::OFFER_RING if fabric.params.use_eager_rdma == 0 => {
                self.notices.push_back((control::REFUSE_RING, None));
            }
            control::OFFER_RING => self.ring_out = Some(RingWriter::new(wire::read(payload))),
            control::REFUSE_RING => {
                self.ring_in = None;
                fabric.polled.retain(|&peer| peer != self.peer);
                fabric.counters.rings_refused.add(1);
            }
            control::CLOSE => self.peer_has_closed = true,
            unknown => panic!("a control packet is of the unknown kind {unknown}"),
        }
    }

    #[cold]
    fn offer_ring(&mut self, fabric: &mut Fabric) {
        let params = &fabric.params;
        if params.use_eager_rdma == 0
            || fabric.polled.len() >= params.max_eager_rdma
            || self.closing != Closing::No
        {
            return;
        }
        match RingReader::new(&fabric.devices, params.eager_rdma_num, params.eager_rdma_size) {
            Ok(ring) => {
                self.notices.push_back((control::OFFER_RING, Some(ring.offer())));
                self.ring_in = Some(ring);
                fabric.polled.push(self.peer);
                fabric.counters.rings_offered.add(1);
            }
            Err(error) => fabric.note_pinning_failure(&error),
        }
    }
}
