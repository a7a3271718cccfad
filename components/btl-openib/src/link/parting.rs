//! Letting go of one peer while the job goes on.

use super::Link;
use crate::fabric::Fabric;

impl Link {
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
        for rail in self.rails {
            let station = &mut fabric.stations[rail.port];
            for (queue, lane) in rail.lanes.into_iter().enumerate() {
                let number = lane.pair.number();
                drop(lane.pair);
                station.lanes.remove(&number);
                station.sends.give_back(lane.in_flight.len());
                station.receive_room += lane.window.map_or(0, |window| window.size());
                fabric.receives.reclaim((rail.port, number), queue);
            }
            rail.ledger.into_iter().for_each(|ledger| fabric.cells.free.give_back(ledger.cell));
        }
    }
}
