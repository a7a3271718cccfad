//! Letting go of one peer while the job goes on.

use super::Endpoint;
use crate::fabric::Fabric;
use crate::rail::State;

impl Endpoint {
    /// Stops every rail, so that neither end touches the other's memory again.
    pub fn abandon(&mut self, fabric: &mut Fabric) {
        self.is_abandoned = true;
        (0..self.rails.len()).for_each(|rail| self.fail_rail(fabric, rail, "the peer has failed"));
        self.report_failure(fabric);
    }

    /// Ends what has no rail left to take it.
    pub(super) fn drop_work(&mut self, fabric: &mut Fabric) {
        for packet in self.backlog.drain(..) {
            fabric.send_pools[packet.pool].free.give_back(packet.buffer);
        }
        for piece in self.strays.drain(..) {
            fabric.lost_tokens.extend(fabric.jobs.try_remove(piece.job).map(|job| job.token));
        }
        self.notices.clear();
        self.unconfirmed = 0;
    }

    /// Gives back all that a closed link has of the fabric's.
    pub fn dismantle(self, fabric: &mut Fabric) {
        fabric.polled.retain(|&peer| peer != self.peer);
        if self.rails.iter().any(|rail| rail.state != State::Idle) {
            *fabric.generations.entry(self.peer).or_default() += 1;
        }
        for rail in self.rails {
            for (queue, lane) in self.queues.clone().zip(rail.lanes) {
                let number = lane.pair.number();
                // Some adapters drop a destroyed pair's completions, and others leave them.
                let _ = lane.pair.halt();
                fabric.purge_completions(rail.port, number, queue);
                drop(lane.pair);
                fabric.purge_completions(rail.port, number, queue);
                let open_port = &mut fabric.open_ports[rail.port];
                open_port.lanes.remove(&number);
                open_port.sends.give_back(lane.in_flight.len());
                open_port.receive_room += lane.window.map_or(0, |window| window.size());
                fabric.receives.reclaim((rail.port, number), queue);
            }
            rail.credit_table
                .into_iter()
                .for_each(|credit_table| fabric.cells.free.give_back(credit_table.cell));
        }
    }
}
