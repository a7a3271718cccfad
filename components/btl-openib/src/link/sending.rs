//! From a message to a packet, and from the backlog to a lane.

use super::Endpoint;
use crate::credit_table::RING_CREDIT;
use crate::fabric::Fabric;
use crate::packet::Packet;
use crate::rail::{Rail, Work};
use crate::ring::RingWriter;
use tutti_abi::btl::Header;
use tutti_abi::{Outcome, Source};

/// Only messages up to this long are coalesced, into packets of about the eager limit.
const SHORT: usize = 1024;

impl Endpoint {
    #[inline]
    pub fn send(&mut self, fabric: &mut Fabric, header: Header, payload: Source<'_>) -> Outcome {
        if self.main.is_none() && self.is_cut_off() {
            return Outcome::PEER_FAILED;
        }
        let mut pool = fabric.queue_for(payload.len());
        let mut appended = false;
        let gathers = fabric.params.use_message_coalescing
            && payload.len() <= SHORT
            && (self.is_holding_back() || self.burst.is_on(fabric.polls));
        if gathers {
            pool = pool.max(fabric.queue_for(self.limits.eager_limit.min(self.limits.max_payload)));
            appended = (self.backlog.back_mut())
                .is_some_and(|last| last.append(header, payload, fabric.queues[last.pool].size));
        }
        if appended {
            fabric.counters.coalesced.add(1);
        } else if self.backlog.len() >= fabric.params.backlog_size
            || self.enqueue(fabric, pool, header, payload).is_none()
        {
            fabric.counters.stalls.add(1);
            return Outcome::NO_ROOM;
        }
        if self.main.is_none() {
            self.call(fabric);
        }
        // A packet that is being gathered leaves when it is full, or at the next poll.
        if (!gathers || self.backlog.len() > 1) && self.dispatch(fabric) {
            self.burst.note_send(fabric.polls);
        }
        fabric.counters.backlogged.add((!appended && !self.backlog.is_empty()).into());
        fabric.counters.messages.add(1);
        fabric.counters.bytes_sent.add(payload.len());
        Outcome::DONE
    }

    pub(super) fn send_notices(&mut self, fabric: &mut Fabric) {
        while let Some(&(kind, offer)) = self.notices.front() {
            let payload = offer.as_ref().map_or(&[][..], bytemuck::bytes_of);
            let pool = fabric.queue_for(payload.len());
            let Some(packet) = self.enqueue(fabric, pool, Header(kind, 0), payload.into()) else {
                return;
            };
            (packet.is_control, packet.is_open) = (true, false);
            self.notices.pop_front();
        }
    }

    #[inline]
    fn enqueue(
        &mut self,
        fabric: &mut Fabric,
        pool: usize,
        header: Header,
        payload: Source<'_>,
    ) -> Option<&mut Packet> {
        let buffer = fabric.send_buffer(pool)?;
        self.backlog.push_back(Packet::new(buffer, pool, self.next_number, header, payload));
        self.next_number = self.next_number.wrapping_add(1);
        self.unconfirmed += 1;
        self.backlog.back_mut()
    }

    /// Moves packets on from the backlog for as long as there is credit. Returns whether any went.
    #[inline]
    pub(super) fn dispatch(&mut self, fabric: &mut Fabric) -> bool {
        let mut any = false;
        while let (Some(main), Some(packet)) = (self.main, self.backlog.front()) {
            // While it waits here, more messages can join it.
            if fabric.params.use_message_coalescing && self.overflowing > 0 {
                break;
            }
            let suits = |ring: &&mut RingWriter| packet.is_one_message() && ring.fits(packet.len());
            let ring = self.ring_out.as_mut().filter(suits);
            let suits_ring = ring.is_some();
            let claim = ring
                .and_then(|ring| has_slot(ring, &self.rails).then(|| ring.claim(packet.header)));
            let queue = if claim.is_some() { 0 } else { fabric.queue_for(packet.len()) };
            let lane = queue.saturating_sub(self.queues.start);
            if claim.is_none() && !take_credit(&mut self.rails[main], lane) {
                break;
            }
            let mut packet = self.backlog.pop_front().expect("it was just looked at");
            packet.is_open = false;
            fabric.counters.ring_full.add((suits_ring && claim.is_none()).into());
            let work = match claim {
                Some((place, cached)) => Work::Ring { packet, place, cached },
                None => Work::Send(packet),
            };
            self.submit(fabric, main, lane, work);
            any = true;
        }
        any
    }
}

#[inline]
fn has_slot(ring: &mut RingWriter, rails: &[Rail]) -> bool {
    if !ring.credit.is_left() {
        rails.iter().for_each(|rail| ring.credit.grant(rail.reported(RING_CREDIT)));
    }
    ring.credit.is_left()
}

#[inline]
fn take_credit(rail: &mut Rail, index: usize) -> bool {
    let lane = &rail.lanes[index];
    if lane.window.is_none() {
        return lane.overflow.len() < lane.depth;
    }
    let reported = if lane.credit.is_left() { 0 } else { rail.reported(index) };
    let credit = &mut rail.lanes[index].credit;
    credit.grant(reported);
    credit.is_left().then(|| credit.spend()).is_some()
}
