//! One poll: the rings, the completion queues, and then the links that have work left over.

use crate::OpenIb;
use crate::link::Upcalls;
use crate::open_port::{BATCH, Id, LaneId};
use crate::wire::Hello;
use tutti_abi::{Outcome, Peer, Sleep};
use tutti_verbs::Completion;

/// Looking is a system call for each port.
const POLLS_PER_LOOK_AT_EVENTS: u64 = 1 << 16;

impl OpenIb {
    #[inline]
    pub fn progress(&mut self, upcalls: &mut Upcalls) -> bool {
        let (mut active, mut index) = (false, 0);
        self.fabric.polls += 1;
        if self.fabric.polls.is_multiple_of(POLLS_PER_LOOK_AT_EVENTS) {
            self.fabric.read_events();
        }
        while let Some(&peer) = self.fabric.polled.get(index) {
            let link = self.links.of(peer);
            if link.ring_is_stirring() {
                active |= link.read_ring(&mut self.fabric, upcalls, true);
                self.attend_to(peer);
            }
            index += 1;
        }
        for port in 0..self.fabric.open_ports.len() {
            self.take_completions(port);
            let count = self.fabric.open_ports[port].taken.len();
            for index in 0..count {
                self.completed(port, self.fabric.open_ports[port].taken[index], upcalls);
            }
            let open_port = &mut self.fabric.open_ports[port];
            open_port.taken.clear();
            if count < BATCH {
                open_port.shared.iter_mut().flatten().for_each(|shared| shared.burst = 0);
            }
            active |= count > 0;
        }
        for _ in 0..self.busy.len() {
            let peer = Peer(self.busy.pop().expect("it was counted") as u32);
            if let Some(link) = self.links.existing(peer) {
                active |= link.advance(&mut self.fabric);
                self.attend_to(peer);
            }
        }
        while let Some(token) = self.fabric.lost_tokens.pop() {
            upcalls.completed(token, Outcome::PEER_FAILED);
            active = true;
        }
        active
    }

    /// Call it after anything that may have left a link with work.
    #[inline]
    pub fn attend_to(&mut self, peer: Peer) {
        let link = self.links.of(peer);
        if link.is_busy() {
            self.busy.join(peer.index());
            if link.is_holding_back() && !self.is_closing {
                self.fabric.host.poll_soon();
            }
        }
    }

    pub fn prepare_to_sleep(&mut self) -> Sleep {
        self.fabric.read_events();
        for port in 0..self.fabric.open_ports.len() {
            let armed = self.fabric.open_ports[port].completions.arm();
            armed.unwrap_or_else(|error| self.fabric.host.fatal(&error.to_string()));
            self.take_completions(port);
            if !self.fabric.open_ports[port].taken.is_empty() {
                return Sleep::NOT_NOW;
            }
        }
        // A write into a ring or a credit table raises no event.
        let is_quiet = self.busy.is_empty() && self.fabric.polled.is_empty();
        if is_quiet { Sleep::UNTIL_WOKEN } else { Sleep::BRIEFLY }
    }

    #[inline]
    fn take_completions(&mut self, port: usize) {
        let open_port = &mut self.fabric.open_ports[port];
        if open_port.taken.is_empty() {
            let count = open_port.completions.poll(&mut self.scratch);
            let count = count.unwrap_or_else(|error| self.fabric.host.fatal(&error.to_string()));
            open_port.taken.extend_from_slice(&self.scratch[..count]);
        }
    }

    fn completed(&mut self, port: usize, completion: Completion, upcalls: &mut Upcalls) {
        let (fabric, id) = (&mut self.fabric, Id::from(completion.id()));
        let open_port = &mut fabric.open_ports[port];
        if let Id::Connector(slot) = id {
            if let Some(hello) = open_port.connector.completed(slot, &completion) {
                self.greeted(&hello);
            }
            return;
        }
        let Some(&LaneId { peer, rail, lane, queue }) =
            open_port.lanes.get(&completion.queue_pair())
        else {
            return;
        };
        let link = self.links.of(peer);
        if !completion.succeeded() {
            let status = completion.status(&open_port.port.device);
            link.fail_rail(fabric, rail, &status);
        }
        if let Id::Receive(slot) = id {
            let (buffer, _) = fabric.receives.posted.remove(slot);
            if completion.succeeded() {
                link.receive(fabric, lane, buffer.bytes(0..completion.bytes()), upcalls);
            }
            fabric.receives.pools[queue].free.give_back(buffer);
            if fabric.queues[queue].shared.is_some() {
                fabric.counters.shared_receives.add(completion.succeeded().into());
                fabric.used_shared(port, queue);
            } else {
                fabric.counters.private_receives.add(completion.succeeded().into());
                link.used_receive(fabric, rail, lane);
            }
        } else {
            // A failed rail has nothing left to confirm.
            link.confirm(fabric, rail, lane, upcalls);
        }
        self.attend_to(peer);
    }

    #[cold]
    fn greeted(&mut self, hello: &Hello) {
        if hello.secret == self.fabric.card.secret
            && let Some(peer) = self.fabric.host.peer_with_identity(hello.sender)
            && hello.generation == self.fabric.generations.get(&peer).copied().unwrap_or(0)
            && let Ok(link) = self.links.meet(&self.fabric, peer)
        {
            link.greeted(&mut self.fabric, hello);
            self.attend_to(peer);
        }
    }
}
