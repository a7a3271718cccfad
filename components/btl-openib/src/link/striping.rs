//! Sharing puts and gets among the rails, and finding the one for atomics.

use super::Endpoint;
use crate::fabric::Fabric;
use crate::rail::{Rail, State, Work};
use crate::transfer::{AtomicJob, Job, Piece};
use tutti_abi::Outcome;
use tutti_abi::btl::{Abilities, Atomic};

/// Two devices' atomics need not be atomic with each other, so all peers use a rank's first port.
pub fn rail_for_atomics(rails: &[Rail]) -> Option<usize> {
    rails.iter().position(|rail| rail.remote_port == 0 && rail.remote.atomics > 0)
}

impl Endpoint {
    pub fn transfer(&mut self, fabric: &mut Fabric, job: Job) -> Outcome {
        let Some(main) = self.main else { return self.await_connection(fabric) };
        if self.is_backed_up(fabric) {
            return Outcome::NO_ROOM;
        }
        let (len, counters) = (job.bytes_left, &fabric.counters);
        (if job.is_put { counters.put_bytes } else { counters.get_bytes }).add(len as usize);
        let job = fabric.jobs.insert(job);

        let is_long = len as usize >= fabric.params.min_rdma_pipeline_size;
        let (mut weights, mut longest) =
            ([0; crate::wire::MOST_PORTS], fabric.params.rdma_pipeline_frag_size as u32);
        for (index, rail) in self.rails.iter().enumerate() {
            let own = fabric.open_ports[rail.port].card;
            if rail.state == State::Ready && (is_long || index == main) {
                weights[index] = u128::from(own.megabits.min(rail.remote.megabits));
            }
            // A piece may end up on any rail.
            longest = longest.min(own.longest_message).min(rail.remote.longest_message);
        }
        let (total, mut sum, mut offset) = (weights.iter().sum::<u128>(), 0, 0);
        for (rail, weight) in weights.into_iter().enumerate() {
            sum += weight;
            let end = (u128::from(len) * sum / total) as u64;
            fabric.counters.striped_bytes.add(if rail == main {
                0
            } else {
                (end - offset) as usize
            });
            while offset < end {
                let piece = Piece { job, offset, len: (end - offset).min(longest.into()) };
                offset += piece.len;
                self.unconfirmed += 1;
                match self.rails[rail].state {
                    State::Ready => self.submit(fabric, rail, self.bulk_lane(), Work::Piece(piece)),
                    _ => self.strays.push_back(piece),
                }
            }
        }
        Outcome::PENDING
    }

    pub(super) fn reassign_strays(&mut self, fabric: &mut Fabric) -> bool {
        let mut any = false;
        while let Some(main) = self.main
            && let Some(piece) = self.strays.pop_front()
        {
            self.submit(fabric, main, self.bulk_lane(), Work::Piece(piece));
            any = true;
        }
        any
    }

    pub fn atomic(&mut self, fabric: &mut Fabric, atomic: &Atomic) -> Outcome {
        let is_possible = self.limits.abilities.has(Abilities::ATOMIC)
            && matches!(atomic.operation, Atomic::FETCH_ADD | Atomic::COMPARE_SWAP)
            && (atomic.remote.address + atomic.remote_offset).is_multiple_of(8);
        let Some(rail) = rail_for_atomics(&self.rails).filter(|_| is_possible) else {
            return Outcome::DECLINED;
        };
        match self.rails[rail].state {
            State::Ready if self.is_backed_up(fabric) => return Outcome::NO_ROOM,
            State::Ready => {}
            // Another rail would not be atomic with what other peers do. A message is, since the
            // target waits until their atomics have ended.
            State::Failed if !self.is_cut_off() => return Outcome::DECLINED,
            _ if self.has_lagging_rails() => return Outcome::DECLINED,
            _ => return self.await_connection(fabric),
        }
        let Ok(cell) = fabric.cells.take() else { return Outcome::NO_ROOM };
        let work = Work::Atomic(Box::new(AtomicJob { atomic: *atomic, cell }));
        self.unconfirmed += 1;
        fabric.counters.atomics.add(1);
        self.submit(fabric, rail, self.bulk_lane(), work);
        Outcome::PENDING
    }

    fn await_connection(&mut self, fabric: &mut Fabric) -> Outcome {
        self.call(fabric);
        if self.is_cut_off() { Outcome::PEER_FAILED } else { Outcome::NO_ROOM }
    }

    /// The last, so that short messages do not queue behind long ones.
    fn bulk_lane(&self) -> usize {
        self.queues.len() - 1
    }

    /// Whether so much waits for the adapter that no more is taken.
    fn is_backed_up(&self, fabric: &Fabric) -> bool {
        let is_full = self.overflowing + self.strays.len() >= fabric.params.backlog_size;
        fabric.counters.transfer_stalls.add(is_full.into());
        is_full
    }
}
