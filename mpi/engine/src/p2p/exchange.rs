//! The engine's own messages, which never match the program's.

use super::Transfer;
use crate::comm::Lane;
use crate::constants::PROC_NULL;
use crate::request::until;
use crate::{Comm, Result};
use tutti_abi::raw::{Buffer, Envelope};

/// Sends and receives that start together, in order.
pub(crate) struct Exchange<'a> {
    comm: &'a Comm,
    transfers: Vec<Transfer>,
}

impl<'a> Exchange<'a> {
    /// Each transfer is a rank, which may be `MPI_PROC_NULL`, and a buffer.
    ///
    /// # Safety
    /// The buffers stay valid until [`Self::finished`] has ended, which it must be left to do.
    pub unsafe fn start(
        comm: &'a Comm,
        (lane, tag): (Lane, i32),
        receives: impl IntoIterator<Item = (i32, Buffer)>,
        sends: impl IntoIterator<Item = (i32, Buffer)>,
    ) -> Self {
        let transfer = |address: fn(&Comm, i32, i32) -> Envelope| {
            move |(rank, buffer)| {
                let envelope = (rank != PROC_NULL).then(|| lane.carry(address(comm, rank, tag)));
                Transfer::with(envelope, buffer, 0)
            }
        };
        let mut transfers: Vec<_> =
            receives.into_iter().map(transfer(Comm::envelope_from)).collect();
        let first_send = transfers.len();
        transfers.extend(sends.into_iter().map(transfer(Comm::envelope_to)));
        // SAFETY: the list no longer grows, so they stay in place; the caller promises the rest.
        unsafe {
            transfers[..first_send].iter().for_each(|transfer| transfer.receive(comm));
            transfers[first_send..].iter().for_each(|transfer| transfer.send_quickly(comm));
        }
        Self { comm, transfers }
    }

    pub async fn finished(self) -> Result<()> {
        let mut result = Ok(());
        for transfer in &self.transfers {
            until(|| transfer.is_done()).await;
            result = result.and(transfer.result(self.comm));
        }
        result
    }
}
