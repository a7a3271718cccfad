//! When a rail fails.
//!
//! What it had not confirmed may or may not have arrived. Packets are sent again under their old
//! numbers, so the peer drops doubles, and pieces are simply repeated.

use super::Endpoint;
use crate::credit_table::FAILED_RAILS;
use crate::fabric::Fabric;
use crate::rail::{State, Work};
use tutti_abi::tracing::warn;

impl Endpoint {
    #[cold]
    pub fn fail_rail(&mut self, fabric: &mut Fabric, rail: usize, cause: &str) {
        if std::mem::replace(&mut self.rails[rail].state, State::Failed) == State::Failed {
            return;
        }
        let open_port = &mut fabric.open_ports[self.rails[rail].port];
        let failure = format!("the rail from {} has failed: {cause}", open_port.port);
        let mut undone = Vec::new();
        for lane in &mut self.rails[rail].lanes {
            // A device that cannot do this has stopped already.
            let _ = lane.pair.halt();
            open_port.sends.give_back(lane.in_flight.len());
            self.overflowing -= lane.overflow.len();
            undone.extend(
                lane.in_flight.drain(..).map(|(work, _)| work).chain(lane.overflow.drain(..)),
            );
        }
        if self.main == Some(rail) {
            // The ring's stream may have a gap now.
            self.ring_out = None;
            self.main = self.rails.iter().position(|rail| rail.state == State::Ready);
        }
        for work in undone {
            match work {
                Work::Send(packet) | Work::Ring { packet, .. } => self.backlog.push_back(packet),
                Work::Piece(piece) => self.strays.push_back(piece),
                Work::Atomic(job) => {
                    fabric.lost_tokens.push(job.atomic.token);
                    let why = format!("{failure}, and an atomic operation cannot be repeated");
                    fabric.host.peer_failed(self.peer, &why);
                }
                Work::CreditTable | Work::Nudge => continue,
            }
            fabric.counters.repeated.add(1);
        }
        let next = self.next_number;
        self.backlog.make_contiguous().sort_by_key(|packet| packet.number.wrapping_sub(next));
        fabric.counters.rail_failures.add(1);
        if !self.is_cut_off()
            && !self.has_parted()
            && !self.is_abandoned
            && !std::mem::replace(&mut open_port.has_reported_rail, true)
        {
            warn!("{failure}. Traffic with {} takes the others", fabric.host.describe(self.peer));
        }
        self.failure = Some(failure);
        // The peer may be waiting for credit on that rail, with nothing in flight to tell it.
        (0..self.rails.len()).for_each(|other| self.update_credit_table(fabric, other));
    }

    pub(super) fn failed_rails(&self) -> u64 {
        let bits = self.rails.iter().map(|rail| u64::from(rail.state == State::Failed));
        bits.rev().fold(0, |mask, bit| mask << 1 | bit)
    }

    pub(super) fn heed_failed_rails(&mut self, fabric: &mut Fabric) {
        let reported = self.rails.iter().fold(0, |mask, rail| mask | rail.reported(FAILED_RAILS));
        for rail in (0..self.rails.len()).filter(|rail| reported >> rail & 1 == 1) {
            self.fail_rail(fabric, rail, "the peer says so");
        }
    }

    pub(super) fn report_failure(&mut self, fabric: &mut Fabric) {
        if let Some(failure) = self.failure.take()
            && self.is_cut_off()
        {
            if !self.has_parted() && !self.is_abandoned {
                fabric.host.peer_failed(self.peer, &failure);
            }
            self.drop_work(fabric);
        }
    }
}
