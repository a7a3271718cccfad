//! Handing requests to a device, and taking them back.

use super::{Closing, Endpoint, Upcalls};
use crate::credit_table::{FAILED_RAILS, RING_CREDIT};
use crate::fabric::Fabric;
use crate::open_port::Id;
use crate::rail::{Rail, State, Work};
use crate::ring::RingReader;
use tutti_abi::Outcome;
use tutti_verbs::{Operation, Span};

impl Endpoint {
    /// Posts `work`, or queues it behind what waits for room. The rail is ready.
    #[inline]
    pub(super) fn submit(&mut self, fabric: &mut Fabric, rail: usize, lane: usize, work: Work) {
        self.rails[rail].lanes[lane].overflow.push_back(work);
        self.overflowing += 1;
        self.drain(fabric, rail, lane);
        fabric.counters.overflowed.add((!self.rails[rail].lanes[lane].overflow.is_empty()).into());
    }

    /// Sends all that the peer is owed, if the rail is ready.
    pub(super) fn update_credit_table(&mut self, fabric: &mut Fabric, rail: usize) {
        if self.rails[rail].state == State::Ready
            && !self.peer_has_closed
            && !std::mem::replace(&mut self.rails[rail].credit_table_is_queued, true)
        {
            self.submit(fabric, rail, 0, Work::CreditTable);
        }
    }

    /// Posts from a lane's overflow queue while there is room. Returns whether there was any.
    #[inline]
    pub(super) fn drain(&mut self, fabric: &mut Fabric, rail: usize, lane: usize) -> bool {
        let (port, mut any) = (self.rails[rail].port, false);
        while fabric.open_ports[port].sends.has(1)
            && self.rails[rail].lanes[lane].pair.has_room()
            && let Some(mut work) = self.rails[rail].lanes[lane].overflow.pop_front()
        {
            let (operation, local) = self.request(fabric, rail, lane, &mut work);
            let (chosen, open_port) =
                (&mut self.rails[rail].lanes[lane], &mut fabric.open_ports[port]);
            let is_awaited = match &work {
                Work::Send(packet) | Work::Ring { packet, .. } => {
                    fabric.send_pools[packet.pool].free.is_low()
                }
                Work::CreditTable => false,
                Work::Piece(_) | Work::Atomic(_) | Work::Nudge => true,
            };
            // What is unsignalled may never be confirmed, so it holds at most half of anything.
            let signalled = is_awaited
                || 2 * (chosen.pair.unsignalled() + 1) > chosen.depth
                || open_port.sends.is_low()
                || self.closing != Closing::No;
            // SAFETY: the work holds its memory, or the PML does, until it is confirmed.
            let posted = unsafe { chosen.pair.post(Id::Send.into(), operation, local, signalled) };
            chosen.in_flight.push_back((work, signalled));
            open_port.sends.take(1);
            self.overflowing -= 1;
            any = true;
            fabric.counters.posts.add(1);
            fabric.counters.unsignalled_posts.add((!signalled).into());
            match posted {
                Ok(inline) => fabric.counters.inline_posts.add(inline.into()),
                Err(error) => self.fail_rail(fabric, rail, &error.to_string()),
            }
        }
        any
    }

    /// Credit is filled in here, at the last moment.
    #[inline]
    fn request(
        &mut self,
        fabric: &Fabric,
        rail: usize,
        lane: usize,
        work: &mut Work,
    ) -> (Operation<'static>, Span) {
        let Rail { port, remote_port, .. } = self.rails[rail];
        let write = |(local, at)| (Operation::Write(at), local);
        match work {
            Work::Send(packet) => {
                let stamped = packet.stamp(rail, self.credits(fabric, rail, lane), false);
                (Operation::Send, packet.buffer.span(port, stamped))
            }
            Work::Ring { packet, place, cached } => {
                let stamped = packet.stamp(rail, self.credits(fabric, rail, lane), *cached);
                let sealed = packet.seal(stamped, *place);
                fabric.counters.ring_sends.add(1);
                fabric.counters.cached_headers.add((*cached).into());
                let ring = self.ring_out.as_ref().expect("it lasts as long as its rail");
                write((packet.buffer.span(port, sealed), ring.slot(*place, remote_port)))
            }
            Work::Piece(piece) => fabric.jobs[piece.job].request(piece, port, remote_port),
            Work::Atomic(job) => job.request(port, remote_port),
            Work::Nudge => {
                write(self.rails[rail].credit_table.as_ref().expect("it is ready").nudge(port))
            }
            Work::CreditTable => {
                let failed = self.failed_rails();
                let Rail { lanes, credit_table, credit_table_is_queued, .. } =
                    &mut self.rails[rail];
                let credit_table = credit_table.as_mut().expect("it is ready");
                for (entry, lane) in lanes.iter_mut().enumerate() {
                    credit_table.set(entry, lane.window.as_mut().map_or(0, |window| window.tell()));
                }
                credit_table.set(RING_CREDIT, self.ring_in.as_mut().map_or(0, RingReader::tell));
                credit_table.set(FAILED_RAILS, failed);
                *credit_table_is_queued = false;
                fabric.counters.lone_credits.add(1);
                write(credit_table.update(port))
            }
        }
    }

    #[inline]
    fn credits(&mut self, fabric: &Fabric, rail: usize, lane: usize) -> [u64; 2] {
        let window = self.rails[rail].lanes[lane].window.as_mut();
        let owes = window.as_ref().is_some_and(|window| window.owed() > 0);
        fabric.counters.carried_credits.add(owes.into());
        [
            window.map_or(0, |window| window.tell()),
            self.ring_in.as_mut().map_or(0, RingReader::tell),
        ]
    }

    /// A signalled request has succeeded, and so have those before it.
    pub fn confirm(
        &mut self,
        fabric: &mut Fabric,
        rail: usize,
        lane: usize,
        upcalls: &mut Upcalls,
    ) {
        let Rail { port, lanes, .. } = &mut self.rails[rail];
        while let Some((work, signalled)) = lanes[lane].in_flight.pop_front() {
            lanes[lane].pair.retire();
            fabric.open_ports[*port].sends.give_back(1);
            self.unconfirmed -= usize::from(!matches!(work, Work::CreditTable | Work::Nudge));
            match work {
                Work::Send(packet) | Work::Ring { packet, .. } => {
                    fabric.send_pools[packet.pool].free.give_back(packet.buffer);
                }
                Work::Piece(piece) => {
                    fabric.jobs[piece.job].bytes_left -= piece.len;
                    if fabric.jobs[piece.job].bytes_left == 0 {
                        upcalls.completed(fabric.jobs.remove(piece.job).token, Outcome::DONE);
                    }
                }
                Work::Atomic(job) => {
                    // SAFETY: the PML keeps the place until it hears of the end.
                    unsafe { job.atomic.old.write(job.cell.peek(0)) };
                    upcalls.completed(job.atomic.token, Outcome::DONE);
                    fabric.cells.free.give_back(job.cell);
                }
                Work::CreditTable | Work::Nudge => {}
            }
            if signalled {
                break;
            }
        }
    }
}
