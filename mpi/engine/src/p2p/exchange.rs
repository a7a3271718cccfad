//! The engine's own messages, which never match the program's.

use super::Transfer;
use crate::comm::Traffic;
use crate::constants::PROC_NULL;
use crate::request::until;
use crate::{Comm, Error, Result};
use tutti_abi::Outcome;
use tutti_abi::bcol::StallTimer;
use tutti_abi::raw::{Buffer, Envelope};
use tutti_core::{Stall, Turn};

/// What an exchange is part of.
#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    Collective(&'a Turn),
    /// The making of a communicator by some ranks only, under the program's tag.
    Creation(i32),
}

/// Sends and receives that start together, in order.
pub(crate) struct Exchange<'a> {
    comm: &'a Comm,
    occasion: Occasion<'a>,
    /// Each with the rank at its other end. The receives come first.
    transfers: Vec<(i32, Transfer)>,
    first_send: usize,
}

impl<'a> Exchange<'a> {
    /// Each transfer is a rank, which may be `MPI_PROC_NULL`, and a buffer.
    ///
    /// # Safety
    /// The buffers stay valid until [`Self::finished`] has ended, which it must be left to do.
    pub unsafe fn start(
        comm: &'a Comm,
        occasion: Occasion<'a>,
        receives: impl IntoIterator<Item = (i32, Buffer)>,
        sends: impl IntoIterator<Item = (i32, Buffer)>,
    ) -> Self {
        let (traffic, tag) = match occasion {
            Occasion::Collective(turn) => (Traffic::Exchange, turn.tag()),
            Occasion::Creation(tag) => (Traffic::Creation, tag),
        };
        let transfer = |address: fn(&Comm, i32, i32) -> Envelope| {
            move |(rank, buffer)| {
                let envelope = (rank != PROC_NULL).then(|| traffic.carry(address(comm, rank, tag)));
                (rank, Transfer::with(envelope, buffer, 0))
            }
        };
        let mut transfers: Vec<_> =
            receives.into_iter().map(transfer(Comm::envelope_from)).collect();
        let first_send = transfers.len();
        transfers.extend(sends.into_iter().map(transfer(Comm::envelope_to)));
        // SAFETY: the list no longer grows, so they stay in place; the caller promises the rest.
        unsafe {
            transfers[..first_send].iter().for_each(|(_, transfer)| transfer.receive(comm));
            transfers[first_send..].iter().for_each(|(_, transfer)| transfer.send_quickly(comm));
        }
        Self { comm, occasion, transfers, first_send }
    }

    pub async fn finished(self) -> Result<()> {
        let (mut result, timer) = (Ok(()), StallTimer::default());
        for (_, transfer) in &self.transfers {
            let is_done = || {
                if !transfer.is_done() && timer.is_due(self.comm.runtime.stall_clock()) {
                    self.report_stall();
                }
                transfer.is_done()
            };
            until(is_done).await;
            result = result.and(self.conclude(transfer));
        }
        result
    }

    fn conclude(&self, transfer: &Transfer) -> Result<()> {
        let Occasion::Collective(turn) = self.occasion else { return transfer.result(self.comm) };
        let failure = |outcome| Error::from_outcome(outcome, self.comm.runtime, None);
        turn.conclude(transfer.outcome()).into_result().map_err(failure)
    }

    #[cold]
    fn report_stall(&self) {
        let Occasion::Collective(turn) = self.occasion else { return };
        let transfers = self.transfers.iter().enumerate();
        for (index, (rank, transfer)) in transfers.filter(|(_, it)| !it.1.is_done()) {
            let stall = Stall {
                request: transfer.as_ptr(),
                is_send: index >= self.first_send,
                other_end: Traffic::Exchange.carry(self.comm.envelope_to(*rank, 0)),
                offset: Traffic::Exchange as u32,
            };
            // SAFETY: the request is pending, and a task is not inside the PML.
            unsafe { turn.ledger().stalled(stall, Outcome::PENDING) }
        }
    }
}
